//! What the engine tells the planner about the tables that a query names.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;
use skep_sql::TableName;

/// A column of this name in a table is Hive's virtual one: `*` leaves it out, and `input_file_name()`
/// reads it. Tables need it only if the query [asks for it](crate::reads_file_names).
pub const FILE_NAME_COLUMN: &str = "input__file__name";

/// Keyed by the names that [`table_references`](crate::table_references) gave.
pub type Relations = HashMap<TableName, Relation>;

#[derive(Debug, Clone)]
pub struct Relation {
    /// Where the name was found; `None` for a temporary view.
    pub(crate) database: Option<String>,
    pub(crate) source: Source,
    pub(crate) bucketing: Bucketing,
}

/// How `TABLESAMPLE (BUCKET ..)` hashes a relation's rows.
#[derive(Debug, Clone)]
pub(crate) struct Bucketing {
    pub columns: Vec<String>,
    pub version: i32,
}

impl Default for Bucketing {
    fn default() -> Self {
        Self { columns: Vec::new(), version: 2 }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Table(Arc<dyn TableProvider>),
    View(Box<LogicalPlan>),
}

impl Relation {
    pub fn table(database: Option<&str>, provider: Arc<dyn TableProvider>) -> Self {
        Self::new(database, Source::Table(provider))
    }

    pub fn view(database: Option<&str>, plan: LogicalPlan) -> Self {
        Self::new(database, Source::View(Box::new(plan)))
    }

    /// Names the columns of `CLUSTERED BY`, which `TABLESAMPLE (BUCKET ..)` hashes unless it names its own.
    pub fn with_buckets(mut self, columns: Vec<String>) -> Self {
        self.bucketing.columns = columns;
        self
    }

    /// The table's `bucketing_version`, which chooses the hash. It is 2 unless this says otherwise.
    pub fn with_bucketing_version(mut self, version: i32) -> Self {
        self.bucketing.version = version;
        self
    }

    fn new(database: Option<&str>, source: Source) -> Self {
        Self { database: database.map(str::to_owned), source, bucketing: Bucketing::default() }
    }
}

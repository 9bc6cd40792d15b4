//! How statements name tables and partitions.

use std::fmt;

/// `[database.]name`
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub database: Option<String>,
    pub name: String,
}

impl TableName {
    /// The table that these dot-separated parts name, if they name one.
    pub fn from_parts(parts: &[impl AsRef<str>]) -> Option<Self> {
        let parts: Vec<_> = parts.iter().map(|part| part.as_ref().to_lowercase()).collect();
        let (database, name) = match parts.as_slice() {
            // Hive's SHOW CREATE TABLE has printed both names inside one pair of backticks.
            [name] => {
                name.split_once('.').map_or((None, name.as_str()), |(database, name)| (Some(database), name))
            }
            [database, name] => (Some(database.as_str()), name.as_str()),
            [catalog, database, name] if Self::is_catalog(catalog) => {
                (Some(database.as_str()), name.as_str())
            }
            _ => return None,
        };
        Some(Self { database: database.map(str::to_owned), name: name.to_owned() })
    }

    /// Whether `name`, in lower case, is one that tools put before a database for the only catalog.
    pub fn is_catalog(name: &str) -> bool {
        matches!(name, "spark_catalog" | "hive" | "skep")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.database {
            Some(database) => write!(f, "{database}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// Key and value pairs in the order written. No key occurs twice.
pub type Properties = Vec<(String, String)>;

/// `PARTITION (column [= value], ..)` in the order written; empty when the clause is absent.
/// No column occurs twice.
pub type PartitionSpec = Vec<PartitionColumn>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionColumn {
    pub name: String,
    pub value: PartitionValue,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PartitionValue {
    /// No value is given. Only INSERT and ANALYZE allow this.
    Dynamic,
    Null,
    /// The text of a string, number, boolean, date or timestamp literal, not yet checked against
    /// the column's type.
    Text(String),
}

/// `column <comparison> value` in DROP PARTITION.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionCondition {
    pub name: String,
    pub comparison: Comparison,
    pub value: PartitionValue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

//! The database's columns, and how the declared ones are matched to them.

mod mysql;
mod postgres;

use datafusion::arrow::datatypes::{Field, Schema};
use skep_functions::decimal::MAX_PRECISION;
use skep_functions::types;
use skep_sql::HiveType;

use crate::connection::{Connection, Described};
use crate::dialect::Relation;
use crate::options::Options;
use crate::{JdbcError, Result};

/// Spark's scale for a decimal that has no limits.
const DEFAULT_SCALE: u32 = 18;

/// How the database compares a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    /// An integer or decimal.
    Number,
    Floating,
    Text,
    Date,
    WallClock,
    /// It is read and written in UTC.
    Instant,
    /// In a way of its own, so nothing is pushed down.
    Other,
}

#[derive(Clone)]
pub(crate) struct RemoteColumn {
    pub name: String,
    /// The name in quotes.
    pub sql: String,
    /// What to select, to be sent the exact value.
    pub selection: String,
    pub type_name: String,
    pub kind: Kind,
    pub natural: Option<HiveType>,
    /// How many digits it keeps after the point, rounding away any others.
    pub fraction: Option<u32>,
    pub leads_primary_key: bool,
}

impl RemoteColumn {
    pub fn natural_type(&self) -> Result<&HiveType> {
        self.natural.as_ref().ok_or_else(|| {
            JdbcError::Unsupported(format!(
                "The column {} has the type {}, which is not supported. List the table's columns without it, \
                 or with it as a STRING",
                self.name, self.type_name
            ))
        })
    }
}

/// A declared column with the database's column of that name.
#[derive(Clone)]
pub(crate) struct Binding {
    pub name: String,
    pub declared: HiveType,
    pub remote: RemoteColumn,
}

impl Binding {
    fn new(field: &Field, columns: &[RemoteColumn]) -> Result<Self> {
        let (name, declared) = (field.name().clone(), types::from_field(field));
        let binding = Self { remote: find(columns, &name)?.clone(), name, declared };
        let is_readable = match (&binding.declared, &binding.remote.natural) {
            (declared, natural) if is_text(declared) => *natural != Some(HiveType::Binary),
            (_, None) => false,
            (HiveType::Double, Some(natural)) => is_exact(natural) || is_floating(natural),
            (declared, Some(natural)) => declared == natural || is_exact(declared) && is_exact(natural),
        };
        if is_readable { Ok(binding) } else { Err(binding.mismatch("read")) }
    }

    /// Between floating and other numbers, the database would round without a word.
    pub fn require_writable(&self) -> Result<()> {
        let rounds = self.declared == HiveType::Double && self.remote.natural != Some(HiveType::Double);
        if rounds { Err(self.mismatch("written")) } else { Ok(()) }
    }

    fn mismatch(&self, action: &str) -> JdbcError {
        let Self { name, declared, remote } = self;
        JdbcError::Invalid(format!(
            "The column {name} is {} in the database, and cannot be {action} as {declared}. Declare it as {}",
            remote.type_name,
            remote.natural.as_ref().unwrap_or(&HiveType::String)
        ))
    }
}

pub(crate) async fn describe(
    connection: &mut Connection,
    options: &Options,
    relation: &Relation,
) -> Result<Vec<RemoteColumn>> {
    match connection.describe(relation.select("*", Some("1 = 0"))).await? {
        Described::Postgres(columns) => postgres::describe(connection, relation, &columns).await,
        Described::MySql(columns) => mysql::describe(connection, options, relation, &columns).await,
    }
}

pub(crate) fn bind(schema: &Schema, columns: &[RemoteColumn]) -> Result<Vec<Binding>> {
    schema.fields().iter().map(|field| Binding::new(field, columns)).collect()
}

/// Whatever its case, since skep's names have none.
pub(crate) fn find<'a>(columns: &'a [RemoteColumn], name: &str) -> Result<&'a RemoteColumn> {
    let wanted = name.to_lowercase();
    let mut found = columns.iter().filter(|column| column.name.to_lowercase() == wanted);
    let problem = match (found.next(), found.next()) {
        (Some(column), None) => return Ok(column),
        (None, _) => format!("has no column {name}. Create the table again with the columns that are there"),
        _ => format!("has two columns called {name}. Give the option query, and rename one in it"),
    };
    Err(JdbcError::Invalid(format!("The table in the database {problem}")))
}

pub(crate) fn is_text(data_type: &HiveType) -> bool {
    matches!(data_type, HiveType::String | HiveType::Varchar(_) | HiveType::Char(_))
}

/// A boolean counts, since MySQL's is a number.
pub(crate) fn is_exact(data_type: &HiveType) -> bool {
    use HiveType::*;
    matches!(data_type, Boolean | TinyInt | SmallInt | Int | BigInt | Decimal { .. })
}

fn is_floating(data_type: &HiveType) -> bool {
    matches!(data_type, HiveType::Float | HiveType::Double)
}

/// Those after the point of a number or a time, up to the last that is not 0.
pub(crate) fn fraction_digits(text: &[u8]) -> u32 {
    let fraction =
        text.iter().skip_while(|byte| **byte != b'.').skip(1).take_while(|byte| byte.is_ascii_digit());
    fraction.zip(1..).filter(|(digit, _)| **digit != b'0').last().map_or(0, |(_, place)| place)
}

/// The nearest that skep has. One that is too wide gives up digits after the point first, down to 18.
fn decimal(precision: Option<u32>, scale: Option<u32>) -> HiveType {
    let most = u32::from(MAX_PRECISION);
    let scale = scale.unwrap_or(DEFAULT_SCALE);
    let precision = precision.unwrap_or(most).max(scale);
    let scale = scale.saturating_sub(precision.saturating_sub(most)).max(scale.min(DEFAULT_SCALE));
    HiveType::Decimal { precision: precision.min(most) as u8, scale: scale as u8 }
}

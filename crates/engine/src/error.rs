//! Why a statement failed, in the terms that clients match on.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use skep_jdbc::JdbcError;
use skep_planner::PlanError;
use skep_sql::SqlError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error("{}", describe(.0))]
    DataFusion(#[from] DataFusionError),
    #[error(transparent)]
    Catalog(#[from] skep_catalog::CatalogError),
    #[error(transparent)]
    Format(#[from] skep_formats::FormatError),
    #[error(transparent)]
    Storage(#[from] skep_storage::StorageError),
    #[error(transparent)]
    Jdbc(#[from] JdbcError),
    #[error("Cannot open the audit log {}: {source}", path.display())]
    AuditLog { path: std::path::PathBuf, source: std::io::Error },
    /// Something that Hive or Spark would do and skep does not.
    #[error("{0}")]
    Unsupported(String),
    /// A statement or request that is well formed but cannot be right.
    #[error("{0}")]
    Invalid(String),
    /// The same, where Spark has a name for the mistake.
    #[error("{1}")]
    Classified(ErrorClass, String),
    #[error("{0}")]
    AccessDenied(String),
    #[error("{0}")]
    PathNotFound(String),
    #[error("{0}")]
    LimitExceeded(String),
    #[error("The statement was cancelled")]
    Cancelled,
    #[error("The statement ran past its timeout of {} s", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error(
        "Invalid SessionHandle: the session is closed, was idle past --idle-session-timeout, or belongs to another user or server"
    )]
    UnknownSession,
    #[error("Invalid OperationHandle: the operation is closed or belongs to another user or server")]
    UnknownOperation,
    #[error("The server is shutting down. Connect again to reach another")]
    Draining,
    #[error("A fault in skep stopped the statement: {0}")]
    Internal(String),
    /// The failure of an operation, as each of its readers sees it.
    #[error(transparent)]
    Shared(#[from] Arc<Error>),
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Sql(error) => Self::Sql(error),
            PlanError::DataFusion(error) => Self::DataFusion(error),
            _ => Self::Classified(
                ErrorClass { name: error.class(), sqlstate: error.sqlstate() },
                error.to_string(),
            ),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::DataFusion(error.into())
    }
}

/// Spark's name for a kind of error, with its SQLSTATE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorClass {
    pub name: &'static str,
    pub sqlstate: &'static str,
}

macro_rules! error_classes {
    ($($name:ident = $sqlstate:literal,)*) => {
        impl ErrorClass {
            $(pub const $name: Self = Self { name: stringify!($name), sqlstate: $sqlstate };)*
            const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

error_classes! {
    AMBIGUOUS_REFERENCE = "42704",
    ANALYSIS_ERROR = "42000",
    ARITHMETIC_OVERFLOW = "22003",
    CAST_OVERFLOW_IN_TABLE_INSERT = "22003",
    CONCURRENT_MODIFICATION = "40001",
    DATATYPE_MISMATCH = "42K09",
    DATA_ERROR = "22000",
    DIVIDE_BY_ZERO = "22012",
    EXCEED_LIMIT_LENGTH = "54006",
    FAILED_READ_FILE = "KD001",
    FIELD_NOT_FOUND = "42704",
    INCOMPATIBLE_DATA_FOR_TABLE = "KD000",
    INSUFFICIENT_PERMISSIONS = "42501",
    INTERNAL_ERROR = "XX000",
    INVALID_HANDLE = "HY000",
    INVALID_PARAMETER_VALUE = "22023",
    IO_ERROR = "58030",
    LIMIT_EXCEEDED = "54000",
    OPERATION_CANCELED = "HY008",
    OUT_OF_MEMORY = "53200",
    PARSE_SYNTAX_ERROR = "42601",
    PATH_NOT_FOUND = "42K03",
    QUERY_TIMEOUT = "HYT00",
    SCALAR_SUBQUERY_TOO_MANY_ROWS = "21000",
    SERVICE_UNAVAILABLE = "08006",
    STORAGE_UNAVAILABLE = "58030",
    UNRESOLVED_COLUMN = "42703",
    UNRESOLVED_ROUTINE = "42883",
    UNSUPPORTED_FEATURE = "0A000",
    USER_CODE_FAILED = "38000",
    USER_RAISED_EXCEPTION = "P0001",
    WRONG_NUM_ARGS = "42605",
}

impl ErrorClass {
    fn of_jdbc(error: &JdbcError) -> Self {
        let (name, sqlstate) = error.class_and_sqlstate();
        Self { name, sqlstate }
    }

    /// Splits `[CLASS] text`. Code that runs inside DataFusion names its class this way, because only
    /// the text of an error survives the trip from an executor.
    fn split_tag(message: &str) -> Option<(Self, &str)> {
        let (name, text) = message.strip_prefix('[')?.split_once("] ")?;
        Self::ALL.iter().find(|class| class.name == name).map(|class| (*class, text))
    }
}

impl Error {
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Sql(SqlError::Unsupported { .. }) => ErrorClass::UNSUPPORTED_FEATURE,
            Self::Sql(error) => ErrorClass { sqlstate: error.sqlstate(), ..ErrorClass::PARSE_SYNTAX_ERROR },
            Self::DataFusion(error) => explain(error).0,
            Self::Catalog(error) => {
                let (name, sqlstate) = error.class_and_sqlstate();
                ErrorClass { name, sqlstate }
            }
            Self::Format(error) => {
                let (name, sqlstate) = error.class_and_sqlstate();
                ErrorClass { name, sqlstate }
            }
            Self::PathNotFound(_) => ErrorClass::PATH_NOT_FOUND,
            Self::Storage(error) => {
                let (name, sqlstate) = error.class_and_sqlstate();
                ErrorClass { name, sqlstate }
            }
            Self::Jdbc(error) => ErrorClass::of_jdbc(error),
            Self::AuditLog { .. } => ErrorClass::IO_ERROR,
            Self::Unsupported(_) => ErrorClass::UNSUPPORTED_FEATURE,
            Self::Invalid(_) => ErrorClass::ANALYSIS_ERROR,
            Self::Classified(class, _) => *class,
            Self::AccessDenied(_) => ErrorClass::INSUFFICIENT_PERMISSIONS,
            Self::LimitExceeded(_) => ErrorClass::LIMIT_EXCEEDED,
            Self::Cancelled => ErrorClass::OPERATION_CANCELED,
            Self::TimedOut(_) => ErrorClass::QUERY_TIMEOUT,
            Self::UnknownSession | Self::UnknownOperation => ErrorClass::INVALID_HANDLE,
            Self::Draining => ErrorClass::SERVICE_UNAVAILABLE,
            Self::Internal(_) => ErrorClass::INTERNAL_ERROR,
            Self::Shared(error) => error.class(),
        }
    }

    pub fn sqlstate(&self) -> &'static str {
        self.class().sqlstate
    }

    pub(crate) fn no_column(table: &skep_catalog::Table, name: &str) -> Self {
        let text = format!("{} has no column {name}. DESCRIBE lists its columns", table.id.name);
        Self::Classified(ErrorClass::UNRESOLVED_COLUMN, text)
    }

    /// The one line that a client shows: `[CLASS] cause and fix. SQLSTATE: code`.
    pub fn client_message(&self) -> String {
        let class = self.class();
        let text = self.to_string();
        let line = text.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        format!("[{}] {}. SQLSTATE: {}", class.name, line.trim_end_matches('.'), class.sqlstate)
    }
}

fn describe(error: &DataFusionError) -> String {
    explain(error).1
}

/// The class and text of an error's root cause, without the layers that DataFusion wraps it in.
fn explain(error: &DataFusionError) -> (ErrorClass, String) {
    use DataFusionError as E;
    let (class, text) = match error.find_root() {
        E::External(cause) => match cause.downcast_ref::<Error>() {
            Some(ours) => (ours.class(), ours.to_string()),
            None => (
                cause.downcast_ref::<JdbcError>().map_or(ErrorClass::DATA_ERROR, ErrorClass::of_jdbc),
                cause.to_string(),
            ),
        },
        E::SQL(cause, _) => (ErrorClass::PARSE_SYNTAX_ERROR, cause.to_string()),
        E::Plan(text) | E::Configuration(text) => (ErrorClass::ANALYSIS_ERROR, text.clone()),
        E::NotImplemented(text) => (ErrorClass::UNSUPPORTED_FEATURE, format!("Not supported: {text}")),
        E::Execution(text) => (ErrorClass::DATA_ERROR, text.clone()),
        E::Internal(text) => (ErrorClass::INTERNAL_ERROR, text.clone()),
        E::ResourcesExhausted(text) => (
            ErrorClass::OUT_OF_MEMORY,
            format!("The statement needs more memory than --memory-limit allows: {text}"),
        ),
        E::SchemaError(cause, _) => {
            let class = match **cause {
                SchemaError::FieldNotFound { .. } => ErrorClass::UNRESOLVED_COLUMN,
                _ => ErrorClass::AMBIGUOUS_REFERENCE,
            };
            (class, cause.to_string())
        }
        E::ArrowError(cause, _) => match &**cause {
            ArrowError::ArithmeticOverflow(text) => (ErrorClass::ARITHMETIC_OVERFLOW, text.clone()),
            ArrowError::IoError(text, _) => (ErrorClass::IO_ERROR, text.clone()),
            ArrowError::DivideByZero => (ErrorClass::DIVIDE_BY_ZERO, "Division by zero".to_owned()),
            ArrowError::ExternalError(cause) => (ErrorClass::DATA_ERROR, cause.to_string()),
            other => (ErrorClass::DATA_ERROR, other.to_string()),
        },
        E::ParquetError(cause) => (ErrorClass::FAILED_READ_FILE, cause.to_string()),
        E::ObjectStore(cause) => (ErrorClass::IO_ERROR, cause.to_string()),
        E::IoError(cause) => (ErrorClass::IO_ERROR, cause.to_string()),
        other => (ErrorClass::INTERNAL_ERROR, other.strip_backtrace()),
    };
    match ErrorClass::split_tag(&text) {
        Some((class, text)) => (class, text.to_owned()),
        None => (class, text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_error_shows_its_root_cause_on_one_line() {
        let root = DataFusionError::Plan("no such thing\n  try another".into());
        let error = Error::from(root.context("type_coercion"));
        assert_eq!(error.client_message(), "[ANALYSIS_ERROR] no such thing try another. SQLSTATE: 42000");
    }

    #[test]
    fn a_tag_sets_the_class() {
        let error = Error::from(DataFusionError::Execution("[ARITHMETIC_OVERFLOW] 127 + 1".into()));
        assert_eq!(error.client_message(), "[ARITHMETIC_OVERFLOW] 127 + 1. SQLSTATE: 22003");
    }
}

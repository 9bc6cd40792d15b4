//! What can go wrong with another database. No message quotes a URL or a password.

use datafusion::common::DataFusionError;

use crate::Endpoint;

pub type Result<T, E = JdbcError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum JdbcError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("SQL may not reach the database at {0}. An admin can start skep with --allow-database {0}")]
    NotAllowed(Endpoint),
    #[error("The connection to the database at {endpoint} failed: {reason}")]
    Connection { endpoint: Endpoint, reason: String },
    #[error("The database at {endpoint} answered: {message}")]
    Refused { endpoint: Endpoint, message: String },
    #[error(
        "The connection to the database at {0} broke during the commit, so it has either all of the rows or \
         none. Look before you run the statement again"
    )]
    InDoubt(Endpoint),
    /// A value that would not arrive as it is.
    #[error("{0}")]
    Value(String),
}

impl JdbcError {
    pub(crate) fn of_driver(endpoint: &Endpoint, error: sqlx::Error) -> Self {
        let endpoint = endpoint.clone();
        match error {
            sqlx::Error::Database(error) => Self::Refused { endpoint, message: error.message().to_owned() },
            sqlx::Error::Io(error) => Self::Connection { endpoint, reason: error.to_string() },
            other => Self::Connection { endpoint, reason: other.to_string() },
        }
    }

    pub fn class_and_sqlstate(&self) -> (&'static str, &'static str) {
        match self {
            Self::Invalid(_) => ("ANALYSIS_ERROR", "42000"),
            Self::Unsupported(_) => ("UNSUPPORTED_FEATURE", "0A000"),
            Self::NotAllowed(_) => ("DATABASE_NOT_ALLOWED", "42501"),
            Self::Connection { .. } => ("FAILED_JDBC.CONNECTION", "HV000"),
            Self::Refused { .. } => ("FAILED_JDBC", "HV000"),
            Self::InDoubt(_) => ("FAILED_JDBC.COMMIT", "08007"),
            Self::Value(_) => ("DATA_ERROR", "22000"),
        }
    }
}

impl From<JdbcError> for DataFusionError {
    fn from(error: JdbcError) -> Self {
        Self::External(Box::new(error))
    }
}

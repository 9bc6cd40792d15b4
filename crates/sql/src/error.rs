//! What can be wrong with the text of a statement.

use std::fmt;

use sqlparser::tokenizer::Location;

pub type Result<T, E = SqlError> = std::result::Result<T, E>;

/// A place in a statement. Lines and columns count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl From<Location> for Position {
    fn from(Location { line, column }: Location) -> Self {
        Self { line, column }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SqlError {
    #[error("syntax error at {position}: {message}")]
    Syntax { message: String, position: Position },

    /// Valid in Hive or Spark, but not run by skep.
    #[error("{feature} is not supported (at {position}){}", .advice.map(|a| format!("; {a}")).unwrap_or_default())]
    Unsupported { feature: String, position: Position, advice: Option<&'static str> },

    #[error("the statement is nested too deeply at {position}; split it up with WITH or a view")]
    TooDeep { position: Position },

    #[error("'{text}' is not a Hive type: {reason}")]
    InvalidType { text: String, reason: String },

    #[error(
        "variables still expand after {limit} rounds of substitution; check for one that refers to itself"
    )]
    EndlessSubstitution { limit: usize },

    #[error("the statement grows past {limit} bytes as its variables are substituted")]
    SubstitutionTooLarge { limit: usize },
}

impl SqlError {
    /// The SQLSTATE that a client should see.
    pub fn sqlstate(&self) -> &'static str {
        match self {
            Self::Syntax { .. } => "42601",
            Self::Unsupported { .. } => "0A000",
            Self::InvalidType { .. } => "42704",
            Self::TooDeep { .. } | Self::EndlessSubstitution { .. } | Self::SubstitutionTooLarge { .. } => {
                "54001"
            }
        }
    }
}

//! Why a query that parses cannot be planned.

use std::fmt;

use datafusion::error::DataFusionError;
use itertools::Itertools;
use skep_sql::{Position, SqlError};
use sqlparser::tokenizer::Span;

pub type Result<T, E = PlanError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("There is no column `{name}`{place}{}", suggest(.similar))]
    UnknownColumn { name: String, similar: Vec<String>, place: Place },
    #[error("There is no function `{name}`{place}{}", suggest(.similar))]
    UnknownFunction { name: String, similar: Vec<String>, place: Place },
    #[error("There is no table or view `{name}`{place}")]
    UnknownTable { name: String, place: Place },
    #[error("`{name}` is ambiguous{place}: it could be {}", .candidates.join(" or "))]
    AmbiguousColumn { name: String, candidates: Vec<String>, place: Place },
    #[error("`{name}` is neither grouped nor aggregated; add it to GROUP BY, or use any_value({name})")]
    NotGrouped { name: String },
    #[error("{message}{place}")]
    Invalid { message: String, place: Place },
    #[error("{feature} is not supported{place}")]
    Unsupported { feature: String, place: Place },
    #[error("{0}")]
    TooLarge(String),
    #[error("The statement has {expected} parameter(s), but {given} value(s) were given")]
    ParameterCount { expected: usize, given: usize },
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error(transparent)]
    DataFusion(#[from] DataFusionError),
}

impl PlanError {
    pub(crate) fn invalid(message: impl Into<String>, span: Span) -> Self {
        Self::Invalid { message: message.into(), place: span.into() }
    }

    pub(crate) fn unsupported(feature: impl Into<String>, span: Span) -> Self {
        Self::Unsupported { feature: feature.into(), place: span.into() }
    }

    /// Gives a position to a complaint from DataFusion or from a function, if it has none yet.
    pub(crate) fn at(self, span: impl FnOnce() -> Span) -> Self {
        let Self::DataFusion(error) = &self else { return self };
        match error.find_root() {
            DataFusionError::Plan(text) if !text.contains(" (at line ") => {
                DataFusionError::Plan(format!("{}{}", text.trim_end_matches('.'), Place::from(span()))).into()
            }
            _ => self,
        }
    }

    /// Spark's name for this kind of error.
    pub fn class(&self) -> &'static str {
        self.class_and_sqlstate().0
    }

    pub fn sqlstate(&self) -> &'static str {
        self.class_and_sqlstate().1
    }

    fn class_and_sqlstate(&self) -> (&'static str, &'static str) {
        match self {
            Self::UnknownColumn { .. } => ("UNRESOLVED_COLUMN", "42703"),
            Self::UnknownFunction { .. } => ("UNRESOLVED_ROUTINE", "42883"),
            Self::UnknownTable { .. } => ("TABLE_OR_VIEW_NOT_FOUND", "42P01"),
            Self::AmbiguousColumn { .. } => ("AMBIGUOUS_REFERENCE", "42704"),
            Self::NotGrouped { .. } => ("MISSING_AGGREGATION", "42803"),
            Self::Unsupported { .. } => ("UNSUPPORTED_FEATURE", "0A000"),
            Self::TooLarge(_) => ("LIMIT_EXCEEDED", "54001"),
            Self::ParameterCount { .. } => ("UNBOUND_SQL_PARAMETER", "42P02"),
            Self::Sql(error) => ("PARSE_SYNTAX_ERROR", error.sqlstate()),
            Self::Invalid { .. } | Self::DataFusion(_) => ("ANALYSIS_ERROR", "42000"),
        }
    }
}

/// Where in the statement a mistake is, if that is known.
#[derive(Debug, Clone, Copy)]
pub struct Place(pub Option<Position>);

impl From<Span> for Place {
    fn from(span: Span) -> Self {
        Self((span.start.line > 0).then(|| span.start.into()))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |position| write!(f, " (at {position})"))
    }
}

/// The few `candidates` that are nearest to `name` in spelling, the nearest first.
pub(crate) fn nearest(name: &str, candidates: impl Iterator<Item = String>, max_edits: usize) -> Vec<String> {
    let name: String = name.chars().take(128).collect::<String>().to_lowercase();
    let ranked = candidates
        .unique()
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate));
    ranked.filter(|(edits, _)| *edits <= max_edits).k_smallest(3).map(|(_, candidate)| candidate).collect()
}

fn suggest(similar: &[String]) -> String {
    match similar {
        [] => String::new(),
        names => format!("; the nearest: `{}`", names.join("`, `")),
    }
}

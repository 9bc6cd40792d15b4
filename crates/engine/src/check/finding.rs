//! What a check says of one table or statement, and how an error becomes that.

use regex::Regex;

use super::regex;
use crate::{Error, ErrorClass, Result};

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    WillNotRun,
    /// A table that INSERT cannot write to.
    ReadOnly,
    NotJudged,
    Runs,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub verdict: Verdict,
    /// A few words, which are the same for all findings that one remedy would cure.
    pub cause: String,
    pub reason: String,
}

impl Finding {
    pub(super) const RUNS: Self =
        Self { verdict: Verdict::Runs, cause: String::new(), reason: String::new() };

    pub fn not_judged(cause: &str, reason: String) -> Self {
        Self { verdict: Verdict::NotJudged, cause: cause.to_owned(), reason }
    }
}

pub(super) struct Wording {
    /// A position in a message.
    pub(super) position: Regex,
    /// What a message says beside its point: the table or file, the position, and the advice.
    particulars: Regex,
}

impl Wording {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            position: regex(r"\bline (\d+), column (\d+)")?,
            particulars: regex(
                r"(?s)^(Column \S+ of )?\S+[./]\S+ (is|has|belongs to) | \(at line \d+, column \d+\)|[.;]( .*)?$",
            )?,
        })
    }

    pub(super) fn finding(&self, error: &Error) -> Finding {
        let (class, reason) = (error.class(), error.client_message());
        if let Some(cause) = circumstance(class) {
            return Finding::not_judged(cause, reason);
        }
        let cause = match class {
            ErrorClass::UNSUPPORTED_FEATURE | ErrorClass::UNRESOLVED_ROUTINE => {
                self.particulars.replace_all(&error.to_string(), "").into_owned()
            }
            _ => class.name.to_owned(),
        };
        Finding { verdict: Verdict::WillNotRun, cause, reason }
    }
}

/// For an error that tells how things stand today, and not what skep can do.
fn circumstance(class: ErrorClass) -> Option<&'static str> {
    Some(match class.name {
        "TABLE_OR_VIEW_ALREADY_EXISTS"
        | "SCHEMA_ALREADY_EXISTS"
        | "PARTITIONS_ALREADY_EXIST"
        | "ROUTINE_ALREADY_EXISTS"
        | "PATH_ALREADY_EXISTS"
        | "ROLE_ALREADY_EXISTS" => "what it creates exists already",
        "PARTITIONS_NOT_FOUND" | "PATH_NOT_FOUND" => "a file or partition is not there today",
        "ROLE_NOT_FOUND" => "a role that no script creates",
        "INSUFFICIENT_PERMISSIONS" => "this user may not read the files",
        "FAILED_JDBC.CONNECTION" => "another database does not answer",
        "CATALOG_UNAVAILABLE"
        | "CATALOG_FAILURE"
        | "STORAGE_FAILURE"
        | "STORAGE_UNAVAILABLE"
        | "IO_ERROR" => "the catalog or a store failed",
        _ => return None,
    })
}

//! Many rows of parameters in one statement, so that a client's batch is one commit and few files.

use std::sync::Arc;

use skep_sql::Statement;

use super::parse;
use crate::context::Context;
use crate::{Error, Request, Result, Session};

impl Session {
    /// Whether `sql` can be run with [`Request::parameter_rows`], each of `width` values.
    pub fn merges_parameter_rows(self: &Arc<Self>, sql: &str, width: usize) -> bool {
        parse(&self.context(), sql).is_ok_and(|statement| statement.repeated(1, width).is_some())
    }
}

/// The statement that `request` stands for.
pub(super) fn statement(context: &Context, request: &Request) -> Result<Statement> {
    let statement = parse(context, &request.sql)?;
    let Some(rows) = request.parameter_rows else { return Ok(statement) };
    let width = request.parameters.len() / rows.max(1);
    statement.repeated(rows, width).ok_or_else(|| {
        Error::LimitExceeded(format!(
            "This statement is too long for {rows} rows of parameters. Send fewer at once"
        ))
    })
}

//! LIKE and ILIKE.

use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, Like, lit};

use crate::cast::cast_expr;
use crate::types::{self, STRING};

/// The only escape character that DataFusion knows.
const BACKSLASH: char = '\\';

pub(super) fn like(like: Like, schema: &DFSchema) -> Result<Expr> {
    let escape = like.escape_char.unwrap_or(BACKSLASH);
    let pattern = match like.pattern.as_literal().and_then(ScalarValue::try_as_str).flatten() {
        Some(pattern) => lit(ScalarValue::Utf8View(Some(with_backslashes(pattern, escape)))),
        None if escape == BACKSLASH => text(*like.pattern, schema)?,
        None => return not_impl_err!("LIKE with ESCAPE '{escape}' needs a literal pattern"),
    };
    let value = text(*like.expr, schema)?;
    Ok(Expr::Like(Like::new(like.negated, Box::new(value), Box::new(pattern), None, like.case_insensitive)))
}

fn text(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match expr.get_type(schema)? {
        nested if nested.is_nested() => {
            plan_err!("[DATATYPE_MISMATCH] LIKE takes strings, not {}", types::sql_name(&nested))
        }
        _ => cast_expr(expr, &STRING, schema),
    }
}

/// As in Hive, an escape character that has nothing to escape stands for itself.
fn with_backslashes(pattern: &str, escape: char) -> String {
    let mut translated = String::with_capacity(pattern.len());
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| character == escape && [escape, '%', '_'].contains(next));
        let meant = escaped.unwrap_or(character);
        if meant == BACKSLASH || matches!(escaped, Some('%' | '_')) {
            translated.push(BACKSLASH);
        }
        translated.push(meant);
    }
    translated
}

//! Parameters in the rows of a VALUES, which is how a client's `executemany` or batch inserts.

use std::ops::ControlFlow;
use std::sync::Arc;

use sqlparser::ast::{self, Expr, Parens, SetExpr, TableFactor, Value, visit_expressions_mut};

use crate::{Dml, Insert, InsertTarget, Query, Statement, parse_query};

/// Bounds the memory of a merged statement.
const MAX_EXPRESSIONS: usize = 1_000_000;

impl Statement {
    /// Turns `INSERT INTO .. VALUES` into one statement that does the work of `times` runs with `width`
    /// parameters each, and takes all their parameters in order. `None` for any other
    /// statement, and for one that would grow too large.
    pub fn repeated(mut self, times: usize, width: usize) -> Option<Self> {
        let Self::Dml(dml) = &mut self else { return None };
        let Dml::Insert(inserts) = &mut **dml else { return None };
        let [Insert { target: InsertTarget::Table(target), query }] = &mut inserts[..] else { return None };
        let query = Arc::make_mut(&mut query.0);
        let once = std::mem::take(rows_of(query)?);
        if target.overwrite || !is_bare_values(query) {
            return None;
        }
        let merged = rows_of(query)?;
        let (mut highest, mut expressions) = (0, 0);
        for run in 0..times {
            let mut rows = once.clone();
            let _ = visit_expressions_mut(&mut rows, |expr| {
                if let (Some(number), Expr::Value(value)) = (number(expr), expr) {
                    highest = highest.max(number);
                    value.value = Value::Placeholder(format!("${}", run * width + number));
                }
                expressions += 1;
                ControlFlow::<()>::Continue(())
            });
            if expressions > MAX_EXPRESSIONS {
                return None;
            }
            merged.append(&mut rows);
        }
        // With a wrong count, one run would take the parameters of the next.
        (highest == width).then_some(self)
    }
}

impl Query {
    /// The index and the column, both from 0, of each parameter that is a whole value of a VALUES.
    pub fn parameter_columns(&self) -> Vec<(usize, usize)> {
        let mut query = ast::Query::clone(&self.0);
        let rows =
            rows_of(&mut query).map(std::mem::take).filter(|_| is_bare_values(&query)).unwrap_or_default();
        let cells = rows.iter().flat_map(|row| row.content.iter().enumerate());
        cells.filter_map(|(column, cell)| Some((number(cell)?.checked_sub(1)?, column))).collect()
    }
}

/// The rows of a VALUES, which the parser turns into `SELECT * FROM (VALUES ..)`.
fn rows_of(query: &mut ast::Query) -> Option<&mut Vec<Parens<Vec<Expr>>>> {
    match &mut *query.body {
        SetExpr::Values(values) => Some(&mut values.rows),
        SetExpr::Select(select) => match &mut select.from.first_mut()?.relation {
            TableFactor::Derived { subquery, .. } => rows_of(subquery),
            _ => None,
        },
        _ => None,
    }
}

/// Whether `query`, whose rows have been taken out, is a VALUES with no other clause.
fn is_bare_values(query: &ast::Query) -> bool {
    parse_query("VALUES (0)").is_ok_and(|bare| {
        let mut bare = Arc::unwrap_or_clone(bare.0);
        rows_of(&mut bare).map(Vec::clear).is_some() && bare == *query
    })
}

/// The `n` of `$n`.
fn number(expr: &Expr) -> Option<usize> {
    let Expr::Value(value) = expr else { return None };
    let Value::Placeholder(name) = &value.value else { return None };
    name.strip_prefix('$')?.parse().ok()
}

#[cfg(test)]
mod tests {
    use crate::{Dml, Statement, parse};

    #[test]
    fn each_run_gets_its_own_parameters() {
        let statement = parse("INSERT INTO t VALUES ($2, 0, $1)").unwrap().repeated(2, 2);
        let Some(Statement::Dml(dml)) = statement else { panic!("not merged") };
        let Dml::Insert(inserts) = *dml else { panic!("not an INSERT") };
        assert_eq!(inserts[0].query.parameter_columns(), [(1, 0), (0, 2), (3, 0), (2, 2)]);
    }

    #[test]
    fn what_would_change_its_meaning_is_left_alone() {
        for sql in [
            "INSERT OVERWRITE TABLE t VALUES (?)",
            "INSERT INTO t SELECT ?",
            "INSERT INTO t VALUES (?) LIMIT 1",
            "INSERT INTO t VALUES (?, ?)",
            "VALUES (?)",
        ] {
            assert_eq!(parse(sql).unwrap().repeated(2, 1), None, "{sql}");
        }
    }
}

//! `ORDER BY`, `SORT BY`, `DISTRIBUTE BY` and `CLUSTER BY`.
//!
//! They all close a query, but sqlparser has only `ORDER BY` in that place. The others travel in
//! its list, each behind a placeholder that spells the clause.

use sqlparser::ast::{Expr, OrderByExpr, Value};

pub(super) const SORT: &str = "sort";
pub(super) const DISTRIBUTE: &str = "distribute";
pub(super) const CLUSTER: &str = "cluster";

/// How a query arranges its rows.
#[derive(Debug, Default)]
pub struct Arrangement<'a> {
    pub order_by: Vec<&'a OrderByExpr>,
    /// `SORT BY` or `CLUSTER BY`
    pub sort_by: Vec<&'a OrderByExpr>,
    /// `DISTRIBUTE BY` or `CLUSTER BY`
    pub distribute_by: Vec<&'a OrderByExpr>,
}

impl<'a> Arrangement<'a> {
    /// Takes apart the `ORDER BY` list of a parsed query.
    pub fn of(keys: &'a [OrderByExpr]) -> Self {
        let mut arrangement = Self::default();
        let mut clause = None;
        for key in keys {
            match (marker(&key.expr), clause) {
                (Some(next), _) => clause = Some(next),
                (None, None) => arrangement.order_by.push(key),
                (None, Some(clause)) => {
                    arrangement.sort_by.extend((clause != DISTRIBUTE).then_some(key));
                    arrangement.distribute_by.extend((clause != SORT).then_some(key));
                }
            }
        }
        arrangement
    }
}

fn marker(expr: &Expr) -> Option<&'static str> {
    let Expr::Value(value) = expr else { return None };
    let Value::Placeholder(text) = &value.value else { return None };
    [SORT, DISTRIBUTE, CLUSTER].into_iter().find(|clause| clause == text)
}

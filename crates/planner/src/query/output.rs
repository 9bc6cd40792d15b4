//! The last steps of a query: its columns, DISTINCT and the order of its rows.
//!
//! `SORT BY` and `DISTRIBUTE BY` promise an order and a placement within each reducer. skep gives
//! the result of a single reducer: `SORT BY` sorts all the rows, and rows with equal keys are
//! together whatever `DISTRIBUTE BY` names. A script is the exception: it runs once for each part.

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use itertools::Itertools;
use skep_functions::with_one_zero;
use skep_sql::query::Arrangement;
use sqlparser::ast::{self, OrderByKind, Spanned};
use sqlparser::tokenizer::Span;

use super::select_list::item_at;
use crate::binder::{Binder, label_of};
use crate::expr::{is_aggregate, is_window, sorted, whole_number};
use crate::nodes::{self, contains, exprs_of};
use crate::scope::{Attribute, Bound, Item, Prefer, Scope};
use crate::subquery::Host;
use crate::{PlanError, Result};

pub(super) struct Output {
    pub items: Vec<Item>,
    pub order: Vec<SortExpr>,
    pub spread: Vec<Expr>,
    pub distinct: bool,
}

impl Output {
    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let keys = self.order.iter_mut().map(|key| &mut key.expr).chain(&mut self.spread);
        self.items.iter_mut().map(|item| &mut item.expr).chain(keys)
    }
}

/// The keys by which rows are sorted, and those by which they are [spread](Bound::spread).
pub(super) type Keys = (Vec<SortExpr>, Vec<Expr>);

impl Binder<'_> {
    /// The keys of a query whose select list is `scope.items`.
    pub(super) fn order(&mut self, order_by: &ast::OrderBy, scope: &Scope) -> Result<Keys> {
        let keys = match &order_by.kind {
            OrderByKind::All(options) => {
                return Ok((
                    scope.items.iter().map(|it| sorted(it.expr.clone(), *options)).collect(),
                    Vec::new(),
                ));
            }
            OrderByKind::Expressions(keys) => keys,
        };
        let Arrangement { order_by: total, sort_by, distribute_by } = Arrangement::of(keys);
        if let (Some(key), false) = (sort_by.first(), total.is_empty()) {
            return Err(PlanError::invalid("A query has ORDER BY or SORT BY, not both", key.span()));
        }
        let scope = Scope { prefer: Prefer::Items, ..*scope };
        let has_script = self.options.scripts.is_some();
        let mut bind = |key: &ast::OrderByExpr| -> Result<SortExpr> {
            let expr = match whole_number(&key.expr) {
                Some(position) => item_at(position, &scope, "ORDER BY", &key.expr)?,
                None => self.expr(&key.expr, &scope)?,
            };
            Ok(sorted(expr, key.options))
        };
        let positional = |key: &&ast::OrderByExpr| whole_number(&key.expr).is_some();
        let spread = distribute_by.into_iter().filter(|key| has_script || !positional(key));
        let spread: Vec<_> = spread.map(|key| bind(key).map(|key| key.expr)).try_collect()?;
        let order = total.into_iter().chain(sort_by).map(bind).try_collect()?;
        Ok((order, if has_script { spread } else { Vec::new() }))
    }

    /// Sorts the result of a set operation or of a query in parentheses.
    pub(super) fn arrange(
        &mut self,
        input: Bound,
        order_by: &ast::OrderBy,
        outer: Option<&Scope>,
    ) -> Result<Bound> {
        let scope = Scope::of(&input, outer);
        let items = self.star(&[], order_by.span(), &scope, &|_| true)?;
        let (order, spread) = self.order(order_by, &Scope { items: &items, ..scope })?;
        if order.iter().any(|key| contains(&key.expr, &|part| is_aggregate(part) || is_window(part))) {
            return Err(PlanError::invalid(
                "This ORDER BY sees only the result's columns; use an alias",
                order_by.span(),
            ));
        }
        self.output(input.plan, Output { items, order, spread, distinct: false }, Keys::default())
    }

    /// `inherited` are the keys of the input, which stand unless the query has its own.
    pub(super) fn output(
        &mut self,
        input: LogicalPlan,
        mut output: Output,
        inherited: Keys,
    ) -> Result<Bound> {
        if output.order.is_empty() && !output.distinct {
            output.order = inherited.0;
            if output.spread.is_empty() {
                output.spread = inherited.1;
            }
        }
        let input = self.settle(input, output.exprs().collect(), Host::Row)?;
        let Output { items, mut order, spread, distinct } = output;
        order.retain(|key| key.expr.as_literal().is_none());
        // Rows that tie in one key go by the next.
        for key in order.iter_mut().rev().skip(1) {
            key.expr = with_one_zero(std::mem::take(&mut key.expr), input.schema())?;
        }
        let values = items.iter().map(|item| (item.name.as_str(), item.expr.clone()));
        let keys = order.iter().map(|key| &key.expr).chain(&spread);
        let (plan, columns, mut keys) = if distinct {
            let (plan, columns) = self.compute(input, Vec::new(), values)?;
            let keys = keys.map(|key| over_items(key, &items, &exprs_of(&columns))).try_collect()?;
            let (plan, keys) = self.extend(nodes::distinct(plan, &columns)?, "key", keys)?;
            (plan, columns, keys)
        } else {
            let keys = keys.map(|key| ("key", key.clone()));
            let (plan, mut columns) = self.compute(input, Vec::new(), values.chain(keys))?;
            let keys = columns.split_off(items.len());
            (plan, columns, keys)
        };
        let spread = exprs_of(&keys.split_off(order.len()));
        let ordering =
            order.iter().zip(exprs_of(&keys)).map(|(key, column)| key.with_expr(column)).collect_vec();

        let attributes =
            items.into_iter().zip(columns).map(|(item, column)| Attribute::new(item.name, column));
        Ok(Bound { plan, attributes: attributes.collect(), ordering, spread })
    }
}

/// `key` in terms of the `columns` that hold the `items`, which is all that DISTINCT leaves.
fn over_items(key: &Expr, items: &[Item], columns: &[Expr]) -> Result<Expr> {
    let mut key = key.clone();
    nodes::replace(&mut key, |part| match (items.iter().position(|item| item.expr == *part), part) {
        (_, Expr::Literal(..)) => Ok(None),
        (Some(position), _) => Ok(columns.get(position).cloned()),
        (None, Expr::Column(column)) => Err(PlanError::invalid(
            format!(
                "With DISTINCT, ORDER BY can use only the select list, and `{}` is not in it",
                label_of(&column.name)
            ),
            Span::empty(),
        )),
        (None, _) => Ok(None),
    })?;
    Ok(key)
}

//! Subqueries that stand for a value.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, LogicalPlan, lit, scalar_subquery, when};

use super::decorrelate::{empty_results, or_empty_result};
use super::{Correlation, Subquery, outer_references};
use crate::Result;
use crate::binder::Binder;
use crate::functions::only_row;
use crate::nodes::{self, exprs_of};

impl Binder<'_> {
    /// `input` with what it takes to have the subquery's value for each row.
    pub(super) fn join_value(
        &mut self,
        input: LogicalPlan,
        subquery: &Subquery,
    ) -> Result<(LogicalPlan, Expr)> {
        let (mut plan, mut value) =
            (subquery.plan.clone(), exprs_of(&subquery.columns).pop().unwrap_or_default());
        let is_checked = !has_one_row_at_most(&plan);
        if is_checked {
            let calls =
                vec![self.count_rows()?, self.aggregate_call("first_value", vec![value], plan.schema())?];
            let results;
            (plan, results) = self.group(plan, Vec::new(), calls)?;
            value = exprs_of(&results).into_iter().reduce(only_row).unwrap_or_default();
        }
        if outer_references(&plan).is_empty() {
            let (plan, _) = self.compute(plan, Vec::new(), [("value", value)])?;
            return Ok((input, scalar_subquery(Arc::new(plan))));
        }
        let Some((aggregate, mut value)) = over_global_aggregate(&plan, value.clone())? else {
            let (right, on) = Correlation::new(self, &input, &plan).lift_to_join(plan)?;
            let (right, on, values) = self.isolate(right, on, vec![value])?;
            return Ok((
                nodes::join(input, right, JoinType::Left, on)?,
                values.into_iter().next().unwrap_or_default(),
            ));
        };
        // The aggregate is computed for each key at once. A key without rows has no group, so the
        // left join gives NULLs where the subquery would have aggregated nothing.
        let empty = empty_results(aggregate)?;
        let mut value_if_empty = value.clone();
        nodes::substitute(
            &mut value_if_empty,
            &empty.iter().map(|(it, result)| (it.clone(), lit(result.clone()))).collect(),
        )?;
        let is_null_if_empty = self.constant(value_if_empty)?.is_some_and(|value| value.is_null());
        let mut correlation = Correlation::new(self, &input, &plan);
        let (right, mut on) = correlation.aggregate_by_keys(aggregate)?;
        on.iter_mut().chain([&mut value]).try_for_each(|expr| correlation.resolve(expr))?;
        // A plain column lets DataFusion make an inner join of it, under a filter that rejects NULL.
        if is_null_if_empty && !is_checked {
            let (right, on, values) = self.isolate(right, on, vec![value])?;
            return Ok((
                nodes::join(input, right, JoinType::Left, on)?,
                values.into_iter().next().unwrap_or_default(),
            ));
        }
        let (right, on, results) =
            self.isolate(right, on, exprs_of(empty.iter().map(|(column, _)| column)))?;
        let results = empty
            .into_iter()
            .zip(results)
            .map(|((column, empty), result)| Ok((column, or_empty_result(result, empty)?)));
        nodes::substitute(&mut value, &results.collect::<Result<_>>()?)?;
        Ok((nodes::join(input, right, JoinType::Left, on)?, value))
    }

    /// `right` cut down to `values` and to what the conditions `on` need, under fresh names. The join
    /// keeps these columns, and an expression that is used twice joins its subquery twice.
    fn isolate(
        &mut self,
        right: LogicalPlan,
        mut on: Vec<Expr>,
        values: Vec<Expr>,
    ) -> Result<(LogicalPlan, Vec<Expr>, Vec<Expr>)> {
        let keys = right
            .schema()
            .columns()
            .into_iter()
            .filter(|it| on.iter().any(|on| on.column_refs().contains(it)));
        let keys: Vec<_> = keys.collect();
        let (right, values) =
            self.compute(right, keys.clone(), values.into_iter().map(|value| ("value", value)))?;
        let (right, mut fresh) = self.rename(right, &[keys.as_slice(), &values].concat())?;
        let values = fresh.split_off(keys.len());
        let renamed = keys.into_iter().zip(exprs_of(&fresh)).collect();
        on.iter_mut().try_for_each(|condition| nodes::substitute(condition, &renamed))?;
        Ok((right, on, exprs_of(&values)))
    }
}

fn has_one_row_at_most(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(_) => true,
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Limit(limit)
            if matches!(limit.get_fetch_type(), Ok(FetchType::Literal(Some(0 | 1)))) =>
        {
            true
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_) => plan.inputs().into_iter().all(has_one_row_at_most),
        _ => false,
    }
}

/// If `plan` is projections and filters over an aggregate with no keys: that aggregate, and `value`
/// in terms of its results.
fn over_global_aggregate(mut plan: &LogicalPlan, mut value: Expr) -> Result<Option<(&Aggregate, Expr)>> {
    loop {
        plan = match plan {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                return Ok(Some((aggregate, value)));
            }
            LogicalPlan::Projection(projection) => {
                let exprs = projection.expr.iter().map(|expr| expr.clone().unalias());
                let columns: HashMap<_, _> = projection.schema.columns().into_iter().zip(exprs).collect();
                nodes::substitute(&mut value, &columns)?;
                &projection.input
            }
            LogicalPlan::Filter(filter) => {
                value = when(filter.predicate.clone(), value).end()?;
                &filter.input
            }
            _ => return Ok(None),
        };
    }
}

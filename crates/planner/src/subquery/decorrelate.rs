//! Turns a plan that refers to the rows of a host into one that can be joined to it.
//!
//! Conditions on the host's columns are lifted out of the plan, to become the join's. An equality
//! passes an aggregate, a window or a limit by becoming one of its keys. What cannot be lifted is
//! *localized*: the plan is joined there with the *domain*, the distinct values of the host's
//! columns, and all that remains to lift is that the domain's values equal the host's. This follows
//! Neumann and Kemper, "Unnesting Arbitrary Queries".

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, FetchType, Join, Limit, LogicalPlan, Operator, Projection, SkipType, Union,
    Unnest, Window, binary_expr, lit, when,
};
use itertools::Itertools;
use sqlparser::tokenizer::Span;

use crate::binder::Binder;
use crate::nodes::{self, contains, exprs_of};
use crate::{PlanError, Result};

/// A plan without references to the host, and the conditions that relate its rows to the host's.
type Lifted = (LogicalPlan, Vec<Expr>);

/// The columns of enclosing queries that `plan` refers to.
pub(crate) fn outer_references(plan: &LogicalPlan) -> Vec<(FieldRef, Column)> {
    let mut found = Vec::new();
    let mut note = |part: &Expr| {
        if let Expr::OuterReferenceColumn(field, column) = part {
            found.push((Arc::clone(field), column.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    let visited = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
    visited.map_or(Vec::new(), |_| found.into_iter().unique_by(|(_, column)| column.clone()).collect())
}

pub(crate) struct Correlation<'a, 'b> {
    binder: &'a mut Binder<'b>,
    host: &'a LogicalPlan,
    /// The host's columns that the plan refers to. Those of queries further out are left alone.
    references: Vec<(FieldRef, Column)>,
}

impl<'a, 'b> Correlation<'a, 'b> {
    pub fn new(binder: &'a mut Binder<'b>, host: &'a LogicalPlan, plan: &LogicalPlan) -> Self {
        let mut references = outer_references(plan);
        references.retain(|(_, column)| host.schema().has_column(column));
        Self { binder, host, references }
    }

    /// `plan` as the right side of a join with the host, and the conditions of that join.
    pub fn lift_to_join(&mut self, plan: LogicalPlan) -> Result<Lifted> {
        let (plan, mut conditions) = self.lift(plan)?;
        conditions.iter_mut().try_for_each(|condition| self.resolve(condition))?;
        Ok((plan, conditions))
    }

    /// Makes plain columns of the references to the host.
    pub fn resolve(&self, expr: &mut Expr) -> Result<()> {
        self.redirect(expr, &self.host_columns())
    }

    fn lift(&mut self, plan: LogicalPlan) -> Result<Lifted> {
        if !outer_references(&plan).iter().any(|(_, column)| self.position(column).is_some()) {
            return Ok((plan, Vec::new()));
        }
        match plan {
            LogicalPlan::Filter(filter) => {
                let (input, mut lifted) = self.lift_input(&filter.input)?;
                let conditions = split_conjunction_owned(filter.predicate).into_iter();
                let (correlated, local): (Vec<_>, _) =
                    conditions.partition(|condition| self.refers(condition));
                lifted.extend(correlated);
                Ok((nodes::filter(input, local)?, lifted))
            }
            LogicalPlan::Projection(projection) => self.projection(projection),
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                self.global_aggregate(&aggregate)
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate_by_keys(&aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Limit(limit) => self.limit(&limit),
            LogicalPlan::Sort(sort) => self.lift_input(&sort.input),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => self.union(&union),
            LogicalPlan::Unnest(unnest) => {
                let (input, lifted) = self.lift_input(&unnest.input)?;
                Ok((
                    LogicalPlan::Unnest(Unnest::try_new(
                        Arc::new(input),
                        unnest.exec_columns,
                        unnest.options,
                    )?),
                    lifted,
                ))
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let pairs = exprs_of(&alias.input.schema().columns()).into_iter().zip(alias.schema.columns());
                let exprs =
                    pairs.map(|(expr, column)| expr.alias_qualified(column.relation, column.name)).collect();
                self.projection(Projection::try_new(exprs, alias.input)?)
            }
            _ => Err(refuse("this place")),
        }
    }

    fn lift_input(&mut self, input: &LogicalPlan) -> Result<Lifted> {
        self.lift(input.clone())
    }

    fn projection(&mut self, Projection { mut expr, input, .. }: Projection) -> Result<Lifted> {
        let mut lifted = self.lift_input(&input)?;
        if expr.iter().any(|expr| self.refers(expr)) {
            lifted = self.localize(lifted, expr.iter_mut().collect())?.0;
        }
        let (input, mut conditions) = lifted;
        let needed = conditions.iter().flat_map(Expr::column_refs).cloned().sorted().dedup().collect_vec();
        let mut renamed = HashMap::new();
        for column in needed {
            let fresh = self.binder.fresh_column(&column.name);
            expr.push(Expr::Column(column.clone()).alias(&fresh.name));
            renamed.insert(column, Expr::Column(fresh));
        }
        conditions.iter_mut().try_for_each(|condition| nodes::substitute(condition, &renamed))?;
        Ok((nodes::project(input, expr)?, conditions))
    }

    /// Groups by the correlated keys too. There is no row for a key that has no input.
    pub fn aggregate_by_keys(&mut self, aggregate: &Aggregate) -> Result<Lifted> {
        if matches!(aggregate.group_expr.as_slice(), [Expr::GroupingSet(_)]) {
            return Err(refuse("a query with grouping sets"));
        }
        let keep_name = |call: &Expr| match call {
            Expr::AggregateFunction(_) if self.refers(call) => {
                call.clone().alias(call.schema_name().to_string())
            }
            _ => call.clone(),
        };
        let mut calls = aggregate.aggr_expr.iter().map(keep_name).collect_vec();
        let ((input, lifted), keys) = self.keyed(&aggregate.input, calls.iter_mut().collect())?;
        let keys = aggregate.group_expr.iter().cloned().chain(keys).unique().collect_vec();
        Ok((nodes::aggregate(input, keys, calls)?, lifted))
    }

    /// An aggregate without keys has a row even for the values of the domain that have no input.
    fn global_aggregate(&mut self, aggregate: &Aggregate) -> Result<Lifted> {
        let (grouped, mut on) = self.aggregate_by_keys(aggregate)?;
        let (domain, columns) = self.domain()?;
        on.iter_mut().try_for_each(|condition| self.redirect(condition, &columns))?;
        let mut exprs = exprs_of(&columns);
        for (column, empty) in empty_results(aggregate)? {
            exprs.push(or_empty_result(Expr::Column(column.clone()), empty)?.alias(column.name));
        }
        let joined = nodes::join(domain, grouped, JoinType::Left, on)?;
        Ok((nodes::project(joined, exprs)?, self.equal_to_host(&columns)))
    }

    fn window(&mut self, Window { input, mut window_expr, .. }: Window) -> Result<Lifted> {
        let ((input, lifted), keys) = self.keyed(&input, window_expr.iter_mut().collect())?;
        for call in &mut window_expr {
            if let Expr::Alias(alias) = call
                && let Expr::WindowFunction(call) = &mut *alias.expr
            {
                call.params.partition_by.extend(keys.iter().cloned());
            }
        }
        Ok((LogicalPlan::Window(Window::try_new(window_expr, Arc::new(input))?), lifted))
    }

    fn limit(&mut self, limit: &Limit) -> Result<Lifted> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(refuse("LIMIT"));
        };
        let order = match &*limit.input {
            LogicalPlan::Sort(sort) => sort.expr.clone(),
            _ => Vec::new(),
        };
        let ((input, lifted), keys) = self.keyed(&limit.input, Vec::new())?;
        let (numbered, number) = self.binder.number_rows(input, keys, order)?;
        let after_skipped = (skip > 0).then(|| number.clone().gt(lit(skip as u64)));
        let within_limit = fetch.map(|fetch| number.lt_eq(lit(skip.saturating_add(fetch) as u64)));
        Ok((nodes::filter(numbered, after_skipped.into_iter().chain(within_limit).collect())?, lifted))
    }

    fn join(&mut self, join: Join) -> Result<Lifted> {
        let (mut left, mut right) = (self.lift_input(&join.left)?, self.lift_input(&join.right)?);
        let mut conditions = join.filter.map(split_conjunction_owned).unwrap_or_default();
        let lifted = match join.join_type {
            JoinType::Inner => {
                let correlated = conditions.extract_if(.., |condition| self.refers(condition)).collect();
                [left.1, right.1, correlated].concat()
            }
            JoinType::Full => return Err(refuse("a full join")),
            _ if join.null_aware && !right.1.is_empty() => {
                return Err(refuse("the subquery of a nested NOT IN"));
            }
            kind => {
                // Conditions on the other side only decide which of its rows match.
                let (kept, other) =
                    if kind == JoinType::Right { (&mut right, &mut left) } else { (&mut left, &mut right) };
                conditions.append(&mut other.1);
                if conditions.iter().any(|condition| self.refers(condition)) {
                    *kept = self.localize(kept.clone(), conditions.iter_mut().collect())?.0;
                }
                std::mem::take(&mut kept.1)
            }
        };
        let filter = nodes::balanced(conditions, Expr::and);
        let mut rebuilt =
            nodes::join_node(left.0, right.0, join.join_type, join.on, filter, join.null_equality)?;
        rebuilt.null_aware = join.null_aware;
        Ok((LogicalPlan::Join(rebuilt), lifted))
    }

    fn union(&mut self, union: &Union) -> Result<Lifted> {
        let mut inputs = Vec::new();
        for input in &union.inputs {
            let lifted = self.lift_input(input)?;
            let ((plan, _), domain) = self.localize(lifted, Vec::new())?;
            inputs.push((plan, exprs_of(input.schema().columns().iter().chain(&domain))));
        }
        let domain =
            self.host_columns().iter().map(|column| self.binder.fresh_column(&column.name)).collect_vec();
        Ok((
            nodes::union(inputs, &[union.schema.columns(), domain.clone()].concat())?,
            self.equal_to_host(&domain),
        ))
    }

    /// Lifts `input` so that each condition equates a column, one of the keys returned, with a value
    /// of the host. `exprs` belong to the node above.
    fn keyed(&mut self, input: &LogicalPlan, exprs: Vec<&mut Expr>) -> Result<(Lifted, Vec<Expr>)> {
        let (mut plan, mut conditions) = self.lift_input(input)?;
        let all_keys = conditions.iter_mut().all(|condition| self.key_of(condition).is_some());
        if !all_keys || exprs.iter().any(|expr| self.refers(expr)) {
            let (lifted, domain) = self.localize((plan, conditions), exprs)?;
            return Ok((lifted, exprs_of(&domain)));
        }
        let mut keys = Vec::new();
        for condition in &mut conditions {
            let Some(key) = self.key_of(condition) else { continue };
            (plan, *key) = self.binder.extend_by(plan, "key", key.clone())?;
            keys.push(key.clone());
        }
        Ok(((plan, conditions), keys))
    }

    /// The plan's side of `condition`, if that is an equality between the plan and the host.
    fn key_of<'e>(&self, condition: &'e mut Expr) -> Option<&'e mut Expr> {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) =
            condition
        else {
            return None;
        };
        let (inner, outer) = if self.refers(left) { (right, left) } else { (left, right) };
        (!self.refers(inner) && !outer.any_column_refs()).then_some(&mut **inner)
    }

    /// Joins the plan with the domain, whose columns are returned, and points `exprs` at it.
    fn localize(
        &mut self,
        (plan, mut conditions): Lifted,
        exprs: Vec<&mut Expr>,
    ) -> Result<(Lifted, Vec<Column>)> {
        let (domain, columns) = self.domain()?;
        conditions.iter_mut().try_for_each(|condition| self.redirect(condition, &columns))?;
        exprs.into_iter().try_for_each(|expr| self.redirect(expr, &columns))?;
        let joined = nodes::filter(nodes::join(domain, plan, JoinType::Inner, Vec::new())?, conditions)?;
        Ok(((joined, self.equal_to_host(&columns)), columns))
    }

    fn domain(&mut self) -> Result<(LogicalPlan, Vec<Column>)> {
        let columns = self.host_columns();
        self.binder.rename(nodes::distinct(self.host.clone(), &columns)?, &columns)
    }

    fn equal_to_host(&self, domain: &[Column]) -> Vec<Expr> {
        let host =
            self.references.iter().cloned().map(|(field, column)| Expr::OuterReferenceColumn(field, column));
        exprs_of(domain)
            .into_iter()
            .zip(host)
            .map(|(own, host)| binary_expr(own, Operator::IsNotDistinctFrom, host))
            .collect()
    }

    /// Replaces each reference to the host by the one of `columns` at its position.
    fn redirect(&self, expr: &mut Expr, columns: &[Column]) -> Result<()> {
        nodes::replace(expr, |part| {
            let Expr::OuterReferenceColumn(_, column) = part else { return Ok(None) };
            Ok(self.position(column).and_then(|position| columns.get(position)).cloned().map(Expr::Column))
        })
    }

    fn refers(&self, expr: &Expr) -> bool {
        contains(
            expr,
            &|part| matches!(part, Expr::OuterReferenceColumn(_, column) if self.position(column).is_some()),
        )
    }

    fn position(&self, column: &Column) -> Option<usize> {
        self.references.iter().position(|(_, reference)| reference == column)
    }

    fn host_columns(&self) -> Vec<Column> {
        self.references.iter().map(|(_, column)| column.clone()).collect()
    }
}

/// The results of an aggregate without keys, each with its value over no rows: 0 for a count.
pub(super) fn empty_results(aggregate: &Aggregate) -> Result<Vec<(Column, ScalarValue)>> {
    let result = |(call, (qualifier, field)): (&Expr, (_, &FieldRef))| {
        let empty = match call.clone().unalias() {
            Expr::AggregateFunction(call) => call.func.default_value(field.data_type())?,
            _ => ScalarValue::try_new_null(field.data_type())?,
        };
        Ok((Column::from((qualifier, field)), empty))
    };
    aggregate.aggr_expr.iter().zip(aggregate.schema.iter()).map(result).collect()
}

/// `result`, or `empty` where an outer join found no group.
pub(super) fn or_empty_result(result: Expr, empty: ScalarValue) -> Result<Expr> {
    Ok(if empty.is_null() { result } else { when(result.clone().is_null(), lit(empty)).otherwise(result)? })
}

fn refuse(place: &str) -> PlanError {
    PlanError::unsupported(format!("A reference to an enclosing query from {place}"), Span::empty())
}

//! The plan shapes from which the clauses are built. A column that passes through a node keeps its
//! name, and a computed one gets a fresh name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinConstraint, JoinType, NullEquality};
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, Join, LogicalPlan, Projection, SortExpr, Union, Window, WindowFrame, lit,
};
use itertools::Itertools;

use crate::Result;
use crate::binder::Binder;

pub(crate) fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input))?))
}

pub(crate) fn filter(input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(match balanced(conditions, Expr::and) {
        Some(predicate) => LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(input))?),
        None => input,
    })
}

pub(crate) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let filter = conjunction(conditions).or_else(|| (kind != JoinType::Inner).then(|| lit(true)));
    join_node(left, right, kind, Vec::new(), filter, NullEquality::NullEqualsNothing).map(LogicalPlan::Join)
}

pub(crate) fn join_node(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    on: Vec<(Expr, Expr)>,
    filter: Option<Expr>,
    nulls: NullEquality,
) -> Result<Join> {
    Ok(Join::try_new(Arc::new(left), Arc::new(right), on, filter, kind, JoinConstraint::On, nulls, false)?)
}

pub(crate) fn aggregate(input: LogicalPlan, keys: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), keys, calls)?))
}

pub(crate) fn distinct(input: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
    aggregate(input, exprs_of(columns.iter().unique()), Vec::new())
}

pub(crate) fn exprs_of<'c>(columns: impl IntoIterator<Item = &'c Column>) -> Vec<Expr> {
    columns.into_iter().cloned().map(Expr::Column).collect()
}

/// Joins `exprs` pairwise, so that thousands of them make a shallow tree.
pub(crate) fn balanced(mut exprs: Vec<Expr>, combine: fn(Expr, Expr) -> Expr) -> Option<Expr> {
    while exprs.len() > 8 {
        exprs = exprs.into_iter().chunks(2).into_iter().filter_map(|pair| pair.reduce(combine)).collect();
    }
    exprs.into_iter().reduce(combine)
}

/// Replaces the outermost parts of `expr` for which `replacement` has something.
pub(crate) fn replace(
    expr: &mut Expr,
    mut replacement: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<()> {
    replace_dyn(expr, &mut replacement)
}

fn replace_dyn(expr: &mut Expr, replacement: &mut dyn FnMut(&Expr) -> Result<Option<Expr>>) -> Result<()> {
    let mut failure = None;
    let rewritten = std::mem::take(expr).transform_down(|part| {
        Ok(match replacement(&part) {
            Ok(None) => Transformed::no(part),
            Ok(Some(new)) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            Err(error) => {
                failure = Some(error);
                Transformed::new(part, false, TreeNodeRecursion::Stop)
            }
        })
    });
    *expr = rewritten?.data;
    failure.map_or(Ok(()), Err)
}

/// Replaces each column of `expr` that is a key of `columns`.
pub(crate) fn substitute(expr: &mut Expr, columns: &HashMap<Column, Expr>) -> Result<()> {
    replace(expr, |part| Ok(part.try_as_col().and_then(|column| columns.get(column)).cloned()))
}

/// Whether `test` holds for any part of `expr`.
pub(crate) fn contains(expr: &Expr, test: &dyn Fn(&Expr) -> bool) -> bool {
    find(expr, test).is_some()
}

/// The first part of `expr` for which `test` holds.
pub(crate) fn find<'e>(expr: &'e Expr, test: &dyn Fn(&Expr) -> bool) -> Option<&'e Expr> {
    let mut found = None;
    let visit = |part: &'e Expr| {
        found = test(part).then_some(part);
        Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    expr.apply(visit).ok().and(found)
}

impl Binder<'_> {
    /// A plan with the `kept` columns of `input` and the values of `exprs`, and where each value is.
    pub fn compute<'l>(
        &mut self,
        input: LogicalPlan,
        kept: Vec<Column>,
        exprs: impl IntoIterator<Item = (&'l str, Expr)>,
    ) -> Result<(LogicalPlan, Vec<Column>)> {
        let mut list = exprs_of(&kept);
        let mut placed: HashMap<Expr, Column> = list.iter().cloned().zip(kept).collect();
        let mut columns = Vec::new();
        for (label, expr) in exprs {
            if let Some(column) = placed.get(&expr).filter(|_| !expr.is_volatile()) {
                columns.push(column.clone());
                continue;
            }
            let column = expr.try_as_col().cloned().unwrap_or_else(|| self.fresh_column(label));
            list.push(if expr.try_as_col().is_some() {
                expr.clone()
            } else {
                expr.clone().alias(&column.name)
            });
            placed.insert(expr, column.clone());
            columns.push(column);
        }
        let adds_nothing =
            list.len() == input.schema().fields().len() && list.iter().all(|it| it.try_as_col().is_some());
        Ok((if adds_nothing { input } else { project(input, list)? }, columns))
    }

    /// `input` with the values of `exprs` too.
    pub fn extend(
        &mut self,
        input: LogicalPlan,
        label: &str,
        exprs: Vec<Expr>,
    ) -> Result<(LogicalPlan, Vec<Column>)> {
        let kept = input.schema().columns();
        self.compute(input, kept, exprs.into_iter().map(|expr| (label, expr)))
    }

    /// `input` with the value of `expr` too.
    pub fn extend_by(&mut self, input: LogicalPlan, label: &str, expr: Expr) -> Result<(LogicalPlan, Expr)> {
        let (plan, columns) = self.extend(input, label, vec![expr])?;
        Ok((plan, exprs_of(&columns).pop().unwrap_or_default()))
    }

    /// A plan with just these `columns` of `input`, under fresh names: a second use of one plan must
    /// not share a column with the first.
    pub fn rename(&mut self, input: LogicalPlan, columns: &[Column]) -> Result<(LogicalPlan, Vec<Column>)> {
        let fresh = columns.iter().map(|column| self.fresh_column(&column.name)).collect_vec();
        Ok((project(input, aliased(exprs_of(columns), &fresh))?, fresh))
    }

    /// Groups by `keys`, and says where the results of `calls` are. With grouping sets, those are
    /// preceded by the column that tells the sets apart.
    pub fn group(
        &mut self,
        input: LogicalPlan,
        keys: Vec<Expr>,
        calls: Vec<Expr>,
    ) -> Result<(LogicalPlan, Vec<Column>)> {
        // DataFusion's rules overlook an aggregate with an alias, so only a repeated name gets one.
        let mut names = HashSet::new();
        let calls = calls.into_iter().map(|call| {
            let is_first = names.insert(call.schema_name().to_string());
            if is_first { call } else { call.alias(self.fresh_column("aggregate").name) }
        });
        let calls = calls.collect_vec();
        let has_sets = matches!(keys.as_slice(), [Expr::GroupingSet(_)]);
        let results = calls.len() + usize::from(has_sets);
        let plan = aggregate(input, keys, calls)?;
        let mut columns = plan.schema().columns();
        let results = columns.split_off(columns.len() - results);
        let fresh =
            results.iter().map(|column| self.fresh_column(before_arguments(&column.name))).collect_vec();
        let list = exprs_of(&columns).into_iter().chain(aliased(exprs_of(&results), &fresh)).collect();
        Ok((project(plan, list)?, fresh))
    }

    /// `input` with the results of the window function `calls`, which all sort the rows alike.
    pub fn window(&mut self, input: LogicalPlan, calls: Vec<Expr>) -> Result<(LogicalPlan, Vec<Column>)> {
        let fresh =
            calls.iter().map(|call| self.fresh_column(before_arguments(&call.to_string()))).collect_vec();
        Ok((LogicalPlan::Window(Window::try_new(aliased(calls, &fresh), Arc::new(input))?), fresh))
    }

    /// `input` with each row's number, from 1, among those with the same `keys`.
    pub fn number_rows(
        &mut self,
        input: LogicalPlan,
        keys: Vec<Expr>,
        order: Vec<SortExpr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let mut call = WindowFunction::new(self.state.udwf("row_number")?, Vec::new());
        call.params.window_frame = WindowFrame::new((!order.is_empty()).then_some(true));
        (call.params.partition_by, call.params.order_by) = (keys, order);
        let (plan, columns) = self.window(input, vec![call.into()])?;
        Ok((plan, exprs_of(&columns).pop().unwrap_or_default()))
    }
}

/// All rows of the `inputs`. Each gives its expressions, of the same types, for the `columns`.
pub(crate) fn union(inputs: Vec<(LogicalPlan, Vec<Expr>)>, columns: &[Column]) -> Result<LogicalPlan> {
    let inputs =
        inputs.into_iter().map(|(input, exprs)| project(input, aliased(exprs, columns)).map(Arc::new));
    Ok(match <[_; 1]>::try_from(inputs.collect::<Result<Vec<_>>>()?) {
        Ok([only]) => Arc::unwrap_or_clone(only),
        Err(inputs) => LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?),
    })
}

fn aliased(exprs: Vec<Expr>, columns: &[Column]) -> Vec<Expr> {
    exprs.into_iter().zip(columns).map(|(expr, column)| expr.alias(&column.name)).collect()
}

fn before_arguments(call: &str) -> &str {
    call.split_once('(').map_or(call, |(name, _)| name)
}

//! A tree of inner joins, taken apart into its inputs and conditions.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

/// A set of a graph's inputs, one bit for each.
pub(super) type InputSet = u64;

pub(super) struct Input {
    pub(super) plan: Arc<dyn ExecutionPlan>,
    /// Its columns, in the numbering of the graph.
    pub(super) columns: Range<usize>,
}

/// An expression over the graph's columns.
#[derive(Clone)]
pub(super) struct Term {
    pub(super) expr: PhysicalExprRef,
    pub(super) inputs: InputSet,
}

/// Columns are numbered through all inputs, as if those stood side by side.
#[derive(Default)]
pub(super) struct JoinGraph {
    pub(super) inputs: Vec<Input>,
    /// Sets of keys that must all be equal, each key from one input. `a = b` and `b = c` also join `a` to `c`.
    pub(super) equalities: Vec<Vec<Term>>,
    /// The other conditions.
    pub(super) filters: Vec<Term>,
    pub(super) output: Vec<usize>,
}

impl JoinGraph {
    /// The graph below `plan`, if that joins enough inputs for their order to be a question.
    pub(super) fn of(plan: &Arc<dyn ExecutionPlan>) -> Result<Option<Self>> {
        if as_inner_join(plan).is_none() {
            return Ok(None);
        }
        let mut graph = Self::default();
        graph.output = graph.add(plan)?;
        Ok((3..InputSet::BITS as usize).contains(&graph.inputs.len()).then_some(graph))
    }

    pub(super) fn column_count(&self) -> usize {
        self.inputs.last().map_or(0, |input| input.columns.end)
    }

    /// Adds the joins and inputs of `plan`, and returns its columns.
    fn add(&mut self, plan: &Arc<dyn ExecutionPlan>) -> Result<Vec<usize>> {
        if let Some(join) = as_inner_join(plan) {
            return self.add_join(join);
        }
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>()
            && let Some(picked) = column_indices(projection.expr().iter().map(|item| &item.expr))
        {
            return pick(&self.add(projection.input())?, &picked);
        }
        let first = self.column_count();
        let columns = first..first + plan.schema().fields().len();
        self.inputs.push(Input { plan: Arc::clone(plan), columns: columns.clone() });
        Ok(columns.collect())
    }

    fn add_join(&mut self, join: &HashJoinExec) -> Result<Vec<usize>> {
        let (left, right) = (self.add(join.left())?, self.add(join.right())?);
        for (left_key, right_key) in join.on() {
            self.add_equality(self.term(left_key, &left)?, self.term(right_key, &right)?);
        }
        if let Some(filter) = join.filter() {
            let columns = filter.column_indices().iter().map(|column| {
                pick(if column.side == JoinSide::Left { &left } else { &right }, &[column.index])
            });
            let columns = columns.collect::<Result<Vec<_>>>()?.concat();
            for condition in split_conjunction(filter.expression()) {
                self.filters.push(self.term(condition, &columns)?);
            }
        }
        let joined = if *join.join_type() == JoinType::Inner { [left, right].concat() } else { left };
        join.projection.as_ref().map_or(Ok(joined.clone()), |projection| pick(&joined, projection))
    }

    fn add_equality(&mut self, a: Term, b: Term) {
        if a.inputs.count_ones() != 1 || b.inputs.count_ones() != 1 {
            let expr = Arc::new(BinaryExpr::new(a.expr, Operator::Eq, b.expr));
            return self.filters.push(Term { expr, inputs: a.inputs | b.inputs });
        }
        let mut merged = Vec::new();
        for key in [a, b] {
            let holds_key = |keys: &Vec<Term>| keys.iter().any(|other| *other.expr == *key.expr);
            match self.equalities.iter().position(holds_key) {
                Some(index) => merged.extend(self.equalities.remove(index)),
                None if holds_key(&merged) => {}
                None => merged.push(key),
            }
        }
        self.equalities.push(merged);
    }

    /// `expr`, whose column `i` is the graph's column `columns[i]`.
    fn term(&self, expr: &PhysicalExprRef, columns: &[usize]) -> Result<Term> {
        let expr = renumber(expr, |index| Some(Column::new("", *columns.get(index)?)))?;
        let input_of = |column: &Column| self.inputs.iter().position(|i| i.columns.contains(&column.index()));
        let bit = |input: usize| InputSet::checked_shl(1, input as u32).unwrap_or(0);
        let inputs =
            collect_columns(&expr).iter().filter_map(input_of).fold(0, |set, input| set | bit(input));
        Ok(Term { expr, inputs })
    }
}

/// `expr` with each column replaced by what `column` makes of its index.
pub(super) fn renumber(
    expr: &PhysicalExprRef,
    column: impl Fn(usize) -> Option<Column>,
) -> Result<PhysicalExprRef> {
    let renumbered = Arc::clone(expr).transform_up(|node| {
        let Some(old) = node.downcast_ref::<Column>() else { return Ok(Transformed::no(node)) };
        let new =
            column(old.index()).ok_or_else(|| internal_datafusion_err!("a join lost its column {old}"))?;
        Ok(Transformed::yes(Arc::new(new) as PhysicalExprRef))
    });
    Ok(renumbered?.data)
}

fn pick(columns: &[usize], indices: &[usize]) -> Result<Vec<usize>> {
    let picked = indices.iter().map(|index| columns.get(*index).copied()).collect::<Option<_>>();
    picked.ok_or_else(|| internal_datafusion_err!("a projection names a column that its input lacks"))
}

/// The index of each expression, if all are plain columns.
fn column_indices<'a>(exprs: impl Iterator<Item = &'a PhysicalExprRef>) -> Option<Vec<usize>> {
    exprs.map(|expr| expr.downcast_ref().map(Column::index)).collect()
}

/// A semi join is an inner join too when no row can match twice, as with `IN (SELECT k .. GROUP BY k)`.
fn as_inner_join(plan: &Arc<dyn ExecutionPlan>) -> Option<&HashJoinExec> {
    let join = plan.downcast_ref::<HashJoinExec>()?;
    let keys = || column_indices(join.on().iter().map(|(_, right)| right));
    let inner = match join.join_type() {
        JoinType::Inner => true,
        JoinType::LeftSemi => keys().is_some_and(|keys| is_unique(join.right(), &keys)),
        _ => false,
    };
    let mut exprs = join.on().iter().flat_map(|(l, r)| [l, r]).chain(join.filter().map(|f| f.expression()));
    let movable = join.null_equality() == NullEquality::NullEqualsNothing && !exprs.any(is_volatile);
    (inner && movable && !join.null_aware && join.fetch().is_none()).then_some(join)
}

/// Whether it is certain that no two rows of `plan` agree on all of `columns`.
fn is_unique(plan: &Arc<dyn ExecutionPlan>, columns: &[usize]) -> bool {
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let grouping = aggregate.group_expr();
        return grouping.is_single() && (0..grouping.expr().len()).all(|key| columns.contains(&key));
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let below =
            columns.iter().filter_map(|i| projection.expr().get(*i)?.expr.downcast_ref().map(Column::index));
        return is_unique(projection.input(), &below.collect::<Vec<_>>());
    }
    plan.downcast_ref::<FilterExec>().is_some_and(|filter| match filter.projection() {
        Some(projection) => pick(projection, columns).is_ok_and(|below| is_unique(filter.input(), &below)),
        None => is_unique(filter.input(), columns),
    })
}

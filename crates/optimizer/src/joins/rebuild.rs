//! A chosen tree as a plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{JoinSide, JoinType, Result, internal_datafusion_err};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::graph::{InputSet, JoinGraph, Term, renumber};
use super::order::Tree;

/// A plan with the columns of `schema`, which the graph was taken from.
pub(super) fn rebuild(graph: &JoinGraph, tree: &Tree, schema: &Schema) -> Result<Arc<dyn ExecutionPlan>> {
    let built = build(
        graph,
        tree,
        &graph.filters.iter().collect::<Vec<_>>(),
        &graph.output.iter().copied().collect(),
    )?;
    let items = graph.output.iter().zip(schema.fields()).map(|(column, field)| {
        let column: PhysicalExprRef = Arc::new(Column::new("", *column));
        Ok((built.localize(&column)?, field.name().clone()))
    });
    Ok(Arc::new(ProjectionExec::try_new(items.collect::<Result<Vec<_>>>()?, built.plan)?))
}

struct Built {
    plan: Arc<dyn ExecutionPlan>,
    /// Which of the graph's columns it yields.
    columns: Vec<usize>,
}

impl Built {
    fn position(&self, column: usize) -> Option<usize> {
        self.columns.iter().position(|other| *other == column)
    }

    fn localize(&self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        let schema = self.plan.schema();
        renumber(expr, |column| {
            self.position(column).map(|index| Column::new(schema.field(index).name(), index))
        })
    }
}

/// Joins the inputs of `tree` under all of `filters`, yielding at least the `wanted` columns that it has.
fn build(graph: &JoinGraph, tree: &Tree, filters: &[&Term], wanted: &BTreeSet<usize>) -> Result<Built> {
    let Some([left, right]) = &tree.sides else {
        let input = graph.inputs.get(tree.inputs.trailing_zeros() as usize);
        let input = input.ok_or_else(|| internal_datafusion_err!("a join lost an input"))?;
        return Ok(Built { plan: Arc::clone(&input.plan), columns: input.columns.clone().collect() });
    };
    let keys: Vec<_> =
        graph.equalities.iter().flat_map(|keys| key_pairs(keys, left.inputs, right.inputs)).collect();
    let within = |side: &Tree, filter: &Term| side.sides.is_some() && filter.inputs & !side.inputs == 0;
    let (for_left, rest): (Vec<&Term>, Vec<_>) = filters.iter().partition(|filter| within(left, filter));
    let (for_right, here): (Vec<&Term>, Vec<_>) = rest.iter().partition(|filter| within(right, filter));

    let terms = keys.iter().flat_map(|(l, r)| [*l, *r]).chain(here.iter().copied());
    let needed = wanted | &columns_of(terms);
    let (left, right) = (build(graph, left, &for_left, &needed)?, build(graph, right, &for_right, &needed)?);

    let on = keys.iter().map(|(l, r)| Ok((left.localize(&l.expr)?, right.localize(&r.expr)?)));
    let joined = left.columns.iter().chain(&right.columns).copied().enumerate();
    let (projection, columns) = joined.filter(|(_, column)| wanted.contains(column)).unzip();
    let (left_plan, right_plan) = (Arc::clone(&left.plan), Arc::clone(&right.plan));
    let plan = HashJoinExecBuilder::new(left_plan, right_plan, on.collect::<Result<_>>()?, JoinType::Inner)
        .with_filter(join_filter(&here, &left, &right)?)
        .with_projection(Some(projection))
        .with_partition_mode(PartitionMode::Auto)
        .build_exec()?;
    Ok(Built { plan, columns })
}

/// The comparisons that make all `keys` of two sides equal. Those of a side that spans several inputs were
/// made equal by the joins inside it, so one of them stands for all.
fn key_pairs(keys: &[Term], left: InputSet, right: InputSet) -> Vec<(&Term, &Term)> {
    let unsettled = |side: InputSet| {
        let mut inside: Vec<&Term> = keys.iter().filter(|key| key.inputs & side != 0).collect();
        if inside.windows(2).any(|pair| pair[0].inputs != pair[1].inputs) {
            inside.truncate(1);
        }
        inside
    };
    let (left, right) = (unsettled(left), unsettled(right));
    let (Some(first_left), Some(first_right)) = (left.first(), right.first()) else { return Vec::new() };
    left.iter()
        .map(|key| (*key, *first_right))
        .chain(right[1..].iter().map(|key| (*first_left, *key)))
        .collect()
}

fn columns_of<'a>(terms: impl Iterator<Item = &'a Term>) -> BTreeSet<usize> {
    terms.flat_map(|term| collect_columns(&term.expr)).map(|column| column.index()).collect()
}

fn join_filter(conditions: &[&Term], left: &Built, right: &Built) -> Result<Option<JoinFilter>> {
    if conditions.is_empty() {
        return Ok(None);
    }
    let used = columns_of(conditions.iter().copied());
    let (mut columns, mut indices, mut fields) = (Vec::new(), Vec::new(), Vec::new());
    for (built, side) in [(left, JoinSide::Left), (right, JoinSide::Right)] {
        for (index, column) in built.columns.iter().enumerate().filter(|(_, column)| used.contains(column)) {
            columns.push(*column);
            indices.push(ColumnIndex { index, side });
            fields.push(built.plan.schema().field(index).clone());
        }
    }
    let condition = renumber(&conjunction(conditions.iter().map(|term| Arc::clone(&term.expr))), |column| {
        let index = columns.iter().position(|other| *other == column)?;
        Some(Column::new(fields[index].name(), index))
    })?;
    Ok(Some(JoinFilter::new(condition, indices, Arc::new(Schema::new(fields)))))
}

//! For `row_number() OVER (..) <= n` and `rank`: drops, before they are sorted, the rows that already have
//! `n` better ones in their partition.

use std::sync::{Arc, Weak};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;

use crate::group::{Groups, KeyColumn};
use crate::integers::{float_order, is_ordinal, widen};
use crate::{WindowCall, evaluate};

const MOST_PLACES: i64 = 1000;

/// Which rows of a window's input can pass the filter above it.
pub struct Podium {
    /// The window, and the projection above it if there is one.
    path: [Weak<dyn ExecutionPlan>; 2],
    partition: Vec<PhysicalExprRef>,
    types: Vec<DataType>,
    /// The first key. Rows that tie in it are all kept.
    order: PhysicalSortExpr,
    places: usize,
}

impl Podium {
    pub fn of(plan: &dyn ExecutionPlan) -> Option<Self> {
        let filter = plan.downcast_ref::<FilterExec>()?;
        let projection = filter.input().downcast_ref::<ProjectionExec>();
        let below = projection.map_or(filter.input(), ProjectionExec::input);
        let window = below.downcast_ref::<BoundedWindowAggExec>()?;
        let ([call], schema) = (window.window_expr(), window.input().schema()) else { return None };
        let condition = match projection {
            Some(projection) => projection.projection_expr().unproject_expr(filter.predicate()).ok()?,
            None => Arc::clone(filter.predicate()),
        };
        let places =
            split_conjunction(&condition).into_iter().filter_map(|part| last_place(part, &schema)).min()?;
        let types =
            call.partition_by().iter().map(|key| key.data_type(&schema).ok()).collect::<Option<Vec<_>>>()?;
        let order = call.order_by().first()?.clone();
        let of = order.expr.data_type(&schema).ok()?;
        let is_number =
            is_ordinal(&of) || matches!(of, DataType::Float32 | DataType::Float64 | DataType::Decimal128(..));
        let suits =
            WindowCall::of(call)?.counts_better_rows() && is_number && types.iter().all(KeyColumn::supports);
        let places = places.clamp(1, MOST_PLACES + 1);
        (suits && places <= MOST_PLACES).then(|| Self {
            path: [below, filter.input()].map(Arc::downgrade),
            partition: call.partition_by().to_vec(),
            types,
            order,
            places: places as usize,
        })
    }

    pub fn is_for(&self, node: &Arc<dyn ExecutionPlan>) -> bool {
        self.path.iter().any(|own| own.ptr_eq(&Arc::downgrade(node)))
    }
}

/// The greatest value that a condition allows the column after the window's `input`.
fn last_place(condition: &PhysicalExprRef, input: &Schema) -> Option<i64> {
    let comparison = condition.downcast_ref::<BinaryExpr>()?;
    comparison.left().downcast_ref::<Column>().filter(|column| column.index() == input.fields().len())?;
    match (comparison.op(), comparison.right().downcast_ref::<Literal>()?.value()) {
        (Operator::LtEq | Operator::Eq, ScalarValue::Int32(Some(place))) => Some((*place).into()),
        (Operator::Lt, ScalarValue::Int32(Some(place))) => Some(i64::from(*place) - 1),
        _ => None,
    }
}

/// The best keys so far of each partition.
pub struct Leaders {
    podium: Arc<Podium>,
    groups: Groups,
    /// For each partition in turn, the worst first.
    best: Vec<i64>,
}

impl Leaders {
    pub fn new(podium: Arc<Podium>) -> Self {
        Self { groups: Groups::new(&podium.types), podium, best: Vec::new() }
    }

    /// The rows that may yet be among the first.
    pub fn contenders(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (Podium { partition, order, places, .. }, rows) = (&*self.podium, batch.num_rows());
        let mut numbers = Vec::new();
        self.groups.assign(&evaluate(partition, batch)?, rows, &mut numbers)?;
        self.best.resize(self.groups.len() * places, i64::MAX);
        let scores = scores(order, &order.expr.evaluate(batch)?.into_array(rows)?)?;
        let kept = BooleanBuffer::collect_bool(rows, |row| {
            let (best, score) = (&mut self.best[numbers[row] * places..][..*places], scores[row]);
            let worst = best[0];
            if score < worst {
                let place = best.partition_point(|other| *other > score);
                best.copy_within(1..place, 0);
                best[place - 1] = score;
            }
            score <= worst
        });
        Ok(filter_record_batch(batch, &BooleanArray::new(kept, None))?)
    }

    /// The bytes that it will hold after this many more rows, at most.
    pub fn size_after(&self, rows: usize) -> usize {
        self.groups.size() + 2 * size_of::<i64>() * (self.best.len() + rows * self.podium.places)
    }
}

/// A better key never has a greater score. Different keys may have the same.
fn scores(order: &PhysicalSortExpr, keys: &ArrayRef) -> Result<Vec<i64>> {
    let mut scores = match keys.data_type() {
        DataType::Decimal128(..) => {
            let values = keys.as_primitive::<Decimal128Type>().values().iter();
            values.map(|value| (*value).clamp(i64::MIN.into(), i64::MAX.into()) as i64).collect()
        }
        DataType::Float32 | DataType::Float64 => widen(keys)?.iter().map(|bits| float_order(*bits)).collect(),
        _ => widen(keys)?.to_vec(),
    };
    if order.options.descending {
        scores.iter_mut().for_each(|score| *score = !*score);
    }
    for row in keys.nulls().map(|nulls| !nulls.inner()).iter().flat_map(BooleanBuffer::set_indices) {
        scores[row] = if order.options.nulls_first { i64::MIN } else { i64::MAX };
    }
    Ok(scores)
}

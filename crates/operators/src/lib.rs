//! The in-memory work of joins, grouping, sorts and windows, in place of DataFusion's.
//!
//! Plans keep DataFusion's nodes, which it knows how to optimize and send. These are what those nodes run:
//! each turns its keys into small integers, so that most look-ups are an index into an array. Nothing here
//! reserves memory or waits; `skep-memory` does that around them.

mod concat;
mod cutoff;
mod group;
mod integers;
mod join;
mod key_filter;
mod leaders;
mod order;
mod routing;
mod shared;
mod window;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;

use crate::concat::joined;
pub use crate::cutoff::Cutoff;
pub use crate::group::{Aggregation, Batches, Totals, over_columns};
pub use crate::join::{Join, Probe, Table};
pub use crate::key_filter::{KeySource, Published};
pub use crate::leaders::{Leaders, Podium};
pub use crate::order::{can_sort, sort};
pub use crate::routing::{Routes, attach, in_inputs, route};
pub use crate::shared::SharedExec;
pub use crate::window::WindowCall;

/// A batch, which may have rows but no columns.
pub fn assemble(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

fn evaluate<'a>(
    exprs: impl IntoIterator<Item = &'a PhysicalExprRef>,
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    exprs.into_iter().map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

/// Spreads any difference between two numbers over all bits.
#[inline]
fn mix(number: u64) -> u64 {
    let product = u128::from(number ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

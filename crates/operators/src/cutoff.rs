//! Which rows can still be among the first of a sort with a large limit, judged by its first key.

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{filter, filter_record_batch, sort_limit};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;

use crate::{can_sort, joined};

pub struct Cutoff {
    key: PhysicalSortExpr,
    wanted: usize,
    /// The keys of the rows that were let through, less those that are known to be beaten.
    keys: Vec<ArrayRef>,
    rows: usize,
    bytes: usize,
    /// One key, which `wanted` rows are at or before.
    last: Option<ArrayRef>,
}

impl Cutoff {
    /// `None` if the sort might see other keys than these.
    pub fn new(order: &LexOrdering, schema: &Schema, wanted: usize) -> Option<Self> {
        let key = order.first().clone();
        let is_sound = wanted > 0 && can_sort(order, schema) && !is_volatile(&key.expr);
        is_sound.then_some(Self { key, wanted, keys: Vec::new(), rows: 0, bytes: 0, last: None })
    }

    /// Rows that tie with the last are kept, for the other keys to decide.
    pub fn contenders(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let mut keys = self.key.expr.evaluate(&batch)?.into_array(batch.num_rows())?;
        if let Some(last) = &self.last {
            let order = make_comparator(&keys, last, self.key.options)?;
            let kept = BooleanBuffer::collect_bool(keys.len(), |row| order(row, 0).is_le());
            let kept = BooleanArray::new(kept, None);
            (batch, keys) = (filter_record_batch(&batch, &kept)?, filter(&keys, &kept)?);
        }
        let data_type = keys.data_type().clone();
        self.keep(keys);
        if self.rows / 2 >= self.wanted {
            let all = joined(&std::mem::take(&mut self.keys), &data_type)?;
            let best = sort_limit(&all, Some(self.key.options), Some(self.wanted))?;
            (self.last, self.rows, self.bytes) = (Some(best.slice(self.wanted - 1, 1)), 0, 0);
            self.keep(best);
        }
        Ok(batch)
    }

    fn keep(&mut self, keys: ArrayRef) {
        if !keys.is_empty() {
            (self.rows, self.bytes) = (self.rows + keys.len(), self.bytes + keys.get_array_memory_size());
            self.keys.push(keys);
        }
    }

    /// With the copies that it takes to sort the keys.
    pub fn size(&self) -> usize {
        3 * self.bytes + self.rows * size_of::<(u32, u128)>()
    }
}

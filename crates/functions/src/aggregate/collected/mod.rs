//! Aggregates that keep values: lists, picks such as `max_by`, percentiles, and anything with DISTINCT.
//!
//! A [`Collector`] stores batches as they come, each row with its group, and sorts them into groups only
//! when it must. Whenever the store has doubled, the aggregate's [`Recipe`] drops what it no longer needs,
//! so memory follows the size of the answer rather than of the input.

pub(super) mod bits;
pub(super) mod distribution;
mod grouped;
pub(super) mod lists;
pub(super) mod ngrams;
pub(super) mod picks;
pub(super) mod sketch;
mod tally;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_empty_array};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::{concat, filter};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use grouped::Grouped;

use super::function::{Groups, Setup};

/// Compaction waits for at least this many new rows.
const COMPACTION_ROWS: usize = 32_768;

/// An aggregate of this kind.
#[derive(Debug, Clone, Copy)]
pub(super) struct Collection {
    /// The arguments to store, of those that the call has.
    kept: &'static [usize],
    /// From the types of the first and second arguments.
    pub result_type: fn(&DataType, Option<&DataType>) -> Option<DataType>,
    /// Whether no rows give an empty array, or zero, rather than NULL.
    pub starts_empty: bool,
    recipe: fn(&Setup) -> Result<Recipe>,
}

type Step<T> = Box<dyn Fn(&Grouped) -> Result<T> + Send + Sync>;

struct Recipe {
    /// Rows in which this argument is NULL are left out.
    required: Option<usize>,
    compact: Option<Step<Grouped>>,
    /// Gives one value for each group, from rows that have been compacted.
    finish: Step<ArrayRef>,
}

impl Recipe {
    /// For a compaction that leaves each group only the row that is its result.
    fn keeping_one(required: Option<usize>, compact: Step<Grouped>) -> Self {
        Self {
            required,
            compact: Some(compact),
            finish: Box::new(|rows| rows.pick(|mut group| group.next())),
        }
    }
}

impl Collection {
    pub fn kept_types(self, inputs: &[DataType]) -> Vec<DataType> {
        self.kept.iter().filter_map(|position| inputs.get(*position).cloned()).collect()
    }

    pub fn groups(self, setup: &Setup) -> Result<Groups> {
        let kept = self.kept.iter().copied().filter(|position| *position < setup.inputs.len()).collect();
        Ok(Box::new(Collector::new(kept, self.kept_types(&setup.inputs), (self.recipe)(setup)?)))
    }
}

/// The aggregate of `setup` over the distinct rows of each group.
pub(super) fn distinct(setup: Setup) -> Groups {
    let inputs = setup.inputs.clone();
    let finish = move |rows: &Grouped| {
        let mut inner = setup.groups()?;
        // Without a filter, an accumulator may assume that every group has a row.
        let groups = rows.group_of_each_row();
        let every_row = BooleanArray::new(BooleanBuffer::new_set(groups.len()), None);
        inner.update_batch(&rows.columns, &groups, Some(&every_row), rows.groups())?;
        inner.evaluate(EmitTo::All)
    };
    let compact = |rows: &Grouped| rows.distinct_on(rows.columns.len());
    let recipe = Recipe { required: None, compact: Some(Box::new(compact)), finish: Box::new(finish) };
    Box::new(Collector::new((0..inputs.len()).collect(), inputs, recipe))
}

struct Collector {
    kept: Vec<usize>,
    types: Vec<DataType>,
    recipe: Recipe,
    /// Each holds the kept columns of some rows.
    batches: Vec<Vec<ArrayRef>>,
    group_of_row: Vec<usize>,
    total_groups: usize,
    bytes: usize,
    rows_after_compaction: usize,
}

impl Collector {
    fn new(kept: Vec<usize>, types: Vec<DataType>, recipe: Recipe) -> Self {
        let (batches, group_of_row) = (Vec::new(), Vec::new());
        Self {
            kept,
            types,
            recipe,
            batches,
            group_of_row,
            total_groups: 0,
            bytes: 0,
            rows_after_compaction: 0,
        }
    }

    /// The kept columns of the rows that count, and which rows those are.
    fn select(
        &self,
        values: &[ArrayRef],
        passed: Option<&BooleanArray>,
    ) -> Result<(Vec<ArrayRef>, BooleanBuffer)> {
        let mut mask =
            passed.map_or_else(|| BooleanBuffer::new_set(values[0].len()), |of| of.values().clone());
        let required = self.recipe.required.and_then(|position| values[position].logical_nulls());
        for nulls in passed.and_then(Array::nulls).into_iter().chain(&required) {
            mask = &mask & nulls.inner();
        }
        let predicate = BooleanArray::new(mask.clone(), None);
        let columns = self.kept.iter().map(|position| Ok(filter(&values[*position], &predicate)?));
        Ok((columns.collect::<Result<_>>()?, mask))
    }

    fn store(&mut self, columns: Vec<ArrayRef>, groups: impl Iterator<Item = usize>) {
        // A few views would keep the strings of a whole input batch alive.
        let owned = |column: ArrayRef| {
            column.as_string_view_opt().map_or(Arc::clone(&column), |of| Arc::new(of.gc()))
        };
        let columns: Vec<_> = columns.into_iter().map(owned).collect();
        self.bytes +=
            columns.iter().map(|of| of.to_data().get_slice_memory_size().unwrap_or(0)).sum::<usize>();
        let strings = columns.iter().filter_map(|column| column.as_string_view_opt());
        self.bytes += strings.map(|of| of.total_buffer_bytes_used()).sum::<usize>();
        self.batches.push(columns);
        self.group_of_row.extend(groups);
    }

    fn store_grouped(&mut self, rows: Grouped) {
        let groups = rows.group_of_each_row();
        self.rows_after_compaction = groups.len();
        self.store(rows.columns, groups.into_iter());
    }

    /// Comes before rows are added, so that the last of them are not compacted twice.
    fn compact_if_grown(&mut self) -> Result<()> {
        let limit = 2 * self.rows_after_compaction + COMPACTION_ROWS.max(self.total_groups);
        if self.recipe.compact.is_some() && self.group_of_row.len() > limit {
            let rows = self.drain()?;
            self.store_grouped(rows);
        }
        Ok(())
    }

    /// Everything stored, in groups and compacted.
    fn drain(&mut self) -> Result<Grouped> {
        let batches = std::mem::take(&mut self.batches);
        let columns = self.types.iter().enumerate().map(|(index, data_type)| {
            let parts: Vec<_> = batches.iter().map(|batch| batch[index].as_ref()).collect();
            Ok(if parts.is_empty() { new_empty_array(data_type) } else { concat(&parts)? })
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        drop(batches);
        (self.bytes, self.rows_after_compaction) = (0, 0);
        let group_of_row = std::mem::take(&mut self.group_of_row);
        let rows = i32::try_from(group_of_row.len())
            .map_err(|_| exec_datafusion_err!("Too many values to collect"))?;
        let grouped = match self.total_groups {
            1 => Grouped { offsets: OffsetBuffer::from_lengths([rows as usize]), columns },
            groups => Grouped::gather(&columns, &group_of_row, groups, 0..rows as u32)?,
        };
        self.recipe.compact.as_ref().map_or(Ok(grouped.clone()), |compact| compact(&grouped))
    }

    fn emit(&mut self, emit_to: EmitTo) -> Result<Grouped> {
        let all = self.drain()?;
        let EmitTo::First(count) = emit_to else {
            self.total_groups = 0;
            return Ok(all);
        };
        self.store_grouped(all.slice(count..self.total_groups));
        self.total_groups -= count;
        Ok(all.slice(0..count))
    }
}

impl GroupsAccumulator for Collector {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        passed: Option<&BooleanArray>,
        total_groups: usize,
    ) -> Result<()> {
        self.total_groups = total_groups;
        self.compact_if_grown()?;
        let (columns, mask) = self.select(values, passed)?;
        self.store(columns, mask.set_indices().map(|row| groups[row]));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total_groups: usize) -> Result<()> {
        self.total_groups = total_groups;
        self.compact_if_grown()?;
        let rows = Grouped::from_lists(states)?;
        let group_of_row = rows.group_of_each_row();
        self.store(rows.columns, group_of_row.into_iter().map(|list| groups[list]));
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let rows = self.emit(emit_to)?;
        (self.recipe.finish)(&rows)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.emit(emit_to)?.to_lists()
    }

    fn convert_to_state(&self, values: &[ArrayRef], passed: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (columns, mask) = self.select(values, passed)?;
        Grouped { offsets: OffsetBuffer::from_lengths(mask.iter().map(usize::from)), columns }.to_lists()
    }

    fn size(&self) -> usize {
        self.bytes + self.group_of_row.capacity() * size_of::<usize>()
    }
}

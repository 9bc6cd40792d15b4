//! Rows laid out group after group.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortColumn, SortOptions, lexsort_to_indices, take, take_arrays};
use arrow::datatypes::Field;
use datafusion::common::{Result, internal_err};

use crate::aggregate::keys;

#[derive(Clone)]
pub(super) struct Grouped {
    /// Where each group starts; the first starts at zero.
    pub offsets: OffsetBuffer<i32>,
    pub columns: Vec<ArrayRef>,
}

impl Grouped {
    /// Sorts rows into their groups. Within a group they follow `order`, which names each row once.
    pub fn gather(
        columns: &[ArrayRef],
        group_of_row: &[usize],
        groups: usize,
        order: impl Iterator<Item = u32>,
    ) -> Result<Self> {
        let mut sizes = vec![0; groups];
        for group in group_of_row {
            sizes[*group] += 1;
        }
        let offsets = OffsetBuffer::<i32>::from_lengths(sizes);
        let (mut next, mut indices) = (offsets.to_vec(), vec![0; group_of_row.len()]);
        for row in order {
            let slot = &mut next[group_of_row[row as usize]];
            indices[*slot as usize] = row;
            *slot += 1;
        }
        Ok(Self { offsets, columns: take_arrays(columns, &UInt32Array::from(indices), None)? })
    }

    /// The inverse of [`Self::to_lists`].
    pub fn from_lists(lists: &[ArrayRef]) -> Result<Self> {
        let Some(first) = lists.first() else { return internal_err!("A collected state has no columns") };
        let values = |list: &ArrayRef| {
            let list = list.as_list::<i32>();
            let (start, end) =
                (list.offsets()[0] as usize, list.offsets()[list.offsets().len() - 1] as usize);
            list.values().slice(start, end - start)
        };
        let offsets = OffsetBuffer::from_lengths(first.as_list::<i32>().offsets().lengths());
        Ok(Self { offsets, columns: lists.iter().map(values).collect() })
    }

    /// Each column as one list for each group.
    pub fn to_lists(&self) -> Result<Vec<ArrayRef>> {
        self.columns.iter().map(|column| list_array(self.offsets.clone(), Arc::clone(column), None)).collect()
    }

    pub fn groups(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The rows of each group.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    pub fn group_of_each_row(&self) -> Vec<usize> {
        self.offsets
            .lengths()
            .enumerate()
            .flat_map(|(group, rows)| std::iter::repeat_n(group, rows))
            .collect()
    }

    pub fn slice(&self, groups: Range<usize>) -> Self {
        let (start, end) = (self.offsets[groups.start] as usize, self.offsets[groups.end] as usize);
        Self {
            offsets: OffsetBuffer::from_lengths(self.offsets.slice(groups.start, groups.len()).lengths()),
            columns: self.columns.iter().map(|column| column.slice(start, end - start)).collect(),
        }
    }

    /// Keeps the rows that `choose` appends for each group.
    pub fn select(&self, mut choose: impl FnMut(Range<usize>, &mut Vec<u32>)) -> Result<Self> {
        let (mut chosen, mut offsets) = (Vec::new(), vec![0]);
        for rows in self.ranges() {
            choose(rows, &mut chosen);
            offsets.push(chosen.len() as i32);
        }
        let columns = take_arrays(&self.columns, &UInt32Array::from(chosen), None)?;
        Ok(Self { offsets: OffsetBuffer::new(offsets.into()), columns })
    }

    /// The first column's value in the row that `choose` names for each group, or NULL.
    pub fn pick(&self, choose: impl FnMut(Range<usize>) -> Option<usize>) -> Result<ArrayRef> {
        let rows: UInt32Array = self.ranges().map(choose).map(|row| Some(row? as u32)).collect();
        Ok(take(&self.columns[0], &rows, None)?)
    }

    /// Orders each group by one column.
    pub fn sorted_by(&self, column: usize) -> Result<Self> {
        let key = SortColumn { values: Arc::clone(&self.columns[column]), options: None };
        let order = lexsort_to_indices(&[key], None)?;
        Self::gather(&self.columns, &self.group_of_each_row(), self.groups(), order.values().iter().copied())
    }

    /// Keeps the first of each group's rows that are equal in this many leading columns.
    pub fn distinct_on(&self, columns: usize) -> Result<Self> {
        let encoded = keys::encode(&self.columns[..columns], std::iter::repeat(SortOptions::default()))?;
        let mut seen = HashSet::<_, datafusion::common::hash_utils::RandomState>::default();
        self.select(|rows, chosen| {
            seen.clear();
            // Clearing costs as much as the capacity, which one large group would leave to all the others.
            seen.shrink_to(2 * rows.len());
            chosen.extend(rows.filter(|row| seen.insert(encoded.row(*row))).map(|row| row as u32));
        })
    }

    /// NULL for the groups that have no rows.
    pub fn nulls_where_empty(&self) -> NullBuffer {
        self.offsets.lengths().map(|rows| rows > 0).collect()
    }
}

pub(super) fn list_array(
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let element = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(element, offsets, values, nulls)?))
}

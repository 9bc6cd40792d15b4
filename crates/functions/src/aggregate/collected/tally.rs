//! Values in order, each once, beside how often it occurred.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Int64Array, PrimitiveArray, UInt32Array,
    make_comparator,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};
use datafusion::common::{Result, exec_err};

use super::grouped::Grouped;

pub(super) fn weights(rows: &Grouped) -> &[i64] {
    rows.columns[1].as_primitive::<Int64Type>().values()
}

pub(super) fn total(weights: &[i64]) -> i64 {
    weights.iter().fold(0, |sum, weight| sum.saturating_add(*weight))
}

/// Sorts each group and merges its equal values. No value is NULL.
pub(super) fn tally(rows: &Grouped) -> Result<Grouped> {
    let values = &rows.columns[0];
    match values.data_type() {
        _ if values.is_empty() => Ok(rows.clone()),
        DataType::Float64 => of_numbers::<Float64Type>(rows),
        DataType::Int32 => of_numbers::<Int32Type>(rows),
        DataType::Int64 => of_numbers::<Int64Type>(rows),
        DataType::Decimal128(..) => of_numbers::<Decimal128Type>(rows),
        _ => {
            let order = make_comparator(values, values, SortOptions::default())?;
            let array = |firsts| Ok(take(values, &UInt32Array::from(firsts), None)?);
            of_keys(rows, 0_u32.., |a, b| order(a as usize, b as usize), array)
        }
    }
}

fn of_numbers<T: ArrowPrimitiveType>(rows: &Grouped) -> Result<Grouped> {
    let values = &rows.columns[0];
    let array = |numbers: Vec<T::Native>| {
        let numbers = PrimitiveArray::<T>::new(numbers.into(), None);
        Ok(Arc::new(numbers.with_data_type(values.data_type().clone())) as _)
    };
    of_keys(rows, values.as_primitive::<T>().values().iter().copied(), T::Native::compare, array)
}

/// `keys` stand for the values, which `array` makes of them again.
fn of_keys<Key: Copy>(
    rows: &Grouped,
    keys: impl Iterator<Item = Key>,
    order: impl Fn(Key, Key) -> Ordering,
    array: impl FnOnce(Vec<Key>) -> Result<ArrayRef>,
) -> Result<Grouped> {
    let given = rows.columns[1].as_primitive::<Int64Type>();
    if given.iter().flatten().any(|weight| weight < 0) {
        return exec_err!("The frequency of a percentile must not be negative");
    }
    let mut pairs = keys.zip(given.iter().map(Option::unwrap_or_default));
    let (mut group, mut distinct, mut sums, mut sizes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for length in rows.offsets.lengths() {
        group.extend(pairs.by_ref().take(length));
        // Most of a group was sorted the last time, and a stable sort merges such runs.
        group.sort_by(|a, b| order(a.0, b.0));
        group.dedup_by(|next, first| {
            let is_same = order(next.0, first.0).is_eq();
            if is_same {
                first.1 = first.1.saturating_add(next.1);
            }
            is_same
        });
        group.retain(|(_, weight)| *weight > 0);
        sizes.push(group.len());
        distinct.extend(group.iter().map(|(key, _)| *key));
        sums.extend(group.drain(..).map(|(_, weight)| weight));
    }
    let columns = vec![array(distinct)?, Arc::new(Int64Array::from(sums))];
    Ok(Grouped { offsets: OffsetBuffer::from_lengths(sizes), columns })
}

/// In a tallied group of over `limit` values, merges runs of neighbours into their middle one. Each run holds at
/// most one `limit`th of the weight.
pub(super) fn thin(rows: Grouped, limit: i64) -> Result<Grouped> {
    if rows.offsets.lengths().all(|length| length as i64 <= limit) {
        return Ok(rows);
    }
    let (given, mut merged) = (weights(&rows), Vec::<i64>::new());
    let mut result = rows.select(|group, chosen| {
        let capacity = if group.len() as i64 > limit { total(&given[group.clone()]) / limit } else { 0 };
        let mut start = group.start;
        for row in group.clone() {
            // The extremes stay as they are, so that the fractions 0 and 1 are exact.
            let is_inside = start > group.start && row + 1 < group.end;
            match (merged.last_mut(), chosen.last_mut()) {
                (Some(weight), Some(middle))
                    if is_inside && weight.saturating_add(given[row]) <= capacity =>
                {
                    *weight += given[row];
                    *middle = start.midpoint(row) as u32;
                }
                _ => {
                    start = row;
                    merged.push(given[row]);
                    chosen.push(row as u32);
                }
            }
        }
    })?;
    result.columns[1] = Arc::new(Int64Array::from(merged));
    Ok(result)
}

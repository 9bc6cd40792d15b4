//! An estimate of how many values are distinct, from the least of their hashes.
//!
//! Hashes are spread evenly, so the more there are, the nearer the start the k-th of them lies. With fewer than k
//! the count is exact, and otherwise its standard error is one over the root of k.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{ScalarValue, plan_err};

use super::grouped::Grouped;
use super::{Collection, Recipe};

/// What a call gets unless it asks for less.
pub(in crate::aggregate) const USUAL_ERROR: f64 = 0.01;

/// Takes the hash of a value, and the relative error that is allowed.
pub(in crate::aggregate) const DISTINCT_COUNT: Collection = Collection {
    kept: &[0],
    result_type: |_, _| Some(DataType::Int64),
    starts_empty: true,
    recipe: |setup| {
        let kept = match setup.constant(1, "error") {
            Ok(&ScalarValue::Float64(Some(error))) if error > 0.0 => {
                error.min(USUAL_ERROR).powi(-2).round() as usize
            }
            _ => return plan_err!("The error of approx_count_distinct must be a positive constant"),
        };
        Ok(Recipe {
            required: Some(0),
            compact: Some(Box::new(move |rows| Ok(least(rows, kept)))),
            finish: Box::new(move |rows| Ok(estimates(rows, kept))),
        })
    },
};

fn hashes(rows: &Grouped) -> &[i64] {
    rows.columns[0].as_primitive::<Int64Type>().values()
}

/// The least `kept` distinct hashes of each group, in order.
fn least(rows: &Grouped, kept: usize) -> Grouped {
    let (mut all, mut sizes, mut own) = (Vec::new(), Vec::new(), Vec::<i64>::new());
    for group in rows.ranges().map(|group| &hashes(rows)[group]) {
        // A group starts with what was left of it the last time, which rules out most of the rest unsorted.
        let earlier = group.get(..kept).filter(|first| first.is_sorted_by(|a, b| a < b));
        let most = earlier.and_then(<[_]>::last).map_or(i64::MAX, |last| *last);
        own.extend(group.iter().filter(|hash| **hash <= most));
        own.sort_unstable();
        own.dedup();
        own.truncate(kept);
        sizes.push(own.len());
        all.append(&mut own);
    }
    Grouped { offsets: OffsetBuffer::from_lengths(sizes), columns: vec![Arc::new(Int64Array::from(all))] }
}

fn estimates(rows: &Grouped, kept: usize) -> ArrayRef {
    let estimate = |group: &[i64]| match group.get(kept - 1) {
        Some(last) => ((kept - 1) as f64 * u64::MAX as f64 / last.abs_diff(i64::MIN) as f64).round() as i64,
        None => group.len() as i64,
    };
    Arc::new(Int64Array::from_iter_values(rows.ranges().map(|group| estimate(&hashes(rows)[group]))))
}

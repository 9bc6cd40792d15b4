//! `array_sort`. With a lambda it is a merge sort that advances every merge of every array by one
//! comparison at a time, so that the lambda still runs on batches.

use std::ops::Range;

use arrow::array::UInt32Array;
use itertools::Itertools;

use super::{Elements, LambdaCall, LambdaFunction};
use crate::scalar::collection::compare::comparator;
use crate::scalar::collection::gather::{Pick, copy, from};
use crate::scalar::collection::{element_type, list_array, presence};
use crate::scalar::prelude::*;
use crate::types::{list_of, sql_name};

pub fn function() -> LambdaFunction {
    LambdaFunction::new(
        "array_sort(ARRAY[, (left, right) -> INT])",
        "An array in ascending order with NULLs last, or in the order of a lambda that is negative if left is first.",
        (1, 0),
        |values| Ok(vec![vec![element_type(&values[0])?.clone(); 2]]),
        |values, results| match results.iter().find(|result| !result.is_integer()) {
            Some(other) => plan_err!("the lambda must give an INT, not {}", sql_name(other)),
            None => Ok(list_of(element_type(&values[0])?.clone())),
        },
        sort,
    )
}

fn sort(call: &LambdaCall) -> Result<ArrayRef> {
    let elements = call.array(0)?;
    let values = &elements.columns[0];
    let mut picks = from(0, 0..values.len()).collect_vec();
    if call.lambdas.is_empty() {
        let (compare, present) = (comparator(values, values)?, presence(values));
        for range in elements.ranges().flatten() {
            picks[range].sort_by(|&(_, left), &(_, right)| {
                present(right).cmp(&present(left)).then_with(|| compare(left, right))
            });
        }
    } else {
        let longest = elements.shape.0.lengths().max().unwrap_or(0);
        for width in (0..usize::BITS).map(|power| 1 << power).take_while(|width| *width < longest) {
            picks = merge_runs(call, &elements, &picks, width)?;
        }
    }
    list_array(elements.shape.clone(), copy(&[values], &picks)?)
}

/// What is left of two neighbouring runs, and where their next element goes.
struct Merge {
    left: Range<usize>,
    right: Range<usize>,
    target: usize,
}

/// Merges the sorted runs of `width` elements into runs of twice that.
fn merge_runs(call: &LambdaCall, elements: &Elements, picks: &[Pick], width: usize) -> Result<Vec<Pick>> {
    let pairs = |range: Range<usize>| {
        (range.start..range.end.saturating_sub(width)).step_by(2 * width).map(move |start| Merge {
            left: start..start + width,
            right: start + width..range.end.min(start + 2 * width),
            target: start,
        })
    };
    let (mut merges, mut merged) =
        (elements.ranges().flatten().flat_map(pairs).collect_vec(), picks.to_vec());
    while !merges.is_empty() {
        let heads = |head: fn(&Merge) -> usize| {
            copy(&[&elements.columns[0]], &merges.iter().map(|merge| picks[head(merge)]).collect_vec())
        };
        let rows =
            UInt32Array::from_iter_values(merges.iter().map(|merge| elements.rows.value(merge.target)));
        let orders =
            call.apply(0, &[heads(|merge| merge.left.start)?, heads(|merge| merge.right.start)?], &rows)?;
        for (merge, order) in merges.iter_mut().zip(call.cast(&orders, &Int64)?.as_primitive::<Int64Type>()) {
            let Some(order) = order else {
                return exec_err!("the lambda gave NULL; have it place NULL elements");
            };
            let first = if order <= 0 { merge.left.next() } else { merge.right.next() };
            let is_done = merge.left.is_empty() || merge.right.is_empty();
            let rest = merge.left.clone().chain(merge.right.clone()).take_while(|_| is_done);
            for index in first.into_iter().chain(rest) {
                merged[merge.target] = picks[index];
                merge.target += 1;
            }
        }
        merges.retain(|merge| !merge.left.is_empty() && !merge.right.is_empty());
    }
    Ok(merged)
}

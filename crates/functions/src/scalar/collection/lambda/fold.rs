//! `aggregate`: all the arrays of a batch are folded together, one element of each at a time.

use arrow::array::UInt32Array;
use itertools::Itertools;

use super::{LambdaCall, LambdaFunction};
use crate::coercion::common_type;
use crate::scalar::collection::element_type;
use crate::scalar::collection::gather::{NULL_PICK, copy};
use crate::scalar::prelude::*;
use crate::types::sql_name;

pub fn function() -> LambdaFunction {
    let function = LambdaFunction::new(
        "aggregate(ARRAY, start, (state, element) -> state[, state -> any])",
        "Folds the elements into a state, and optionally finishes it with a second lambda.",
        (2, 1),
        |values| {
            Ok(vec![vec![values[1].clone(), element_type(&values[0])?.clone()], vec![values[1].clone()]])
        },
        result_type,
        aggregate,
    );
    LambdaFunction { aliases: vec!["reduce".to_owned()], ..function }
}

fn result_type(values: &[DataType], results: &[DataType]) -> Result<DataType> {
    let (state, merged) = (&values[1], &results[0]);
    if common_type(&[state.clone(), merged.clone()]).as_ref() != Some(state) {
        let (state, merged) = (sql_name(state), sql_name(merged));
        return plan_err!("the lambda gives {merged} but the start is {state}; cast one to the other's type");
    }
    Ok(results.get(1).unwrap_or(state).clone())
}

fn aggregate(call: &LambdaCall) -> Result<ArrayRef> {
    let (elements, start) = (call.array(0)?, call.value(1)?);
    // With the longest arrays first, the rows that are still being folded are always a prefix.
    let mut order =
        elements.ranges().enumerate().filter_map(|(row, range)| Some((row, range?))).collect_vec();
    order.sort_by_key(|(_, range)| std::cmp::Reverse(range.len()));
    let rows = UInt32Array::from_iter_values(order.iter().map(|(row, _)| *row as u32));
    let mut state = copy(&[&start], &order.iter().map(|(row, _)| (0, *row)).collect_vec())?;
    let (mut finished, mut picks) = (Vec::new(), vec![NULL_PICK; start.len()]);
    for step in 0.. {
        let active = order.partition_point(|(_, range)| range.len() > step);
        if active < state.len() || active == 0 {
            for (place, (row, _)) in order.iter().enumerate().take(state.len()).skip(active) {
                picks[*row] = (finished.len(), place - active);
            }
            let (done, count) = (state.slice(active, state.len() - active), state.len() - active);
            finished.push(if call.lambdas.len() > 1 {
                call.apply(1, &[done], &rows.slice(active, count))?
            } else {
                done
            });
        }
        if active == 0 {
            break;
        }
        let next = order.iter().take(active).map(|(_, range)| (0, range.start + step)).collect_vec();
        let parameters = [state.slice(0, active), copy(&[&elements.columns[0]], &next)?];
        state = call.cast(&call.apply(0, &parameters, &rows.slice(0, active))?, start.data_type())?;
    }
    copy(&finished.iter().collect_vec(), &picks)
}

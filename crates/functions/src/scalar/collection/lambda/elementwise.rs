//! The functions that apply their lambda once to each element or entry.

use std::ops::Range;

use arrow::array::{BooleanArray, Int32Array, UInt32Array};
use arrow::compute::filter;
use datafusion::common::HashMap;

use super::{Elements, LambdaCall, LambdaFunction};
use crate::coercion::require_common_type;
use crate::scalar::collection::compare::Keys;
use crate::scalar::collection::gather::{NULL_PICK, Pick, Shape, copy, from};
use crate::scalar::collection::{
    Lengths, checked_map, element_type, key_and_value_types, list_array, map_array,
};
use crate::scalar::prelude::*;
use crate::types::{list_of, map_of, sql_name};

pub fn functions() -> Vec<LambdaFunction> {
    let on_elements = |usage, description, returns, kernel| {
        let parameters = |values: &[DataType]| Ok(vec![vec![element_type(&values[0])?.clone(), Int32]]);
        LambdaFunction::new(usage, description, (1, 1), parameters, returns, kernel)
    };
    let on_entries = |usage, description, returns, kernel| {
        let parameters = |values: &[DataType]| {
            key_and_value_types(&values[0]).map(|(key, value)| vec![vec![key.clone(), value.clone()]])
        };
        LambdaFunction::new(usage, description, (1, 1), parameters, returns, kernel)
    };
    vec![
        on_elements(
            "transform(ARRAY, (element[, index]) -> any)",
            "An array of the lambda's result for each element.",
            |_, results| Ok(list_of(results[0].clone())),
            |call| {
                apply_to_elements(call).and_then(|(elements, results)| list_array(elements.shape, results))
            },
        ),
        on_elements(
            "filter(ARRAY, (element[, index]) -> BOOLEAN)",
            "The elements for which the lambda is true.",
            |values, results| condition(results, list_of(element_type(&values[0])?.clone())),
            |call| {
                let (elements, keep) = apply_to_elements(call)?;
                retain(call, &elements, &keep)
                    .and_then(|(shape, kept)| list_array(shape, Arc::clone(&kept[0])))
            },
        ),
        on_elements(
            "exists(ARRAY, element -> BOOLEAN)",
            "Whether the lambda is true for any element.",
            |_, results| condition(results, Boolean),
            |call| quantify(call, true),
        ),
        on_elements(
            "forall(ARRAY, element -> BOOLEAN)",
            "Whether the lambda is true for every element.",
            |_, results| condition(results, Boolean),
            |call| quantify(call, false),
        ),
        on_entries(
            "map_filter(MAP, (key, value) -> BOOLEAN)",
            "The entries for which the lambda is true.",
            |values, results| {
                key_and_value_types(&values[0])
                    .and_then(|(key, value)| condition(results, map_of(key.clone(), value.clone())))
            },
            |call| {
                let (entries, keep) = apply_to_entries(call)?;
                let (shape, kept) = retain(call, &entries, &keep)?;
                map_array(shape, Arc::clone(&kept[0]), Arc::clone(&kept[1]))
            },
        ),
        on_entries(
            "transform_keys(MAP, (key, value) -> any)",
            "A map with the lambda's results as its keys.",
            |values, results| Ok(map_of(results[0].clone(), key_and_value_types(&values[0])?.1.clone())),
            |call| {
                let (entries, keys) = apply_to_entries(call)?;
                checked_map(entries.shape, keys, Arc::clone(&entries.columns[1]))
            },
        ),
        on_entries(
            "transform_values(MAP, (key, value) -> any)",
            "A map with the lambda's results as its values.",
            |values, results| Ok(map_of(key_and_value_types(&values[0])?.0.clone(), results[0].clone())),
            |call| {
                let (entries, values) = apply_to_entries(call)?;
                map_array(entries.shape, Arc::clone(&entries.columns[0]), values)
            },
        ),
        LambdaFunction::new(
            "zip_with(ARRAY, ARRAY, (left, right) -> any)",
            "The lambda's result for each pair of elements; the shorter array is filled with NULLs.",
            (2, 1),
            |values| Ok(vec![vec![element_type(&values[0])?.clone(), element_type(&values[1])?.clone()]]),
            |_, results| Ok(list_of(results[0].clone())),
            zip_with,
        ),
        LambdaFunction::new(
            "map_zip_with(MAP, MAP, (key, left, right) -> any)",
            "The lambda's result for each key of either map.",
            (2, 1),
            |values| Ok(vec![zipped_entry_types(values)?.into()]),
            |values, results| zipped_entry_types(values).map(|[key, ..]| map_of(key, results[0].clone())),
            map_zip_with,
        ),
    ]
}

fn condition(results: &[DataType], returns: DataType) -> Result<DataType> {
    match &results[0] {
        Boolean | DataType::Null => Ok(returns),
        other => plan_err!("the lambda must give a BOOLEAN, not {}", sql_name(other)),
    }
}

fn apply_to_elements(call: &LambdaCall) -> Result<(Elements, ArrayRef)> {
    let elements = call.array(0)?;
    let indices =
        Int32Array::from_iter_values(elements.shape.0.lengths().flat_map(|length| 0..length as i32));
    let results = call.apply(0, &[Arc::clone(&elements.columns[0]), Arc::new(indices)], &elements.rows)?;
    Ok((elements, results))
}

fn apply_to_entries(call: &LambdaCall) -> Result<(Elements, ArrayRef)> {
    let entries = call.map(0)?;
    call.apply(0, &entries.columns, &entries.rows).map(|results| (entries, results))
}

fn retain(call: &LambdaCall, elements: &Elements, keep: &ArrayRef) -> Result<(Shape, Vec<ArrayRef>)> {
    let keep = call.cast(keep, &Boolean)?;
    let (keep, mut lengths, mut total) = (keep.as_boolean(), Lengths::new(elements.ranges().len()), 0);
    for range in elements.ranges() {
        total += range
            .clone()
            .unwrap_or_default()
            .filter(|index| keep.is_valid(*index) && keep.value(*index))
            .count();
        lengths.end_row(total, range.is_some())?;
    }
    Ok((
        lengths.finish(),
        elements.columns.iter().map(|column| filter(column, keep)).collect::<Result<_, _>>()?,
    ))
}

/// `decisive` if the lambda gives it for any element; otherwise NULL if it gives NULL for one.
fn quantify(call: &LambdaCall, decisive: bool) -> Result<ArrayRef> {
    let (elements, results) = apply_to_elements(call)?;
    let results = call.cast(&results, &Boolean)?;
    let results = results.as_boolean();
    let answers = elements.ranges().map(|range| {
        let mut range = range?;
        let decided = range.clone().any(|index| results.is_valid(index) && results.value(index) == decisive);
        (decided || range.all(|index| results.is_valid(index))).then_some(decided == decisive)
    });
    Ok(Arc::new(answers.collect::<BooleanArray>()))
}

type Pairing<'a> = dyn FnMut((Range<usize>, Range<usize>), &mut Vec<Pick>, &mut Vec<Pick>) + 'a;

/// Has `pair` match up the elements of two collections in each row. Gives the shape of the result, and
/// the row and the two picks of each pair.
fn pair_up(
    (left, right): (&Elements, &Elements),
    pair: &mut Pairing,
) -> Result<(Shape, UInt32Array, Vec<Pick>, Vec<Pick>)> {
    let (mut lengths, mut rows, mut lefts, mut rights) =
        (Lengths::new(left.ranges().len()), vec![], vec![], vec![]);
    for (row, (left, right)) in left.ranges().zip(right.ranges()).enumerate() {
        let paired = left.zip(right).map(|ranges| pair(ranges, &mut lefts, &mut rights));
        let total = lefts.len().max(rights.len());
        lefts.resize(total, NULL_PICK);
        rights.resize(total, NULL_PICK);
        rows.resize(total, row as u32);
        lengths.end_row(total, paired.is_some())?;
    }
    Ok((lengths.finish(), rows.into(), lefts, rights))
}

fn zip_with(call: &LambdaCall) -> Result<ArrayRef> {
    let (left, right) = (call.array(0)?, call.array(1)?);
    let (shape, rows, lefts, rights) = pair_up((&left, &right), &mut |(left, right), lefts, rights| {
        lefts.extend(from(0, left));
        rights.extend(from(0, right));
    })?;
    list_array(
        shape,
        call.apply(0, &[copy(&[&left.columns[0]], &lefts)?, copy(&[&right.columns[0]], &rights)?], &rows)?,
    )
}

fn zipped_entry_types(maps: &[DataType]) -> Result<[DataType; 3]> {
    let (left, right) = (key_and_value_types(&maps[0])?, key_and_value_types(&maps[1])?);
    Ok([
        require_common_type("The keys", &[left.0.clone(), right.0.clone()])?,
        left.1.clone(),
        right.1.clone(),
    ])
}

fn map_zip_with(call: &LambdaCall) -> Result<ArrayRef> {
    let (left, right, key_type) = (call.map(0)?, call.map(1)?, key_and_value_types(call.return_type)?.0);
    let sources = [&call.cast(&left.columns[0], key_type)?, &call.cast(&right.columns[0], key_type)?];
    let (comparable, mut key_picks) = (Keys::try_new(&sources)?, Vec::new());
    let mut places = HashMap::new();
    let (shape, rows, lefts, rights) = pair_up((&left, &right), &mut |(left, right), lefts, rights| {
        places.clear();
        for pick in from(0, left).chain(from(1, right)) {
            let place = *places.entry(comparable.get(pick)).or_insert_with(|| {
                key_picks.push(pick);
                lefts.push(NULL_PICK);
                rights.push(NULL_PICK);
                key_picks.len() - 1
            });
            (if pick.0 == 0 { &mut *lefts } else { &mut *rights })[place] = (0, pick.1);
        }
    })?;
    let keys = copy(&sources, &key_picks)?;
    let parameters =
        [Arc::clone(&keys), copy(&[&left.columns[1]], &lefts)?, copy(&[&right.columns[1]], &rights)?];
    map_array(shape, keys, call.apply(0, &parameters, &rows)?)
}

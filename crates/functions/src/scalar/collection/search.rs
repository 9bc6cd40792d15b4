//! Finding elements in arrays: by position, by value and by size.

use std::cmp::Ordering;

use itertools::Itertools;

use super::array::NO_POSITION_ZERO;
use super::compare::comparator;
use super::gather::{NULL_PICK, copy, from, gather};
use super::{first_element_type, key_and_value_types, presence};
use crate::operators::map_values;
use crate::scalar::prelude::*;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "element_at",
            "An array's element, from 1 or from -1 at the end, or a map's value for a key.",
        )
        .alias("try_element_at")
        .takes(&[List, Int], Computed(first_element_type), element_at)
        .takes(
            &[Keyed, Item],
            Computed(|arguments| Ok(key_and_value_types(arguments.data_type(0)?)?.1.clone())),
            map_values,
        ),
        Function::new("get", "An array's element, counted from 0.").takes(
            &[List, Int],
            Computed(first_element_type),
            get,
        ),
        Function::new(
            "array_contains",
            "Whether an array holds a value; NULL if it does not but holds a NULL.",
        )
        .takes(&[Items, Item], Boolean, contains),
        Function::new("array_position", "The position of a value in an array, from 1; 0 if it is not there.")
            .takes(&[Items, Item], Int64, position),
        Function::new("array_remove", "An array without the elements equal to a value.").takes(
            &[Items, Item],
            Like(0),
            remove,
        ),
        Function::new("array_min", "The least element other than NULL.").takes(
            &[List],
            Computed(first_element_type),
            |call| extreme(call, Ordering::Less),
        ),
        Function::new("array_max", "The greatest element other than NULL.").takes(
            &[List],
            Computed(first_element_type),
            |call| extreme(call, Ordering::Greater),
        ),
    ]
}

/// One element of each array of the first argument, chosen from its range.
fn one_of(call: &Call, choose: &dyn Fn(usize, std::ops::Range<usize>) -> Option<usize>) -> Result<ArrayRef> {
    let lists = call.lists(0)?;
    let pick =
        |row| lists.range(row).and_then(|range| choose(row, range)).map_or(NULL_PICK, |index| (0, index));
    copy(&[lists.array().values()], &(0..call.rows()).map(pick).collect_vec())
}

fn element_at(call: &Call) -> Result<ArrayRef> {
    let positions = call.ints(1)?;
    one_of(call, &|row, mut range| match positions.get(row)? {
        0 => call.fail(NO_POSITION_ZERO),
        position @ 1.. => range.nth(position as usize - 1),
        position => range.nth_back(!position as usize),
    })
}

fn get(call: &Call) -> Result<ArrayRef> {
    let indices = call.ints(1)?;
    one_of(call, &|row, mut range| range.nth(indices.get(row)?.try_into().ok()?))
}

fn extreme(call: &Call, wanted: Ordering) -> Result<ArrayRef> {
    let values = call.lists(0)?.array().values();
    let (compare, present) = (comparator(values, values)?, presence(values));
    one_of(call, &|_, range| {
        range
            .filter(|at| present(*at))
            .reduce(|best, next| if compare(next, best) == wanted { next } else { best })
    })
}

/// Where each row's value (the second argument) is, unless it is NULL.
pub(super) fn sought(call: &Call) -> Result<impl Fn(usize) -> Option<usize>> {
    let items = call.any(1)?;
    Ok(move |row| items.position(row).filter(|_| !items.array().data_type().is_null()))
}

fn contains(call: &Call) -> Result<ArrayRef> {
    let (lists, sought) = (call.lists(0)?, sought(call)?);
    let (compare, present) =
        (comparator(lists.array().values(), call.any(1)?.array())?, presence(lists.array().values()));
    call.boolean(|row| {
        let (mut range, item) = (lists.range(row)?, sought(row)?);
        let found = range.clone().any(|index| compare(index, item).is_eq());
        (found || range.all(&present)).then_some(found)
    })
}

fn position(call: &Call) -> Result<ArrayRef> {
    let (lists, sought) = (call.lists(0)?, sought(call)?);
    let compare = comparator(lists.array().values(), call.any(1)?.array())?;
    call.primitive::<Int64Type>(|row| {
        let item = sought(row)?;
        Some(
            lists
                .range(row)?
                .position(|index| compare(index, item).is_eq())
                .map_or(0, |index| index as i64 + 1),
        )
    })
}

fn remove(call: &Call) -> Result<ArrayRef> {
    let (lists, sought) = (call.lists(0)?, sought(call)?);
    let compare = comparator(lists.array().values(), call.any(1)?.array())?;
    let gathered = gather(call, &mut |row, picks| {
        let item = sought(row)?;
        picks.extend(from(0, lists.range(row)?.filter(|index| compare(*index, item).is_ne())));
        Some(())
    })?;
    gathered.lists(&[lists.array().values()])
}

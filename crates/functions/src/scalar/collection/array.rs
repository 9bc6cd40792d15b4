//! Cutting, joining and extending arrays.

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::gather::{NULL_PICK, Pick, from, gather};
use super::{element_type, presence};
use crate::scalar::prelude::*;
use crate::scalar::string::append;
use crate::types::list_of;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("size", "The number of elements in an array or map; -1 for NULL.")
            .alias("cardinality")
            .takes(&[List], Int32, |call| array_size(call, Some(-1)))
            .takes(&[Map], Int32, |call| {
                let maps = call.maps(0)?;
                call.primitive::<Int32Type>(|row| {
                    Some(maps.range(row).map_or(-1, |range| range.len() as i32))
                })
            }),
        Function::new("array_size", "The number of elements in an array; NULL for NULL.").takes(
            &[List],
            Int32,
            |call| array_size(call, None),
        ),
        Function::new(
            "slice",
            "The elements from a position (from 1, or from the end if negative), up to a length.",
        )
        .takes(&[List, Int, Int], Like(0), |call| slice(call, 1)),
        Function::new("array_slice", "The elements from a position, counted from 0, up to a length.").takes(
            &[List, Int, Int],
            Like(0),
            |call| slice(call, 0),
        ),
        Function::new("flatten", "The arrays of an array joined; NULL if one is NULL.").takes(
            &[List],
            Computed(flat_type),
            flatten,
        ),
        Function::new("array_append", "An array with a value at its end.").takes(
            &[Items, Item],
            Like(0),
            |call| insert(call, 1, &|_| Some(-1)),
        ),
        Function::new("array_prepend", "An array with a value at its start.").takes(
            &[Items, Item],
            Like(0),
            |call| insert(call, 1, &|_| Some(1)),
        ),
        Function::new(
            "array_insert",
            "An array with a value inserted at a position, from 1 or from -1 at the end.",
        )
        .takes(&[Items, Int, Item], Like(0), |call| {
            let positions = call.ints(1)?;
            insert(call, 2, &|row| positions.get(row))
        }),
        Function::new("array_compact", "An array without its NULLs.").takes(&[List], Like(0), compact),
        Function::new("shuffle", "An array in random order.")
            .takes(&[List], Like(0), |call| rearrange(call, &mut |picks| picks.shuffle(&mut rand::rng())))
            .with_volatility(datafusion::logical_expr::Volatility::Volatile),
        Function::new("array_join", "The elements joined by a separator; NULLs are left out or replaced.")
            .takes(&[TextList, Text], Utf8View, join)
            .takes(&[TextList, Text, Text], Utf8View, join),
    ]
}

fn array_size(call: &Call, of_null: Option<i32>) -> Result<ArrayRef> {
    let lists = call.lists(0)?;
    call.primitive::<Int32Type>(|row| lists.range(row).map(|range| range.len() as i32).or(of_null))
}

pub fn concat(call: &Call) -> Result<ArrayRef> {
    let lists = (0..call.arity()).map(|index| call.lists(index)).collect::<Result<Vec<_>>>()?;
    let gathered = gather(call, &mut |row, picks| {
        lists.iter().enumerate().try_for_each(|(source, list)| {
            picks.extend(from(source, list.range(row)?));
            call.allow_elements(picks.len())
        })
    })?;
    gathered.lists(&lists.iter().map(|list| list.array().values()).collect_vec())
}

/// Has `arrange` put the elements of each array of the first argument into another order.
pub(super) fn rearrange(call: &Call, arrange: &mut dyn FnMut(&mut [Pick])) -> Result<ArrayRef> {
    let lists = call.lists(0)?;
    let gathered = gather(call, &mut |row, picks| {
        let start = picks.len();
        picks.extend(from(0, lists.range(row)?));
        picks.get_mut(start..).map(&mut *arrange)
    })?;
    gathered.lists(&[lists.array().values()])
}

pub fn reverse(call: &Call) -> Result<ArrayRef> {
    rearrange(call, &mut <[Pick]>::reverse)
}

fn slice(call: &Call, first_position: i32) -> Result<ArrayRef> {
    let (lists, starts, lengths) = (call.lists(0)?, call.ints(1)?, call.ints(2)?);
    let gathered = gather(call, &mut |row, picks| {
        let (range, start) = (lists.range(row)?, starts.get(row)?);
        let Ok(length) = usize::try_from(lengths.get(row)?) else {
            return call.fail("the length is negative");
        };
        let skipped = match start {
            ..0 => range.len().checked_sub(start.unsigned_abs() as usize).unwrap_or(range.len()),
            _ if start < first_position => return call.fail(NO_POSITION_ZERO),
            _ => (start - first_position) as usize,
        };
        picks.extend(from(0, range.skip(skipped).take(length)));
        Some(())
    })?;
    gathered.lists(&[lists.array().values()])
}

pub(super) const NO_POSITION_ZERO: &str = "there is no position 0; count from 1, or from -1 at the end";

fn flat_type(arguments: &Arguments) -> Result<DataType> {
    Ok(list_of(element_type(element_type(arguments.data_type(0)?)?)?.clone()))
}

fn flatten(call: &Call) -> Result<ArrayRef> {
    let outer = call.lists(0)?;
    let inner = call.cast(outer.array().values(), call.return_type())?;
    let (inner, offsets) = (inner.as_list::<i32>(), inner.as_list::<i32>().offsets());
    let gathered = gather(call, &mut |row, picks| {
        let range = outer.range(row).filter(|range| range.clone().all(|index| inner.is_valid(index)))?;
        picks.extend(from(0, offsets[range.start] as usize..offsets[range.end] as usize));
        Some(())
    })?;
    gathered.lists(&[inner.values()])
}

/// A position beyond either end fills the gap with NULLs.
fn insert(call: &Call, item: usize, position: &dyn Fn(usize) -> Option<i32>) -> Result<ArrayRef> {
    let (lists, items) = (call.lists(0)?, call.any(item)?);
    let gathered = gather(call, &mut |row, picks| {
        let (range, position, start) = (lists.range(row)?, position(row)?, picks.len());
        let Some(distance) = (position.unsigned_abs() as usize).checked_sub(1) else {
            return call.fail(NO_POSITION_ZERO);
        };
        let gap = std::iter::repeat_n(NULL_PICK, distance.saturating_sub(range.len()));
        call.allow_elements(start + gap.len())?;
        let at = if position > 0 {
            picks.extend(from(0, range).chain(gap));
            start + distance
        } else {
            picks.extend(gap.chain(from(0, range)));
            picks.len() - distance
        };
        picks.insert(at, items.position(row).map_or(NULL_PICK, |index| (1, index)));
        Some(())
    })?;
    gathered.lists(&[lists.array().values(), items.array()])
}

fn compact(call: &Call) -> Result<ArrayRef> {
    let lists = call.lists(0)?;
    let present = presence(lists.array().values());
    gather(call, &mut |row, picks| {
        lists.range(row).map(|range| picks.extend(from(0, range.filter(|at| present(*at)))))
    })?
    .lists(&[lists.array().values()])
}

fn join(call: &Call) -> Result<ArrayRef> {
    let (lists, separators, fillers) = (call.lists(0)?, call.texts(1)?, call.texts(2).ok());
    let texts = lists.array().values().as_string_view();
    call.text(&mut |row, out| {
        let filler = fillers.map_or(Some(None), |fillers| fillers.get(row).map(Some))?;
        let parts = lists.range(row)?.filter_map(|at| texts.is_valid(at).then(|| texts.value(at)).or(filler));
        Itertools::intersperse(parts, separators.get(row)?).try_for_each(|part| append(call, out, part))
    })
}

//! Making maps and taking them apart. A key may be neither NULL nor repeated.

use arrow::array::MapArray;
use datafusion::common::HashSet;
use itertools::Itertools;

use super::compare::{Keys, comparator};
use super::construct::struct_array;
use super::gather::{Gathered, Shape, copy, from, gather, list_array, map_array};
use super::search::sought;
use super::{element_type, key_and_value_types};
use crate::coercion::require_common_type;
use crate::scalar::prelude::*;
use crate::text::{Formatter, Style};
use crate::types::{list_of, map_of, struct_of};

pub fn functions() -> Vec<Function> {
    fn parts<'a>(arguments: &Arguments<'a>) -> Result<(&'a DataType, &'a DataType)> {
        key_and_value_types(arguments.data_type(0)?)
    }
    vec![
        Function::new("map", "A map of alternating keys and values.")
            .takes(&[], Computed(map_type), map)
            .repeating(Any),
        Function::new("map_from_arrays", "A map of an array of keys and an array of values.").takes(
            &[List, List],
            Computed(paired_type),
            from_arrays,
        ),
        Function::new("map_from_entries", "A map of an array of structs, each a key and a value.").takes(
            &[List],
            Computed(entries_type),
            from_entries,
        ),
        Function::new("map_concat", "The entries of all the maps.")
            .takes(
                &[Item],
                Computed(|arguments| parts(arguments).map(|(key, value)| map_of(key.clone(), value.clone()))),
                concat,
            )
            .repeating(Item),
        Function::new("map_keys", "The keys of a map.").takes(
            &[Map],
            Computed(|arguments| Ok(list_of(parts(arguments)?.0.clone()))),
            |call| as_lists(call, |maps| Ok(Arc::clone(maps.keys()))),
        ),
        Function::new("map_values", "The values of a map.").takes(
            &[Map],
            Computed(|arguments| Ok(list_of(parts(arguments)?.1.clone()))),
            |call| as_lists(call, |maps| Ok(Arc::clone(maps.values()))),
        ),
        Function::new("map_entries", "The entries of a map, as structs of key and value.").takes(
            &[Map],
            Computed(|arguments| parts(arguments).map(|(key, value)| list_of(entry_type(key, value)))),
            |call| {
                as_lists(call, |maps| {
                    let entry = entry_type(maps.key_type(), maps.value_type());
                    struct_array(&entry, maps.entries().columns().to_vec(), maps.entries().len(), None)
                })
            },
        ),
        Function::new("map_contains_key", "Whether a map has a key.").takes(
            &[Keyed, Item],
            Boolean,
            contains_key,
        ),
    ]
}

fn entry_type(key: &DataType, value: &DataType) -> DataType {
    struct_of([("key", key.clone()), ("value", value.clone())])
}

/// Like [`map_array`], for keys that may be NULL or repeated.
pub fn checked_map(shape: Shape, keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return exec_err!("a map's key cannot be NULL");
    }
    let comparable = Keys::try_new(&[&keys])?;
    let mut seen = HashSet::new();
    for (start, end) in shape.0.iter().tuple_windows().filter(|(start, end)| *end - *start > 1) {
        seen.clear();
        if let Some(again) =
            (*start as usize..*end as usize).find(|index| !seen.insert(comparable.get((0, *index))))
        {
            return exec_err!(
                "the key {} is in a map twice",
                Formatter::try_new(&keys, Style::Cast)?.string(again)
            );
        }
    }
    map_array(shape, keys, values)
}

fn assemble(gathered: Gathered, keys: &[&ArrayRef], values: &[&ArrayRef]) -> Result<ArrayRef> {
    checked_map(gathered.shape, copy(keys, &gathered.picks)?, copy(values, &gathered.picks)?)
}

fn map_type(arguments: &Arguments) -> Result<DataType> {
    if !arguments.types.len().is_multiple_of(2) {
        return plan_err!("keys and values must come in pairs");
    }
    let (keys, values): (Vec<_>, Vec<_>) = arguments.types.iter().cloned().tuples().unzip();
    Ok(map_of(require_common_type("The keys", &keys)?, require_common_type("The values", &values)?))
}

fn map(call: &Call) -> Result<ArrayRef> {
    let (key, value) = key_and_value_types(call.return_type())?;
    let side = |first, data_type| -> Result<Vec<ArrayRef>> {
        (first..call.arity()).step_by(2).map(|index| call.cast(&call.array(index)?, data_type)).collect()
    };
    let (keys, values) = (side(0, key)?, side(1, value)?);
    let gathered = gather(call, &mut |row, picks| {
        picks.extend((0..keys.len()).map(|pair| (pair, row)));
        Some(())
    })?;
    assemble(gathered, &keys.iter().collect_vec(), &values.iter().collect_vec())
}

fn paired_type(arguments: &Arguments) -> Result<DataType> {
    Ok(map_of(element_type(arguments.data_type(0)?)?.clone(), element_type(arguments.data_type(1)?)?.clone()))
}

fn from_arrays(call: &Call) -> Result<ArrayRef> {
    let (keys, values, mut value_picks) = (call.lists(0)?, call.lists(1)?, Vec::new());
    let gathered = gather(call, &mut |row, picks| {
        let (keys, values) = (keys.range(row)?, values.range(row)?);
        if keys.len() != values.len() {
            return call.fail("there must be as many keys as values");
        }
        picks.extend(from(0, keys));
        value_picks.extend(from(0, values));
        Some(())
    })?;
    let keys = copy(&[keys.array().values()], &gathered.picks)?;
    checked_map(gathered.shape, keys, copy(&[values.array().values()], &value_picks)?)
}

fn entries_type(arguments: &Arguments) -> Result<DataType> {
    match element_type(arguments.data_type(0)?)? {
        DataType::Struct(pair) if pair.len() == 2 => {
            Ok(map_of(pair[0].data_type().clone(), pair[1].data_type().clone()))
        }
        _ => plan_err!("the elements must be structs of two fields"),
    }
}

fn from_entries(call: &Call) -> Result<ArrayRef> {
    let lists = call.lists(0)?;
    let entries = lists.array().values().as_struct();
    let gathered = gather(call, &mut |row, picks| {
        lists.range(row)?.try_for_each(|index| entries.is_valid(index).then(|| picks.push((0, index))))
    })?;
    assemble(gathered, &[entries.column(0)], &[entries.column(1)])
}

fn concat(call: &Call) -> Result<ArrayRef> {
    if call.data_type(0)?.is_null() {
        return Ok(arrow::array::new_null_array(call.return_type(), call.rows()));
    }
    let maps = (0..call.arity()).map(|index| call.maps(index)).collect::<Result<Vec<_>>>()?;
    let gathered = gather(call, &mut |row, picks| {
        maps.iter()
            .enumerate()
            .try_for_each(|(source, map)| map.range(row).map(|range| picks.extend(from(source, range))))
    })?;
    let (keys, values): (Vec<_>, Vec<_>) =
        maps.iter().map(|map| (map.array().keys(), map.array().values())).unzip();
    assemble(gathered, &keys, &values)
}

fn as_lists(call: &Call, elements: fn(&MapArray) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let maps = call.maps(0)?.array();
    list_array((maps.offsets().clone(), maps.nulls().cloned()), elements(maps)?)
}

fn contains_key(call: &Call) -> Result<ArrayRef> {
    let (maps, sought) = (call.maps(0)?, sought(call)?);
    let compare = comparator(maps.array().keys(), call.any(1)?.array())?;
    call.boolean(|row| {
        sought(row).and_then(|key| Some(maps.range(row)?.any(|index| compare(index, key).is_eq())))
    })
}

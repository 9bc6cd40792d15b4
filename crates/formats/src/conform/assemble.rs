//! Arrays of the canonical types, put together from their parts.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray, MapArray, StringArray, StringViewArray,
    StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::filter;
use datafusion::arrow::datatypes::{DataType, Field};
use skep_sql::{HiveType, StructField};

use crate::error::{Fault, FileResult};

/// The members of a struct, or of the struct that stands for a union: its tag, then each choice.
pub(crate) fn members(record: &HiveType) -> Cow<'_, [StructField]> {
    match record {
        HiveType::Struct(fields) => Cow::Borrowed(fields),
        HiveType::Union(choices) => {
            let choices =
                choices.iter().enumerate().map(|(tag, choice)| (format!("field{tag}"), choice.clone()));
            let all = [("tag".to_owned(), HiveType::TinyInt)].into_iter().chain(choices);
            all.map(|(name, data_type)| StructField { name, data_type }).collect()
        }
        _ => Cow::Borrowed(&[]),
    }
}

/// The arrays of single values inside `array`, in the order of its type.
pub(crate) fn leaves(array: &ArrayRef) -> Vec<ArrayRef> {
    match array.data_type() {
        DataType::List(_) => leaves(array.as_list::<i32>().values()),
        DataType::Map(..) => array.as_map().entries().columns().iter().flat_map(leaves).collect(),
        DataType::Struct(_) => array.as_struct().columns().iter().flat_map(leaves).collect(),
        _ => vec![Arc::clone(array)],
    }
}

pub(crate) fn offsets(lengths: impl IntoIterator<Item = usize>) -> FileResult<OffsetBuffer<i32>> {
    let mut offsets = vec![0];
    let mut total = 0i32;
    for length in lengths {
        let next = i32::try_from(length).ok().and_then(|length| total.checked_add(length));
        total =
            next.ok_or_else(|| Fault::content("a batch of rows holds more than 2^31 bytes or elements"))?;
        offsets.push(total);
    }
    Ok(OffsetBuffer::new(offsets.into()))
}

/// Bytes that are not UTF-8 become replacement characters.
pub(crate) fn strings(bytes: BinaryArray) -> ArrayRef {
    Arc::new(match StringArray::try_from_binary(bytes.clone()) {
        Ok(strings) => StringViewArray::from(&strings),
        Err(_) => bytes.iter().map(|value| value.map(String::from_utf8_lossy)).collect(),
    })
}

pub(crate) fn list(
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> FileResult<ArrayRef> {
    let element = Field::new_list_field(values.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(Arc::new(element), offsets, values, nulls)?))
}

/// Entries whose key is NULL are dropped, as Hive drops them.
pub(crate) fn map(
    mut offsets: OffsetBuffer<i32>,
    mut keys: ArrayRef,
    mut values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> FileResult<ArrayRef> {
    if let Some(valid) = keys.logical_nulls().filter(|valid| valid.null_count() > 0) {
        let (first, valid) = (offsets[0] as usize, valid.into_inner());
        let kept =
            |ends: &[i32]| valid.slice(ends[0] as usize, (ends[1] - ends[0]) as usize).count_set_bits();
        offsets = self::offsets(offsets.windows(2).map(kept))?;
        let rest = valid.len() - first;
        let valid = BooleanArray::from(valid.slice(first, rest));
        (keys, values) =
            (filter(&keys.slice(first, rest), &valid)?, filter(&values.slice(first, rest), &valid)?);
    }
    let pair = vec![
        Field::new("key", keys.data_type().clone(), false),
        Field::new("value", values.data_type().clone(), true),
    ];
    let entries = StructArray::try_new(pair.into(), vec![keys, values], None)?;
    let entry = Field::new("entries", entries.data_type().clone(), false);
    Ok(Arc::new(MapArray::try_new(Arc::new(entry), offsets, entries, nulls, false)?))
}

pub(crate) fn record(
    members: &[StructField],
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> FileResult<ArrayRef> {
    let fields = members.iter().zip(&columns);
    let fields = fields.map(|(member, column)| Field::new(&member.name, column.data_type().clone(), true));
    Ok(Arc::new(StructArray::try_new_with_length(fields.collect(), columns, nulls, rows)?))
}

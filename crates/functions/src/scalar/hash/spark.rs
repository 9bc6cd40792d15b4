//! Spark's `hash` and `xxhash64`: each value is hashed with the hash so far as its seed.

use arrow::array::ArrowPrimitiveType;
use arrow::datatypes::{
    Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type, Int8Type, Int16Type,
    IntervalYearMonthType, TimestampMicrosecondType,
};
use twox_hash::XxHash64;

use super::{murmur3, with_big_integer_bytes};
use crate::scalar::collection::span;
use crate::scalar::prelude::*;
use crate::zone::Zone;

const SEED: u64 = 42;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("hash", "Spark's 32-bit Murmur3 hash of the arguments.")
            .takes(&[Any], Int32, |call| {
                let hash = hash_of_arguments(call, |bytes, seed| murmur3::spark(bytes, seed as u32).into())?;
                call.primitive::<Int32Type>(|row| Some(hash(row) as i32))
            })
            .repeating(Any),
        Function::new("xxhash64", "Spark's 64-bit xxHash of the arguments.")
            .takes(&[Any], Int64, |call| {
                let hash = hash_of_arguments(call, |bytes, seed| XxHash64::oneshot(seed, bytes))?;
                call.primitive::<Int64Type>(|row| Some(hash(row) as i64))
            })
            .repeating(Any),
    ]
}

type Algorithm = fn(&[u8], u64) -> u64;
/// Takes a row and a seed.
type Hasher<'a> = Box<dyn Fn(usize, u64) -> u64 + 'a>;

fn hash_of_arguments(call: &Call, algorithm: Algorithm) -> Result<impl Fn(usize) -> u64> {
    let mut columns = Vec::new();
    for index in 0..call.arity() {
        let column = call.any(index)?;
        columns.push((column, hasher(column.array(), algorithm, call.zone()?)?));
    }
    Ok(move |row| {
        columns
            .iter()
            .fold(SEED, |seed, (column, hash)| column.position(row).map_or(seed, |index| hash(index, seed)))
    })
}

fn hasher(array: &ArrayRef, hash: Algorithm, zone: Zone) -> Result<Hasher<'_>> {
    let int = move |value: i32, seed| hash(&value.to_le_bytes(), seed);
    let long = move |value: i64, seed| hash(&value.to_le_bytes(), seed);

    let value: Hasher = match array.data_type() {
        DataType::Null => Box::new(|_, seed| seed),
        Boolean => Box::new(move |row, seed| int(array.as_boolean().value(row).into(), seed)),
        DataType::Int8 => primitive::<Int8Type>(array, move |value, seed| int(value.into(), seed)),
        DataType::Int16 => primitive::<Int16Type>(array, move |value, seed| int(value.into(), seed)),
        Int32 => primitive::<Int32Type>(array, int),
        Date32 => primitive::<Date32Type>(array, int),
        DataType::Interval(_) => primitive::<IntervalYearMonthType>(array, int),
        Int64 => primitive::<Int64Type>(array, long),
        DataType::Duration(_) => primitive::<DurationMicrosecondType>(array, long),
        DataType::Timestamp(..) => {
            primitive::<TimestampMicrosecondType>(array, move |value, seed| long(zone.to_utc(value), seed))
        }
        // Both zeros hash alike, and so do all NaNs.
        DataType::Float32 => primitive::<Float32Type>(array, move |value, seed| {
            int(if value.is_nan() { f32::NAN } else { value + 0.0 }.to_bits() as i32, seed)
        }),
        Float64 => primitive::<Float64Type>(array, move |value, seed| {
            long(if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64, seed)
        }),
        DataType::Decimal128(..=18, _) => {
            primitive::<Decimal128Type>(array, move |value, seed| long(value as i64, seed))
        }
        DataType::Decimal128(..) => primitive::<Decimal128Type>(array, move |value, seed| {
            with_big_integer_bytes(value, |bytes| hash(bytes, seed))
        }),
        Utf8View => {
            let texts = array.as_string_view();
            Box::new(move |row, seed| hash(texts.value(row).as_bytes(), seed))
        }
        Binary => Box::new(move |row, seed| hash(array.as_binary::<i32>().value(row), seed)),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let element = hasher(lists.values(), hash, zone)?;
            Box::new(move |row, seed| {
                span(lists.offsets(), row).fold(seed, |seed, index| element(index, seed))
            })
        }
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| hasher(field, hash, zone));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            Box::new(move |row, seed| fields.iter().fold(seed, |seed, field| field(row, seed)))
        }
        _ => {
            return exec_err!(
                "a MAP has no hash, as its order is not fixed; hash sort_array(map_entries(..))"
            );
        }
    };
    Ok(match array.nulls() {
        Some(nulls) => Box::new(move |row, seed| if nulls.is_null(row) { seed } else { value(row, seed) }),
        None => value,
    })
}

fn primitive<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    hash: impl Fn(T::Native, u64) -> u64 + 'static,
) -> Hasher<'_> {
    let values = array.as_primitive::<T>();
    Box::new(move |row, seed| hash(values.value(row), seed))
}

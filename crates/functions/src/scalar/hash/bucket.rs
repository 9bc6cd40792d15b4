//! The hash by which Hive puts a row into a bucket: `(hash & i32::MAX) % buckets`.
//!
//! A table's `bucketing_version` chooses between Java's hash codes (1) and Murmur3 (2).

use arrow::array::ArrowPrimitiveType;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Int8Type, Int16Type, TimestampMicrosecondType,
};
use datafusion::logical_expr::{Expr, lit};
use skep_sql::HiveType;

use super::{murmur3, with_big_integer_bytes};
use crate::scalar::collection::span;
use crate::scalar::prelude::*;
use crate::types::{self, MICROS_PER_SECOND};

pub fn functions() -> Vec<Function> {
    let murmur_hash =
        Function::new("murmur_hash", "Hive's Murmur3 hash of the arguments: hive_bucket under version 2.");
    vec![function(), murmur_hash.becomes(&[Any], |args, _| Ok(hive_bucket(2, args))).repeating(Any)]
}

fn function() -> Function {
    Function::new("hive_bucket", "Hive's hash of the columns that follow, under bucketing version 1 or 2.")
        .takes(&[Int, Any], Int32, bucket_hash)
        .repeating(Any)
}

/// The hash of a row's bucketing columns, which must have the table's types: an INT that is never NULL.
pub fn hive_bucket(bucketing_version: i32, columns: impl IntoIterator<Item = Expr>) -> Expr {
    function().into_udf().call([lit(bucketing_version)].into_iter().chain(columns).collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Java,
    Murmur,
}

type Hasher<'a> = Box<dyn Fn(usize) -> i32 + 'a>;

fn bucket_hash(call: &Call) -> Result<ArrayRef> {
    let version = match call.ints(0)?.constant() {
        Some(1) => Version::Java,
        Some(2) => Version::Murmur,
        _ => return exec_err!("the bucketing version must be the constant 1 or 2"),
    };
    let mut columns = Vec::new();
    for (index, field) in call.fields().iter().enumerate().skip(1) {
        let column = call.any(index)?;
        columns.push((column, hasher(column.array(), &types::from_field(field), version)?));
    }
    call.primitive::<Int32Type>(|row| {
        Some(polynomial(0, columns.iter().map(|(column, hash)| column.position(row).map_or(0, hash))))
    })
}

fn polynomial(start: i32, terms: impl Iterator<Item = i32>) -> i32 {
    terms.fold(start, |hash, term| hash.wrapping_mul(31).wrapping_add(term))
}

impl Version {
    fn either(self, java: i32, bytes: &[u8]) -> i32 {
        if self == Self::Java { java } else { murmur3::hive(bytes) as i32 }
    }

    fn bytes(self, start: i32, bytes: &[u8]) -> i32 {
        match self {
            Self::Java => polynomial(start, bytes.iter().map(|byte| i32::from(*byte as i8))),
            Self::Murmur => murmur3::hive(bytes) as i32,
        }
    }

    fn decimal(self, mut value: i128, mut scale: i8) -> i32 {
        while scale > 0 && value % 10 == 0 {
            (value, scale) = (value / 10, scale - 1);
        }
        let words = (0..4).rev().map(|word| (value.unsigned_abs() >> (32 * word)) as i32);
        let unscaled = polynomial(0, words).wrapping_mul(value.signum() as i32);
        with_big_integer_bytes(value, |bytes| {
            self.either(polynomial(unscaled, [scale.into()].into_iter()), bytes)
        })
    }

    fn timestamp(self, micros: i64) -> i32 {
        let (seconds, nanos) =
            (micros.div_euclid(MICROS_PER_SECOND), micros.rem_euclid(MICROS_PER_SECOND) * 1000);
        if self == Self::Java {
            return fold(seconds << 30 | nanos);
        }
        // Hive's serialized form: 31 bits of seconds, then the reversed nanoseconds and the high bits.
        let wide = i32::try_from(seconds).is_err() || seconds < 0;
        let reversed = (0..9).fold(0, |reversed, place| reversed * 10 + nanos / 10i64.pow(place) % 10);
        let continues = wide || reversed != 0;
        let mut bytes = (seconds as u32 & 0x7fff_ffff | u32::from(continues) << 31).to_be_bytes().to_vec();
        if continues {
            push_hadoop_vlong(&mut bytes, if wide { !reversed } else { reversed });
        }
        if wide {
            push_hadoop_vlong(&mut bytes, seconds >> 31);
        }
        murmur3::hive(&bytes) as i32
    }
}

fn fold(value: i64) -> i32 {
    (value ^ value >> 32) as i32
}

fn push_hadoop_vlong(out: &mut Vec<u8>, value: i64) {
    if (-112..=127).contains(&value) {
        return out.push(value as u8);
    }
    let (base, magnitude) = if value < 0 { (-120, !value) } else { (-112, value) };
    let unused = magnitude.leading_zeros() as usize / 8;
    out.push((base - (8 - unused as i32)) as u8);
    out.extend(magnitude.to_be_bytes().into_iter().skip(unused));
}

fn hasher<'a>(array: &'a ArrayRef, declared: &HiveType, version: Version) -> Result<Hasher<'a>> {
    let int = move |value: i32| version.either(value, &value.to_be_bytes());

    let value: Hasher = match declared {
        HiveType::Void => Box::new(|_| 0),
        HiveType::Boolean => Box::new(|row| array.as_boolean().value(row).into()),
        HiveType::TinyInt => primitive::<Int8Type>(array, i32::from),
        HiveType::SmallInt => {
            primitive::<Int16Type>(array, move |x| version.either(x.into(), &x.to_be_bytes()))
        }
        HiveType::Int => primitive::<Int32Type>(array, int),
        HiveType::Date => primitive::<Date32Type>(array, int),
        HiveType::BigInt => primitive::<Int64Type>(array, move |x| version.either(fold(x), &x.to_be_bytes())),
        // Version 2 converts the bits of a float back to a float, as a number.
        HiveType::Float => primitive::<Float32Type>(array, move |x| {
            version.either(x.to_bits() as i32, &(x.to_bits() as i32 as f32).to_be_bytes())
        }),
        HiveType::Double => primitive::<Float64Type>(array, move |x| {
            version.either(fold(x.to_bits() as i64), &(x.to_bits() as i64 as f64).to_be_bytes())
        }),
        &HiveType::Decimal { scale, .. } => {
            primitive::<Decimal128Type>(array, move |x| version.decimal(x, scale as i8))
        }
        HiveType::Timestamp => primitive::<TimestampMicrosecondType>(array, move |x| version.timestamp(x)),
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
            let (texts, start) = (array.as_string_view(), i32::from(*declared != HiveType::String));
            let padding: &[char] = if matches!(declared, HiveType::Char(_)) { &[' '] } else { &[] };
            Box::new(move |row| version.bytes(start, texts.value(row).trim_end_matches(padding).as_bytes()))
        }
        HiveType::Binary => Box::new(move |row| version.bytes(1, array.as_binary::<i32>().value(row))),
        HiveType::Array(element) => {
            let lists = array.as_list::<i32>();
            let element = hasher(lists.values(), element, version)?;
            Box::new(move |row| polynomial(0, span(lists.offsets(), row).map(&element)))
        }
        HiveType::Map(key, value) => {
            let maps = array.as_map();
            let (key, value) =
                (hasher(maps.keys(), key, version)?, hasher(maps.values(), value, Version::Java)?);
            Box::new(move |row| {
                span(maps.offsets(), row).fold(0, |sum: i32, at| sum.wrapping_add(key(at) ^ value(at)))
            })
        }
        HiveType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields);
            let fields = columns.map(|(column, field)| hasher(column, &field.data_type, version));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            Box::new(move |row| polynomial(0, fields.iter().map(|field| field(row))))
        }
        other => return exec_err!("a column of type {other} cannot be bucketed"),
    };
    Ok(match array.nulls() {
        Some(nulls) => Box::new(move |row| if nulls.is_null(row) { 0 } else { value(row) }),
        None => value,
    })
}

fn primitive<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    hash: impl Fn(T::Native) -> i32 + 'static,
) -> Hasher<'_> {
    let values = array.as_primitive::<T>();
    Box::new(move |row| hash(values.value(row)))
}

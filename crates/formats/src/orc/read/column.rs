//! One column of a stripe, from its streams to Arrow.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int8Array, Int16Array, Int32Array, Int64Array, TimestampMicrosecondArray, UInt32Array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::ArrowNativeType;
use skep_functions::types::MICROS_PER_SECOND;
use skep_functions::{Zone, decimal};
use skep_sql::HiveType;

use super::streams::{BitStream, ByteStream, IntegerStream, Positions, RunStream};
use super::stripe::Stripe;
use crate::conform::{Calendar, assemble, local_time, rebase_day};
use crate::error::{Fault, FileResult};
use crate::orc::TIMESTAMP_BASE;
use crate::orc::proto::{EncodingKind, StreamKind};
use crate::orc::schema::Node;
use crate::varint;

pub(super) struct ColumnReader {
    id: usize,
    hive: HiveType,
    present: Option<BitStream>,
    values: Values,
    children: Vec<ColumnReader>,
    calendar: Calendar,
}

enum Values {
    Booleans(BitStream),
    /// TINYINTs, or the tags of a union.
    Bytes(RunStream<u8>),
    /// Integers and dates, or the lengths of lists and maps.
    Integers(IntegerStream),
    Floats(ByteStream),
    Direct {
        data: ByteStream,
        lengths: IntegerStream,
    },
    Dictionary {
        entries: ArrayRef,
        keys: IntegerStream,
    },
    Decimals {
        digits: ByteStream,
        scales: IntegerStream,
    },
    /// `base` is in seconds, and `zone` is the one whose clocks to read.
    Timestamps {
        seconds: IntegerStream,
        nanos: IntegerStream,
        base: i64,
        zone: Zone,
    },
    None,
}

impl ColumnReader {
    pub fn new(node: &Node, stripe: &Stripe, calendar: Calendar, session_zone: Zone) -> FileResult<Self> {
        use StreamKind::{Data, DictionaryData, Length, Secondary};
        let encoding = stripe.encoding(node.id)?;
        let version_2 = matches!(encoding.kind(), EncodingKind::DirectV2 | EncodingKind::DictionaryV2);
        let bytes = |kind| stripe.stream(node.id, kind);
        let integers = |kind, signed| IntegerStream::of_integers(bytes(kind), version_2, signed);

        let values = match &node.hive {
            HiveType::Boolean => Values::Booleans(BitStream::new(bytes(Data))),
            HiveType::TinyInt | HiveType::Union(_) => Values::Bytes(RunStream::of_bytes(bytes(Data))),
            HiveType::SmallInt | HiveType::Int | HiveType::BigInt | HiveType::Date => {
                Values::Integers(integers(Data, true))
            }
            HiveType::Array(_) | HiveType::Map(..) => Values::Integers(integers(Length, false)),
            HiveType::Float | HiveType::Double => Values::Floats(bytes(Data)),
            HiveType::Decimal { .. } => {
                Values::Decimals { digits: bytes(Data), scales: integers(Secondary, true) }
            }
            HiveType::Timestamp => {
                let written_in =
                    if node.instant { Zone::UTC } else { stripe.writer_zone()?.unwrap_or(session_zone) };
                Values::Timestamps {
                    seconds: integers(Data, true),
                    nanos: integers(Secondary, false),
                    base: written_in.to_utc(TIMESTAMP_BASE * MICROS_PER_SECOND) / MICROS_PER_SECOND,
                    zone: if node.instant { session_zone } else { written_in },
                }
            }
            HiveType::Struct(_) => Values::None,
            _ if matches!(encoding.kind(), EncodingKind::Dictionary | EncodingKind::DictionaryV2) => {
                let lengths = integers(Length, false).read(encoding.dictionary_size() as usize)?;
                let entries = byte_strings(&node.hive, &mut bytes(DictionaryData), lengths, None)?;
                Values::Dictionary { entries, keys: integers(Data, false) }
            }
            _ => Values::Direct { data: bytes(Data), lengths: integers(Length, false) },
        };
        let children = node.children.iter().map(|child| Self::new(child, stripe, calendar, session_zone));
        let present = stripe
            .has_stream(node.id, StreamKind::Present)
            .then(|| BitStream::new(bytes(StreamKind::Present)));
        Ok(Self {
            id: node.id,
            hive: node.hive.clone(),
            present,
            values,
            children: children.collect::<FileResult<_>>()?,
            calendar,
        })
    }

    /// Moves to the start of one of the stripe's groups of rows.
    pub fn seek(&mut self, stripe: &Stripe, group: usize) -> FileResult<()> {
        let positions = &mut Positions(stripe.positions(self.id, group).iter());
        if let Some(present) = &mut self.present {
            present.seek(positions)?;
        }
        match &mut self.values {
            Values::Booleans(bits) => bits.seek(positions)?,
            Values::Bytes(bytes) => bytes.seek(positions)?,
            Values::Integers(integers) | Values::Dictionary { keys: integers, .. } => {
                integers.seek(positions)?
            }
            Values::Floats(bytes) => bytes.seek(positions)?,
            Values::Direct { data: bytes, lengths: integers }
            | Values::Decimals { digits: bytes, scales: integers } => {
                bytes.seek(positions).and_then(|()| integers.seek(positions))?;
            }
            Values::Timestamps { seconds, nanos, .. } => {
                seconds.seek(positions).and_then(|()| nanos.seek(positions))?
            }
            Values::None => {}
        }
        self.children.iter_mut().try_for_each(|child| child.seek(stripe, group))
    }

    pub fn read(&mut self, rows: usize) -> FileResult<ArrayRef> {
        let present = self.present.as_mut().map(|present| present.read(rows)).transpose()?;
        let nulls = present.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
        let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let calendar = self.calendar;
        Ok(match (&mut self.values, &self.hive) {
            (Values::Booleans(bits), _) => {
                let bits = bits.read(count)?;
                let bits = if nulls.is_some() {
                    BooleanBuffer::from(spread(bits.iter().collect(), &nulls))
                } else {
                    bits
                };
                Arc::new(BooleanArray::new(bits, nulls))
            }
            (Values::Bytes(tags), HiveType::Union(_)) => {
                union(&self.hive, &mut self.children, spread(tags.read(count)?, &nulls), nulls)?
            }
            (Values::Bytes(bytes), _) => {
                Arc::new(Int8Array::new(convert(bytes.read(count)?, &nulls, u8::cast_signed), nulls))
            }
            (Values::Integers(lengths), HiveType::Array(_) | HiveType::Map(..)) => {
                let offsets = offsets(spread(lengths.read(count)?, &nulls))?;
                let items = self.children.iter_mut().map(|child| child.read(offsets[rows] as usize));
                match &items.collect::<FileResult<Vec<_>>>()?[..] {
                    [keys, values] => assemble::map(offsets, Arc::clone(keys), Arc::clone(values), nulls)?,
                    items => assemble::list(offsets, Arc::clone(&items[0]), nulls)?,
                }
            }
            (Values::Integers(integers), hive) => integer_array(hive, integers.read(count)?, nulls, calendar),
            (Values::Floats(bytes), HiveType::Float) => {
                Arc::new(Float32Array::new(floats(bytes, count, &nulls, f32::from_le_bytes)?, nulls))
            }
            (Values::Floats(bytes), _) => {
                Arc::new(Float64Array::new(floats(bytes, count, &nulls, f64::from_le_bytes)?, nulls))
            }
            (Values::Direct { data, lengths }, hive) => {
                byte_strings(hive, data, spread(lengths.read(count)?, &nulls), nulls)?
            }
            (Values::Dictionary { entries, keys }, _) => {
                let keys = keys.read(count)?;
                if keys.iter().any(|key| key.cast_unsigned() >= entries.len() as u64) {
                    return Err(Fault::content("a string is missing from its dictionary"));
                }
                take(entries, &UInt32Array::new(convert(keys, &nulls, |key| key as u32), nulls), None)?
            }
            (Values::Decimals { digits, scales }, &HiveType::Decimal { precision, scale }) => {
                let values = spread(decimals(digits, &scales.read(count)?, scale as i8)?, &nulls);
                Arc::new(
                    Decimal128Array::new(values.into(), nulls)
                        .with_precision_and_scale(precision, scale as i8)?,
                )
            }
            (Values::Timestamps { seconds, nanos, base, zone }, _) => {
                let times = seconds.read(count)?.into_iter().zip(nanos.read(count)?);
                let times = times.map(|(seconds, nanos)| {
                    local_time(instant(seconds.saturating_add(*base), nanos), *zone, calendar)
                });
                Arc::new(TimestampMicrosecondArray::new(spread(times.collect(), &nulls).into(), nulls))
            }
            (Values::None | Values::Decimals { .. }, hive) => {
                let members = self.children.iter_mut().map(|child| child.read_where(nulls.as_ref(), rows));
                assemble::record(
                    &assemble::members(hive),
                    members.collect::<FileResult<_>>()?,
                    nulls.clone(),
                    rows,
                )?
            }
        })
    }

    /// Reads a value for each valid row, and gives NULL for the others.
    fn read_where(&mut self, valid: Option<&NullBuffer>, rows: usize) -> FileResult<ArrayRef> {
        let Some(valid) = valid else { return self.read(rows) };
        let (count, nulls) = (rows - valid.null_count(), Some(valid.clone()));
        if count == 0 {
            return Ok(datafusion::arrow::array::new_null_array(
                &skep_functions::types::to_arrow(&self.hive),
                rows,
            ));
        }
        let positions = UInt32Array::new(spread((0..count as u32).collect(), &nulls).into(), nulls);
        Ok(take(&self.read(count)?, &positions, None)?)
    }
}

/// Moves each value to its row, leaving a default in the rows that are NULL.
fn spread<T: Copy + Default>(values: Vec<T>, nulls: &Option<NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut rows = vec![T::default(); nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| rows[row] = value);
    rows
}

fn convert<T, U: ArrowNativeType>(
    values: Vec<T>,
    nulls: &Option<NullBuffer>,
    convert: impl Fn(T) -> U,
) -> ScalarBuffer<U> {
    spread(values.into_iter().map(convert).collect(), nulls).into()
}

fn offsets(lengths: Vec<i64>) -> FileResult<OffsetBuffer<i32>> {
    assemble::offsets(lengths.into_iter().map(|length| length as usize))
}

fn integer_array(
    hive: &HiveType,
    values: Vec<i64>,
    nulls: Option<NullBuffer>,
    calendar: Calendar,
) -> ArrayRef {
    match (hive, calendar) {
        (HiveType::SmallInt, _) => {
            Arc::new(Int16Array::new(convert(values, &nulls, |value| value as i16), nulls))
        }
        (HiveType::Int, _) => Arc::new(Int32Array::new(convert(values, &nulls, |value| value as i32), nulls)),
        (HiveType::Date, Calendar::Proleptic) => {
            Arc::new(Date32Array::new(convert(values, &nulls, |day| day as i32), nulls))
        }
        (HiveType::Date, _) => {
            Arc::new(Date32Array::new(convert(values, &nulls, |day| rebase_day(day as i32)), nulls))
        }
        _ => Arc::new(Int64Array::new(spread(values, &nulls).into(), nulls)),
    }
}

fn floats<T: ArrowNativeType, const N: usize>(
    bytes: &mut ByteStream,
    count: usize,
    nulls: &Option<NullBuffer>,
    from_bytes: impl Fn([u8; N]) -> T,
) -> FileResult<ScalarBuffer<T>> {
    bytes.with(count * N, |data| {
        let values = varint::take(data, count * N)?.as_chunks().0.iter().map(|bytes| from_bytes(*bytes));
        Ok(spread(values.collect(), nulls).into())
    })
}

fn byte_strings(
    hive: &HiveType,
    data: &mut ByteStream,
    lengths: Vec<i64>,
    nulls: Option<NullBuffer>,
) -> FileResult<ArrayRef> {
    let offsets = offsets(lengths)?;
    let bytes = data.read(offsets[offsets.len() - 1] as usize)?;
    let values = BinaryArray::try_new(offsets, bytes.into(), nulls)?;
    Ok(if *hive == HiveType::Binary { Arc::new(values) } else { assemble::strings(values) })
}

/// Each value has a scale of its own, since writers drop trailing zeros.
fn decimals(digits: &mut ByteStream, scales: &[i64], scale: i8) -> FileResult<Vec<i128>> {
    const LONGEST: usize = 19;
    let unfit = || Fault::content("a decimal does not fit its column");
    let mut values = Vec::with_capacity(scales.len());
    for scales in scales.chunks(256) {
        digits.with(scales.len() * LONGEST, |data| {
            for &stored_scale in scales {
                let value = varint::read_signed_wide(data)?;
                values.push(match i8::try_from(stored_scale).map_err(|_| unfit())? {
                    same if same == scale => value,
                    other => decimal::rescale(value, other, scale).ok_or_else(unfit)?,
                });
            }
            Ok(())
        })?;
    }
    Ok(values)
}

/// The low three bits of `nanos` count its trailing zeros.
#[inline]
fn instant(seconds: i64, nanos: i64) -> i64 {
    const SCALES: [i64; 8] = [1, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let nanos = (nanos >> 3).saturating_mul(SCALES[(nanos & 7) as usize]);
    // Before 1970 the seconds are rounded towards zero, from a time in milliseconds.
    let seconds = seconds.saturating_sub((seconds < 0 && nanos > 999_999).into());
    seconds.saturating_mul(MICROS_PER_SECOND).saturating_add(nanos.div_euclid(1000))
}

fn union(
    hive: &HiveType,
    choices: &mut [ColumnReader],
    tags: Vec<u8>,
    nulls: Option<NullBuffer>,
) -> FileResult<ArrayRef> {
    let mut columns: Vec<ArrayRef> =
        vec![Arc::new(Int8Array::new(tags.iter().map(|tag| tag.cast_signed()).collect(), nulls.clone()))];
    for (choice, reader) in choices.iter_mut().enumerate() {
        let chosen: NullBuffer = tags.iter().map(|tag| usize::from(*tag) == choice).collect();
        columns
            .push(reader.read_where(NullBuffer::union(Some(&chosen), nulls.as_ref()).as_ref(), tags.len())?);
    }
    assemble::record(&assemble::members(hive), columns, nulls, tags.len())
}

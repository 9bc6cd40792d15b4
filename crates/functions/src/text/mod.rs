//! Values as Hive and Spark print them, for casts, the wire, the shell and text files.
//!
//! A [`Formatter`] looks at an array's type once and then appends one row at a time to a buffer.

mod scalar;

use std::ops::Range;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, make_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, IntervalUnit, IntervalYearMonthType, TimeUnit, TimestampMicrosecondType,
};
use datafusion::common::{Result, not_impl_err};
pub use scalar::{push_date, push_decimal, push_double, push_float, push_integer, push_timestamp};
use scalar::{push_day_time, push_java_decimal, push_year_month};

use crate::types;

/// The two spellings of a value. They differ for nested values, intervals and tiny decimals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// What a client receives: `["a",null]`, `{"k":1}`, `{"a":1,"d":2020-01-02}`.
    Wire,
    /// What `CAST(.. AS STRING)` gives: `[a, null]`, `{k -> 1}`, `{1, 2020-01-02}`.
    Cast,
}

type Push = Box<dyn Fn(usize, &mut Vec<u8>) + Send + Sync>;

/// Prints the rows of one array. The text is UTF-8, except that BINARY is copied as it is.
pub struct Formatter {
    nulls: Option<NullBuffer>,
    null_text: &'static [u8],
    push: Push,
}

impl Formatter {
    pub fn try_new(array: &dyn Array, style: Style) -> Result<Self> {
        Ok(Self { nulls: array.logical_nulls(), null_text: b"NULL", push: printer(array, style)? })
    }

    /// For the values inside an array, map or struct.
    fn inner(array: &ArrayRef, style: Style) -> Result<Self> {
        let mut push = printer(array, style)?;
        if style == Style::Wire && types::canonical(array.data_type()) == types::STRING {
            push = enclosed("\"", push, "\"");
        }
        Ok(Self { nulls: array.logical_nulls(), null_text: b"null", push })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the value in `row`, or `NULL`.
    #[inline]
    pub fn push(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) { out.extend_from_slice(self.null_text) } else { (self.push)(row, out) }
    }

    /// The value in `row` as a string of its own, for messages and small results.
    pub fn string(&self, row: usize) -> String {
        let mut out = Vec::new();
        self.push(row, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }
}

fn printer(array: &dyn Array, style: Style) -> Result<Push> {
    let wire = style == Style::Wire;
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| {}),
        DataType::Boolean => {
            let values = array.as_boolean().values().clone();
            Box::new(move |row, out| {
                out.extend_from_slice(if values.value(row) { b"true" } else { b"false" })
            })
        }
        DataType::Int8 => primitive::<Int8Type>(array, |out, value| push_integer(out, value.into())),
        DataType::Int16 => primitive::<Int16Type>(array, |out, value| push_integer(out, value.into())),
        DataType::Int32 => primitive::<Int32Type>(array, |out, value| push_integer(out, value.into())),
        DataType::Int64 => primitive::<Int64Type>(array, push_integer),
        DataType::Float32 => primitive::<Float32Type>(array, push_float),
        DataType::Float64 => primitive::<Float64Type>(array, push_double),
        &DataType::Decimal128(_, scale) => {
            let push = if wire { push_decimal } else { push_java_decimal };
            primitive::<Decimal128Type>(array, move |out, value| push(out, value, scale))
        }
        DataType::Date32 => primitive::<Date32Type>(array, push_date),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            primitive::<TimestampMicrosecondType>(array, push_timestamp)
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            let push = primitive::<IntervalYearMonthType>(array, push_year_month);
            if wire { push } else { enclosed("INTERVAL '", push, "' YEAR TO MONTH") }
        }
        DataType::Duration(TimeUnit::Microsecond) => {
            let push = primitive::<DurationMicrosecondType>(array, move |out, value| {
                push_day_time(out, value, wire)
            });
            if wire { push } else { enclosed("INTERVAL '", push, "' DAY TO SECOND") }
        }
        DataType::Utf8View => {
            let strings = array.as_string_view().clone();
            Box::new(move |row, out| out.extend_from_slice(strings.value(row).as_bytes()))
        }
        DataType::Binary => {
            let bytes = array.as_binary::<i32>().clone();
            Box::new(move |row, out| out.extend_from_slice(bytes.value(row)))
        }
        DataType::List(_) => enclosed("[", elements(array, style)?, "]"),
        DataType::Map(..) => enclosed("{", entries(array, style)?, "}"),
        DataType::Struct(members) if types::is_union(members) => {
            enclosed("{", alternative(array, style)?, "}")
        }
        DataType::Struct(_) => enclosed("{", fields(array, style)?, "}"),
        other => {
            let canonical = types::canonical(other);
            if canonical == *other {
                return not_impl_err!("A value of type {other} cannot be printed");
            }
            printer(&arrow::compute::cast(&make_array(array.to_data()), &canonical)?, style)?
        }
    })
}

fn primitive<T: ArrowPrimitiveType>(
    array: &dyn Array,
    push: impl Fn(&mut Vec<u8>, T::Native) + Send + Sync + 'static,
) -> Push {
    let values = array.as_primitive::<T>().values().clone();
    Box::new(move |row, out| push(out, values[row]))
}

fn enclosed(open: &'static str, push: Push, close: &'static str) -> Push {
    Box::new(move |row, out| {
        out.extend_from_slice(open.as_bytes());
        push(row, out);
        out.extend_from_slice(close.as_bytes());
    })
}

fn elements(array: &dyn Array, style: Style) -> Result<Push> {
    let list = array.as_list::<i32>();
    let (offsets, values) = (list.offsets().clone(), Formatter::inner(list.values(), style)?);
    Ok(Box::new(move |row, out| separated(out, style, span(&offsets, row), |at, out| values.push(at, out))))
}

fn entries(array: &dyn Array, style: Style) -> Result<Push> {
    let map = array.as_map();
    let offsets = map.offsets().clone();
    let (keys, values) = (Formatter::inner(map.keys(), style)?, Formatter::inner(map.values(), style)?);
    let entry = move |at: usize, out: &mut Vec<u8>| {
        keys.push(at, out);
        out.extend_from_slice(if style == Style::Wire { b":" } else { b" -> " });
        values.push(at, out);
    };
    Ok(Box::new(move |row, out| {
        if style == Style::Cast {
            return separated(out, style, span(&offsets, row), &entry);
        }
        // Spark sends the entries in the order of their text.
        let text_of = |at| {
            let mut text = Vec::new();
            entry(at, &mut text);
            text
        };
        let mut texts: Vec<_> = span(&offsets, row).map(text_of).collect();
        texts.sort_unstable();
        separated(out, style, texts, |text, out| out.extend_from_slice(&text));
    }))
}

fn fields(array: &dyn Array, style: Style) -> Result<Push> {
    let record = array.as_struct();
    let mut members = Vec::new();
    for (field, column) in record.fields().iter().zip(record.columns()) {
        let label = if style == Style::Wire { format!("\"{}\":", field.name()) } else { String::new() };
        members.push((label, Formatter::inner(column, style)?));
    }
    Ok(Box::new(move |row, out| {
        separated(out, style, &members, |(label, values), out| {
            out.extend_from_slice(label.as_bytes());
            values.push(row, out);
        });
    }))
}

/// A UNIONTYPE's tag and the member that it names.
fn alternative(array: &dyn Array, style: Style) -> Result<Push> {
    let columns = array.as_struct().columns();
    let tags = columns[0].as_primitive::<Int8Type>().values().clone();
    let members = columns[1..].iter().map(|of| Formatter::inner(of, style)).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        push_integer(out, tags[row].into());
        out.push(b':');
        match usize::try_from(tags[row]).ok().and_then(|tag| members.get(tag)) {
            Some(member) => member.push(row, out),
            None => out.extend_from_slice(b"null"),
        }
    }))
}

fn span(offsets: &OffsetBuffer<i32>, row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn separated<T>(
    out: &mut Vec<u8>,
    style: Style,
    items: impl IntoIterator<Item = T>,
    push: impl Fn(T, &mut Vec<u8>),
) {
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.extend_from_slice(if style == Style::Wire { b"," } else { b", " });
        }
        push(item, out);
    }
}

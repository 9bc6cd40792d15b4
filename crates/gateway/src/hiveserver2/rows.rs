//! The reply to FetchResults, written straight from Arrow's buffers.
//!
//! On the wire a column is a union of one struct, which holds a list of values and a bitmap of
//! nulls. A null keeps its place in the list. Types with no list of their own travel as text.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use skep_engine::Result;
use skep_functions::text::{Formatter, Style};
use skep_functions::types;
use skep_thrift::WireType;

/// The bytes of a string that a view holds by itself.
const INLINE_BYTES: usize = 12;

/// Rows whose every column is known to have a form on the wire.
pub(super) struct Rows {
    columns: Vec<Column>,
    count: usize,
}

struct Column {
    array: ArrayRef,
    /// For the types that travel as text and are not text already.
    formatter: Option<Formatter>,
}

impl Rows {
    pub(super) fn new(batch: &RecordBatch) -> Result<Self> {
        let columns = batch.columns().iter().map(Column::new).collect::<Result<_>>()?;
        Ok(Self { columns, count: batch.num_rows() })
    }

    /// Appends the reply's struct. `offset` is the number of rows that were sent before these.
    pub(super) fn write(&self, offset: u64, out: &mut Vec<u8>) {
        out.reserve(self.columns.len() * (32 + 16 * self.count));
        field(out, WireType::Struct, 1);
        field(out, WireType::I32, 1);
        out.extend(0_i32.to_be_bytes()); // The status is success.
        stop(out);
        // Some clients stop at `false` and others only at an empty batch, so the two go together.
        field(out, WireType::Bool, 2);
        out.push(u8::from(self.count > 0));
        field(out, WireType::Struct, 3);
        field(out, WireType::I64, 1);
        out.extend(offset.to_be_bytes());
        list(out, 2, WireType::Struct, 0); // Rows, which columns replaced in protocol V6.
        list(out, 3, WireType::Struct, self.columns.len());
        self.columns.iter().for_each(|column| column.write(out));
        stop(out);
        stop(out);
    }
}

impl Column {
    fn new(array: &ArrayRef) -> Result<Self> {
        use DataType as T;
        let array = cast(array, &types::canonical(array.data_type()))?;
        let formatter = match array.data_type() {
            T::Boolean | T::Int8 | T::Int16 | T::Int32 | T::Int64 | T::Float32 | T::Float64 | T::Utf8View => {
                None
            }
            _ => Some(Formatter::try_new(&array, Style::Wire)?),
        };
        Ok(Self { array, formatter })
    }

    fn write(&self, out: &mut Vec<u8>) {
        let array = self.array.as_ref();
        let (member, element) = match array.data_type() {
            DataType::Boolean => (1, WireType::Bool),
            DataType::Int8 => (2, WireType::I8),
            DataType::Int16 => (3, WireType::I16),
            DataType::Int32 => (4, WireType::I32),
            DataType::Int64 => (5, WireType::I64),
            DataType::Float32 | DataType::Float64 => (6, WireType::Double),
            DataType::Binary => (8, WireType::Binary),
            _ => (7, WireType::Binary),
        };
        field(out, WireType::Struct, member);
        list(out, 1, element, array.len());
        match (&self.formatter, array.data_type()) {
            (Some(formatter), _) => formatted(formatter, array.len(), out),
            (_, DataType::Boolean) => out.extend(array.as_boolean().values().iter().map(u8::from)),
            (_, DataType::Int8) => fixed(array.as_primitive::<Int8Type>().values(), i8::to_be_bytes, out),
            (_, DataType::Int16) => fixed(array.as_primitive::<Int16Type>().values(), i16::to_be_bytes, out),
            (_, DataType::Int32) => fixed(array.as_primitive::<Int32Type>().values(), i32::to_be_bytes, out),
            (_, DataType::Int64) => fixed(array.as_primitive::<Int64Type>().values(), i64::to_be_bytes, out),
            (_, DataType::Float32) => fixed(array.as_primitive::<Float32Type>().values(), widen, out),
            (_, DataType::Float64) => {
                fixed(array.as_primitive::<Float64Type>().values(), f64::to_be_bytes, out)
            }
            _ => strings(array.as_string_view(), out),
        }
        field(out, WireType::Binary, 2);
        null_bitmap(array.logical_nulls(), out);
        stop(out);
        stop(out);
    }
}

/// Compiles to a vectorised byte swap.
fn fixed<T: Copy, const N: usize>(values: &[T], encode: impl Fn(T) -> [u8; N], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + values.len() * N, 0);
    for (slot, &value) in out[start..].as_chunks_mut::<N>().0.iter_mut().zip(values) {
        *slot = encode(value);
    }
}

/// Through its shortest decimal text, so that the float 1.1 shows as 1.1 and not as 1.100000023841858.
fn widen(value: f32) -> [u8; 8] {
    ryu::Buffer::new().format(value).parse().unwrap_or(f64::from(value)).to_be_bytes()
}

fn strings(array: &StringViewArray, out: &mut Vec<u8>) {
    let lengths: usize = array.lengths().map(|length| length as usize).sum();
    out.reserve(lengths + 4 * array.len() + INLINE_BYTES);
    for (row, &view) in array.views().iter().enumerate() {
        let length = view as u32;
        if array.is_null(row) {
            out.extend_from_slice(&[0; 4]);
        } else if length as usize <= INLINE_BYTES {
            // A short view is a length and then the text, like the wire: one copy of fixed size does both.
            let mut bytes = view.to_le_bytes();
            bytes[..4].copy_from_slice(&length.to_be_bytes());
            out.extend_from_slice(&bytes);
            out.truncate(out.len() - (INLINE_BYTES - length as usize));
        } else {
            out.extend_from_slice(&length.to_be_bytes());
            out.extend_from_slice(array.value(row).as_bytes());
        }
    }
}

fn formatted(formatter: &Formatter, rows: usize, out: &mut Vec<u8>) {
    for row in 0..rows {
        with_length(out, |out| {
            if !formatter.is_null(row) {
                formatter.push(row, out);
            }
        });
    }
}

/// The bits are in Arrow's order, but a set bit means null.
fn null_bitmap(nulls: Option<NullBuffer>, out: &mut Vec<u8>) {
    with_length(out, |out| {
        let Some(nulls) = nulls else { return };
        let start = out.len();
        let is_null = !nulls.inner();
        out.extend(is_null.bit_chunks().iter_padded().flat_map(u64::to_le_bytes));
        let used = out[start..].iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        out.truncate(start + used);
    });
}

fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

fn field(out: &mut Vec<u8>, wire_type: WireType, id: u8) {
    out.extend_from_slice(&[wire_type as u8, 0, id]);
}

fn list(out: &mut Vec<u8>, id: u8, element: WireType, length: usize) {
    field(out, WireType::List, id);
    out.push(element as u8);
    out.extend((length as u32).to_be_bytes());
}

fn stop(out: &mut Vec<u8>) {
    out.push(WireType::Stop as u8);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Float32Array, Int16Array, NullArray, StringArray};

    use super::*;

    /// A column's member of the union, and what follows the header of its list.
    fn encode(array: impl Array + 'static) -> (u8, Vec<u8>) {
        let mut out = Vec::new();
        Column::new(&(Arc::new(array) as ArrayRef)).unwrap().write(&mut out);
        (out[2], out[11..].to_vec())
    }

    #[test]
    fn a_slice_has_its_own_values_and_nulls() {
        let array = Int16Array::from(vec![None, Some(258), None, Some(3)]).slice(1, 3);
        assert_eq!(encode(array), (3, b"\x01\x02\0\0\0\x03\x0b\0\x02\0\0\0\x01\x02\0\0".to_vec()));
    }

    #[test]
    fn short_long_and_null_strings() {
        let array = StringArray::from(vec![Some("ab"), None, Some("twelve bytes"), Some("thirteen here")]);
        let wire =
            b"\0\0\0\x02ab\0\0\0\0\0\0\0\x0ctwelve bytes\0\0\0\x0dthirteen here\x0b\0\x02\0\0\0\x01\x02\0\0";
        assert_eq!(encode(array), (7, wire.to_vec()));
    }

    #[test]
    fn floats_keep_their_decimal_text() {
        let (_, wire) = encode(Float32Array::from(vec![1.1, f32::NEG_INFINITY]));
        assert_eq!(wire[..16], [1.1, f64::NEG_INFINITY].map(f64::to_be_bytes).concat());
    }

    #[test]
    fn void_is_a_string_column_of_nulls() {
        let (member, wire) = encode(NullArray::new(9));
        assert_eq!((member, &wire[36..]), (7, b"\x0b\0\x02\0\0\0\x02\xff\x01\0\0".as_slice()));
    }
}

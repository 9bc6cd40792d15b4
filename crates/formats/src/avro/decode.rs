//! Avro's binary encoding to Arrow.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int8Array,
    Int32Array, Int64Array, NullArray, NullBufferBuilder, TimestampMicrosecondArray,
};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::ArrowNativeType;
use skep_functions::Zone;
use skep_sql::HiveType;

use super::container::{each_item, read_bytes, read_length};
use super::schema::Node;
use crate::conform::{assemble, zone_id};
use crate::error::{Fault, FileResult};
use crate::varint::{self, take, take_array};

/// Collects the values of one node of a schema.
pub(super) struct Column {
    node: Node,
    /// For a union, the child that each branch fills, or `None` for its null. A union with one child
    /// is that child, made nullable.
    branches: Vec<Option<usize>>,
    children: Vec<Column>,
    /// One for each row: a number, the bits of a float, a length, or a union's tag.
    numbers: Vec<i64>,
    decimals: Vec<i128>,
    bytes: Vec<u8>,
    nulls: NullBufferBuilder,
}

impl Column {
    pub fn new(node: &Node) -> Self {
        let (mut children, mut branches) = (Vec::new(), Vec::new());
        match node {
            Node::Array(element) => children.push(Self::new(element)),
            Node::Map(value) => {
                children.extend([Self::new(&Node::String(HiveType::String)), Self::new(value)])
            }
            Node::Record(fields) => children.extend(fields.iter().map(|field| Self::new(&field.node))),
            Node::Union(nodes) => {
                for node in nodes {
                    branches.push((*node != Node::Null).then_some(children.len()));
                    children.extend((*node != Node::Null).then(|| Self::new(node)));
                }
            }
            _ => {}
        }
        let nulls = NullBufferBuilder::new(0);
        Self {
            node: node.clone(),
            branches,
            children,
            numbers: Vec::new(),
            decimals: Vec::new(),
            bytes: Vec::new(),
            nulls,
        }
    }

    pub fn read(&mut self, data: &mut &[u8]) -> FileResult<()> {
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            bytes.len() as i64
        };
        let number = match &self.node {
            Node::Union(_) => {
                let Some(chosen) = *branch(&self.branches, data)? else {
                    self.push_null();
                    return Ok(());
                };
                if let [only] = &mut self.children[..] {
                    return only.read(data);
                }
                for (tag, child) in self.children.iter_mut().enumerate() {
                    if tag == chosen { child.read(data)? } else { child.push_null() }
                }
                chosen as i64
            }
            Node::Null => 0,
            Node::Boolean => take_array::<1>(data)?[0].into(),
            Node::Int | Node::Long | Node::Date | Node::Timestamp { .. } => varint::read_signed(data)?,
            Node::Float => i32::from_le_bytes(take_array(data)?).into(),
            Node::Double => i64::from_le_bytes(take_array(data)?),
            Node::String(_) => keep(read_bytes(data)?),
            Node::Bytes(size) => keep(read_sized(*size, data)?),
            Node::Enum(symbols) => keep(branch(symbols, data)?.as_bytes()),
            Node::Decimal { size, .. } => {
                let bytes = read_sized(*size, data)?;
                let sign = -i128::from(bytes.first().is_some_and(|byte| *byte >= 0x80));
                self.decimals.push(bytes.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte)));
                0
            }
            Node::Array(_) | Node::Map(_) => {
                each_item(data, |data| self.children.iter_mut().try_for_each(|child| child.read(data)))?
                    as i64
            }
            Node::Record(_) => self.children.iter_mut().try_for_each(|child| child.read(data)).map(|()| 0)?,
        };
        self.numbers.push(number);
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_null(&mut self) {
        match (&self.node, &mut self.children[..]) {
            (Node::Union(_), [only]) => return only.push_null(),
            (Node::Union(_) | Node::Record(_), children) => children.iter_mut().for_each(Self::push_null),
            (Node::Decimal { .. }, _) => self.decimals.push(0),
            _ => {}
        }
        self.numbers.push(0);
        self.nulls.append_null();
    }

    /// The values so far. Instants are marked with `zone`, to be shown in it.
    pub fn finish(&mut self, zone: Zone) -> FileResult<ArrayRef> {
        let children = self.children.iter_mut().map(|child| child.finish(zone));
        let mut children = children.collect::<FileResult<Vec<_>>>()?;
        let (numbers, nulls) = (std::mem::take(&mut self.numbers), self.nulls.finish());
        let offsets = || assemble::offsets(numbers.iter().map(|length| *length as usize));
        Ok(match (&self.node, &children[..]) {
            (Node::Union(_), [only]) => Arc::clone(only),
            (Node::Null, _) | (Node::Union(_), []) => Arc::new(NullArray::new(numbers.len())),
            (Node::Boolean, _) => {
                Arc::new(BooleanArray::new(numbers.iter().map(|byte| *byte != 0).collect(), nulls))
            }
            (Node::Int, _) => Arc::new(Int32Array::new(narrow(&numbers, |number| number as i32), nulls)),
            (Node::Date, _) => Arc::new(Date32Array::new(narrow(&numbers, |number| number as i32), nulls)),
            (Node::Long, _) => Arc::new(Int64Array::new(numbers.into(), nulls)),
            (Node::Float, _) => {
                Arc::new(Float32Array::new(narrow(&numbers, |bits| f32::from_bits(bits as u32)), nulls))
            }
            (Node::Double, _) => {
                Arc::new(Float64Array::new(narrow(&numbers, |bits| f64::from_bits(bits as u64)), nulls))
            }
            (&Node::Timestamp { micros_per_unit, local }, _) => {
                let micros = narrow(&numbers, |units| units.saturating_mul(micros_per_unit));
                let zone = (!local && zone != Zone::UTC).then(|| zone_id(zone));
                Arc::new(TimestampMicrosecondArray::new(micros, nulls).with_timezone_opt(zone))
            }
            (&Node::Decimal { precision, scale, .. }, _) => {
                let values = Decimal128Array::new(std::mem::take(&mut self.decimals).into(), nulls);
                Arc::new(values.with_precision_and_scale(precision, scale as i8)?)
            }
            (Node::String(_) | Node::Enum(_) | Node::Bytes(_), _) => {
                let bytes = BinaryArray::try_new(offsets()?, std::mem::take(&mut self.bytes).into(), nulls)?;
                if let Node::Bytes(_) = self.node { Arc::new(bytes) } else { assemble::strings(bytes) }
            }
            (Node::Array(_), [values]) => assemble::list(offsets()?, Arc::clone(values), nulls)?,
            (Node::Map(_), [keys, values]) => {
                assemble::map(offsets()?, Arc::clone(keys), Arc::clone(values), nulls)?
            }
            (node, _) => {
                if let Node::Union(_) = node {
                    children.insert(
                        0,
                        Arc::new(Int8Array::new(narrow(&numbers, |tag| tag as i8), nulls.clone())),
                    );
                }
                assemble::record(&assemble::members(&node.hive_type()), children, nulls, numbers.len())?
            }
        })
    }
}

fn narrow<T: ArrowNativeType>(numbers: &[i64], convert: impl Fn(i64) -> T) -> ScalarBuffer<T> {
    numbers.iter().map(|number| convert(*number)).collect()
}

/// Passes over a value that is not wanted.
pub(super) fn skip(node: &Node, data: &mut &[u8]) -> FileResult<()> {
    match node {
        Node::Null => {}
        Node::Boolean => _ = take(data, 1)?,
        Node::Float => _ = take(data, 4)?,
        Node::Double => _ = take(data, 8)?,
        Node::Int | Node::Long | Node::Date | Node::Timestamp { .. } | Node::Enum(_) => {
            _ = varint::read(data)?
        }
        Node::String(_) => _ = read_bytes(data)?,
        Node::Bytes(size) | Node::Decimal { size, .. } => _ = read_sized(*size, data)?,
        Node::Array(element) => _ = each_item(data, |data| skip(element, data))?,
        Node::Map(value) => _ = each_item(data, |data| read_bytes(data).and_then(|_| skip(value, data)))?,
        Node::Record(fields) => fields.iter().try_for_each(|field| skip(&field.node, data))?,
        Node::Union(branches) => skip(branch(branches, data)?, data)?,
    }
    Ok(())
}

#[inline]
fn branch<'a, T>(choices: &'a [T], data: &mut &[u8]) -> FileResult<&'a T> {
    choices.get(read_length(data)?).ok_or_else(|| Fault::content("a union or enum has an unknown choice"))
}

#[inline]
fn read_sized<'a>(size: Option<usize>, data: &mut &'a [u8]) -> FileResult<&'a [u8]> {
    match size {
        Some(size) => take(data, size),
        None => read_bytes(data),
    }
}

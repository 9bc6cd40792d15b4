//! Arrow, and the JSON of a field's default, to Avro's binary encoding.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use serde_json::Value;
use skep_functions::Zone;

use super::container::push_bytes;
use super::schema::Node;
use crate::conform::{Calendar, rebase_micros, to_hybrid_day};
use crate::error::{Fault, FileResult};
use crate::varint::push_signed;

/// Appends the value in a row of an array, or says what is wrong with it.
pub(super) type Push = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), &'static str>>;

const NOT_NULLABLE: &str = "is NULL, which its Avro type does not allow";

#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub zone: Zone,
    pub calendar: Calendar,
}

/// `array` has the Arrow type of `node.hive_type()`.
pub(super) fn pusher(node: &Node, array: &ArrayRef, clock: Clock) -> FileResult<Push> {
    let null_branch = match node {
        Node::Null => return Ok(Box::new(|_, _| Ok(()))),
        Node::Union(branches) => branches.iter().position(|branch| *branch == Node::Null),
        _ => None,
    };
    let (push, nulls) = (value_pusher(node, array, clock)?, array.logical_nulls());
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return Ok(push) };
    Ok(Box::new(move |row, output| {
        if nulls.is_valid(row) {
            return push(row, output);
        }
        push_signed(output, null_branch.ok_or(NOT_NULLABLE)? as i64);
        Ok(())
    }))
}

fn infallible(push: impl Fn(usize, &mut Vec<u8>) + 'static) -> Push {
    Box::new(move |row, output| {
        push(row, output);
        Ok(())
    })
}

fn value_pusher(node: &Node, array: &ArrayRef, clock: Clock) -> FileResult<Push> {
    let rebase = if clock.calendar == Calendar::Hybrid { to_hybrid_day } else { std::convert::identity };
    Ok(match node {
        Node::Null => infallible(|_, _| {}),
        Node::Boolean => {
            let values = array.as_boolean().clone();
            infallible(move |row, output| output.push(values.value(row).into()))
        }
        Node::Int => {
            let values = array.as_primitive::<Int32Type>().clone();
            infallible(move |row, output| push_signed(output, values.value(row).into()))
        }
        Node::Long => {
            let values = array.as_primitive::<Int64Type>().clone();
            infallible(move |row, output| push_signed(output, values.value(row)))
        }
        Node::Float => {
            let values = array.as_primitive::<Float32Type>().clone();
            infallible(move |row, output| output.extend(values.value(row).to_le_bytes()))
        }
        Node::Double => {
            let values = array.as_primitive::<Float64Type>().clone();
            infallible(move |row, output| output.extend(values.value(row).to_le_bytes()))
        }
        Node::Date => {
            let days = array.as_primitive::<Date32Type>().clone();
            infallible(move |row, output| push_signed(output, rebase(days.value(row)).into()))
        }
        &Node::Timestamp { micros_per_unit, local } => {
            let (micros, zone) = (
                array.as_primitive::<TimestampMicrosecondType>().clone(),
                if local { Zone::UTC } else { clock.zone },
            );
            infallible(move |row, output| {
                push_signed(
                    output,
                    zone.to_utc(rebase_micros(micros.value(row), rebase)).div_euclid(micros_per_unit),
                );
            })
        }
        Node::String(_) => {
            let values = array.as_string_view().clone();
            infallible(move |row, output| push_bytes(output, values.value(row).as_bytes()))
        }
        Node::Enum(symbols) => {
            let (values, symbols) = (array.as_string_view().clone(), symbols.clone());
            Box::new(move |row, output| {
                let symbol = symbols.iter().position(|symbol| symbol == values.value(row));
                push_signed(output, symbol.ok_or("is not a symbol of its Avro enum")? as i64);
                Ok(())
            })
        }
        &Node::Bytes(size) => {
            let values = array.as_binary::<i32>().clone();
            Box::new(move |row, output| push_sized(output, size, values.value(row)))
        }
        &Node::Decimal { size, .. } => {
            let values = array.as_primitive::<Decimal128Type>().clone();
            Box::new(move |row, output| push_decimal(output, size, values.value(row)))
        }
        Node::Array(element) => {
            let list = array.as_list::<i32>();
            items(list.offsets().clone(), vec![pusher(element, list.values(), clock)?])
        }
        Node::Map(value) => {
            let (map, key) = (array.as_map(), Node::String(skep_sql::HiveType::String));
            items(
                map.offsets().clone(),
                vec![pusher(&key, map.keys(), clock)?, pusher(value, map.values(), clock)?],
            )
        }
        Node::Record(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let members = members
                .map(|(field, column)| pusher(&field.node, column, clock))
                .collect::<FileResult<Vec<_>>>()?;
            Box::new(move |row, output| members.iter().try_for_each(|push| push(row, output)))
        }
        Node::Union(branches) => union(branches, array, clock)?,
    })
}

fn union(branches: &[Node], array: &ArrayRef, clock: Clock) -> FileResult<Push> {
    let choices: Vec<_> = branches.iter().enumerate().filter(|(_, branch)| **branch != Node::Null).collect();
    if let [] | [_] = choices[..] {
        let (branch, node) = choices.first().copied().unwrap_or((0, &Node::Null));
        let push = value_pusher(node, array, clock)?;
        return Ok(Box::new(move |row, output| {
            push_signed(output, branch as i64);
            push(row, output)
        }));
    }
    let (tags, columns) =
        array.as_struct().columns().split_first().ok_or_else(|| Fault::content("a union has no tag"))?;
    let tags = tags.as_primitive::<Int8Type>().clone();
    let null = branches.iter().position(|branch| *branch == Node::Null);
    let choices = choices.iter().zip(columns).map(|((branch, node), column)| {
        Ok((*branch, column.logical_nulls(), value_pusher(node, column, clock)?))
    });
    let choices = choices.collect::<FileResult<Vec<_>>>()?;
    Ok(Box::new(move |row, output| {
        let (branch, nulls, push) =
            choices.get(tags.value(row) as usize).ok_or("has an unknown union tag")?;
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            push_signed(output, null.ok_or(NOT_NULLABLE)? as i64);
            return Ok(());
        }
        push_signed(output, *branch as i64);
        push(row, output)
    }))
}

fn items(offsets: OffsetBuffer<i32>, parts: Vec<Push>) -> Push {
    Box::new(move |row, output| {
        let items = offsets[row] as usize..offsets[row + 1] as usize;
        if !items.is_empty() {
            push_signed(output, items.len() as i64);
        }
        for item in items {
            parts.iter().try_for_each(|push| push(item, output))?;
        }
        output.push(0);
        Ok(())
    })
}

fn push_sized(output: &mut Vec<u8>, size: Option<usize>, bytes: &[u8]) -> Result<(), &'static str> {
    match size {
        None => push_bytes(output, bytes),
        Some(size) if size == bytes.len() => output.extend_from_slice(bytes),
        Some(_) => return Err("does not have the size of its Avro type"),
    }
    Ok(())
}

fn push_decimal(output: &mut Vec<u8>, size: Option<usize>, value: i128) -> Result<(), &'static str> {
    let needed = 16 - ((value ^ (value >> 127)).leading_zeros() as usize - 1) / 8;
    let padding = size.map_or(0, |size| size.saturating_sub(needed));
    output.extend(std::iter::repeat_n((value >> 127) as u8, padding));
    push_sized(output, size.map(|size| size - padding), &value.to_be_bytes()[16 - needed..])
}

/// Encodes a field's default. `None` if it is not a value of the field's type.
pub(super) fn push_default(output: &mut Vec<u8>, node: &Node, value: &Value) -> Option<()> {
    match node {
        Node::Null => value.as_null()?,
        Node::Boolean => output.push(value.as_bool()?.into()),
        Node::Int | Node::Long | Node::Date | Node::Timestamp { .. } => push_signed(output, value.as_i64()?),
        Node::Float => output.extend((value.as_f64()? as f32).to_le_bytes()),
        Node::Double => output.extend(value.as_f64()?.to_le_bytes()),
        Node::String(_) => push_bytes(output, value.as_str()?.as_bytes()),
        Node::Enum(symbols) => push_signed(output, symbols.iter().position(|symbol| value == symbol)? as i64),
        Node::Bytes(size) | Node::Decimal { size, .. } => {
            push_sized(output, *size, &value.as_str()?.chars().map(|c| c as u8).collect::<Vec<_>>()).ok()?;
        }
        Node::Array(element) => {
            for item in value.as_array()? {
                push_signed(output, 1);
                push_default(output, element, item)?;
            }
            output.push(0);
        }
        Node::Map(element) => {
            for (key, item) in value.as_object()? {
                push_signed(output, 1);
                push_bytes(output, key.as_bytes());
                push_default(output, element, item)?;
            }
            output.push(0);
        }
        Node::Record(fields) => fields.iter().try_for_each(|field| {
            push_default(output, &field.node, value.get(&field.name).or(field.default.as_ref())?)
        })?,
        Node::Union(branches) => output.extend(branches.iter().enumerate().find_map(|(branch, node)| {
            let mut encoded = Vec::new();
            push_signed(&mut encoded, branch as i64);
            push_default(&mut encoded, node, value).map(|()| encoded)
        })?),
    }
    Some(())
}

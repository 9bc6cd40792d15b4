//! The members of a row's JSON object.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::Int8Type;
use skep_sql::HiveType;

use super::{Plain, Printer, Rules, or_null, separated, span};
use crate::conform::assemble;
use crate::error::FileResult;
use crate::format::Json;

pub(super) fn field(
    format: &Json,
    rules: &Rules,
    (name, hive): (&String, &HiveType),
    array: &ArrayRef,
    (first, last): (bool, bool),
) -> FileResult<Printer> {
    let mut before = vec![if first { b'{' } else { b',' }];
    before.extend(label(format.keys.get(name).unwrap_or(name)));
    let print = value(rules, hive, array)?;
    Ok(Box::new(move |row, output| {
        output.extend_from_slice(&before);
        print(row, output)?;
        output.extend(last.then_some(b'}'));
        Ok(())
    }))
}

fn label(name: &str) -> Vec<u8> {
    format!("{}:", serde_json::Value::from(name)).into_bytes()
}

fn value(rules: &Rules, hive: &HiveType, array: &ArrayRef) -> FileResult<Printer> {
    let print = match hive {
        HiveType::Array(element) => {
            let list = array.as_list::<i32>();
            let (offsets, element) = (list.offsets().clone(), value(rules, element, list.values())?);
            enclosed(
                *b"[]",
                Box::new(move |row, output| separated(output, b',', span(&offsets, row), &element)),
            )
        }
        HiveType::Map(key_type, value_type) => {
            let map = array.as_map();
            let (key, value) =
                (scalar(rules, key_type, map.keys(), true)?, value(rules, value_type, map.values())?);
            let offsets = map.offsets().clone();
            let entries: Printer = Box::new(move |row, output| {
                separated(output, b',', span(&offsets, row), |entry, output| {
                    key(entry, output)?;
                    output.push(b':');
                    value(entry, output)
                })
            });
            enclosed(*b"{}", entries)
        }
        HiveType::Struct(_) | HiveType::Union(_) => enclosed(*b"{}", members(rules, hive, array)?),
        _ => scalar(rules, hive, array, false)?,
    };
    Ok(or_null(array, b"null", print))
}

fn members(rules: &Rules, record: &HiveType, array: &ArrayRef) -> FileResult<Printer> {
    let columns = array.as_struct().columns();
    let tags = matches!(record, HiveType::Union(_)).then(|| columns[0].as_primitive::<Int8Type>().clone());
    let mut members = Vec::new();
    for (member, column) in assemble::members(record).iter().zip(columns) {
        let name = if tags.is_some() { member.name.trim_start_matches("field") } else { &member.name };
        members.push((label(name), value(rules, &member.data_type, column)?));
    }
    Ok(Box::new(move |row, output| {
        let chosen = tags.as_ref().map(|tags| usize::from(tags.value(row).cast_unsigned()) + 1);
        let shown = chosen.map_or(0..members.len(), |chosen| chosen..members.len().min(chosen + 1));
        separated(output, b',', shown, |member, output| {
            output.extend_from_slice(&members[member].0);
            members[member].1(row, output)
        })
    }))
}

fn scalar(rules: &Rules, hive: &HiveType, array: &ArrayRef, is_key: bool) -> FileResult<Printer> {
    use HiveType::*;
    let plain = Plain::new(hive, array, &rules.time, true)?;
    let floating = matches!(hive, Float | Double);
    let bare =
        !is_key && (floating || matches!(hive, Boolean | TinyInt | SmallInt | Int | BigInt | Decimal { .. }));
    Ok(Box::new(move |row, output| {
        output.extend((!bare).then_some(b'"'));
        let start = output.len();
        plain.push(row, output);
        if bare {
            // JSON has no NaN or Infinity, so they go as strings.
            if floating && output.last().is_some_and(u8::is_ascii_alphabetic) {
                output.insert(start, b'"');
                output.push(b'"');
            }
        } else if output[start..].iter().fold(false, |any, byte| any | matches!(byte, 0..0x20 | b'"' | b'\\'))
        {
            let text = output.split_off(start);
            output.pop();
            output.extend(
                serde_json::Value::from(std::string::String::from_utf8_lossy(&text)).to_string().bytes(),
            );
        } else {
            output.push(b'"');
        }
        Ok(())
    }))
}

fn enclosed([open, close]: [u8; 2], print: Printer) -> Printer {
    Box::new(move |row, output| {
        output.push(open);
        print(row, output)?;
        output.push(close);
        Ok(())
    })
}

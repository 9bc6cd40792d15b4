//! `to_json`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::print::{push_string, separate};
use crate::scalar::collection::span;
use crate::scalar::prelude::*;
use crate::scalar::serial::Options;
use crate::text::{Formatter, Style};

type Encoder = Box<dyn Fn(usize, &mut Vec<u8>)>;

pub fn to_json(call: &Call) -> Result<ArrayRef> {
    let (values, options) = (call.any(0)?, Options::try_new(call, &["ignoreNullFields"])?);
    if !values.array().data_type().is_nested() {
        return exec_err!("the argument must be a struct, array or map");
    }
    let encode = encoder(call, values.array(), &options)?;
    call.utf8(&mut |row, out| {
        encode(values.position(row)?, out);
        call.allow_bytes(out.len())
    })
}

fn encoder(call: &Call, array: &ArrayRef, options: &Options) -> Result<Encoder> {
    let value: Encoder = match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>().clone();
            let element = encoder(call, lists.values(), options)?;
            Box::new(move |row, out| enclose(out, *b"[]", span(lists.offsets(), row), &element))
        }
        DataType::Map(..) => {
            let maps = array.as_map().clone();
            let key = encoder(call, &call.cast(maps.keys(), &Utf8View)?, options)?;
            let value = encoder(call, maps.values(), options)?;
            Box::new(move |row, out| {
                enclose(out, *b"{}", span(maps.offsets(), row), |entry, out| {
                    key(entry, out);
                    out.push(b':');
                    value(entry, out);
                });
            })
        }
        DataType::Struct(fields) => {
            let keeps_nulls =
                options.get("ignoreNullFields").is_some_and(|value| value.eq_ignore_ascii_case("false"));
            let mut members = Vec::new();
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                let mut label = Vec::new();
                push_string(&mut label, field.name(), false);
                label.push(b':');
                members.push((
                    label,
                    column.logical_nulls().filter(|_| !keeps_nulls),
                    encoder(call, column, options)?,
                ));
            }
            Box::new(move |row, out| {
                let shown = members
                    .iter()
                    .filter(|(_, hidden, _)| hidden.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
                enclose(out, *b"{}", shown, |(label, _, value), out| {
                    out.extend_from_slice(label);
                    value(row, out);
                });
            })
        }
        Binary => {
            let values = array.as_binary::<i32>().clone();
            Box::new(move |row, out| push_string(out, &STANDARD.encode(values.value(row)), false))
        }
        data_type if data_type.is_numeric() || matches!(data_type, Boolean | DataType::Null) => {
            let (formatter, may_be_infinite) =
                (Formatter::try_new(array, Style::Cast)?, data_type.is_floating());
            Box::new(move |row, out| {
                let start = out.len();
                formatter.push(row, out);
                if may_be_infinite && out.last().is_some_and(u8::is_ascii_alphabetic) {
                    out.insert(start, b'"');
                    out.push(b'"');
                }
            })
        }
        _ => {
            let texts = options.write(call, array)?;
            Box::new(move |row, out| push_string(out, texts.value(row), false))
        }
    };
    Ok(match array.logical_nulls() {
        Some(nulls) => {
            Box::new(move |row, out| if nulls.is_null(row) { out.extend(b"null") } else { value(row, out) })
        }
        None => value,
    })
}

fn enclose<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    push: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    // What is already too long is refused by the caller; a shared string may be repeated endlessly.
    for item in items {
        if out.len() <= crate::udf::MAX_VALUE_BYTES {
            separate(out);
            push(item, out);
        }
    }
    out.push(close);
}

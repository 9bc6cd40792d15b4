//! Parsed JSON written again, compactly, as Spark writes it.

use std::io::Write;

use super::document::{Kind, Value};
use crate::text::push_double;

/// A string's own text, and the JSON of anything else.
#[inline]
pub fn push_plain(out: &mut Vec<u8>, value: Value) {
    match value.string() {
        Some(text) => out.extend_from_slice(text.as_bytes()),
        None => push_value(out, value),
    }
}

pub fn push_value(out: &mut Vec<u8>, value: Value) {
    match value.kind() {
        Kind::Array => {
            out.push(b'[');
            for element in value.elements() {
                separate(out);
                push_value(out, element);
            }
            out.push(b']');
        }
        Kind::Object => {
            out.push(b'{');
            for (name, member) in value.members() {
                separate(out);
                push_string(out, &name, true);
                out.push(b':');
                push_value(out, member);
            }
            out.push(b'}');
        }
        Kind::String { .. } => push_string(out, &value.string().unwrap_or_default(), true),
        Kind::Float => push_number(out, value.raw().parse().unwrap_or(f64::NAN)),
        Kind::Integer if value.raw() == "-0" => out.push(b'0'),
        Kind::Null | Kind::Boolean | Kind::Integer => out.extend_from_slice(value.raw().as_bytes()),
    }
}

/// Puts a comma before all but the first element or member.
pub fn separate(out: &mut Vec<u8>) {
    if !matches!(out.last(), None | Some(b'[' | b'{')) {
        out.push(b',');
    }
}

fn push_number(out: &mut Vec<u8>, value: f64) {
    let quote = (!value.is_finite()).then_some(b'"');
    out.extend(quote);
    push_double(out, value);
    out.extend(quote);
}

/// `as_pairs` writes characters beyond U+FFFF as two escapes, as `get_json_object` does.
pub fn push_string(out: &mut Vec<u8>, text: &str, as_pairs: bool) {
    out.push(b'"');
    let mut rest = text;
    while let Some(at) =
        rest.bytes().position(|byte| matches!(byte, 0..b' ' | b'"' | b'\\') || (as_pairs && byte >= 0xf0))
    {
        out.extend_from_slice(&rest.as_bytes()[..at]);
        let mut characters = rest[at..].chars();
        match characters.next().unwrap_or_default() {
            special @ ('"' | '\\') => out.extend([b'\\', special as u8]),
            '\u{8}' => out.extend(br"\b"),
            '\t' => out.extend(br"\t"),
            '\n' => out.extend(br"\n"),
            '\u{c}' => out.extend(br"\f"),
            '\r' => out.extend(br"\r"),
            // Writing to a vector cannot fail.
            other => {
                other.encode_utf16(&mut [0; 2]).iter().for_each(|unit| drop(write!(out, r"\u{unit:04X}")))
            }
        }
        rest = characters.as_str();
    }
    out.extend_from_slice(rest.as_bytes());
    out.push(b'"');
}

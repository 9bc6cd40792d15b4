//! `schema_of_json`: the narrowest type that holds a document.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::document::{Kind, Tape, Value};
use crate::scalar::prelude::*;

pub fn schema_of_json(call: &Call) -> Result<ArrayRef> {
    let (texts, mut tape) = (call.texts(0)?, Tape::default());
    call.text(&mut |row, out| match tape.parse(texts.get(row)?) {
        Some(document) => write!(out, "{}", Inferred::of(document)).ok(),
        None => call.fail("the text is not JSON"),
    })
}

#[derive(PartialEq)]
enum Inferred {
    Unknown,
    Boolean,
    /// With its digits, if they are too many for a BIGINT.
    Integer(Option<usize>),
    Double,
    String,
    Array(Box<Inferred>),
    Struct(BTreeMap<String, Inferred>),
}

impl Inferred {
    fn of(value: Value) -> Self {
        match value.kind() {
            Kind::Null => Self::Unknown,
            Kind::Boolean => Self::Boolean,
            Kind::Integer => match value.raw().trim_start_matches('-').len() {
                _ if value.raw().parse::<i64>().is_ok() => Self::Integer(None),
                digits @ ..=38 => Self::Integer(Some(digits)),
                _ => Self::Double,
            },
            Kind::Float => Self::Double,
            Kind::String { .. } => Self::String,
            Kind::Array => {
                Self::Array(Box::new(value.elements().map(Self::of).fold(Self::Unknown, Self::merge)))
            }
            Kind::Object => {
                Self::Struct(value.members().map(|(name, member)| (name.into(), Self::of(member))).collect())
            }
        }
    }

    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => known,
            (Self::Integer(left), Self::Integer(right)) => Self::Integer(left.max(right)),
            (Self::Integer(_), Self::Double) | (Self::Double, Self::Integer(_)) => Self::Double,
            (Self::Array(left), Self::Array(right)) => Self::Array(Box::new(left.merge(*right))),
            (Self::Struct(mut fields), Self::Struct(others)) => {
                for (name, other) in others {
                    let merged = fields.remove(&name).unwrap_or(Self::Unknown).merge(other);
                    fields.insert(name, merged);
                }
                Self::Struct(fields)
            }
            (left, right) if left == right => left,
            _ => Self::String,
        }
    }
}

impl fmt::Display for Inferred {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown | Self::String => f.write_str("STRING"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Integer(None) => f.write_str("BIGINT"),
            Self::Integer(Some(digits)) => write!(f, "DECIMAL({digits},0)"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Struct(fields) => {
                f.write_str("STRUCT<")?;
                for (index, (name, field)) in fields.iter().enumerate() {
                    let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
                        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                    let (comma, quote) = (if index == 0 { "" } else { ", " }, if is_word { "" } else { "`" });
                    write!(f, "{comma}{quote}{}{quote}: {field}", name.replace('`', "``"))?;
                }
                f.write_str(">")
            }
        }
    }
}

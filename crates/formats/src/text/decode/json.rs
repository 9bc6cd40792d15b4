//! Rows of JsonSerDe and of Spark's `json` source: one object on each line.

use std::borrow::Cow;
use std::fmt;

use datafusion::arrow::array::ArrayRef;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;
use skep_sql::HiveType;

use super::nested::{self, Syntax};
use super::scalars::Scalars;
use super::{Cell, Projection, RowDecoder, borrowed};
use crate::error::{Fault, FileResult};
use crate::format::{Json, Malformed};
use crate::text::time::TimeForms;

pub(super) struct JsonDecoder {
    format: Json,
    projection: Projection,
    /// The key of each wanted column.
    keys: Vec<String>,
    scalars: Scalars,
}

impl JsonDecoder {
    pub fn new(format: &Json, projection: Projection, time: TimeForms) -> Self {
        let scalars =
            Scalars { time, integer_fractions: !format.spark, extended_booleans: false, base64_binary: true };
        let keys = projection.names.iter().map(|name| format.keys.get(name).unwrap_or(name).clone());
        Self { format: format.clone(), keys: keys.collect(), projection, scalars }
    }

    /// The wanted column that a key names. Keys tend to come in order, so the search starts at `next`.
    fn slot(&self, key: &[u8], next: usize) -> Option<usize> {
        let mut slots = (next..self.keys.len()).chain(0..next);
        slots.find(|slot| self.keys[*slot].as_bytes().eq_ignore_ascii_case(key)).or_else(|| {
            // Hive's own writer calls the columns _col0, _col1 and so on.
            let position = str::from_utf8(key.strip_prefix(b"_col")?).ok()?.parse().ok()?;
            self.projection.wanted.binary_search(&position).ok().filter(|_| !self.format.spark)
        })
    }
}

impl RowDecoder for JsonDecoder {
    fn skips(&self, row: &[u8]) -> bool {
        row.trim_ascii().is_empty()
    }

    fn decode(&self, rows: &[&[u8]]) -> FileResult<Vec<ArrayRef>> {
        let mut columns = self.projection.empty_cells(rows.len());
        let mut members = vec![None; self.keys.len()];
        for row in rows {
            let mut next = 0;
            let outcome = each_member(row, &mut |key, value| {
                if let Some(slot) = self.slot(&unquote(key), next) {
                    members[slot] = value;
                    next = slot + 1;
                }
            });
            if let Err(error) = outcome {
                if self.format.malformed == Malformed::Error {
                    return Err(malformed(row, &error));
                }
                members.fill(None);
            }
            columns.iter_mut().zip(&mut members).for_each(|(cells, member)| cells.push(member.take()));
        }
        nested::columns(self, &self.projection.types, &columns)
    }
}

fn malformed(row: &[u8], error: &serde_json::Error) -> Fault {
    let start: String = String::from_utf8_lossy(row).chars().take(40).collect();
    Fault::content(format!(
        "the line that starts '{start}' is not one JSON object (at character {}); \
         the SerDe property 'ignore.malformed.json'='true' reads such lines as NULLs",
        error.column()
    ))
}

impl Syntax for JsonDecoder {
    fn elements<'a>(&self, text: &'a [u8], _: usize, elements: &mut Vec<Cell<'a>>) -> bool {
        serde_json::from_slice::<Vec<&RawValue>>(text)
            .map(|all| elements.extend(all.into_iter().map(cell)))
            .is_ok()
    }

    fn entries<'a>(&self, text: &'a [u8], _: usize, entries: &mut Vec<(&'a [u8], Cell<'a>)>) -> bool {
        each_member(text, &mut |key, value| entries.push((key, value))).is_ok()
    }

    fn members<'a>(&self, text: &'a [u8], _: usize, record: &HiveType, members: &mut [Cell<'a>]) -> bool {
        let mut set_member = |quoted: &'a [u8], value| {
            let key = unquote(quoted);
            let slot = if let HiveType::Struct(fields) = record {
                fields.iter().position(|field| field.name.as_bytes().eq_ignore_ascii_case(&key))
            } else {
                // A union is an object with its tag for the one key.
                members[0] = Some(quoted);
                str::from_utf8(&key)
                    .ok()
                    .and_then(|tag| tag.parse::<u8>().ok())
                    .map(|tag| usize::from(tag) + 1)
            };
            if let Some(member) = slot.and_then(|slot| members.get_mut(slot)) {
                *member = value;
            }
        };
        each_member(text, &mut set_member).is_ok()
    }

    fn scalars(&self, hive: &HiveType, cells: &[Cell]) -> FileResult<ArrayRef> {
        let values: Vec<_> = cells.iter().map(|cell| cell.map(unquote)).collect();
        self.scalars.column(hive, &borrowed(&values))
    }
}

fn cell(value: &RawValue) -> Cell<'_> {
    Some(value.get().as_bytes()).filter(|text| *text != b"null")
}

/// The content of a JSON string, or the text of any other value.
fn unquote(text: &[u8]) -> Cow<'_, [u8]> {
    match text {
        [b'"', body @ .., b'"'] if !body.contains(&b'\\') => Cow::Borrowed(body),
        [b'"', body @ .., b'"'] => serde_json::from_slice::<String>(text)
            .map_or(Cow::Borrowed(body), |plain| Cow::Owned(plain.into())),
        _ => Cow::Borrowed(text),
    }
}

/// Calls `visit` with the text of each key, quotes included, and of its value.
fn each_member<'a>(text: &'a [u8], visit: &mut dyn FnMut(&'a [u8], Cell<'a>)) -> serde_json::Result<()> {
    // Checking the encoding here, once, spares the parser a check of every value.
    let text = simdutf8::basic::from_utf8(text).map_err(serde::de::Error::custom)?;
    serde_json::Deserializer::from_str(text).deserialize_map(Members(visit))
}

struct Members<'a, 'v>(&'v mut dyn FnMut(&'a [u8], Cell<'a>));

impl<'a> Visitor<'a> for Members<'a, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some((key, value)) = object.next_entry::<&RawValue, &RawValue>()? {
            (self.0)(key.get().as_bytes(), cell(value));
        }
        Ok(())
    }
}

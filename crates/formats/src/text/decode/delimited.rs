//! Rows of LazySimpleSerDe and MultiDelimitSerDe.

use std::borrow::Cow;

use datafusion::arrow::array::ArrayRef;
use memchr::memmem::Finder;
use skep_sql::HiveType;

use super::nested::{self, Syntax};
use super::scalars::Scalars;
use super::{Cell, Projection, RowDecoder, borrowed};
use crate::error::FileResult;
use crate::format::Delimited;
use crate::text::time::TimeForms;

pub(super) struct DelimitedDecoder {
    format: Delimited,
    projection: Projection,
    scalars: Scalars,
}

impl DelimitedDecoder {
    pub fn new(format: &Delimited, projection: Projection, time: TimeForms) -> Self {
        let Delimited { extended_booleans, base64_binary, .. } = *format;
        let scalars = Scalars { time, integer_fractions: true, extended_booleans, base64_binary };
        Self { format: format.clone(), projection, scalars }
    }

    #[inline]
    fn cell<'a>(&self, text: &'a [u8]) -> Cell<'a> {
        // The first byte settles nearly every case without a call to memcmp.
        let is_null = |null: &[u8]| text.len() == null.len() && text.first() == null.first() && text == null;
        (!self.format.null.as_deref().is_some_and(is_null)).then_some(text)
    }

    fn parts<'a>(&self, text: &'a [u8], level: usize) -> Parts<'a> {
        // A column that nests deeper than there are separators is refused before it is read.
        let separator = self.format.nested.get(level).copied().unwrap_or_default();
        Parts { rest: Some(text), separator, escape: self.format.escape }
    }
}

impl RowDecoder for DelimitedDecoder {
    fn decode(&self, rows: &[&[u8]]) -> FileResult<Vec<ArrayRef>> {
        let Some(&last_wanted) = self.projection.wanted.last() else { return Ok(Vec::new()) };
        let takes_rest = self.format.last_column_takes_rest && last_wanted + 1 == self.projection.width;
        let mut columns = self.projection.empty_cells(rows.len());
        let finder = Finder::new(&self.format.field);
        // One more than the position of each delimiter: where each field after the first starts.
        let mut starts = vec![0; last_wanted + 2 + 8];
        let limit = last_wanted + usize::from(!takes_rest);

        for row in rows {
            let found = match (&self.format.field[..], self.format.escape) {
                (&[separator], Some(escape)) if memchr::memchr(escape, row).is_some() => {
                    let parts = Parts { rest: Some(row), separator, escape: Some(escape) };
                    let ends = parts.scan(0, |start, part| {
                        *start += part.len() + 1;
                        Some(*start)
                    });
                    record_starts(ends.filter(|start| *start <= row.len()), &mut starts[1..=limit])
                }
                (&[separator], _) => find_starts(row, separator, limit, &mut starts[1..]),
                (long, _) => {
                    record_starts(finder.find_iter(row).map(|at| at + long.len()), &mut starts[1..=limit])
                }
            };
            starts[found + 1] = row.len() + self.format.field.len();
            for (cells, &index) in columns.iter_mut().zip(&self.projection.wanted) {
                let text = (index <= found)
                    .then(|| &row[starts[index]..starts[index + 1] - self.format.field.len()]);
                cells.push(text.and_then(|text| self.cell(text)));
            }
        }
        nested::columns(self, &self.projection.types, &columns)
    }
}

fn record_starts(found: impl Iterator<Item = usize>, starts: &mut [usize]) -> usize {
    starts.iter_mut().zip(found).map(|(slot, start)| *slot = start).count()
}

/// Finds up to `limit` separators, eight bytes at a time: fields are too short for memchr to pay.
/// `starts` has room for eight more than `limit`.
#[inline]
fn find_starts(row: &[u8], separator: u8, limit: usize, starts: &mut [usize]) -> usize {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let pattern = u64::from_ne_bytes([separator; 8]);
    let (words, tail) = row.as_chunks::<8>();
    let mut found = 0;
    for (index, word) in words.iter().enumerate() {
        let difference = u64::from_le_bytes(*word) ^ pattern;
        // The top bit of exactly those bytes that are zero.
        let mut matches = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        while matches != 0 {
            starts[found] = index * 8 + matches.trailing_zeros() as usize / 8 + 1;
            found += 1;
            matches &= matches - 1;
        }
        if found >= limit {
            return limit;
        }
    }
    for (index, byte) in tail.iter().enumerate() {
        starts[found] = words.len() * 8 + index + 1;
        found += usize::from(*byte == separator);
    }
    found.min(limit)
}

impl Syntax for DelimitedDecoder {
    fn elements<'a>(&self, text: &'a [u8], level: usize, elements: &mut Vec<Cell<'a>>) -> bool {
        if !text.is_empty() {
            elements.extend(self.parts(text, level).map(|part| self.cell(part)));
        }
        true
    }

    fn entries<'a>(&self, text: &'a [u8], level: usize, entries: &mut Vec<(&'a [u8], Cell<'a>)>) -> bool {
        if !text.is_empty() {
            entries.extend(self.parts(text, level).filter_map(|entry| {
                let mut parts = self.parts(entry, level + 1);
                Some((self.cell(parts.next()?)?, parts.rest.and_then(|value| self.cell(value))))
            }));
        }
        true
    }

    fn members<'a>(&self, text: &'a [u8], level: usize, record: &HiveType, members: &mut [Cell<'a>]) -> bool {
        let mut parts = self.parts(text, level);
        if let HiveType::Struct(_) = record {
            members.iter_mut().zip(parts).for_each(|(member, part)| *member = self.cell(part));
            return true;
        }
        let tag = parts.next();
        let choice = tag.and_then(|tag| str::from_utf8(tag).ok()?.parse::<u8>().ok());
        let Some(chosen) = choice.and_then(|choice| members.get_mut(usize::from(choice) + 1)) else {
            return false;
        };
        *chosen = parts.rest.and_then(|value| self.cell(value));
        members[0] = tag;
        true
    }

    fn scalars(&self, hive: &HiveType, cells: &[Cell]) -> FileResult<ArrayRef> {
        let (HiveType::String | HiveType::Varchar(_) | HiveType::Char(_), Some(escape)) =
            (hive, self.format.escape)
        else {
            return self.scalars.column(hive, cells);
        };
        let plain: Vec<_> = cells.iter().map(|cell| cell.map(|text| unescape(text, escape))).collect();
        self.scalars.column(hive, &borrowed(&plain))
    }
}

/// The pieces of a text between separators that are not escaped.
struct Parts<'a> {
    rest: Option<&'a [u8]>,
    separator: u8,
    escape: Option<u8>,
}

impl<'a> Iterator for Parts<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let text = self.rest.take()?;
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            if byte == self.separator {
                self.rest = Some(&text[at + 1..]);
                return Some(&text[..at]);
            }
            at += if Some(byte) == self.escape { 2 } else { 1 };
        }
        Some(text)
    }
}

fn unescape(text: &[u8], escape: u8) -> Cow<'_, [u8]> {
    if !text.contains(&escape) {
        return Cow::Borrowed(text);
    }
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        plain.push(match (byte == escape).then(|| bytes.next()).flatten() {
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(escaped) => escaped,
            None => byte,
        });
    }
    Cow::Owned(plain)
}

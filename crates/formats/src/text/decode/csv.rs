//! Rows of OpenCSVSerde and of Spark's `csv` source, each with its own reading of odd quotes.

use std::borrow::Cow;

use datafusion::arrow::array::ArrayRef;

use super::scalars::Scalars;
use super::{Projection, RowDecoder, borrowed};
use crate::error::FileResult;
use crate::format::{Csv, CsvDialect};
use crate::text::time::TimeForms;

/// A field's value, if it has one, and the rest of the row if a separator followed.
type Split<'a> = (Option<Cow<'a, [u8]>>, Option<&'a [u8]>);

pub(crate) struct CsvSplitter {
    format: Csv,
    /// The bytes that end a run of ordinary ones.
    special: [bool; 256],
}

impl CsvSplitter {
    pub fn new(format: &Csv) -> Self {
        let mut special = [false; 256];
        for byte in [format.quote, format.escape, format.separator.first().copied()].into_iter().flatten() {
            special[usize::from(byte)] = true;
        }
        Self { format: format.clone(), special }
    }

    /// True for a line that is not a row.
    pub fn skips(&self, row: &[u8]) -> bool {
        let CsvDialect::Spark { comment, .. } = self.format.dialect else { return false };
        row.trim_ascii().is_empty() || row.first().copied() == comment
    }

    pub fn fields<'a>(&self, row: &'a [u8]) -> impl Iterator<Item = Option<Cow<'a, [u8]>>> {
        let mut rest = (!row.is_empty()).then_some(row);
        std::iter::from_fn(move || {
            let (value, after) = rest.map(|text| self.field(text, row.len() - text.len()))?;
            rest = after;
            Some(value)
        })
    }

    fn after_separator<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        match (&self.format.separator[..], text) {
            ([separator], [first, rest @ ..]) => (separator == first).then_some(rest),
            (separator, _) => text.strip_prefix(separator),
        }
    }

    /// `value` as a field, if `rest` is where one may end.
    fn ending<'a>(&self, value: &'a [u8], rest: &'a [u8]) -> Option<Split<'a>> {
        let rest = if rest.is_empty() { None } else { Some(self.after_separator(rest)?) };
        Some((Some(Cow::Borrowed(value)), rest))
    }

    /// A field that is bare or wholly quoted, with nothing escaped: both dialects agree on those.
    #[inline]
    fn plain_field<'a>(&self, text: &'a [u8]) -> Option<Split<'a>> {
        match (text.split_first(), self.format.quote) {
            (Some((&first, body)), Some(quote)) if first == quote => {
                let end = memchr::memchr2(quote, self.format.escape.unwrap_or(quote), body)?;
                self.ending(&body[..end], body[end..].strip_prefix(&[quote])?)
            }
            _ => {
                let end = text.iter().position(|byte| self.special[usize::from(*byte)]).unwrap_or(text.len());
                self.ending(&text[..end], &text[end..])
            }
        }
    }

    /// `offset` is the position of `text` in its row.
    fn open_csv_field<'a>(&self, text: &'a [u8], offset: usize) -> Split<'a> {
        let Csv { quote, escape, .. } = self.format;
        let mut value = Vec::new();
        let (mut quoted, mut started, mut at) = (false, false, 0);
        while let Some(&byte) = text.get(at) {
            let next = text.get(at + 1).copied().filter(|_| quoted || started);
            if Some(byte) == escape {
                // An escape that has nothing to escape is dropped.
                if next.is_some() && (next == quote || next == escape) {
                    value.extend(next);
                    at += 1;
                }
            } else if Some(byte) == quote {
                if next == quote {
                    value.push(byte);
                    at += 1;
                } else {
                    let after = &text[at + 1..];
                    let inside = at > 0 && offset + at > 2 && !text[..at].ends_with(&self.format.separator);
                    if inside && !after.is_empty() && self.after_separator(after).is_none() {
                        if !value.is_empty() && value.iter().all(u8::is_ascii_whitespace) {
                            value.clear();
                        } else {
                            value.push(byte);
                        }
                    }
                    quoted = !quoted;
                }
                started = !started;
            } else if let Some(rest) = self.after_separator(&text[at..]).filter(|_| !quoted) {
                return (Some(Cow::Owned(value)), Some(rest));
            } else {
                value.push(byte);
                started = true;
            }
            at += 1;
        }
        ((!quoted).then_some(Cow::Owned(value)), None)
    }

    fn spark_field<'a>(&self, text: &'a [u8]) -> Split<'a> {
        let Csv { quote, escape, .. } = self.format;
        let until_separator = |from: usize| match memchr::memmem::find(&text[from..], &self.format.separator)
        {
            Some(length) => {
                (Some(Cow::Borrowed(&text[..from + length])), self.after_separator(&text[from + length..]))
            }
            None => (Some(Cow::Borrowed(text)), None),
        };
        if quote.is_none() || text.first().copied() != quote {
            return until_separator(0);
        }
        let mut value = Vec::new();
        let mut at = 1;
        while let Some(&byte) = text.get(at) {
            let next = text.get(at + 1).copied();
            if Some(byte) == escape && next.is_some() && (next == quote || next == escape) {
                value.extend(next);
                at += 1;
            } else if Some(byte) == quote {
                let after = &text[at + 1..];
                return match self.ending(&[], after).or_else(|| self.ending(&[], after.trim_ascii_start())) {
                    Some((_, rest)) => (Some(Cow::Owned(value)), rest),
                    // A quote in the middle makes the field an unquoted one after all.
                    None => until_separator(at),
                };
            } else {
                value.push(byte);
            }
            at += 1;
        }
        (Some(Cow::Owned(value)), None)
    }

    fn field<'a>(&self, text: &'a [u8], offset: usize) -> Split<'a> {
        let CsvDialect::Spark { null, trim_start, trim_end, .. } = &self.format.dialect else {
            return self.plain_field(text).unwrap_or_else(|| self.open_csv_field(text, offset));
        };
        let mut text = text;
        while let (true, [b' ' | b'\t', rest @ ..], None) = (*trim_start, text, self.after_separator(text)) {
            text = rest;
        }
        let (mut value, rest) = self.plain_field(text).unwrap_or_else(|| self.spark_field(text));
        let bare = text.first().copied() != self.format.quote;
        if let (true, Some(Cow::Borrowed(value))) = (*trim_end && bare, &mut value) {
            *value = value.trim_ascii_end();
        }
        (value.filter(|value| !(bare && value.is_empty()) && **value != **null), rest)
    }
}

pub(super) struct CsvDecoder {
    splitter: CsvSplitter,
    projection: Projection,
    scalars: Scalars,
}

impl CsvDecoder {
    pub fn new(format: &Csv, projection: Projection, time: TimeForms) -> Self {
        Self { splitter: CsvSplitter::new(format), projection, scalars: Scalars::strict(time) }
    }
}

impl RowDecoder for CsvDecoder {
    fn skips(&self, row: &[u8]) -> bool {
        self.splitter.skips(row)
    }

    fn decode(&self, rows: &[&[u8]]) -> FileResult<Vec<ArrayRef>> {
        let mut columns = self.projection.empty_cells(rows.len());
        for row in rows {
            let (mut fields, mut passed) = (self.splitter.fields(row), 0);
            for (cells, &index) in columns.iter_mut().zip(&self.projection.wanted) {
                cells.push(fields.nth(index - passed).flatten());
                passed = index + 1;
            }
        }
        let types = self.projection.types.iter();
        types.zip(&columns).map(|(hive, values)| self.scalars.column(hive, &borrowed(values))).collect()
    }
}

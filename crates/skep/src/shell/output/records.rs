//! The formats that print each row as it comes: vertical, separated values and JSON, laid out as beeline's are.

use std::io::{self, IsTerminal, Write};

use arrow::datatypes::{DataType, Schema};
use unicode_width::UnicodeWidthStr;

use super::{Layout, null_text, printable, printable_bytes};
use crate::shell::options::Options;

fn names(schema: &Schema) -> impl Iterator<Item = String> + '_ {
    schema.fields().iter().map(|field| field.name().clone())
}

pub(super) struct Vertical {
    /// Padded to one width.
    labels: Vec<String>,
    null: &'static [u8],
}

impl Vertical {
    pub(super) fn new(schema: &Schema, options: &Options) -> Self {
        let names: Vec<_> = names(schema).map(printable).collect();
        let width = names.iter().map(|name| name.width()).max().unwrap_or_default() + 2;
        let labels = names.iter().map(|name| format!("{name}{}", " ".repeat(width - name.width())));
        Self { labels: labels.collect(), null: null_text(options) }
    }
}

impl Layout for Vertical {
    fn row(&mut self, out: &mut dyn Write, values: &[Option<&[u8]>]) -> io::Result<()> {
        for (label, value) in self.labels.iter().zip(values) {
            writeln!(out, "{label}{}", printable_bytes(value.unwrap_or(self.null)))?;
        }
        writeln!(out)
    }

    fn end(&mut self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Separated {
    /// Until it is written.
    header: Option<Vec<String>>,
    separator: String,
    null: &'static [u8],
    quoting: bool,
    is_for_terminal: bool,
}

impl Separated {
    pub(super) fn new(schema: &Schema, separator: char, options: &Options) -> Self {
        Self {
            header: options.show_header.then(|| names(schema).collect()),
            separator: separator.to_string(),
            null: null_text(options),
            quoting: options.quoting,
            is_for_terminal: io::stdout().is_terminal(),
        }
    }

    fn write_header(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Some(names) = self.header.take() else { return Ok(()) };
        self.row(out, &names.iter().map(|name| Some(name.as_bytes())).collect::<Vec<_>>())
    }

    /// beeline never quotes, so a separator in a value shifts the columns after it. Other values are as it has them.
    fn write_value(&self, out: &mut dyn Write, value: &[u8]) -> io::Result<()> {
        let separator = self.separator.as_bytes();
        let would_be_misread = || {
            value.starts_with(b"\"")
                || value.iter().any(|byte| matches!(byte, b'\n' | b'\r'))
                || value.windows(separator.len()).any(|window| window == separator)
        };
        if !(self.quoting && would_be_misread()) {
            return out.write_all(value);
        }
        let doubled = value.split(|byte| *byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
        out.write_all(&[&b"\""[..], &doubled, b"\""].concat())
    }
}

impl Layout for Separated {
    fn row(&mut self, out: &mut dyn Write, values: &[Option<&[u8]>]) -> io::Result<()> {
        self.write_header(out)?;
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                out.write_all(self.separator.as_bytes())?;
            }
            let value = value.unwrap_or(self.null);
            match self.is_for_terminal {
                true => self.write_value(out, printable_bytes(value).as_bytes())?,
                false => self.write_value(out, value)?,
            }
        }
        writeln!(out)
    }

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.write_header(out)
    }
}

pub(super) struct Json {
    /// Each column's name, and whether its values go without quotes.
    columns: Vec<(String, bool)>,
    /// One document, and not one for each row.
    is_whole: bool,
    has_rows: bool,
}

const JSON_OPENING: &str = "{\"resultset\":[";

impl Json {
    pub(super) fn new(schema: &Schema, is_whole: bool) -> Self {
        let types = schema.fields().iter().map(|field| field.data_type());
        let bare = types.map(|data_type| data_type.is_numeric() || *data_type == DataType::Boolean);
        Self { columns: names(schema).zip(bare).collect(), is_whole, has_rows: false }
    }
}

impl Layout for Json {
    fn row(&mut self, out: &mut dyn Write, values: &[Option<&[u8]>]) -> io::Result<()> {
        if self.is_whole {
            writeln!(out, "{}", if self.has_rows { "," } else { JSON_OPENING })?;
        }
        self.has_rows = true;
        for (index, ((name, is_bare), value)) in self.columns.iter().zip(values).enumerate() {
            out.write_all(if index == 0 { b"{" } else { b"," })?;
            write_json_string(out, name)?;
            out.write_all(b":")?;
            match value {
                None => out.write_all(b"null")?,
                // JSON has no numbers for these.
                Some(text) if *is_bare && *text != b"NaN" && !text.ends_with(b"Infinity") => {
                    out.write_all(text)?
                }
                Some(text) => write_json_string(out, &String::from_utf8_lossy(text))?,
            }
        }
        write!(out, "}}{}", if self.is_whole { "" } else { "\n" })
    }

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if !self.is_whole {
            return Ok(());
        }
        writeln!(out, "{}\n]}}", if self.has_rows { "" } else { JSON_OPENING })
    }
}

/// JSON lets the control characters from U+007F on stand as they are, and terminals obey some of them.
fn write_json_string(out: &mut dyn Write, text: &str) -> io::Result<()> {
    serde_json::to_string(text)?.split_inclusive(char::is_control).try_for_each(|piece| {
        match piece.char_indices().next_back().filter(|(_, last)| last.is_control()) {
            Some((at, control)) => write!(out, "{}\\u{:04x}", &piece[..at], u32::from(control)),
            None => out.write_all(piece.as_bytes()),
        }
    })
}

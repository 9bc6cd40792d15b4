//! Arrow to rows of text. Each column gets a printer that has looked at its type once.

mod csv;
mod delimited;
mod json;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{Date32Type, Schema, TimestampMicrosecondType};
use skep_functions::text::{Formatter, Style};
use skep_functions::{Zone, types};
use skep_sql::HiveType;

use super::sequence::SequenceWriter;
use super::{Charset, TimeForms};
use crate::compression::{Codec, Compressor};
use crate::error::{FileResult, FormatError};
use crate::format::{Rows, TextFormat};
use crate::write::Encoder;

/// Appends the value in a row of an array.
type Printer = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), Splitter>>;

/// What a value contains that would split its row.
#[derive(Debug, Clone, Copy)]
enum Splitter {
    LineBreak,
    FieldDelimiter,
    Separator(u8),
}

/// What the printers of one file share.
#[derive(Clone)]
struct Rules {
    time: TimeForms,
    refuse_splits: bool,
    /// Rows are lines, as opposed to the records of a SequenceFile.
    lines: bool,
}

pub(crate) fn encoder(
    format: &TextFormat,
    columns: &Schema,
    codec: Option<&str>,
    allow_split_rows: bool,
    zone: Zone,
) -> FileResult<Box<dyn Encoder>> {
    let codec = codec.filter(|name| !["none", "uncompressed"].contains(&name.to_ascii_lowercase().as_str()));
    let unknown =
        |name: &str| FormatError::Compression { format: "Text", codec: name.to_owned(), known: Codec::NAMES };
    let codec = codec.map(|name| Codec::named(name).ok_or_else(|| unknown(name))).transpose()?;
    let time = TimeForms::new(format, zone).map_err(crate::error::Fault::content)?;
    let mut encoder = TextEncoder {
        format: format.clone(),
        columns: columns
            .fields()
            .iter()
            .map(|field| (field.name().clone(), types::from_field(field)))
            .collect(),
        rules: Rules { time, refuse_splits: !allow_split_rows, lines: !format.sequence_file },
        charset: format.charset()?,
        codec,
        sink: match format.sequence_file {
            true => Sink::Sequence(SequenceWriter::new(codec)),
            false => Sink::Lines(Compressor::new(codec)?),
        },
        text: Vec::new(),
    };
    encoder.write_header()?;
    Ok(Box::new(encoder))
}

struct TextEncoder {
    format: TextFormat,
    columns: Vec<(String, HiveType)>,
    rules: Rules,
    charset: Option<Charset>,
    codec: Option<Codec>,
    sink: Sink,
    /// Reused from batch to batch.
    text: Vec<u8>,
}

enum Sink {
    Lines(Compressor),
    Sequence(SequenceWriter),
}

impl TextEncoder {
    /// A table that skips header lines would lose rows if its files had none.
    fn write_header(&mut self) -> FileResult<()> {
        if let Rows::Regex { .. } = self.format.rows {
            return Err(FormatError::ReadOnly.into());
        }
        if self.format.header_lines == 0 {
            return Ok(());
        }
        let as_text: Vec<_> = self.columns.iter().map(|(name, _)| (name.clone(), HiveType::String)).collect();
        let names =
            as_text.iter().map(|(name, _)| Arc::new(StringViewArray::from(vec![name.as_str()])) as ArrayRef);
        let names: Vec<_> = names.collect();
        let columns = std::mem::replace(&mut self.columns, as_text);
        self.write_rows(&names, 1)?;
        self.columns = columns;
        self.write_blank_lines(self.format.header_lines - 1)
    }

    fn write_blank_lines(&mut self, count: usize) -> FileResult<()> {
        let Sink::Lines(output) = &mut self.sink else { return Ok(()) };
        output.write(&b"\n".repeat(crate::compression::check_block_size(count)?))
    }

    /// A printer for each column, which includes what goes before and after its value.
    fn printers(&self, arrays: &[ArrayRef]) -> FileResult<Vec<Printer>> {
        let columns = self.columns.iter().zip(arrays).enumerate();
        let printers = columns.map(|(position, ((name, hive), array))| {
            let last = position + 1 == arrays.len();
            match &self.format.rows {
                Rows::Delimited(rows) => delimited::field(rows, &self.rules, hive, array, last),
                Rows::Csv(rows) => csv::field(rows, &self.rules, hive, array, last),
                Rows::Json(rows) => {
                    json::field(rows, &self.rules, (name, hive), array, (position == 0, last))
                }
                Rows::Regex { .. } => Err(FormatError::ReadOnly.into()),
            }
        });
        printers.collect()
    }

    fn write_rows(&mut self, arrays: &[ArrayRef], count: usize) -> FileResult<()> {
        let printers = self.printers(arrays)?;
        let mut spans: Vec<Range<usize>> = Vec::with_capacity(count);
        self.text.clear();
        for row in 0..count {
            let start = self.text.len();
            for (position, print) in printers.iter().enumerate() {
                if let Err(splitter) = print(row, &mut self.text) {
                    return Err(self.refusal(position, splitter).into());
                }
            }
            spans.push(start..self.text.len());
            self.text.push(b'\n');
        }
        let encode = |text| {
            self.charset.map_or(Ok(Cow::Borrowed(text)), |charset| charset.encode(text).map(Cow::Owned))
        };
        match &mut self.sink {
            Sink::Lines(output) => output.write(&encode(&self.text[..])?),
            Sink::Sequence(output) => {
                let rows =
                    spans.into_iter().map(|span| encode(&self.text[span])).collect::<FileResult<Vec<_>>>()?;
                output.write(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())
            }
        }
    }

    fn refusal(&self, position: usize, splitter: Splitter) -> FormatError {
        let delimiter =
            |bytes: &[u8]| format!("the delimiter '{}'", String::from_utf8_lossy(bytes).escape_debug());
        let choose_another = "choose other delimiters or ESCAPED BY '\\\\'";
        let (found, remedy) = match (splitter, &self.format.rows) {
            (Splitter::Separator(byte), _) => (delimiter(&[byte]), choose_another),
            (Splitter::FieldDelimiter, Rows::Delimited(rows)) => (delimiter(&rows.field), "choose another"),
            (Splitter::FieldDelimiter, _) => ("the separator".to_owned(), "give the table a quote character"),
            (Splitter::LineBreak, Rows::Delimited(_)) => {
                ("a line break".to_owned(), "use ESCAPED BY '\\\\' with 'serialization.escape.crlf'='true'")
            }
            (Splitter::LineBreak, _) => ("a line break".to_owned(), "replace it"),
        };
        FormatError::SplitRow { column: self.columns[position].0.clone(), found, remedy }
    }
}

impl Encoder for TextEncoder {
    fn extension(&self) -> String {
        self.codec.filter(|_| self.rules.lines).map_or("", Codec::extension).to_owned()
    }

    fn write(&mut self, batch: &RecordBatch) -> FileResult<()> {
        self.write_rows(batch.columns(), batch.num_rows())
    }

    fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(match &mut self.sink {
            Sink::Lines(compressor) => compressor.output(),
            Sink::Sequence(writer) => &mut writer.output,
        })
    }

    fn finish(mut self: Box<Self>) -> FileResult<Vec<u8>> {
        self.write_blank_lines(self.format.footer_lines)?;
        match self.sink {
            Sink::Lines(compressor) => compressor.finish(),
            Sink::Sequence(writer) => Ok(writer.output),
        }
    }
}

type Push = Box<dyn Fn(usize, &mut Vec<u8>)>;

/// Prints values that are neither nested nor NULL, with nothing quoted or escaped.
enum Plain {
    Formatted(Formatter),
    Other(Push),
}

impl Plain {
    fn new(hive: &HiveType, array: &ArrayRef, time: &TimeForms, base64_binary: bool) -> FileResult<Self> {
        let time = time.clone();
        Ok(Self::Other(match hive {
            HiveType::Binary if base64_binary => {
                let values = array.as_binary::<i32>().clone();
                Box::new(move |row, output| {
                    output
                        .extend(base64::engine::general_purpose::STANDARD.encode(values.value(row)).bytes());
                })
            }
            HiveType::Date => {
                let days = array.as_primitive::<Date32Type>().clone();
                Box::new(move |row, output| time.push_date(output, days.value(row)))
            }
            HiveType::Timestamp => {
                let micros = array.as_primitive::<TimestampMicrosecondType>().clone();
                Box::new(move |row, output| time.push_timestamp(output, micros.value(row)))
            }
            _ => return Ok(Self::Formatted(Formatter::try_new(array, Style::Wire)?)),
        }))
    }

    #[inline]
    fn push(&self, row: usize, output: &mut Vec<u8>) {
        match self {
            Self::Formatted(formatter) => formatter.push(row, output),
            Self::Other(push) => push(row, output),
        }
    }
}

/// `print` for the values of `array`, and `null` for its NULLs.
fn or_null(array: &ArrayRef, null: &[u8], print: Printer) -> Printer {
    let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else { return print };
    let null = null.to_vec();
    Box::new(move |row, output| {
        if nulls.is_valid(row) {
            return print(row, output);
        }
        output.extend_from_slice(&null);
        Ok(())
    })
}

/// Prints each of `items`, with `separator` between them.
fn separated(
    output: &mut Vec<u8>,
    separator: u8,
    items: Range<usize>,
    print: impl Fn(usize, &mut Vec<u8>) -> Result<(), Splitter>,
) -> Result<(), Splitter> {
    for item in items.clone() {
        if item > items.start {
            output.push(separator);
        }
        print(item, output)?;
    }
    Ok(())
}

fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn has_line_break(text: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', text).is_some()
}

//! Rows of text to Arrow. A decoder first cuts out the cells of the wanted columns, without copying,
//! and then parses one column at a time.

pub(super) mod csv;
mod delimited;
mod json;
mod nested;
pub(super) mod regex;
mod scalars;

use std::borrow::Cow;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use skep_sql::HiveType;

use super::Charset;
use super::time::TimeForms;
use crate::error::{Fault, FileResult};
use crate::format::{Rows, TextFormat};
use crate::scan::Wanted;

/// The text of one value, or NULL.
type Cell<'a> = Option<&'a [u8]>;

trait RowDecoder: Send {
    /// True for a line that is not a row.
    fn skips(&self, _row: &[u8]) -> bool {
        false
    }

    /// The wanted columns of `rows`.
    fn decode(&self, rows: &[&[u8]]) -> FileResult<Vec<ArrayRef>>;
}

/// Which of a row's fields are wanted.
struct Projection {
    /// Their positions, in ascending order.
    wanted: Vec<usize>,
    names: Vec<String>,
    types: Vec<HiveType>,
    /// The number of columns in the table.
    width: usize,
}

impl Projection {
    fn empty_cells<T>(&self, rows: usize) -> Vec<Vec<T>> {
        self.wanted.iter().map(|_| Vec::with_capacity(rows)).collect()
    }
}

fn borrowed<'a>(values: &'a [Option<Cow<[u8]>>]) -> Vec<Cell<'a>> {
    values.iter().map(Option::as_deref).collect()
}

pub(crate) struct Decoder {
    rows: Box<dyn RowDecoder>,
    charset: Option<Charset>,
    wanted: Wanted,
}

impl Decoder {
    pub fn new(format: &TextFormat, wanted: &Wanted) -> FileResult<Self> {
        let projection = Projection {
            wanted: wanted.indices.clone(),
            names: wanted.schema.fields().iter().map(|field| field.name().clone()).collect(),
            types: wanted.types(),
            width: wanted.table.fields().len(),
        };
        let time = TimeForms::new(format, wanted.zone).map_err(Fault::content)?;
        let rows: Box<dyn RowDecoder> = match &format.rows {
            Rows::Delimited(rows) => Box::new(delimited::DelimitedDecoder::new(rows, projection, time)),
            Rows::Csv(rows) => Box::new(csv::CsvDecoder::new(rows, projection, time)),
            Rows::Json(rows) => Box::new(json::JsonDecoder::new(rows, projection, time)),
            Rows::Regex { pattern, ignore_case } => {
                Box::new(regex::RegexDecoder::new(pattern, *ignore_case, projection, time)?)
            }
        };
        Ok(Self { rows, charset: format.charset()?, wanted: wanted.clone() })
    }

    pub fn decode(&self, mut rows: Vec<&[u8]>) -> FileResult<RecordBatch> {
        rows.retain(|row| !self.rows.skips(row));
        let columns = match self.charset {
            None => self.rows.decode(&rows)?,
            Some(charset) => {
                let texts: Vec<_> = rows.iter().map(|row| charset.decode(row)).collect();
                self.rows.decode(&texts.iter().map(|text| text.as_bytes()).collect::<Vec<_>>())?
            }
        };
        self.wanted.batch(columns, rows.len())
    }
}

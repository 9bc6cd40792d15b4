//! From the database's text to Arrow's arrays. A value that would change on the way is an error.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int8Array, Int16Array, Int32Array, Int64Array, RecordBatch, RecordBatchOptions, StringViewArray,
    TimestampMicrosecondArray,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::DataFusionError;
use skep_functions::cast::parse;
use skep_functions::{Zone, types};
use skep_sql::HiveType;

use crate::columns::{Binding, Kind, fraction_digits, is_text};
use crate::connection::Row;
use crate::dialect::Dialect;
use crate::{JdbcError, Result, Source};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

/// The rows of one batch, until it is full.
pub(crate) struct Decoder<'a> {
    source: &'a Source,
    columns: &'a [Binding],
    rows: usize,
    bytes: Vec<u8>,
    /// Row by row, where each value is in `bytes`.
    cells: Vec<Option<Range<usize>>>,
}

impl<'a> Decoder<'a> {
    pub fn new(source: &'a Source, columns: &'a [Binding]) -> Self {
        Self { source, columns, rows: 0, bytes: Vec::new(), cells: Vec::new() }
    }

    pub fn push(&mut self, row: &Row) -> Result<()> {
        for index in 0..self.columns.len() {
            let start = self.bytes.len();
            let value = row.get(index)?;
            self.bytes.extend_from_slice(value.unwrap_or_default());
            self.cells.push(value.map(|_| start..self.bytes.len()));
        }
        self.rows += 1;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS || self.bytes.len() + size_of_val(self.cells.as_slice()) >= BATCH_BYTES
    }

    pub fn take(&mut self, schema: &SchemaRef) -> Result<RecordBatch, DataFusionError> {
        let column =
            |(index, binding): (usize, &Binding)| self.column(index, binding).ok_or_else(|| misfit(binding));
        let arrays = self.columns.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
        let count = RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        self.bytes.clear();
        self.cells.clear();
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &count)?)
    }

    /// `None` if a value does not fit.
    fn column(&self, index: usize, Binding { declared, remote, .. }: &Binding) -> Option<ArrayRef> {
        let drops_zeros = self.source.options.zero_date_is_null
            && matches!(remote.kind, Kind::Date | Kind::WallClock | Kind::Instant);
        let cells = self.cells.iter().skip(index).step_by(self.columns.len());
        let cells = cells.map(|cell| self.bytes.get(cell.clone()?));
        let cells = cells.map(|cell| cell.filter(|text| !(drops_zeros && text.starts_with(b"0000-00-00"))));
        let zone = if remote.kind == Kind::Instant { self.source.zone } else { Zone::UTC };
        match declared {
            HiveType::Boolean => array::<BooleanArray, _>(cells, |text| match text {
                b"t" | b"1" => Some(true),
                b"f" | b"0" => Some(false),
                _ => None,
            }),
            HiveType::TinyInt => array::<Int8Array, _>(cells, integer::<i8>),
            HiveType::SmallInt => array::<Int16Array, _>(cells, integer::<i16>),
            HiveType::Int => array::<Int32Array, _>(cells, integer::<i32>),
            HiveType::BigInt => array::<Int64Array, _>(cells, integer::<i64>),
            HiveType::Float => array::<Float32Array, _>(cells, parse::float),
            HiveType::Double => array::<Float64Array, _>(cells, parse::double),
            &HiveType::Decimal { precision, scale } => {
                let exact = |text: &[u8]| {
                    parse::decimal(text, precision, scale.cast_signed())
                        .filter(|_| fraction_digits(text) <= u32::from(scale))
                };
                let values: Decimal128Array = collect(cells, exact)?;
                Some(Arc::new(values.with_data_type(types::to_arrow(declared))))
            }
            HiveType::Date => array::<Date32Array, _>(cells, date),
            HiveType::Timestamp => {
                array::<TimestampMicrosecondArray, _>(cells, |text| Some(zone.to_local(timestamp(text)?)))
            }
            HiveType::Binary if self.source.dialect() == Dialect::Postgres => {
                array::<BinaryArray, _>(cells, |text| hex::decode(text.strip_prefix(b"\\x")?).ok())
            }
            HiveType::Binary => array::<BinaryArray, _>(cells, Some),
            text if is_text(text) => array::<StringViewArray, _>(cells, |text| str::from_utf8(text).ok()),
            _ => None,
        }
    }
}

fn collect<'a, A: FromIterator<Option<T>>, T>(
    cells: impl Iterator<Item = Option<&'a [u8]>>,
    parse: impl Fn(&'a [u8]) -> Option<T>,
) -> Option<A> {
    let values = cells.map(|cell| cell.map_or(Some(None), |text| parse(text).map(Some)));
    // Arrow's arrays need to know their length from the start.
    Some(values.collect::<Option<Vec<_>>>()?.into_iter().collect())
}

fn array<'a, A: Array + FromIterator<Option<T>> + 'static, T>(
    cells: impl Iterator<Item = Option<&'a [u8]>>,
    parse: impl Fn(&'a [u8]) -> Option<T>,
) -> Option<ArrayRef> {
    Some(Arc::new(collect::<A, T>(cells, parse)?))
}

fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    let value =
        parse::plain_integer(text).or_else(|| parse::integer(text).filter(|_| fraction_digits(text) == 0));
    value?.try_into().ok()
}

/// A cast would overlook PostgreSQL's ` BC`.
fn date(text: &[u8]) -> Option<i32> {
    parse::date(text).filter(|_| !text.contains(&b' '))
}

pub(crate) fn timestamp(text: &[u8]) -> Option<i64> {
    parse::timestamp(text.strip_suffix(b"+00").unwrap_or(text), Zone::UTC)
}

/// It does not quote the value, whose row a view may hide from the reader.
fn misfit(Binding { name, declared, remote }: &Binding) -> JdbcError {
    JdbcError::Value(format!(
        "The column {name}, which is {} in the database, has a value that {declared} cannot hold. \
         Declare the column with a type that can, such as STRING",
        remote.type_name
    ))
}

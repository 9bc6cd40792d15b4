//! Rewrites a scan's expressions from the table's columns to those of one file.
//!
//! A column that the file stores as the table declares it stays a plain column, so that pruning and
//! late materialisation work as they do on any Parquet file.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::ColumnarValue;
use datafusion::parquet::errors::ParquetError;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column, lit};
use datafusion::physical_expr_adapter::{PhysicalExprAdapter, PhysicalExprAdapterFactory};
use skep_functions::types;
use skep_sql::HiveType;

use crate::conform::{Calendar, FileColumns, check_readable, conform, contains, is_padded};
use crate::error::{Fault, FileResult};
use crate::format::ParquetFormat;

/// Set in a file's schema if its oldest dates need moving to the Gregorian calendar.
pub(super) const HYBRID_CALENDAR: &str = "skep.hybrid_calendar";

/// How one of the table's columns comes from a file. The numbers are positions in the file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Reading {
    Missing,
    Stored(usize),
    /// Through a cast that loses nothing, which DataFusion's pruning can see through.
    Widened(usize),
    Converted(usize, HiveType),
}

#[derive(Debug)]
pub(super) struct Mapping {
    format: ParquetFormat,
    table: SchemaRef,
    pub file: SchemaRef,
    calendar: Calendar,
}

impl Mapping {
    pub fn new(format: ParquetFormat, table: SchemaRef, file: SchemaRef) -> Self {
        let hybrid = file.metadata().contains_key(HYBRID_CALENDAR);
        Self { format, table, file, calendar: if hybrid { Calendar::Hybrid } else { Calendar::Proleptic } }
    }

    pub fn reading(&self, index: usize) -> FileResult<Reading> {
        let wanted = self.table.field(index);
        let names = self.file.fields().iter().map(|field| field.name().as_str()).collect();
        let columns = FileColumns { names, by_position: self.format.by_position };
        let Some(position) = columns.find(index, wanted.name())? else { return Ok(Reading::Missing) };

        let (stored, declared) = (self.file.field(position).data_type(), types::from_field(wanted));
        let has_dates = || contains(&declared, &|leaf| matches!(leaf, HiveType::Date | HiveType::Timestamp));
        let rebased = self.calendar == Calendar::Hybrid && has_dates();
        if !is_padded(&declared) && !rebased {
            if stored == wanted.data_type() {
                return Ok(Reading::Stored(position));
            }
            if is_widening(stored, wanted.data_type()) {
                return Ok(Reading::Widened(position));
            }
        }
        check_readable(self.file.field(position).name(), stored, &declared)?;
        Ok(Reading::Converted(position, declared))
    }

    fn column(&self, name: &str) -> Result<Arc<dyn PhysicalExpr>> {
        let index = self.table.index_of(name)?;
        let data_type = self.table.field(index).data_type();
        let stored = |position| Arc::new(Column::new(self.file.field(position).name(), position));
        Ok(match self.reading(index).map_err(file_error)? {
            Reading::Missing => lit(ScalarValue::try_new_null(data_type)?),
            Reading::Stored(position) => stored(position),
            Reading::Widened(position) => Arc::new(CastExpr::new(stored(position), data_type.clone(), None)),
            Reading::Converted(position, to) => {
                Arc::new(ConformExpr { column: stored(position), to, calendar: self.calendar })
            }
        })
    }
}

fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Decimal128(from_digits, from_scale), DataType::Decimal128(digits, scale)) => {
            scale >= from_scale && *digits as i8 - scale >= *from_digits as i8 - from_scale
        }
        (DataType::Timestamp(unit, zone), DataType::Timestamp(..)) => {
            *unit != TimeUnit::Nanosecond && zone.as_deref().is_none_or(|zone| zone == "UTC")
        }
        _ => from.is_integer() && to.is_signed_integer() && from.primitive_width() < to.primitive_width(),
    }
}

/// The opener takes a Parquet error to be the file's fault, and names the file.
fn file_error(fault: Fault) -> DataFusionError {
    ParquetError::External(Box::new(fault)).into()
}

impl PhysicalExprAdapter for Mapping {
    fn rewrite(&self, expr: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
        expr.transform_up(|expr| match expr.downcast_ref::<Column>() {
            Some(column) => self.column(column.name()).map(Transformed::yes),
            None => Ok(Transformed::no(expr)),
        })
        .data()
    }
}

#[derive(Debug)]
pub(super) struct Adapter(pub ParquetFormat);

impl PhysicalExprAdapterFactory for Adapter {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        Ok(Arc::new(Mapping::new(self.0, table, file)))
    }
}

/// Exists only while a file is open, so it is never serialized.
#[derive(Debug, Eq)]
struct ConformExpr {
    column: Arc<dyn PhysicalExpr>,
    to: HiveType,
    calendar: Calendar,
}

impl PartialEq for ConformExpr {
    fn eq(&self, other: &Self) -> bool {
        (&self.column, &self.to, self.calendar) == (&other.column, &other.to, other.calendar)
    }
}

impl std::hash::Hash for ConformExpr {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (&self.column, &self.to, self.calendar).hash(state);
    }
}

impl fmt::Display for ConformExpr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "CAST({} AS {})", self.column, self.to)
    }
}

impl PhysicalExpr for ConformExpr {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(types::to_arrow(&self.to))
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let stored = self.column.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(ColumnarValue::Array(conform(&stored, &self.to, self.calendar).map_err(file_error)?))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.column]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        let Some(column) = children.pop() else { return internal_err!("A conversion needs a column") };
        Ok(Arc::new(Self { column, to: self.to.clone(), calendar: self.calendar }))
    }

    fn fmt_sql(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

//! What a command hands back.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;

use crate::Result;

pub(crate) enum Output {
    Rows(SendableRecordBatchStream),
    Done { modified_rows: Option<u64> },
}

impl Output {
    pub(crate) const DONE: Self = Self::Done { modified_rows: None };

    pub(crate) fn batch(batch: RecordBatch) -> Self {
        let schema = batch.schema();
        Self::Rows(Box::pin(RecordBatchStreamAdapter::new(schema, futures::stream::iter([Ok(batch)]))))
    }

    /// Rows of text. A cell is a `String`, or an `Option<String>` where it may be NULL.
    pub(crate) fn text<const N: usize, Cell: Into<Option<String>>>(
        names: [&str; N],
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) -> Result<Self> {
        let rows: Vec<[Option<String>; N]> = rows.into_iter().map(|row| row.map(Into::into)).collect();
        let column = |i: usize| Arc::new(rows.iter().map(|row| row[i].as_deref()).collect::<StringArray>());
        let columns = (0..N).map(|i| column(i) as ArrayRef).collect();
        Ok(Self::batch(RecordBatch::try_new(Self::text_schema(&names), columns)?))
    }

    pub(crate) fn text_schema(names: &[&str]) -> SchemaRef {
        let fields = names.iter().map(|name| Field::new(*name, DataType::Utf8, true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    pub(crate) fn schema(&self) -> Option<SchemaRef> {
        match self {
            Self::Rows(rows) => Some(rows.schema()),
            Self::Done { .. } => None,
        }
    }
}

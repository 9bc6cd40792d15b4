//! The rows in which a write reports its files.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::cast::{as_string_array, as_uint64_array};
use datafusion::common::{Result, internal_err};

pub(super) static REPORT_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let columns = [("path", DataType::Utf8), ("rows", DataType::UInt64), ("bytes", DataType::UInt64)];
    Arc::new(Schema::new(columns.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec()))
});

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WrittenFile {
    /// Relative to the write's directory: the partition's folders, if any, and the file's name.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
}

impl WrittenFile {
    /// Reads the output of a write's plan.
    pub fn from_batches(batches: &[RecordBatch]) -> Result<Vec<Self>> {
        let mut files = Vec::new();
        for batch in batches {
            let [paths, rows, bytes] = batch.columns() else {
                return internal_err!("A write reported {} columns", batch.num_columns());
            };
            let (paths, rows, bytes) =
                (as_string_array(paths)?, as_uint64_array(rows)?, as_uint64_array(bytes)?);
            let file = |row| Self {
                path: paths.value(row).to_owned(),
                rows: rows.value(row),
                bytes: bytes.value(row),
            };
            files.extend((0..batch.num_rows()).map(file));
        }
        Ok(files)
    }

    pub(super) fn to_batch(files: &[Self]) -> Result<RecordBatch> {
        let paths = StringArray::from_iter_values(files.iter().map(|file| &file.path));
        let rows = UInt64Array::from_iter_values(files.iter().map(|file| file.rows));
        let bytes = UInt64Array::from_iter_values(files.iter().map(|file| file.bytes));
        Ok(RecordBatch::try_new(
            Arc::clone(&REPORT_SCHEMA),
            vec![Arc::new(paths), Arc::new(rows), Arc::new(bytes)],
        )?)
    }
}

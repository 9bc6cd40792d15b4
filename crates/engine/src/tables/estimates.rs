//! The catalog's statistics as estimates for a scan. Anyone may have changed the files since they
//! were taken, so none is ever exact.

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use skep_catalog::Table;
use skep_functions::{Zone, cast};

use super::Folder;

/// Estimates for reading `folders`, with a column for each field of `schema`.
pub(super) fn estimate(table: &Table, schema: &Schema, folders: &[&Folder]) -> Statistics {
    let bytes: u64 = folders.iter().map(|folder| folder.bytes()).sum();
    let of_partitions = folders.iter().map(|folder| rows_in(folder.bytes(), &folder.partition.statistics));
    let rows = of_partitions.sum::<Option<f64>>().or_else(|| rows_in(bytes, &table.statistics));
    let is_key = |field: &Field| table.partition_keys.iter().position(|key| key.name == *field.name());
    let columns = schema.fields().iter().map(|field| match is_key(field) {
        Some(key) => key_column(key, folders),
        None => data_column(field, rows, table, folders),
    });
    Statistics {
        num_rows: inexact(rows),
        total_byte_size: Precision::Absent,
        column_statistics: columns.collect(),
    }
}

/// Scales the recorded count by how much the files have grown or shrunk.
fn rows_in(bytes: u64, recorded: &skep_catalog::Statistics) -> Option<f64> {
    let then = recorded.bytes.unwrap_or(bytes);
    (then > 0).then_some(recorded.rows? as f64 * bytes as f64 / then as f64)
}

fn key_column(key: usize, folders: &[&Folder]) -> ColumnStatistics {
    let values: std::collections::HashSet<_> =
        folders.iter().map(|folder| folder.partition.values.get(key)).collect();
    ColumnStatistics { distinct_count: Precision::Inexact(values.len()), ..ColumnStatistics::new_unknown() }
}

/// From the table's own figures, or else from those of the largest partition that has any.
fn data_column(field: &Field, rows: Option<f64>, table: &Table, folders: &[&Folder]) -> ColumnStatistics {
    let has_column = |statistics: &&skep_catalog::Statistics| statistics.columns.contains_key(field.name());
    let of_partitions = folders.iter().map(|folder| &folder.partition.statistics).filter(has_column);
    let source =
        Some(&table.statistics).filter(has_column).or_else(|| of_partitions.max_by_key(|of| of.rows));
    let Some((source, column)) = source.and_then(|source| Some((source, source.columns.get(field.name())?)))
    else {
        return ColumnStatistics::new_unknown();
    };
    let share = rows.zip(source.rows.filter(|&rows| rows > 0)).map_or(1.0, |(now, then)| now / then as f64);
    // One partition's extremes say little about the others'.
    let covers_all = folders.len() == 1 || std::ptr::eq(source, &table.statistics);
    let extreme = |text: &Option<String>| {
        let text = text.as_deref().filter(|_| covers_all).map(ScalarValue::from);
        let value = text.and_then(|text| cast::cast_value(&text, field.data_type(), Zone::UTC).ok());
        value.filter(|value| !value.is_null()).map_or(Precision::Absent, Precision::Inexact)
    };
    ColumnStatistics {
        null_count: inexact(column.nulls.map(|nulls| nulls as f64 * share)),
        min_value: extreme(&column.min),
        max_value: extreme(&column.max),
        distinct_count: inexact(
            column.distinct.map(|distinct| (distinct as f64).min(rows.unwrap_or(f64::MAX))),
        ),
        byte_size: inexact(column.average_length.zip(rows).map(|(length, rows)| length * rows)),
        ..ColumnStatistics::new_unknown()
    }
}

fn inexact(figure: Option<f64>) -> Precision<usize> {
    figure.map_or(Precision::Absent, |figure| Precision::Inexact(figure.round() as usize))
}

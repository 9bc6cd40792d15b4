//! What the catalog's text about a table means: its columns, format and directory.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray};
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use skep_catalog::{Column, DEFAULT_PARTITION, Restriction, StorageDescriptor, Table};
use skep_formats::{Classes, Format};
use skep_functions::{Zone, cast, types};
use skep_sql::HiveType;
use skep_storage::Location;

use crate::{Error, Result};

/// The columns that are in the files.
pub(crate) fn data_schema(table: &Table) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::new(fields(table, &table.storage.columns)?)))
}

/// The columns in the files, then the partition keys.
pub(crate) fn schema(table: &Table) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::new([fields(table, &table.storage.columns)?, partition_fields(table)?].concat())))
}

pub(crate) fn partition_fields(table: &Table) -> Result<Vec<FieldRef>> {
    fields(table, &table.partition_keys)
}

fn fields(table: &Table, columns: &[Column]) -> Result<Vec<FieldRef>> {
    let field = |Column { name, data_type, .. }: &Column| match data_type.parse::<HiveType>() {
        Ok(parsed) => Ok(Arc::new(types::field(name, &parsed))),
        Err(_) => Err(Error::Unsupported(format!(
            "Column {name} of {} has the type {data_type}, which is not supported",
            table.id
        ))),
    };
    columns.iter().map(field).collect()
}

/// The values of partitions as one typed array for each key.
pub(crate) fn partition_values<'a>(
    keys: &[FieldRef],
    partitions: impl Iterator<Item = &'a [String]> + Clone,
) -> Result<Vec<ArrayRef>> {
    let column = |(index, key): (usize, &FieldRef)| {
        let texts =
            partitions.clone().map(|values| values.get(index).filter(|text| *text != DEFAULT_PARTITION));
        let texts: ArrayRef = Arc::new(texts.collect::<StringViewArray>());
        Ok(cast::cast(&texts, key.data_type(), Zone::UTC)?)
    };
    keys.iter().enumerate().map(column).collect()
}

/// The format of the table's own files, or of one partition's.
pub(crate) fn format(table: &Table, storage: &StorageDescriptor) -> Result<Format> {
    refuse_table_formats(table)?;
    if super::jdbc::is_jdbc(table) {
        return Err(Error::Unsupported(
            "A table made with USING jdbc has no files. Use SELECT, INSERT INTO or INSERT OVERWRITE"
                .to_owned(),
        ));
    }
    let classes = Classes {
        input_format: storage.input_format.clone(),
        output_format: storage.output_format.clone(),
        serde: storage.serde.class.clone(),
    };
    let properties = storage.serde.properties.iter().chain(&table.properties);
    Ok(Format::new(&classes, properties.map(|(key, value)| (key.as_str(), value.as_str())))?)
}

/// Refuses to add to a table whose layout new files would break.
pub(crate) fn refuse_new_rows(table: &Table) -> Result<()> {
    match &table.restriction {
        Some(Restriction::ReadOnly(kind)) => Err(Error::Unsupported(format!(
            "{} is {kind}, which skep can only read. Write to it with the engine that made it",
            table.id
        ))),
        _ => refuse_table_formats(table),
    }
}

/// The rows of these tables are not simply those in their files.
pub(crate) fn refuse_table_formats(table: &Table) -> Result<()> {
    let refuse = |kind: &str| {
        Err(Error::Unsupported(format!(
            "{} is {kind}, which is not supported. Use the engine that made it, or copy its rows to a plain table",
            table.id
        )))
    };
    if let Some(Restriction::Unreadable(kind)) = &table.restriction {
        return refuse(kind);
    }
    for (key, value) in &table.properties {
        let kind = match key.to_ascii_lowercase().as_str() {
            "transactional" if value.eq_ignore_ascii_case("true") => "a transactional (ACID) table",
            "table_type" if value.eq_ignore_ascii_case("iceberg") => "an Iceberg table",
            "storage_handler" if value.contains("Iceberg") => "an Iceberg table",
            "spark.sql.sources.provider"
                if ["delta", "hudi", "iceberg"].contains(&&*value.to_lowercase()) =>
            {
                &format!("a table in the {value} format")
            }
            "storage_handler" => &format!("a table of the storage handler {value}"),
            _ => continue,
        };
        return refuse(kind);
    }
    Ok(())
}

/// Which of Hive's two hashes chooses a row's bucket.
pub(crate) fn bucketing_version(table: &Table) -> i32 {
    if table.properties.get("bucketing_version").is_some_and(|version| version == "2") { 2 } else { 1 }
}

/// The table's directory, which also names its lock.
pub(crate) fn location(table: &Table) -> Result<Location> {
    if table.is_view() {
        return Err(Error::Invalid(format!("{} is a view, which has no files. Name a table", table.id.name)));
    }
    Ok(table.storage.location.parse()?)
}

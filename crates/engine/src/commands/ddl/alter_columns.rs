//! ADD, REPLACE and CHANGE COLUMNS. Only the catalog changes; the files stay as they are.

use skep_catalog::Table;
use skep_sql::{ChangeColumn, ColumnPosition, HiveType, TableChange};

use super::storage;
use crate::context::Context;
use crate::{Error, Result, tables};

/// Returns whether the change is to CASCADE to the partitions.
pub(super) fn alter(context: &Context, table: &mut Table, change: TableChange) -> Result<bool> {
    if storage::avro_schema(table).is_some() {
        return Err(Error::Unsupported(format!(
            "{} takes its columns from its Avro schema. Set the property avro.schema.literal instead",
            table.id
        )));
    }
    match change {
        TableChange::AddColumns { columns, cascade } => {
            table.storage.columns.extend(storage::columns(&columns));
            Ok(cascade)
        }
        TableChange::ReplaceColumns { columns, cascade } => {
            table.storage.columns = storage::columns(&columns);
            Ok(cascade)
        }
        TableChange::ChangeColumn(change) => change_column(context, table, &change).map(|()| change.cascade),
        _ => Ok(false),
    }
}

fn change_column(context: &Context, table: &mut Table, change: &ChangeColumn) -> Result<()> {
    let ChangeColumn { name, new_name, data_type, comment, position, .. } = change;
    let renamed = new_name.as_ref().filter(|new_name| *new_name != name);
    let retyped = |old: &str| data_type.as_ref().filter(|new| new.to_string() != old);
    if let Some(key) = table.partition_keys.iter_mut().find(|key| key.name == *name) {
        if renamed.is_some() || retyped(&key.data_type).is_some() || position.is_some() {
            return Err(Error::Unsupported(format!(
                "Of the partition column {name}, only the comment can change"
            )));
        }
        key.comment = comment.clone().or(key.comment.take());
        return Ok(());
    }

    let index = index_of(table, name)?;
    let mut column = table.storage.columns.remove(index);
    column.comment = comment.clone().or(column.comment);
    if let Some(new_type) = retyped(&column.data_type) {
        check_new_type(table, name, &column.data_type.parse()?, new_type)?;
        column.data_type = new_type.to_string();
    }
    if let Some(new_name) = renamed {
        column.name.clone_from(new_name);
        if let Some(buckets) = &mut table.storage.buckets {
            let names = buckets.columns.iter_mut().chain(buckets.sorted_by.iter_mut().map(|by| &mut by.name));
            names.filter(|named| *named == name).for_each(|named| named.clone_from(new_name));
        }
        let format = tables::format(table, &table.storage)?.name();
        if ["Parquet", "ORC", "Avro", "JSON"].contains(&format) {
            context
                .log(format!("{format} columns are found by name: files that call it {name} now give NULL."));
        }
    }
    let index = match position {
        None => index,
        Some(ColumnPosition::First) => 0,
        Some(ColumnPosition::After(other)) => index_of(table, other)? + 1,
    };
    table.storage.columns.insert(index, column);
    Ok(())
}

fn check_new_type(table: &Table, name: &str, old: &HiveType, new: &HiveType) -> Result<()> {
    if table.storage.buckets.as_ref().is_some_and(|buckets| buckets.columns.iter().any(|by| by == name)) {
        return Err(Error::Invalid(format!(
            "The type of {name} decides each row's bucket. Make the table NOT CLUSTERED first"
        )));
    }
    let is_text = !["Parquet", "ORC", "Avro"].contains(&tables::format(table, &table.storage)?.name());
    let is_same_shape = std::mem::discriminant(old) == std::mem::discriminant(new);
    if is_text || is_same_shape || !(old.is_nested() || new.is_nested()) {
        return Ok(());
    }
    Err(Error::Invalid(format!("Column {name} is stored as {old}, which cannot be read as {new}")))
}

fn index_of(table: &Table, name: &str) -> Result<usize> {
    let index = table.storage.columns.iter().position(|column| column.name == name);
    index.ok_or_else(|| Error::no_column(table, name))
}

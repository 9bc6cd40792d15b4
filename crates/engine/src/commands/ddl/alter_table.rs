//! ALTER TABLE: sorts the changes, and makes those to properties, format and location.

use skep_catalog::{Catalog, Change, Partition, PartitionFilter, Statistics, StorageDescriptor, Table};
use skep_formats::PROVIDER_PROPERTY;
use skep_sql::{AlterTable, FileFormat, PartitionSpec, TableChange};

use super::{alter_columns, apply, finish, jdbc, lock, partitions, properties, rename, storage, validate};
use crate::access::{PathUse, Privilege};
use crate::context::Context;
use crate::{Error, Result, tables};

pub(super) async fn alter(
    context: &Context,
    AlterTable { name, partition, change }: AlterTable,
) -> Result<()> {
    let privilege = match change {
        TableChange::SetOwner(_) => Privilege::Own,
        TableChange::AddPartitions { .. } => Privilege::Insert,
        TableChange::DropPartitions { .. } => Privilege::Delete,
        _ => Privilege::Alter,
    };
    let table = context.table(&name, privilege).await?;
    match change {
        TableChange::RenamePartition(to) => rename::partition(context, &table, &partition, &to).await,
        change if !partition.is_empty() => alter_partition(context, &table, &partition, change).await,
        TableChange::AddPartitions { partitions, if_not_exists } => {
            partitions::add(context, &table, &partitions, if_not_exists).await
        }
        TableChange::DropPartitions { partitions, if_exists, purge } => {
            partitions::drop(context, &table, &partitions, if_exists, purge).await
        }
        change => alter_definition(context, table, change).await,
    }
}

/// Also for ALTER VIEW.
pub(super) async fn alter_definition(context: &Context, old: Table, change: TableChange) -> Result<()> {
    let mut table = old.clone();
    let mut cascade = false;
    match change {
        TableChange::Rename(to) => return rename::table(context, old, &to).await,
        TableChange::SetProperties(properties) => properties::set(&mut table, &properties)?,
        TableChange::UnsetProperties { keys, .. } => properties::unset(&mut table, &keys)?,
        TableChange::SetOwner(owner) => table.owner = Some(properties::owner(context, owner).await?),
        _ if table.is_view() => {
            return Err(Error::Invalid(format!(
                "{} is a view. Change it with ALTER VIEW .. AS",
                old.id.name
            )));
        }
        change if tables::jdbc::is_jdbc(&table) => jdbc::alter(context, &mut table, change).await?,
        TableChange::SetBuckets(buckets) => table.storage.buckets = buckets.as_ref().map(storage::buckets),
        TableChange::AddColumns { .. }
        | TableChange::ReplaceColumns { .. }
        | TableChange::ChangeColumn(_) => {
            cascade = alter_columns::alter(context, &mut table, change)?;
        }
        change => table.storage = altered_storage(context, &old, old.storage.clone(), change).await?,
    }
    let id = old.id.clone();
    if table.is_view() {
        return apply(context, Change::AlterTable { id, table: Box::new(table) }).await;
    }
    storage::adopt_avro_schema(context, &mut table).await?;
    validate::table(&table)?;

    let directory = tables::location(&table)?;
    let mut commit = lock(context, &old, Some(&directory)).await?;
    commit.change(Change::AlterTable { id: id.clone(), table: Box::new(table.clone()) });
    if cascade {
        let mut partitions = context.catalog().partitions(&old, &PartitionFilter::ALL).await?;
        for partition in &mut partitions {
            partition.storage.columns.clone_from(&table.storage.columns);
            partition.statistics = surviving(&partition.statistics, &old, &table);
        }
        commit.change(Change::AlterPartitions { table: id.clone(), partitions });
    }
    let current = context.catalog().table(&id).await?.map(|current| current.statistics).unwrap_or_default();
    let statistics = surviving(&current, &old, &table);
    if statistics != current {
        commit.change(Change::SetStatistics { table: id, partition: None, statistics });
    }
    finish(context, commit).await
}

/// The statistics that are still true once `old` has become `new`.
fn surviving(statistics: &Statistics, old: &Table, new: &Table) -> Statistics {
    let format = |table| tables::format(table, &table.storage).ok();
    if old.storage.location != new.storage.location || format(old) != format(new) {
        return Statistics::default();
    }
    let pairs = old.storage.columns.iter().zip(&new.storage.columns);
    let same = pairs.filter(|(old, new)| old.name == new.name && old.data_type == new.data_type);
    let same: Vec<_> = same.map(|(column, _)| column).chain(&new.partition_keys).collect();
    let mut statistics = statistics.clone();
    statistics.columns.retain(|name, _| same.iter().any(|column| column.name == *name));
    statistics
}

async fn alter_partition(
    context: &Context,
    table: &Table,
    spec: &PartitionSpec,
    change: TableChange,
) -> Result<()> {
    let mut commit = lock(context, table, None).await?;
    let partition = crate::partitions::named(context, table, spec).await?;
    let storage = altered_storage(context, table, partition.storage.clone(), change).await?;
    tables::format(table, &storage)?.check_columns(&*tables::data_schema(table)?)?;
    let partitions = vec![Partition { storage, statistics: Statistics::default(), ..partition }];
    commit.change(Change::AlterPartitions { table: table.id.clone(), partitions });
    finish(context, commit).await
}

/// The changes that apply to a table and to a partition alike. None of them moves or rewrites a file.
async fn altered_storage(
    context: &Context,
    table: &Table,
    mut storage: StorageDescriptor,
    change: TableChange,
) -> Result<StorageDescriptor> {
    let serde = &mut storage.serde;
    match change {
        TableChange::SetLocation(text) => {
            storage.location = context.path(&text, PathUse::Write, false).await?.to_string();
        }
        TableChange::SetSerde { class: Some(_), .. } | TableChange::SetFileFormat { .. }
            if table.properties.contains_key(PROVIDER_PROPERTY) =>
        {
            return Err(Error::Unsupported(format!(
                "{} was made with USING, which fixes its format",
                table.id
            )));
        }
        TableChange::SetSerde { class, properties } => {
            serde.class = class.unwrap_or_else(|| serde.class.clone());
            serde.properties.extend(properties);
        }
        TableChange::UnsetSerdeProperties(keys) => serde.properties.retain(|key, _| !keys.contains(key)),
        TableChange::SetFileFormat { format, serde: class } => {
            let classes = storage::classes(&format)?;
            let implied = matches!(format, FileFormat::Named(_)).then_some(classes.serde);
            serde.class = class.or(implied).unwrap_or_else(|| serde.class.clone());
            (storage.input_format, storage.output_format) = (classes.input_format, classes.output_format);
        }
        _ => {
            return Err(Error::Unsupported(
                "Of one partition, only the name, location, SerDe and file format can be altered".to_owned(),
            ));
        }
    }
    Ok(storage)
}

//! CREATE TABLE, and the definition that CREATE TABLE .. AS SELECT fills.

use skep_catalog::{
    Action, Catalog, CatalogError, Change, Column, Database, Securable, Statistics, StorageDescriptor, Table,
    TableKind, now,
};
use skep_sql::{CreateTable, FileFormat, Partitioning, StorageFormat, TableSource};

use super::directories::{self, Contents};
use super::{finish, forgiving, infer, jdbc, properties, storage, validate};
use crate::access::{Need, PathUse, Privilege};
use crate::context::Context;
use crate::{Error, Result, tables};

pub(super) async fn create(context: &Context, create: &CreateTable) -> Result<()> {
    let Some(table) = new_table(context, create, None).await? else { return Ok(()) };
    add_table(context, table, create.if_not_exists).await
}

/// Puts a table without new files in the catalog.
pub(crate) async fn add_table(context: &Context, table: Table, if_not_exists: bool) -> Result<()> {
    let directory = tables::location(&table)?;
    let mut commit = context.warehouse().lock(context.user(), vec![directory.clone()]).await?;
    if directories::contents(context, &directory).await? != Contents::OneFile {
        commit.create_directory(&directory).await?;
    }
    commit.change(Change::CreateTable(Box::new(table)));
    let is_namesake = |error: &CatalogError| matches!(error, CatalogError::TableExists(_));
    forgiving(finish(context, commit).await, |error| if_not_exists && is_namesake(error))
}

/// The table that a statement defines, checked but not yet in the catalog; `None` if IF NOT EXISTS finds
/// one. `query_columns` are those of CREATE TABLE .. AS SELECT.
pub(crate) async fn new_table(
    context: &Context,
    create: &CreateTable,
    query_columns: Option<Vec<Column>>,
) -> Result<Option<Table>> {
    let id = context.qualify(&create.name);
    context.note(Need::Action(Action::Create), &Securable::Table(id.clone()));
    let database = context.database(&id.database, Privilege::Create).await?;
    validate::name("table", &id.name)?;
    // A temporary table may hide a shared one.
    if context.catalog().table(&id).await?.is_some_and(|found| found.temporary || !create.temporary) {
        return if create.if_not_exists { Ok(None) } else { Err(CatalogError::TableExists(id).into()) };
    }

    let is_from_query = query_columns.is_some();
    let mut table = Table {
        id,
        kind: if create.external { TableKind::External } else { TableKind::Managed },
        temporary: create.temporary,
        owner: context.creator(),
        created: now(),
        ..shape(context, create, query_columns).await?
    };
    annotate(&mut table, create)?;
    if jdbc::is_named_by(create) {
        jdbc::complete(context, create, &mut table).await?;
    }
    partition(&mut table, &create.partitioning)?;
    if let Some(buckets) = &create.buckets {
        table.storage.buckets = Some(storage::buckets(buckets));
    }
    storage::adopt_avro_schema(context, &mut table).await?;
    let location = location_clause(create, &mut table)?;
    place(context, &mut table, &database, location, is_from_query).await?;
    if table.storage.columns.is_empty() && create.source == TableSource::Columns(Vec::new()) {
        infer::columns(context, &mut table).await?;
    }
    if table.temporary && table.is_partitioned() {
        return Err(Error::Unsupported("A temporary table cannot be partitioned".to_owned()));
    }
    validate::table(&table)?;
    Ok(Some(table))
}

/// TBLPROPERTIES and COMMENT.
pub(super) fn annotate(table: &mut Table, create: &CreateTable) -> Result<()> {
    properties::set(table, &create.properties)?;
    table.properties.extend(create.comment.clone().map(|text| (properties::COMMENT.to_owned(), text)));
    Ok(())
}

/// The columns and format.
pub(super) async fn shape(
    context: &Context,
    create: &CreateTable,
    query_columns: Option<Vec<Column>>,
) -> Result<Table> {
    let (mut storage, mut properties) = storage::storage_for(context, &create.format)?;
    let mut partition_keys = Vec::new();
    match &create.source {
        TableSource::Columns(columns) => storage.columns = storage::columns(columns),
        TableSource::Query(_) => {
            storage.columns = query_columns.unwrap_or_default();
            storage.columns.iter_mut().for_each(|column| column.name = column.name.to_lowercase());
        }
        TableSource::Like(name) => {
            let model = context.table(name, Privilege::Describe).await?;
            // The options of a table in another database hold its password.
            if create.format == StorageFormat::default() && !model.is_view() && !tables::jdbc::is_jdbc(&model)
            {
                properties = model.properties;
                properties
                    .retain(|key, _| ![properties::COMMENT, properties::PURGE_EXTERNAL].contains(&&**key));
                storage = model.storage;
            } else {
                storage = StorageDescriptor {
                    columns: model.storage.columns,
                    buckets: model.storage.buckets,
                    ..storage
                };
            }
            partition_keys = model.partition_keys;
        }
    }
    Ok(Table { storage, properties, partition_keys, ..Table::default() })
}

fn partition(table: &mut Table, partitioning: &Partitioning) -> Result<()> {
    match partitioning {
        Partitioning::Columns(keys) => table.partition_keys.extend(storage::columns(keys)),
        Partitioning::Names(names) => {
            for name in names {
                let position = table.storage.columns.iter().position(|column| column.name == *name);
                let position = position.ok_or_else(|| {
                    Error::Invalid(format!(
                        "The partition column {name} is not among the columns. Give it a type"
                    ))
                })?;
                table.partition_keys.push(table.storage.columns.remove(position));
            }
        }
    }
    Ok(())
}

/// LOCATION, or Spark's other way to say it: the option `path`.
fn location_clause(create: &CreateTable, table: &mut Table) -> Result<Option<String>> {
    let mut location = create.location.clone();
    if let Some(FileFormat::Using { options, .. }) = &create.format.file_format {
        for (key, path) in options.iter().filter(|(key, _)| key.eq_ignore_ascii_case("path")) {
            table.storage.serde.properties.remove(key);
            if location.replace(path.clone()).is_some() {
                return Err(Error::Invalid("Give either LOCATION or the option path, not both".to_owned()));
            }
        }
    }
    Ok(location)
}

/// Gives the table its directory. A table is managed only if all that the directory holds will be its own.
async fn place(
    context: &Context,
    table: &mut Table,
    database: &Database,
    location: Option<String>,
    is_from_query: bool,
) -> Result<()> {
    let directory = match &location {
        Some(text) => context.path(text, PathUse::Write, false).await?,
        None if table.temporary => context.session().temporary_tables().new_directory(context).await?,
        None => {
            let directory = directories::of_table(context, database, &table.id.name)?;
            context.require_tables_at(&directory, PathUse::Write).await?;
            directory
        }
    };
    table.storage.location = directory.to_string();
    let is_managed = table.kind == TableKind::Managed;
    let holds_files = directories::contents(context, &directory).await?.has_data();
    if holds_files && (is_from_query || is_managed && location.is_none()) {
        return Err(Error::Invalid(format!(
            "{directory} already holds files. Move them away, give another LOCATION, or read them with \
             CREATE EXTERNAL TABLE"
        )));
    }
    // The files may be another user's export, or what a dropped table left.
    let parent = Securable::Database(database.name.clone());
    if holds_files && location.is_none() && !context.may(Need::Ownership, &parent, None).await? {
        context.require_uri(&directory, PathUse::Write).await?;
    }
    if is_managed && location.is_some() && !directories::is_unclaimed(context, &directory).await? {
        context
            .log(format!("{directory} is already in use, so the table is external: DROP keeps its files."));
        table.kind = TableKind::External;
    }
    if table.kind == TableKind::Managed && !table.is_partitioned() && !tables::jdbc::is_jdbc(table) {
        table.statistics = Statistics::empty();
    }
    Ok(())
}

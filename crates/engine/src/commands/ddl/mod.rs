//! Statements that change the catalog. Whatever touches a table's directory or partitions does so under
//! the table's lock, in one commit with the change to the catalog.

mod alter_columns;
mod alter_table;
mod create_table;
mod database;
mod directories;
mod drop_table;
mod infer;
pub(super) mod jdbc;
mod partitions;
mod properties;
mod rename;
mod repair;
mod storage;
mod temporary;
pub(super) mod validate;
mod view;

use datafusion::common::ScalarValue;
use skep_catalog::{Catalog, CatalogError, Change, Table};
use skep_sql::{Ddl, TableSource};
use skep_storage::{Commit, Location};

pub(crate) use self::create_table::{add_table, new_table};
pub(crate) use self::storage::storage_for;
pub(crate) use self::temporary::TemporaryTables;
pub(crate) use self::view::expect_view;
use super::Output;
use crate::access::Privilege;
use crate::context::Context;
use crate::{Result, tables};

pub(super) async fn execute(context: &Context, statement: Ddl, parameters: &[ScalarValue]) -> Result<Output> {
    match statement {
        Ddl::CreateDatabase(create) => database::create(context, create).await?,
        Ddl::AlterDatabase(alter) => database::alter(context, alter).await?,
        Ddl::DropDatabase(drop) => database::drop(context, drop).await?,
        Ddl::CreateTable(create) => match &create.source {
            TableSource::Query(query) => {
                return Box::pin(super::dml::create_table_as(context, &create, query, parameters)).await;
            }
            _ => create_table::create(context, &create).await?,
        },
        Ddl::AlterTable(alter) => alter_table::alter(context, alter).await?,
        Ddl::DropTable(drop) => drop_table::drop(context, drop).await?,
        Ddl::CreateView(create) => view::create(context, create).await?,
        Ddl::CreateViewUsing { table, or_replace } => jdbc::create_view(context, &table, or_replace).await?,
        Ddl::AlterView(alter) => view::alter(context, alter).await?,
        Ddl::DropView(drop) => view::drop(context, drop).await?,
        Ddl::Repair(repair) => repair::repair(context, &repair).await?,
        // Every statement reads the catalog and lists files afresh, and a cache changes no result.
        Ddl::Refresh(name) | Ddl::Cache(name) | Ddl::Uncache { table: name, if_exists: false } => {
            context.table(&name, Privilege::Describe).await?;
        }
        Ddl::Uncache { if_exists: true, .. } | Ddl::ClearCache => {}
    }
    Ok(Output::DONE)
}

/// Makes a change that concerns no files.
async fn apply(context: &Context, change: Change) -> Result<()> {
    context.begin_commit()?;
    Ok(context.catalog().apply(&[change]).await?)
}

/// Locks a table and any `other` directories, and makes sure that the table is still as it was read.
async fn lock(context: &Context, table: &Table, other: Option<&Location>) -> Result<Commit> {
    let scope = [tables::location(table)?].into_iter().chain(other.cloned()).collect();
    let commit = context.warehouse().lock(context.user(), scope).await?;
    match context.catalog().table(&table.id).await? {
        // Once a temporary table is dropped, its name means the shared table that it hid.
        Some(current) if (current.temporary, current.version) == (table.temporary, table.version) => {
            Ok(commit)
        }
        Some(_) => Err(CatalogError::TableChanged(table.id.clone()).into()),
        None => Err(CatalogError::TableNotFound(table.id.clone()).into()),
    }
}

async fn finish(context: &Context, commit: Commit) -> Result<()> {
    context.begin_commit()?;
    Ok(commit.finish(context.catalog().clone()).await?)
}

/// For IF EXISTS and IF NOT EXISTS, when another session was quicker.
pub(super) fn forgiving(outcome: Result<()>, forgive: impl Fn(&CatalogError) -> bool) -> Result<()> {
    match &outcome {
        Err(
            crate::Error::Catalog(error) | crate::Error::Storage(skep_storage::StorageError::Catalog(error)),
        ) if forgive(error) => Ok(()),
        _ => outcome,
    }
}

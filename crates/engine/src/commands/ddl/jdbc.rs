//! Defining and altering a table whose rows are in another database.

use skep_catalog::{CatalogError, Change, Properties, Table, TableKind, now};
use skep_sql::{CreateTable, FileFormat, Partitioning, TableChange, TableSource};

use super::{apply, create_table, storage, validate, view};
use crate::context::Context;
use crate::tables::{self, jdbc};
use crate::{Error, Result};

pub(crate) fn is_named_by(create: &CreateTable) -> bool {
    matches!(&create.format.file_format, Some(FileFormat::Using { provider, .. }) if skep_jdbc::is_provider(provider))
}

/// Checks a new table against its database, and gives it the columns there unless it has its own.
pub(super) async fn complete(context: &Context, create: &CreateTable, table: &mut Table) -> Result<()> {
    let clauses = [
        (
            "PARTITIONED BY",
            create.partitioning != Partitioning::Columns(Vec::new()) || table.is_partitioned(),
        ),
        ("CLUSTERED BY", table.storage.buckets.is_some() || create.buckets.is_some()),
        ("LOCATION", create.location.is_some()),
        ("ROW FORMAT", create.format.row_format.is_some()),
    ];
    if let Some((clause, _)) = clauses.iter().find(|(_, is_given)| *is_given) {
        return Err(Error::Unsupported(format!("{clause} does not go with USING jdbc. Leave it out")));
    }
    let source = jdbc::source(context, table)?;
    if matches!(create.source, TableSource::Query(_)) {
        return Ok(());
    }
    if table.storage.columns.is_empty() {
        table.storage.columns = storage::columns_of_types(source.columns().await?);
    }
    Ok(source.check(&*tables::schema(table)?).await?)
}

/// `CREATE TEMPORARY VIEW .. USING jdbc`
pub(super) async fn create_view(context: &Context, create: &CreateTable, or_replace: bool) -> Result<()> {
    if !is_named_by(create) || matches!(create.source, TableSource::Query(_)) {
        return Err(Error::Unsupported(
            "CREATE VIEW .. USING takes only jdbc, and no query. Create an external table".to_owned(),
        ));
    }
    let id = view::temporary_id(&create.name)?;
    let exists = context.catalog().temporary(&id).is_some();
    if exists && !or_replace {
        return if create.if_not_exists { Ok(()) } else { Err(CatalogError::TableExists(id).into()) };
    }
    let mut view = Table {
        id: id.clone(),
        kind: TableKind::View,
        temporary: true,
        owner: context.creator(),
        created: now(),
        ..create_table::shape(context, create, None).await?
    };
    create_table::annotate(&mut view, create)?;
    complete(context, create, &mut view).await?;
    validate::table(&view)?;
    let table = Box::new(view);
    apply(context, if exists { Change::AlterTable { id, table } } else { Change::CreateTable(table) }).await
}

/// Only the options can change. A new column could show what whoever gave the password has left out.
pub(super) async fn alter(context: &Context, table: &mut Table, change: TableChange) -> Result<()> {
    let (changes, removals) = match change {
        TableChange::SetSerde { class: None, properties } => (Properties::from_iter(properties), Vec::new()),
        TableChange::UnsetSerdeProperties(keys) => (Properties::new(), keys),
        _ => {
            return Err(Error::Unsupported(format!(
                "{} was made with USING jdbc, so only its name, owner, TBLPROPERTIES and SERDEPROPERTIES can be \
                 altered. Drop it and create it again",
                table.id
            )));
        }
    };
    skep_jdbc::alter_options(&mut table.storage.serde.properties, changes, &removals)?;
    Ok(jdbc::source(context, table)?.check(&*tables::schema(table)?).await?)
}

//! CREATE, ALTER and DROP VIEW. The catalog keeps a view's text, which is planned again at each use.

use skep_catalog::{
    Catalog, CatalogError, Change, Securable, SessionCatalog, Table, TableId, TableKind, now,
};
use skep_sql::{
    AlterView, CreateView, DropView, TableChange, TableName, ViewChange, ViewColumn, ViewDefinition,
};

use super::alter_table::alter_definition;
use super::{apply, forgiving, properties, validate};
use crate::access::Privilege;
use crate::commands::query;
use crate::context::Context;
use crate::{Error, Result};

pub(super) async fn create(context: &Context, create: CreateView) -> Result<()> {
    let id = if create.temporary { temporary_id(&create.name)? } else { context.qualify(&create.name) };
    let existing = context.catalog().table(&id).await?;
    match existing.as_ref().filter(|_| create.or_replace) {
        Some(existing) => context.require(expect_view(existing)?, Privilege::Alter).await?,
        None if create.temporary => {}
        None => {
            context.note(Privilege::Create.into(), &Securable::Table(id.clone()));
            context.database(&id.database, Privilege::Create).await?;
            validate::name("view", &id.name)?;
        }
    }
    if existing.is_some() && !create.or_replace {
        return if create.if_not_exists { Ok(()) } else { Err(CatalogError::TableExists(id).into()) };
    }

    let mut view = Table {
        id: id.clone(),
        kind: TableKind::View,
        temporary: create.temporary,
        owner: existing.as_ref().map_or_else(|| context.creator(), |existing| existing.owner.clone()),
        created: now(),
        version: existing.as_ref().map_or(0, |existing| existing.version),
        ..Table::default()
    };
    properties::set(&mut view, &create.properties)?;
    view.properties.extend(create.comment.map(|text| (properties::COMMENT.to_owned(), text)));
    define(context, &mut view, create.definition, &create.columns).await?;
    let table = Box::new(view);
    let change =
        if existing.is_some() { Change::AlterTable { id, table } } else { Change::CreateTable(table) };
    let is_namesake = |error: &CatalogError| matches!(error, CatalogError::TableExists(_));
    forgiving(apply(context, change).await, |error| create.if_not_exists && is_namesake(error))
}

pub(super) fn temporary_id(name: &TableName) -> Result<TableId> {
    match name.database {
        Some(_) => Err(Error::Invalid("A temporary view has no database. Leave it out".to_owned())),
        None => Ok(TableId::new(SessionCatalog::NO_DATABASE, &name.name)),
    }
}

pub(super) async fn alter(context: &Context, AlterView { name, change }: AlterView) -> Result<()> {
    let privilege = if matches!(change, ViewChange::SetOwner(_)) { Privilege::Own } else { Privilege::Alter };
    let mut view = context.table(&name, privilege).await?;
    expect_view(&view)?;
    let change = match change {
        ViewChange::Redefine(definition) => {
            define(context, &mut view, definition, &[]).await?;
            return apply(context, Change::AlterTable { id: view.id.clone(), table: Box::new(view) }).await;
        }
        ViewChange::Rename(to) => TableChange::Rename(to),
        ViewChange::SetProperties(properties) => TableChange::SetProperties(properties),
        ViewChange::UnsetProperties { keys, if_exists } => TableChange::UnsetProperties { keys, if_exists },
        ViewChange::SetOwner(owner) => TableChange::SetOwner(owner),
    };
    alter_definition(context, view, change).await
}

pub(super) async fn drop(context: &Context, DropView { name, if_exists }: DropView) -> Result<()> {
    let dropping = async {
        let view = context.table(&name, Privilege::Drop).await?;
        apply(context, Change::DropTable(expect_view(&view)?.id.clone())).await
    };
    forgiving(dropping.await, |error| if_exists && matches!(error, CatalogError::TableNotFound(_)))
}

/// Plans the query with the user's own rights, and gives the view its text and columns.
async fn define(
    context: &Context,
    view: &mut Table,
    definition: ViewDefinition,
    named: &[ViewColumn],
) -> Result<()> {
    let (stored, mut columns) = query::define_view(context, view, definition).await?;
    if !named.is_empty() && named.len() != columns.len() {
        let (named, given) = (named.len(), columns.len());
        return Err(Error::Invalid(format!("The view names {named} columns, but its query has {given}")));
    }
    for (column, named) in columns.iter_mut().zip(named) {
        (column.name, column.comment) = (named.name.clone(), named.comment.clone());
    }
    (view.view, view.storage.columns) = (Some(stored), columns);
    validate::table(view)
}

pub(crate) fn expect_view(table: &Table) -> Result<&Table> {
    if table.is_view() {
        Ok(table)
    } else {
        Err(Error::Invalid(format!("{} is a table, not a view", table.id)))
    }
}

//! CREATE TABLE AS SELECT. The table appears in the commit that delivers its files.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use skep_catalog::{Catalog, CatalogError, Change};
use skep_sql::{CreateTable, InsertColumns, Query};
use skep_storage::Location;

use super::assignment::assign;
use super::destination::Destination;
use super::export::{self, PlannedExport};
use super::finish;
use super::insert::check_partition_count;
use super::publish::{Mode, Publication};
use super::write::{Write, count_rows};
use crate::commands::{Output, ddl, query};
use crate::context::Context;
use crate::{Error, Result};

pub(crate) async fn create_table_as(
    context: &Context,
    statement: &CreateTable,
    query: &Query,
    parameters: &[ScalarValue],
) -> Result<Output> {
    let rows = query::plan(context, query, parameters).await?;
    if ddl::jdbc::is_named_by(statement) {
        return export::create_table_as(context, statement, rows).await;
    }
    create_from_rows(context, statement, rows).await
}

pub(super) async fn create_from_rows(
    context: &Context,
    statement: &CreateTable,
    rows: LogicalPlan,
) -> Result<Output> {
    let Some((destination, write)) = plan(context, statement, rows).await? else {
        return Ok(Output::DONE);
    };
    let mut attempt = context.warehouse().attempt(context.user());
    let deliveries = write.stage(context, &mut attempt).await?;
    check_partition_count(context, &destination, &deliveries)?;
    let rows = count_rows(&deliveries);

    let mut commit = attempt.lock(vec![destination.location.clone()]).await?;
    let table = &destination.table;
    if context.catalog().table(&table.id).await?.is_some_and(|rival| rival.temporary == table.temporary) {
        return match statement.if_not_exists {
            true => Ok(Output::DONE),
            false => Err(CatalogError::TableExists(table.id.clone()).into()),
        };
    }
    require_no_files(context, &destination.location).await?;
    commit.create_directory(&destination.location).await?;
    commit.change(Change::CreateTable(Box::new(table.clone())));
    let publication =
        Publication { destination, mode: Mode::Create, format: write.format, sources: Vec::new() };
    publication.publish(context, &mut commit, deliveries).await?;
    finish(context, commit).await?;
    Ok(Output::Done { modified_rows: Some(rows) })
}

/// The plan for EXPLAIN to show, unless IF NOT EXISTS leaves nothing to do. It must not be run.
pub(crate) async fn plan_create_table_as(
    context: &Context,
    statement: &CreateTable,
    query: &Query,
    parameters: &[ScalarValue],
) -> Result<Option<LogicalPlan>> {
    let rows = query::plan(context, query, parameters).await?;
    if ddl::jdbc::is_named_by(statement) {
        let Some((_, export)) = PlannedExport::of_create(context, statement, rows).await? else {
            return Ok(None);
        };
        return export.describe().await.map(Some);
    }
    plan(context, statement, rows).await?.map(|(_, write)| write.describe(context)).transpose()
}

async fn plan(
    context: &Context,
    statement: &CreateTable,
    query: LogicalPlan,
) -> Result<Option<(Destination, Write)>> {
    let Some(table) = ddl::new_table(context, statement, Some(query::columns(&query))).await? else {
        return Ok(None);
    };
    let destination = Destination::new(table, &Vec::new())?;
    require_no_files(context, &destination.location).await?;
    let format = crate::tables::format(&destination.table, &destination.table.storage)?;
    let rows = assign(query, &destination, &InsertColumns::ByName)?;
    let write = Write::to_table(&destination, rows, destination.location.clone(), format)?;
    Ok(Some((destination, write)))
}

/// Files that are already there would pass for rows of the query.
async fn require_no_files(context: &Context, location: &Location) -> Result<()> {
    if context.warehouse().data_files(context.user(), location).await?.is_empty() {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{location} already holds files. Choose another name or LOCATION, or create the table and use INSERT OVERWRITE"
    )))
}

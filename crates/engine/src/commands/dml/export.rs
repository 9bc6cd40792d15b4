//! INSERT and CREATE TABLE AS SELECT, where the table is in another database.

use datafusion::common::Column;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use futures::TryStreamExt;
use skep_catalog::Table;
use skep_jdbc::{Export, ExportMode, Source};
use skep_sql::{CreateTable, InsertColumns, TableTarget};

use super::assignment::{assign_to, names};
use crate::commands::{Output, ddl, query};
use crate::context::Context;
use crate::tables::{self, jdbc};
use crate::{Error, Result};

pub(super) struct PlannedExport {
    source: Source,
    mode: ExportMode,
    rows: LogicalPlan,
}

impl PlannedExport {
    pub fn of_insert(
        context: &Context,
        table: &Table,
        target: &TableTarget,
        query: LogicalPlan,
    ) -> Result<Self> {
        if !target.partition.is_empty() || target.if_not_exists {
            return Err(Error::Invalid(format!("{} has no partitions. Leave out PARTITION", table.id.name)));
        }
        let mode = if target.overwrite { ExportMode::Overwrite } else { ExportMode::Append };
        Self::new(context, table, mode, &target.columns, query)
    }

    /// With the table to create, unless IF NOT EXISTS finds one.
    pub async fn of_create(
        context: &Context,
        statement: &CreateTable,
        query: LogicalPlan,
    ) -> Result<Option<(Table, Self)>> {
        let table = ddl::new_table(context, statement, Some(query::columns(&query))).await?;
        let Some(table) = table else { return Ok(None) };
        let export = Self::new(context, &table, ExportMode::Create, &InsertColumns::ByName, query)?;
        Ok(Some((table, export)))
    }

    fn new(
        context: &Context,
        table: &Table,
        mode: ExportMode,
        columns: &InsertColumns,
        query: LogicalPlan,
    ) -> Result<Self> {
        let fields = tables::schema(table)?.fields().to_vec();
        // The others are left to the database's defaults.
        let given = names(&query, &fields, columns);
        let given = given.into_iter().map(|name| Expr::Column(Column::from_name(name)));
        let rows =
            LogicalPlanBuilder::from(assign_to(query, table, &fields, columns)?).project(given)?.build()?;
        Ok(Self { source: jdbc::source(context, table)?, mode, rows })
    }

    /// The plan of the rows, once the database is known to have a place for them.
    pub async fn describe(&self) -> Result<LogicalPlan> {
        self.source.check_export(self.rows.schema().as_arrow(), self.mode).await?;
        Ok(self.rows.clone())
    }

    pub async fn run(&self, context: &Context) -> Result<Output> {
        let rows = context.stream(&self.rows).await?;
        if context.warehouse().is_rehearsal() {
            return self.describe().await.map(|_| Output::Done { modified_rows: Some(0) });
        }
        let mut export = self.source.export(self.rows.schema().as_arrow(), self.mode).await?;
        let count = deliver(context, rows, &mut export).await;
        export.close().await;
        Ok(Output::Done { modified_rows: Some(count?) })
    }
}

pub(super) async fn create_table_as(
    context: &Context,
    statement: &CreateTable,
    query: LogicalPlan,
) -> Result<Output> {
    let Some((table, export)) = PlannedExport::of_create(context, statement, query).await? else {
        return Ok(Output::DONE);
    };
    let output = export.run(context).await?;
    ddl::add_table(context, table, statement.if_not_exists).await?;
    Ok(output)
}

async fn deliver(context: &Context, mut rows: SendableRecordBatchStream, export: &mut Export) -> Result<u64> {
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        export.write(&batch).await?;
        count += batch.num_rows() as u64;
    }
    // From here the statement is neither cancelled nor run again.
    context.begin_commit()?;
    export.commit().await?;
    Ok(count)
}

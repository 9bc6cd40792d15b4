//! Tables made with `USING jdbc`, whose rows are in another database. As with Spark, the catalog keeps
//! their options as SerDe properties, and gives them a directory that stays empty.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, project_schema};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use skep_catalog::Table;
use skep_formats::PROVIDER_PROPERTY;
use skep_functions::Zone;
use skep_jdbc::Source;

use crate::Result;
use crate::context::Context;

/// Also true of `CREATE TEMPORARY VIEW .. USING jdbc`, which is a view without a query.
pub(crate) fn is_jdbc(table: &Table) -> bool {
    table.view.is_none()
        && table.properties.get(PROVIDER_PROPERTY).is_some_and(|it| skep_jdbc::is_provider(it))
}

/// It fails unless the allow-list has the table's database.
pub(crate) fn source(context: &Context, table: &Table) -> Result<Source> {
    let zone = Zone::of(context.state()?.config_options())?;
    Ok(Source::new(&table.storage.serde.properties, context.engine().allowed_databases(), zone)?)
}

pub(super) fn provider(context: &Context, table: Table) -> Result<Arc<dyn TableProvider>> {
    super::refuse_table_formats(&table)?;
    Ok(Arc::new(JdbcTableProvider {
        source: source(context, &table)?,
        schema: super::schema(&table)?,
        table,
    }))
}

/// Those that a plan reads, subqueries and views included.
pub(crate) fn read_by(plan: &LogicalPlan) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Ok(provider) = Arc::downcast::<JdbcTableProvider>(provider)
        {
            tables.push(provider.table.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(tables)
}

struct JdbcTableProvider {
    table: Table,
    source: Source,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for JdbcTableProvider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>, DataFusionError> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let (name, schema) = (self.table.id.name.clone(), project_schema(&self.schema, projection)?);
        Ok(self.source.scan(name, schema, filters, limit).await?)
    }
}

impl fmt::Debug for JdbcTableProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JdbcTableProvider({})", self.table.id)
    }
}

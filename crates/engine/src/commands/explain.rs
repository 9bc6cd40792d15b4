//! EXPLAIN.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use skep_sql::{Ddl, Dml, Explain, ExplainMode, Statement, TableSource};

use super::{Output, dml, query};
use crate::access::Privilege;
use crate::context::Context;
use crate::{Error, Result, tables};

pub(super) const COLUMNS: [&str; 1] = ["plan"];

pub(super) async fn explain(
    context: &Context,
    explain: Explain,
    parameters: &[ScalarValue],
) -> Result<Output> {
    let Explain { mode, statement } = explain;
    if mode == ExplainMode::Analyze && !matches!(*statement, Statement::Query(_)) {
        let advice = "EXPLAIN ANALYZE takes only a query, since it runs what it is given. Leave out ANALYZE";
        return Err(Error::Unsupported(advice.to_owned()));
    }
    let mut text = String::new();
    for plan in plans(context, *statement, parameters).await? {
        require_what_is_shown(context, &plan, mode).await?;
        text += &render(context, &plan, mode).await?;
    }
    if text.is_empty() {
        text += "== Physical Plan ==\nA command that the coordinator carries out, with no query to run\n";
    }
    Output::text(COLUMNS, [[text]])
}

async fn plans(
    context: &Context,
    statement: Statement,
    parameters: &[ScalarValue],
) -> Result<Vec<LogicalPlan>> {
    match statement {
        Statement::Query(statement) => Ok(vec![query::plan(context, &statement, parameters).await?]),
        Statement::Dml(statement) => match *statement {
            Dml::Insert(inserts) => dml::plan_inserts(context, inserts, parameters).await,
            _ => Ok(Vec::new()),
        },
        Statement::Ddl(statement) => {
            let Ddl::CreateTable(create) = *statement else { return Ok(Vec::new()) };
            let TableSource::Query(source) = &create.source else { return Ok(Vec::new()) };
            Ok(Vec::from_iter(dml::plan_create_table_as(context, &create, source, parameters).await?))
        }
        _ => Ok(Vec::new()),
    }
}

/// File names spell partition values, and measurements describe rows that a view leaves out. So for these,
/// a grant on some columns or on a view is not enough.
async fn require_what_is_shown(context: &Context, plan: &LogicalPlan, mode: ExplainMode) -> Result<()> {
    if mode == ExplainMode::Analyze {
        for table in tables::jdbc::read_by(plan)? {
            context.require(&table, Privilege::Select).await?;
        }
    }
    for provider in tables::providers(plan)? {
        if mode == ExplainMode::Analyze || provider.table().is_partitioned() {
            context.require(provider.table(), Privilege::Select).await?;
        }
    }
    Ok(())
}

async fn render(context: &Context, logical: &LogicalPlan, mode: ExplainMode) -> Result<String> {
    let (prepared, stages) = if mode == ExplainMode::Analyze && !context.warehouse().is_rehearsal() {
        let prepared = context.admit(logical).await?;
        let placement = context.place(&prepared).await?;
        let prepared = context.planner()?.adapt(logical, prepared, &placement).await?;
        // The operators that run are the ones to ask for metrics.
        let physical = skep_cluster::within_memory(placement.plan(&prepared).await?)?;
        placement.start(physical.clone())?.try_for_each(|_| std::future::ready(Ok(()))).await?;
        (prepared, skep_cluster::explain_with_metrics(physical).await?)
    } else {
        let prepared = context.planner()?.prepare(logical).await?;
        let crew = context.engine().planners().cluster().enlist_present(prepared.work);
        let placement = context.planner()?.place(crew, false)?;
        let prepared = context.planner()?.adapt(logical, prepared, &placement).await?;
        let physical = placement.plan(&prepared).await?;
        (prepared, skep_cluster::explain(physical.as_ref()))
    };
    let mut text = String::new();
    if mode == ExplainMode::Extended {
        text = format!("== Optimized Logical Plan ==\n{}\n\n", prepared.plan.display_indent());
    }
    Ok(format!("{text}== Physical Plan ==\n{stages}"))
}

//! Judging the tables and views of the catalog, by planning a read of each and a write to each table.

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use skep_catalog::{Catalog, CatalogError, PartitionFilter, Table, TableId, TableSummary};
use skep_sql::{Dml, Statement};
use tokio_util::task::AbortOnDropHandle;

use super::{Checker, Finding, Verdict};
use crate::commands::{dml, query};
use crate::context::Context;
use crate::tables::{self, Folder};
use crate::{Error, Pattern, Result};

const TABLES_AT_ONCE: usize = 8;
/// Whatever the server's sessions start with, the trial write names no partition.
const SETTINGS: [(&str, &str); 2] =
    [("hive.exec.dynamic.partition", "true"), ("hive.exec.dynamic.partition.mode", "nonstrict")];

/// Which trial failed.
enum Refusal {
    Read(Error),
    Write(Error),
}

impl Checker {
    /// The databases that match any of the patterns, or all if there are none. Each pattern must match one.
    pub async fn databases(&self, patterns: &[String]) -> Result<Vec<String>> {
        let mut names: Vec<_> =
            self.engine.catalog().databases().await?.into_iter().map(|it| it.name).collect();
        let matchers: Vec<_> = patterns.iter().map(|pattern| Pattern::show(Some(pattern))).collect();
        for (pattern, matcher) in patterns.iter().zip(&matchers) {
            if !names.iter().any(|name| matcher.matches(name)) {
                return Err(CatalogError::DatabaseNotFound(pattern.clone()).into());
            }
        }
        names.retain(|name| matchers.is_empty() || matchers.iter().any(|matcher| matcher.matches(name)));
        Ok(names)
    }

    /// A finding for each table and view of a database, in the order of their names.
    pub async fn tables(&self, database: &str) -> Result<BoxStream<'_, (TableSummary, Finding)>> {
        let summaries = self.engine.catalog().table_summaries(database).await?;
        let judge = move |summary: TableSummary| async move {
            let finding = match self.try_table(summary.id.clone()).await {
                Ok(()) => Finding::RUNS,
                Err(Refusal::Read(error)) => self.wording.finding(&error),
                Err(Refusal::Write(error)) => match self.wording.finding(&error) {
                    unknown @ Finding { verdict: Verdict::NotJudged, .. } => unknown,
                    refused => Finding { verdict: Verdict::ReadOnly, ..refused },
                },
            };
            (summary, finding)
        };
        Ok(stream::iter(summaries).map(judge).buffered(TABLES_AT_ONCE).boxed())
    }

    async fn try_table(&self, id: TableId) -> Result<(), Refusal> {
        let settings = SETTINGS.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let session = self.session(settings.into()).await.map_err(Refusal::Read)?;
        let context = session.context();
        let trial = self.engine.spawn(async move {
            let name =
                [&id.database, &id.name].map(|part| format!("`{}`", part.replace('`', "``"))).join(".");
            match read(&context, &id, &name).await.map_err(Refusal::Read)? {
                table if table.is_view() => Ok(()),
                _ => write(&context, &name).await.map_err(Refusal::Write),
            }
        });
        let outcome = AbortOnDropHandle::new(trial).await;
        session.close();
        outcome.map_err(|error| Refusal::Read(Error::Internal(error.to_string())))?
    }
}

/// Listing every partition's files would take hours in a large warehouse, so only the last one's are listed.
async fn read(context: &Context, id: &TableId, name: &str) -> Result<Table> {
    let plan = query::plan(context, &skep_sql::parse_query(&format!("SELECT * FROM {name}"))?, &[]).await?;
    context.state()?.optimize(&plan)?;
    let table = context.catalog().table(id).await?.ok_or_else(|| CatalogError::TableNotFound(id.clone()))?;
    if table.is_view() {
        return Ok(table);
    }
    if tables::jdbc::is_jdbc(&table) {
        tables::jdbc::source(context, &table)?.check(&*tables::schema(&table)?).await?;
        return Ok(table);
    }
    let partitions = match table.is_partitioned() {
        true => context.catalog().partitions(&table, &PartitionFilter::ALL).await?,
        false => vec![Folder::whole(&table)],
    };
    let (warehouse, mut last) = (context.warehouse(), None);
    for partition in &partitions {
        let format = tables::format(&table, &partition.storage)?;
        last = Some((warehouse.policy().resolve_stored(&partition.storage.location)?, format));
    }
    if let Some((directory, format)) = last
        && let Some(file) = warehouse.data_files(context.user(), &directory).await?.first()
    {
        let store = warehouse.stores().object_store(context.user(), file.location.store_url())?;
        let columns = tables::data_schema(&table)?;
        skep_formats::check_load(&store, &file.object_meta()?, &format, &columns).await?;
    }
    Ok(table)
}

async fn write(context: &Context, name: &str) -> Result<()> {
    if let Statement::Dml(statement) =
        skep_sql::parse(&format!("INSERT INTO TABLE {name} SELECT * FROM {name}"))?
        && let Dml::Insert(inserts) = *statement
    {
        dml::plan_inserts(context, inserts, &[]).await?;
    }
    Ok(())
}

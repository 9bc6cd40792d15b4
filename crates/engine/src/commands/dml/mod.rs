//! Statements that write, remove or measure a table's files.
//!
//! A write plans its rows, has the executors stage them as files, and then publishes those files in
//! one commit: see `skep_storage`.

mod analyze;
mod assignment;
mod create_as;
mod destination;
pub(crate) mod dfs;
mod directory;
mod export;
mod foreign_arrays;
mod ingest;
mod insert;
mod load;
mod publish;
mod received_files;
mod received_rows;
mod settings;
mod truncate;
mod write;

use datafusion::common::ScalarValue;
use skep_sql::{Dml, Statement};
use skep_storage::Commit;

pub(crate) use self::create_as::{create_table_as, plan_create_table_as};
pub(crate) use self::insert::{parameter_types, plan_inserts};
pub(crate) use self::settings::SETTINGS;
use super::Output;
use crate::context::Context;
use crate::upload::Content;
use crate::{Error, Result, Upload};

pub(crate) async fn execute(context: &Context, statement: Dml, parameters: &[ScalarValue]) -> Result<Output> {
    match statement {
        Dml::Insert(inserts) => insert::insert(context, inserts, parameters).await,
        Dml::Dfs(command) => dfs::dfs(context, command).await,
        Dml::Load(load) => load::load(context, &load, None).await.map(|()| Output::DONE),
        Dml::Truncate(truncate) => truncate::truncate(context, &truncate).await.map(|()| Output::DONE),
        Dml::Analyze(analyze) => analyze::analyze(context, &analyze).await.map(|()| Output::DONE),
    }
}

/// A request that comes with rows or files.
pub(super) async fn receive(context: &Context, sql: &str, upload: &Upload) -> Result<Output> {
    context.tries().uploading = true;
    let files = match upload.take()? {
        Content::Rows { target, schema, rows } => {
            return ingest::ingest(context, target, &schema, rows).await;
        }
        Content::Files(files) => files,
    };
    if let Statement::Dml(statement) = super::parse(context, sql)?
        && let Dml::Load(load) = *statement
        && load.local
    {
        return load::load(context, &load, Some(files)).await.map(|()| Output::DONE);
    }
    Err(Error::Invalid("Only LOAD DATA LOCAL takes uploaded files".to_owned()))
}

async fn finish(context: &Context, commit: Commit) -> Result<()> {
    context.begin_commit()?;
    Ok(commit.finish(context.catalog().clone()).await?)
}

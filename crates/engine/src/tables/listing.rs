//! The files that a statement's scans read, listed at one moment.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, LogicalPlan};
use futures::{StreamExt, TryStreamExt, stream};
use skep_auth::UserName;
use skep_catalog::{Partition, Table};
use skep_storage::{DataFile, Location, Warehouse};

use super::HiveTableProvider;
use crate::Result;

const CONCURRENT_LISTINGS: usize = 16;

/// A partition with its files. A table without partitions is one folder, with no values.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub(crate) partition: Partition,
    pub(crate) files: Vec<DataFile>,
}

impl Folder {
    /// The one partition of a table that has no keys.
    pub(crate) fn whole(table: &Table) -> Partition {
        Partition {
            storage: table.storage.clone(),
            statistics: table.statistics.clone(),
            ..Partition::default()
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.version.size).sum()
    }
}

/// The caller holds a lock on the table.
pub(crate) async fn list_folders(
    warehouse: &Warehouse,
    user: &UserName,
    partitions: Vec<Partition>,
) -> Result<Vec<Folder>> {
    let folders = stream::iter(partitions).map(|partition| async move {
        let files = warehouse.data_files(user, &partition.storage.location.parse()?).await?;
        Ok(Folder { partition, files })
    });
    folders.buffered(CONCURRENT_LISTINGS).try_collect().await
}

/// Lists the files for every scan of an optimized plan under one lock, so that no commit falls
/// between two of them.
pub(crate) async fn list_files(
    warehouse: &Warehouse,
    session: &dyn Session,
    plan: &LogicalPlan,
) -> Result<()> {
    let scans = scans(plan)?;
    if scans.is_empty() {
        return Ok(());
    }
    let scope: Vec<Location> = scans.iter().map(|(provider, _)| provider.location().clone()).collect();
    let _lock = warehouse.read(&scope).await?;
    scans.iter().for_each(|(provider, _)| provider.forget_listings());
    let listings: Vec<_> =
        scans.iter().map(|(provider, filters)| provider.listing(session, filters)).collect();
    futures::future::try_join_all(listings).await?;
    Ok(())
}

/// The tables that a plan reads, subqueries and views included.
pub(crate) fn providers(plan: &LogicalPlan) -> Result<Vec<Arc<HiveTableProvider>>> {
    Ok(scans(plan)?.into_iter().map(|(provider, _)| provider).collect())
}

fn scans(plan: &LogicalPlan) -> Result<Vec<(Arc<HiveTableProvider>, Vec<Expr>)>> {
    let mut scans = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Ok(provider) = Arc::downcast::<HiveTableProvider>(provider)
        {
            scans.push((provider, unnormalize_cols(scan.filters.iter().cloned())));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(scans)
}

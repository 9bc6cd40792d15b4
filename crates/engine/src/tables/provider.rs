//! The `TableProvider` over a catalog table.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, ScalarValue, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use parking_lot::Mutex;
use skep_auth::UserName;
use skep_catalog::{Catalog, CatalogError, PartitionFilter, Table};
use skep_formats::ScanSpec;
use skep_functions::types;
use skep_planner::FILE_NAME_COLUMN;
use skep_storage::{Location, Warehouse};

use super::{
    Folder, data_schema, estimates, format, list_folders, location, partition_fields, partition_values,
    pruning,
};
use crate::context::Context;
use crate::{Error, Result};

/// A provider for a table that the user may read. With `file_names`, a last column names each row's file.
pub(crate) fn provider(context: &Context, table: Table, file_names: bool) -> Result<Arc<dyn TableProvider>> {
    if super::jdbc::is_jdbc(&table) {
        return super::jdbc::provider(context, table);
    }
    let mut provider = HiveTableProvider::new(context, table)?;
    if file_names && provider.schema.index_of(FILE_NAME_COLUMN).is_err() {
        let name = Arc::new(Field::new(FILE_NAME_COLUMN, types::STRING, true));
        provider.schema = Arc::new(Schema::new([&provider.schema.fields()[..], &[name]].concat()));
    }
    Ok(Arc::new(provider))
}

/// One statement's view of a table.
pub(crate) struct HiveTableProvider {
    table: Table,
    location: Location,
    columns: SchemaRef,
    keys: Vec<FieldRef>,
    schema: SchemaRef,
    user: UserName,
    catalog: Arc<dyn Catalog>,
    warehouse: Arc<Warehouse>,
    /// What was listed for each condition on the keys.
    listings: Mutex<HashMap<Option<Expr>, Arc<[Folder]>>>,
    /// Read instead of the table's own files.
    given: Option<Arc<[Folder]>>,
}

impl HiveTableProvider {
    pub(crate) fn new(context: &Context, table: Table) -> Result<Self> {
        let location = location(&table)?;
        format(&table, &table.storage)?;
        let (columns, keys) = (data_schema(&table)?, partition_fields(&table)?);
        let schema = super::schema(&table)?;
        Ok(Self {
            table,
            location,
            columns,
            keys,
            schema,
            user: context.user().clone(),
            catalog: Arc::clone(context.catalog()) as _,
            warehouse: Arc::clone(context.warehouse()),
            listings: Mutex::default(),
            given: None,
        })
    }

    /// Reads exactly these files, with the table's columns.
    pub(crate) fn over(self, folders: Arc<[Folder]>) -> Self {
        Self { given: Some(folders), ..self }
    }

    pub(crate) fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn location(&self) -> &Location {
        &self.location
    }

    pub(super) fn forget_listings(&self) {
        self.listings.lock().clear();
    }

    /// The folders that a scan with these filters reads. The caller makes sure that no commit overlaps it.
    pub(super) async fn listing(&self, session: &dyn Session, filters: &[Expr]) -> Result<Arc<[Folder]>> {
        let condition = pruning::condition(&self.keys, filters);
        if let Some(folders) = self.listed(&condition) {
            return Ok(folders);
        }
        let folders: Arc<[Folder]> = self.list(session, condition.as_ref()).await?.into();
        self.listings.lock().insert(condition, Arc::clone(&folders));
        Ok(folders)
    }

    fn listed(&self, condition: &Option<Expr>) -> Option<Arc<[Folder]>> {
        self.given.clone().or_else(|| self.listings.lock().get(condition).cloned())
    }

    async fn list(&self, session: &dyn Session, condition: Option<&Expr>) -> Result<Vec<Folder>> {
        // After a drop or rename, the directory would be missing and the table would seem empty.
        let id = &self.table.id;
        let table = self.catalog.table(id).await?.ok_or_else(|| CatalogError::TableNotFound(id.clone()))?;
        if (&table.storage, &table.partition_keys) != (&self.table.storage, &self.table.partition_keys) {
            return Err(CatalogError::TableChanged(id.clone()).into());
        }
        let partitions = match condition {
            _ if self.keys.is_empty() => vec![Folder::whole(&table)],
            None => self.catalog.partitions(&table, &PartitionFilter::ALL).await?,
            Some(condition) => {
                let filter = pruning::catalog_filter(&self.keys, condition);
                let mut partitions = self.catalog.partitions(&table, &filter).await?;
                pruning::retain(session, &self.keys, condition, &mut partitions)?;
                partitions
            }
        };
        list_folders(&self.warehouse, &self.user, partitions).await
    }

    /// Whether the statement would read other files now than it did, among the partitions whose values
    /// `matter`. The caller holds a lock on the table.
    pub(crate) async fn is_outdated(
        &self,
        session: &dyn Session,
        matters: &(dyn Fn(&[String]) -> bool + Sync),
    ) -> Result<bool> {
        let listings: Vec<_> = self.listings.lock().clone().into_iter().collect();
        for (condition, then) in listings {
            let now = self.list(session, condition.as_ref()).await?;
            let [then, now] = [&then[..], &now[..]].map(|folders| {
                folders
                    .iter()
                    .filter(|folder| matters(&folder.partition.values))
                    .flat_map(|folder| &folder.files)
            });
            if !then.eq(now) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let condition = pruning::condition(&self.keys, filters);
        let folders = match self.listed(&condition) {
            Some(folders) => folders,
            None => {
                let list = || {
                    self.listings.lock().remove(&condition);
                    self.listing(session, filters)
                };
                self.warehouse.read(std::slice::from_ref(&self.location), list).await??
            }
        };
        let mut scans = Vec::new();
        for alike in group_alike(&folders) {
            let spec = ScanSpec { projection: projection.cloned(), limit, ..self.scan_spec(&alike)? };
            scans.push(skep_formats::scan(session, spec).await?);
        }
        if scans.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema, projection)?)));
        }
        Ok(UnionExec::try_new(scans)?)
    }

    /// The scan of folders that share a format and a store, each of which has files.
    fn scan_spec(&self, folders: &[&Folder]) -> Result<ScanSpec> {
        let storage = folders.first().map_or(&self.table.storage, |folder| &folder.partition.storage);
        let values =
            partition_values(&self.keys, folders.iter().map(|folder| folder.partition.values.as_slice()))?;
        let constants = self.schema.fields()[self.columns.fields().len()..].to_vec();
        let mut files = Vec::new();
        for (row, folder) in folders.iter().enumerate() {
            let values = values.iter().map(|key| ScalarValue::try_from_array(key, row));
            let values = values.collect::<Result<Vec<_>, _>>()?;
            for file in &folder.files {
                let mut values = values.clone();
                if constants.len() > values.len() {
                    values.push(ScalarValue::Utf8View(Some(file.location.to_string())));
                }
                files.push(PartitionedFile::new_from_meta(file.object_meta()?).with_partition_values(values));
            }
        }
        Ok(ScanSpec {
            format: format(&self.table, storage)?,
            store: ObjectStoreUrl::parse(
                folders.first().and_then(|folder| store_url(folder)).unwrap_or_default(),
            )?,
            columns: Arc::clone(&self.columns),
            partition_columns: constants,
            files,
            projection: None,
            limit: None,
            statistics: Some(estimates::estimate(&self.table, &self.schema, folders)),
        })
    }
}

fn store_url(folder: &Folder) -> Option<&str> {
    folder.files.first().map(|file| file.location.store_url())
}

/// Groups the folders that have files by format and store, since partitions may differ in both.
fn group_alike(folders: &[Folder]) -> Vec<Vec<&Folder>> {
    let mut groups: Vec<(_, Vec<&Folder>)> = Vec::new();
    for folder in folders.iter().filter(|folder| !folder.files.is_empty()) {
        let storage = &folder.partition.storage;
        let key = (store_url(folder), &storage.input_format, &storage.serde);
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, group)) => group.push(folder),
            None => groups.push((key, vec![folder])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

#[async_trait]
impl TableProvider for HiveTableProvider {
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
        // Filters on data reach the files later, through the physical optimizer.
        let support = |filter: &&Expr| match self.given {
            Some(_) => TableProviderFilterPushDown::Unsupported,
            None if pruning::decides(&self.keys, filter) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        self.plan_scan(session, projection, filters, limit).await.map_err(|error| match error {
            Error::DataFusion(error) => error,
            error => DataFusionError::External(error.into()),
        })
    }
}

impl fmt::Debug for HiveTableProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HiveTableProvider({})", self.table.id)
    }
}

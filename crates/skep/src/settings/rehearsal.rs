//! The catalog and warehouse as `check` and `doctor` open them: with nothing created, migrated or recovered.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skep_catalog::{Catalog, Metadata};
use skep_cluster::Runtime;
use skep_engine::EngineConfig;
use skep_engine::check::{RehearsedCatalog, RehearsedFiles};
use skep_storage::{HdfsOptions, Location, StoreClients, Warehouse};
use tempfile::TempDir;
use tokio::runtime::Handle;

use super::WarehouseSettings;
use crate::error::{Error, Result};

/// A private temporary folder, for what a server would keep in its data folder.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        let make = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("skep-").permissions(Permissions::from_mode(0o700));
            builder.tempdir_in(std::env::temp_dir().canonicalize()?)
        };
        make().map(Self).map_err(Error::io("make a temporary folder"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    fn database(&self, name: &str) -> String {
        format!("sqlite:{}/{name}.db", self.path().display())
    }
}

impl WarehouseSettings {
    /// Where [`Self::state_dir`] is, or would be made.
    pub fn state_path(&self) -> PathBuf {
        let state = self.data_dir.join("state");
        state.canonicalize().unwrap_or(state)
    }

    /// skep's own database: the catalog, or the grants beside a metastore. `None` until a server makes it.
    pub async fn existing_database(&self) -> Result<Option<Arc<dyn Catalog>>> {
        Ok(skep_catalog::open_read_only(&self.own_database(&self.state_path())?).await?)
    }

    /// A metastore is not called yet. It would take a change, so it must only be asked.
    pub async fn existing_catalog(
        &self,
        identity: HdfsOptions,
        scratch: &Scratch,
    ) -> Result<Option<Arc<dyn Catalog>>> {
        let Some(url) = self.metastore_url()? else { return self.existing_database().await };
        let options = self.metastore.options(identity);
        Ok(Some(skep_catalog::open_metastore(url, options, &scratch.database("grants")).await?.catalog))
    }

    /// Where a server with this `catalog` would have its warehouse.
    pub async fn existing_location(
        &self,
        clients: &StoreClients,
        catalog: Option<&dyn Catalog>,
    ) -> Result<Location> {
        self.location(clients, &self.state_path(), catalog.filter(|_| self.follows_metastore())).await
    }

    /// For an engine that reads the `real` catalog and the files, and writes only to `scratch`.
    pub async fn rehearsal_config(
        &self,
        runtime: Arc<Runtime>,
        compute: Handle,
        real: Option<Arc<dyn Catalog>>,
        secrets: Vec<PathBuf>,
        scratch: &Scratch,
    ) -> Result<EngineConfig> {
        let location = self.existing_location(runtime.store_clients(), real.as_deref()).await?;
        let real = match real {
            Some(real) => real,
            None if self.catalog.is_some() => {
                return Err(Error::Settings("--catalog names a database that holds no catalog".to_owned()));
            }
            None => skep_catalog::open(&scratch.database("empty"), location.as_str()).await?.catalog,
        };
        let catalog: Arc<dyn Catalog> = Arc::new(RehearsedCatalog::new(real));
        let files = Arc::new(RehearsedFiles::new(Location::local(scratch.path().join("files"))?));
        let options = self.warehouse_options(location, &runtime, self.state_path(), secrets)?;
        let warehouse = Warehouse::rehearse(options, Arc::clone(&catalog), files).await?;
        let grants = skep_catalog::open_grants(&scratch.database("grants")).await?;
        self.engine_over(runtime, compute, self.settings()?, Metadata { catalog, grants }, warehouse)
    }
}

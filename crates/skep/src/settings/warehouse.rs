//! Where tables and their catalog are, for a coordinator or the embedded shell.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use skep_catalog::{Catalog, CatalogError, DEFAULT_DATABASE, Metadata};
use skep_cluster::{Cluster, Runtime};
use skep_engine::{EngineConfig, Settings, SpoolSpace};
use skep_jdbc::Endpoint;
use skep_storage::{HdfsOptions, Location, StoreClients, Warehouse, WarehouseOptions};
use tokio::runtime::Handle;

use super::metastore::MetastoreSettings;
use crate::error::{Error, Result};

#[derive(Args, Clone)]
#[command(next_help_heading = "Warehouse")]
pub struct WarehouseSettings {
    /// Where skep keeps its own state
    #[arg(long, value_name = "DIR", default_value = "skep-data")]
    pub(super) data_dir: PathBuf,
    /// Where managed tables are kept: a path, or an hdfs:, s3: or s3a: URL [default: the metastore's, or else warehouse, in the data folder]
    #[arg(long, value_name = "URL")]
    warehouse: Option<String>,
    /// The catalog, as a sqlite: or postgres: URL, or thrift://HOST:PORT,.. for a Hive Metastore [default: state/catalog.db, in the data folder]
    #[arg(long, value_name = "URL")]
    pub(super) catalog: Option<String>,
    /// A root outside the warehouse that SQL may name; repeatable
    #[arg(long, value_name = "PATH_OR_URL")]
    allow_path: Vec<String>,
    /// A PostgreSQL or MySQL server that tables USING jdbc may reach; repeatable
    #[arg(long, value_name = "HOST:PORT")]
    allow_database: Vec<Endpoint>,
    /// How long dropped and overwritten data stays in the trash
    #[arg(long, value_name = "MINUTES", default_value_t = 1440)]
    trash_minutes: u64,
    /// How long this process may be silent in a commit before another takes the commit over
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=3600))]
    lease_seconds: u64,
    /// A setting that every session starts with; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    hiveconf: Vec<(String, String)>,
    #[command(flatten)]
    pub(super) metastore: MetastoreSettings,
}

impl WarehouseSettings {
    pub fn session_settings(&self) -> &[(String, String)] {
        &self.hiveconf
    }

    /// The folders and files on this machine that hold tables or the catalog, as far as flags tell.
    pub fn local_paths(&self) -> Vec<PathBuf> {
        let roots =
            self.warehouse.iter().chain(&self.allow_path).filter_map(|it| Location::parse_local(it).ok());
        let roots = roots.filter(Location::is_local).map(|root| PathBuf::from(root.path()));
        roots.chain(self.catalog_files()).chain([self.data_dir.clone()]).collect()
    }

    fn catalog_files(&self) -> impl Iterator<Item = PathBuf> {
        self.catalog.iter().chain(&self.metastore.metastore_grants).flat_map(|url| skep_catalog::files(url))
    }

    /// The part of the data folder that is skep's alone, made if it is not there.
    pub fn state_dir(&self) -> Result<PathBuf> {
        let dir = self.data_dir.join("state");
        let private = || DirBuilder::new().recursive(true).mode(0o700).create(&dir);
        let made = std::fs::create_dir_all(&self.data_dir)
            .and_then(|()| private())
            .and_then(|()| dir.canonicalize());
        made.map_err(Error::io(format!("use the data folder {}", self.data_dir.display())))
    }

    /// The URL of --catalog, if it is a Hive Metastore's.
    pub fn metastore_url(&self) -> Result<Option<&str>> {
        let url = self.catalog.as_deref().filter(|url| url.starts_with("thrift:"));
        if url.is_none() && self.metastore.is_given() {
            let problem = "--metastore-principal and --metastore-grants need --catalog thrift://HOST:PORT";
            return Err(Error::Settings(problem.to_owned()));
        }
        Ok(url)
    }

    /// The URL of skep's own database, which beside a metastore holds only the grants.
    pub(super) fn own_database(&self, state: &Path) -> Result<String> {
        let given =
            if self.metastore_url()?.is_some() { &self.metastore.metastore_grants } else { &self.catalog };
        Ok(given.clone().unwrap_or_else(|| format!("sqlite:{}/catalog.db", state.display())))
    }

    /// Where managed tables go, if this `metastore` is the catalog, or else if none is.
    pub(super) async fn location(
        &self,
        clients: &StoreClients,
        state: &Path,
        metastore: Option<&dyn Catalog>,
    ) -> Result<Location> {
        let mut url = self.warehouse.clone();
        if let Some(metastore) = metastore {
            let default = metastore.database(DEFAULT_DATABASE).await?;
            let default =
                default.ok_or_else(|| CatalogError::DatabaseNotFound(DEFAULT_DATABASE.to_owned()))?;
            url.get_or_insert(default.location);
        }
        Ok(match url {
            Some(url) => clients.qualify(&Location::parse_local(&url)?)?,
            None => Location::local(state.with_file_name("warehouse"))?,
        })
    }

    /// Whether only the metastore knows where the warehouse is.
    pub fn follows_metastore(&self) -> bool {
        self.warehouse.is_none() && matches!(self.metastore_url(), Ok(Some(_)))
    }

    pub fn allowed_roots(&self) -> Result<Vec<Location>> {
        Ok(self.allow_path.iter().map(|path| Location::parse_local(path)).collect::<Result<_, _>>()?)
    }

    /// What every session starts with.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        for (key, value) in &self.hiveconf {
            settings.set(key, value)?;
        }
        Ok(settings)
    }

    /// With the location of the warehouse.
    async fn open_catalog(
        &self,
        clients: &StoreClients,
        state: &Path,
        identity: HdfsOptions,
    ) -> Result<(Metadata, Location)> {
        let own_database = self.own_database(state)?;
        if let Some(url) = self.metastore_url()? {
            let metadata =
                skep_catalog::open_metastore(url, self.metastore.options(identity), &own_database).await?;
            let location = self.location(clients, state, Some(&*metadata.catalog)).await?;
            return Ok((metadata, location));
        }
        let location = self.location(clients, state, None).await?;
        Ok((skep_catalog::open(&own_database, location.as_str()).await?, location))
    }

    /// Opens the catalog and warehouse for an engine without authentication or executors.
    /// No statement can reach `secrets`, whatever root holds them.
    pub async fn engine_config(
        &self,
        runtime: Arc<Runtime>,
        compute: Handle,
        identity: HdfsOptions,
        secrets: Vec<PathBuf>,
    ) -> Result<EngineConfig> {
        let (settings, state) = (self.settings()?, self.state_dir()?);
        let (metadata, location) = self.open_catalog(runtime.store_clients(), &state, identity).await?;
        let options = self.warehouse_options(location, &runtime, state, secrets)?;
        let warehouse = Warehouse::open(options, Arc::clone(&metadata.catalog)).await?;
        self.engine_over(runtime, compute, settings, metadata, warehouse)
    }

    pub(super) fn warehouse_options(
        &self,
        location: Location,
        runtime: &Runtime,
        state: PathBuf,
        secrets: Vec<PathBuf>,
    ) -> Result<WarehouseOptions> {
        Ok(WarehouseOptions {
            location,
            clients: runtime.store_clients().clone(),
            allowed: self.allowed_roots()?,
            protected: secrets.into_iter().chain(self.catalog_files()).chain([state]).collect(),
            trash_retention: Duration::from_secs(self.trash_minutes.saturating_mul(60)),
            lease: Duration::from_secs(self.lease_seconds),
        })
    }

    pub(super) fn engine_over(
        &self,
        runtime: Arc<Runtime>,
        compute: Handle,
        settings: Settings,
        metadata: Metadata,
        warehouse: Arc<Warehouse>,
    ) -> Result<EngineConfig> {
        let cluster = Arc::new(Cluster::new(None, Default::default()));
        let (access, admission) = Default::default();
        // The shell reads each result at once, so none waits on disk.
        let spools = SpoolSpace::new(std::env::temp_dir(), 0, runtime.result_bytes());
        Ok(EngineConfig {
            runtime,
            spools,
            compute,
            settings,
            metadata,
            warehouse,
            access,
            admission,
            cluster,
            allowed_databases: self.allow_database.clone(),
        })
    }
}

pub fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

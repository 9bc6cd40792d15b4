//! The file systems behind locations, as one user sees them: local files, HDFS and S3.
//!
//! Each is a [`FileSystem`], for names, and [`Contents`], for bytes. One adapter makes an
//! [`ObjectStore`] of the two.

mod contents;
mod file_system;
mod hdfs;
mod listed;
mod local;
mod objects;
mod pinned;
mod remote;
mod s3;

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::ErrorKind;
use std::sync::Arc;

use object_store::ObjectStore;
use parking_lot::Mutex;
use skep_auth::UserName;

use self::contents::{Contents, transfer};
pub use self::file_system::{Entry, EntryKind, FileSystem, Ownership, Version};
pub use self::hdfs::{HdfsOptions, KerberosLogin};
use self::local::LocalFiles;
use self::objects::Objects;
pub use self::pinned::{cache_key, may_be_longer, pinned};
pub(crate) use self::remote::Remotes;
use crate::commit::Journal;
use crate::{Location, Result, StorageError};

/// A process's connections to remote stores, which all its statements share. None is made until a
/// location needs it.
#[derive(Clone, Debug, Default)]
pub struct StoreClients {
    pub(crate) remotes: Arc<Remotes>,
    by_warehouse: Arc<Mutex<HashMap<Location, Stores>>>,
}

impl StoreClients {
    pub fn new(hdfs: HdfsOptions) -> Self {
        Self { remotes: Arc::new(Remotes::new(hdfs)), by_warehouse: Arc::default() }
    }

    /// The warehouse's journal tells where a file went that was moved while a query was reading it.
    pub fn stores(&self, warehouse: &Location) -> Result<Stores> {
        let mut known = self.by_warehouse.lock();
        if let Some(stores) = known.get(warehouse) {
            return Ok(stores.clone());
        }
        let stores = Stores::new(self, warehouse)?;
        known.insert(warehouse.clone(), stores.clone());
        Ok(stores)
    }

    /// Names the default file system in a location such as `hdfs:///data`.
    pub fn qualify(&self, location: &Location) -> Result<Location> {
        self.remotes.qualify(location)
    }
}

/// Both faces of one file system, for one user.
#[derive(Clone, Debug)]
struct Store {
    files: Arc<dyn FileSystem>,
    contents: Arc<dyn Contents>,
}

impl Store {
    fn new(store: Arc<impl FileSystem + Contents + 'static>) -> Self {
        Self { files: Arc::clone(&store) as _, contents: store }
    }
}

/// Stands between the files and a warehouse that only [rehearses](crate::Warehouse::rehearse).
pub trait Rehearsal: Debug + Send + Sync {
    /// A local directory without links in its path, for locks and temporary tables.
    fn home(&self) -> &Location;

    /// `real` as the rehearsal would have left it. It must change nothing outside [`Self::home`].
    fn view(&self, real: Arc<dyn FileSystem>) -> Arc<dyn FileSystem>;
}

/// Hands out stores, on the coordinator and on executors alike. It applies no path policy.
///
/// HDFS is reached as the user. Local files and S3 are reached with the server's own rights.
#[derive(Clone, Debug)]
pub struct Stores {
    local: Store,
    remotes: Arc<Remotes>,
    journal: Journal,
    pub(crate) rehearsal: Option<Arc<dyn Rehearsal>>,
}

impl Stores {
    fn new(clients: &StoreClients, warehouse: &Location) -> Result<Self> {
        let local = Store::new(Arc::new(LocalFiles));
        let remotes = Arc::clone(&clients.remotes);
        let home = if warehouse.is_local() { local.clone() } else { remotes.store(None, warehouse)? };
        Ok(Self { journal: Journal::new(home.files, warehouse)?, local, remotes, rehearsal: None })
    }

    fn store(&self, user: Option<&UserName>, location: &Location) -> Result<Store> {
        let store =
            if location.is_local() { self.local.clone() } else { self.remotes.store(user, location)? };
        Ok(match &self.rehearsal {
            Some(rehearsal) => Store { files: rehearsal.view(store.files), ..store },
            None => store,
        })
    }

    /// The store behind a URL such as [`Location::store_url`] gives.
    pub fn object_store(&self, user: &UserName, url: &str) -> Result<Arc<dyn ObjectStore>> {
        let root = url.parse::<Location>()?.root();
        Ok(Arc::new(Objects::new(self.store(Some(user), &root)?, root, self.journal.clone())))
    }

    pub fn file_system(&self, user: &UserName, location: &Location) -> Result<Arc<dyn FileSystem>> {
        Ok(self.store(Some(user), location)?.files)
    }

    /// As the server itself, for its own records.
    pub fn own_file_system(&self, location: &Location) -> Result<Arc<dyn FileSystem>> {
        Ok(self.store(None, location)?.files)
    }

    /// Whether the store itself decides what each user may do at this location.
    pub fn checks_users(&self, location: &Location) -> bool {
        self.remotes.checks_users(location)
    }

    /// Copies a file to a new name in an existing directory, on the same file system or another.
    pub async fn copy(&self, user: &UserName, from: &Location, to: &Location) -> Result<()> {
        let (source, target) = (self.store(Some(user), from)?, self.store(Some(user), to)?);
        let missing = || StorageError::io("copy", from)(ErrorKind::NotFound.into());
        if self.rehearsal.as_ref().is_some_and(|rehearsal| !rehearsal.home().contains(to)) {
            return target.files.copy(from, to, 0).await;
        }
        if from.is_local() && to.is_local() {
            return source.files.copy(from, to, 0).await;
        }
        let version = source.files.entry(from).await?.ok_or_else(missing)?.version;
        if self.remotes.identity(from)? == self.remotes.identity(to)? {
            return source.files.copy(from, to, version.size).await;
        }
        let file = source.contents.open(from, version).await?.ok_or_else(missing)?;
        match file.version().size {
            // S3 refuses an upload without parts.
            0 => target.files.write(to, Default::default()).await,
            size => transfer(file, size, &*target.contents, to).await,
        }
    }
}

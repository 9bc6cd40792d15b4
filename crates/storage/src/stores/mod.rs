//! The file systems behind locations, as one user sees them.
//!
//! Each has two faces: an [`ObjectStore`] for the contents of files, and a [`FileSystem`] for the
//! directories, renames and durability that a commit needs and that trait lacks.

mod local;
mod local_objects;
mod pinned;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};
use skep_auth::UserName;

pub(crate) use self::local::LocalFiles;
use self::local_objects::LocalObjects;
pub use self::pinned::pinned;
use crate::commit::Journal;
use crate::{Location, Result, StorageError};

/// Hands out stores, on the coordinator and on executors alike. It applies no path policy.
#[derive(Clone, Debug)]
pub struct Stores {
    local_files: Arc<dyn FileSystem>,
    local_objects: Arc<dyn ObjectStore>,
}

impl Stores {
    /// The warehouse's journal tells where a file went that was moved while a query was reading it.
    pub fn new(warehouse: &Location) -> Result<Self> {
        Self::over(Arc::new(LocalFiles), warehouse)
    }

    pub(crate) fn over(local_files: Arc<dyn FileSystem>, warehouse: &Location) -> Result<Self> {
        require_local(warehouse)?;
        let journal = Journal::new(Arc::clone(&local_files), warehouse)?;
        Ok(Self { local_files, local_objects: Arc::new(LocalObjects::new(journal)) })
    }

    /// The store behind a URL such as [`Location::store_url`] gives. Local files are reached with
    /// the server's own rights, whoever the user is.
    pub fn object_store(&self, _user: &UserName, url: &str) -> Result<Arc<dyn ObjectStore>> {
        require_local(&url.parse()?)?;
        Ok(Arc::clone(&self.local_objects))
    }

    pub fn file_system(&self, _user: &UserName, location: &Location) -> Result<Arc<dyn FileSystem>> {
        require_local(location)?;
        Ok(Arc::clone(&self.local_files))
    }
}

fn require_local(location: &Location) -> Result<()> {
    if location.is_local() {
        Ok(())
    } else {
        Err(StorageError::UnsupportedScheme(location.scheme().to_owned()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub location: Location,
    pub kind: EntryKind,
    pub version: Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Directory,
    Link,
    /// A pipe, socket or device.
    Special,
}

/// Tells apart files that had the same name at different times. A rename keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version {
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

impl Version {
    pub fn modified_at(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_nanos(self.modified)
    }
}

/// Operations on names. None follows a link in the last segment, except to list a directory.
#[async_trait]
pub trait FileSystem: Debug + Send + Sync {
    async fn entry(&self, location: &Location) -> Result<Option<Entry>>;

    /// The entries of a directory by name, and none if it does not exist.
    async fn list(&self, directory: &Location) -> Result<Vec<Entry>>;

    /// Creates missing parents too.
    async fn create_directory(&self, directory: &Location) -> Result<()>;

    /// Renames atomically, and fails if `to` exists.
    async fn rename(&self, from: &Location, to: &Location) -> Result<()>;

    /// Whether a rename from one existing directory into the other is possible.
    async fn same_volume(&self, one: &Location, other: &Location) -> Result<bool>;

    async fn copy(&self, from: &Location, to: &Location) -> Result<()>;

    /// Removes a file, or a directory with all that it holds, if it exists.
    async fn remove(&self, location: &Location) -> Result<()>;

    /// Removes a directory if it exists and is empty.
    async fn remove_if_empty(&self, directory: &Location) -> Result<()>;

    /// Up to `limit` bytes from the start of a file.
    async fn read(&self, file: &Location, limit: u64) -> Result<Bytes>;

    async fn write(&self, file: &Location, contents: Bytes) -> Result<()>;

    /// Makes a file's contents, or a directory's entries, survive a power failure.
    async fn sync(&self, location: &Location) -> Result<()>;
}

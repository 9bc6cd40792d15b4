//! An [`ObjectStore`] that serves one file as it was when it was listed.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::Version;
use super::listed::ListedFile;
use super::objects::get;

/// A read-only store that serves `file` as it was listed, even after an overwrite, drop or rename
/// has moved it or given its name to another. The file is opened once for all ranges.
pub fn pinned(store: Arc<dyn ObjectStore>, file: &ObjectMeta) -> Arc<dyn ObjectStore> {
    Arc::new(Pinned::new(store, file))
}

/// Asks the store whether its user may read a listed file now. A cache answers for a file only after this, and knows
/// it by the result, whose time is no longer a time. So reading with that takes a store that is [`pinned`] to `file`.
pub async fn cache_key(store: &Arc<dyn ObjectStore>, file: &ObjectMeta) -> Result<ObjectMeta> {
    let pinned = Pinned::new(Arc::clone(store), file);
    let Some(listed) = pinned.listed(&file.location).await? else { return Ok(file.clone()) };
    listed.check_readable().await?;
    Ok(listed.strict_version().await?.object_meta(file.location.clone()))
}

/// Whether a file may go on past its listed size, because it is still being written or has grown since.
/// Through a [`pinned`] store that has read the file, this costs no request.
pub async fn may_be_longer(store: &Arc<dyn ObjectStore>, file: &ObjectMeta) -> Result<bool> {
    match Pinned::new(Arc::clone(store), file).listed(&file.location).await? {
        Some(listed) => Ok(listed.may_be_longer().await?),
        None => Ok(false),
    }
}

/// DataFusion passes stores on as trait objects. Sent in a request's extensions, this asks one of ours
/// for the file itself, which costs no I/O.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub version: Version,
    pub file: Arc<OnceLock<Arc<ListedFile>>>,
}

#[derive(Debug)]
struct Pinned {
    store: Arc<dyn ObjectStore>,
    path: Path,
    claim: Claim,
}

impl Pinned {
    fn new(store: Arc<dyn ObjectStore>, file: &ObjectMeta) -> Self {
        let modified = file.last_modified.timestamp_nanos_opt().unwrap_or(i64::MAX);
        let claim = Claim { version: Version { size: file.size, modified }, file: Arc::default() };
        Self { store, path: file.location.clone(), claim }
    }

    /// `None` for another path, or a store that is not ours.
    async fn listed(&self, path: &Path) -> Result<Option<&Arc<ListedFile>>> {
        if *path != self.path {
            return Ok(None);
        }
        if self.claim.file.get().is_none() {
            let mut options = GetOptions { head: true, ..GetOptions::default() };
            options.extensions.insert(self.claim.clone());
            self.store.get_opts(path, options).await?;
        }
        Ok(self.claim.file.get())
    }

    fn read_only(&self) -> Error {
        Error::NotSupported { source: format!("{self} can only be read").into() }
    }
}

#[async_trait]
impl ObjectStore for Pinned {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        // A claim that passes through is another's. On the same version, it shares the open file.
        let claim = options.extensions.get::<Claim>().cloned();
        let is_same = claim.as_ref().is_none_or(|claim| claim.version == self.claim.version);
        let Some(file) = self.listed(path).await?.filter(|_| is_same) else {
            return self.store.get_opts(path, options).await;
        };
        if let Some(claim) = claim {
            claim.file.get_or_init(|| Arc::clone(file));
        }
        get(Arc::clone(file), path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match self.listed(path).await? {
            Some(file) => Ok(file.read(ranges).await?),
            None => self.store.get_ranges(path, ranges).await,
        }
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(self.read_only())
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(self.read_only())
    }

    fn delete_stream(&self, _: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        stream::iter([Err(self.read_only())]).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(self.read_only())
    }
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", self.path)
    }
}

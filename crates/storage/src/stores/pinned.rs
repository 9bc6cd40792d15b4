//! Reading one file as it was when it was listed.

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions,
    PutPayload, PutResult, Result, coalesce_ranges,
};
use tokio::sync::OnceCell;

use super::Version;
use super::local::blocking;
use super::local_objects::failure;

/// A read-only store that serves `file` as it was listed, even after an overwrite, drop or rename
/// has moved it or given its name to another. A local file is opened once for all ranges.
pub fn pinned(store: Arc<dyn ObjectStore>, file: &ObjectMeta) -> Arc<dyn ObjectStore> {
    let modified = file.last_modified.timestamp_nanos_opt().unwrap_or(i64::MAX);
    let version = Version { size: file.size, modified };
    Arc::new(Pinned { store, path: file.location.clone(), version, open: OnceCell::new() })
}

#[derive(Debug)]
struct Pinned {
    store: Arc<dyn ObjectStore>,
    path: Path,
    version: Version,
    /// Holds `None` if the store is not local.
    open: OnceCell<Option<Arc<File>>>,
}

impl Pinned {
    async fn local_file(&self) -> Result<Option<Arc<File>>> {
        let open = self.open.get_or_try_init(|| async {
            let options = GetOptions { head: true, ..GetOptions::default() };
            Ok::<_, Error>(match self.get_opts(&self.path, options).await?.payload {
                GetResultPayload::File(file, _) => Some(Arc::new(file)),
                GetResultPayload::Stream(_) => None,
            })
        });
        open.await.cloned()
    }

    fn read_only(&self) -> Error {
        Error::NotSupported { source: format!("{self} can only be read").into() }
    }
}

/// Ranges come from a file's own footer, so they are checked before anything is allocated.
fn read_range(file: &File, size: u64, range: &Range<u64>) -> io::Result<Bytes> {
    let length = range.end.checked_sub(range.start).filter(|_| range.end <= size);
    let length = length.and_then(|length| usize::try_from(length).ok());
    let length = length.ok_or_else(|| io::Error::other(format!("bytes {range:?} are not in the file")))?;
    let mut buffer = vec![0; length];
    file.read_exact_at(&mut buffer, range.start)?;
    Ok(buffer.into())
}

#[async_trait]
impl ObjectStore for Pinned {
    async fn get_opts(&self, path: &Path, mut options: GetOptions) -> Result<GetResult> {
        if *path == self.path {
            options.extensions.insert(self.version);
        }
        self.store.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let local = if *path == self.path { self.local_file().await? } else { None };
        let Some(file) = local else {
            let fetch = |range| self.get_range(path, range);
            return coalesce_ranges(ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await;
        };
        let (ranges, size) = (ranges.to_vec(), self.version.size);
        let read = blocking(move || ranges.iter().map(|range| read_range(&file, size, range)).collect());
        read.await.map_err(failure)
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

//! The contents of local files, with reads that follow a file that a commit has moved.

use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::Version;
use super::local::{blocking, if_present, version};
use crate::Location;
use crate::commit::Journal;

/// How often to look for a file, since a commit may move it again during the search.
const SEARCHES: usize = 3;

#[derive(Debug)]
pub(super) struct LocalObjects {
    files: LocalFileSystem,
    journal: Journal,
}

impl LocalObjects {
    pub fn new(journal: Journal) -> Self {
        Self { files: LocalFileSystem::new(), journal }
    }

    /// Opens the file that was at `location` when it was listed.
    async fn open_listed(&self, location: &Location, listed: Version) -> Result<Option<(File, Version)>> {
        let mut place = location.clone();
        for _ in 0..SEARCHES {
            match open(&place).await? {
                Some((file, found)) if found == listed => return Ok(Some((file, found))),
                _ => {}
            }
            place = self.journal.find_moved(location, listed).await.map_err(failure)?.unwrap_or(place);
        }
        // No commit moved it. One that has only grown is still being written, and is read up to its
        // listed size, as Hive reads it.
        let opened = open(&place).await?;
        Ok(opened.filter(|(_, found)| *found == listed || found.size > listed.size))
    }
}

async fn open(location: &Location) -> Result<Option<(File, Version)>> {
    let path = location.path().to_owned();
    let opened = blocking(move || {
        let Some(file) = if_present(File::open(path))? else { return Ok(None) };
        let found = version(&file.metadata()?);
        Ok(Some((file, found)))
    });
    opened.await.map_err(crate::StorageError::io("open", location)).map_err(failure)
}

pub(super) fn failure(source: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Generic { store: "file", source: Box::new(source) }
}

#[async_trait]
impl ObjectStore for LocalObjects {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let Some(&listed) = options.extensions.get::<Version>() else {
            return self.files.get_opts(path, options).await;
        };
        let location = Location::local(format!("/{path}")).map_err(failure)?;
        let (file, _) = self.open_listed(&location, listed).await?.ok_or_else(|| Error::NotFound {
            path: location.to_string(),
            source: io::Error::other("it was purged or changed while the query ran; run the query again")
                .into(),
        })?;
        let range = match options.range {
            Some(range) => range.as_range(listed.size).map_err(failure)?,
            None => 0..listed.size,
        };
        let meta = ObjectMeta {
            location: path.clone(),
            last_modified: listed.modified_at(),
            size: listed.size,
            e_tag: None,
            version: None,
        };
        let payload = GetResultPayload::File(file, location.path().into());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.files.get_ranges(path, ranges).await
    }

    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.files.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, options).await
    }
}

impl fmt::Display for LocalObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("local files")
    }
}

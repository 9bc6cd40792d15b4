//! Files and directories on this machine.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use async_trait::async_trait;
use bytes::Bytes;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use nix::unistd::{Group, User};
use object_store::local::LocalFileSystem;
use object_store::{MultipartUpload, ObjectStoreExt};

use super::contents::{Contents, OpenFile};
use super::{Entry, EntryKind, FileSystem, Ownership, Version};
use crate::{Location, RESERVED_PREFIX, Result, StorageError};

#[derive(Debug)]
pub(crate) struct LocalFiles;

#[async_trait]
impl FileSystem for LocalFiles {
    async fn entry(&self, location: &Location) -> Result<Option<Entry>> {
        let metadata = run("look up", location, |path| if_present(fs::symlink_metadata(path))).await?;
        Ok(metadata.map(|metadata| entry(location.clone(), &metadata)))
    }

    async fn list(&self, directory: &Location) -> Result<Vec<Entry>> {
        let parent = directory.clone();
        run("list", directory, move |path| {
            let children = match fs::read_dir(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
                children => children?,
            };
            let mut entries = Vec::new();
            for child in children {
                let child = child?;
                let name = child.file_name();
                let location = name.to_str().and_then(|name| parent.join(name).ok()).ok_or_else(|| {
                    io::Error::other(format!("the name {name:?} is not printable UTF-8, so rename that file"))
                })?;
                entries.extend(if_present(child.metadata())?.map(|metadata| entry(location, &metadata)));
            }
            entries.sort_unstable_by(|a, b| a.location.cmp(&b.location));
            Ok(entries)
        })
        .await
    }

    async fn ownership(&self, location: &Location) -> Result<Option<Ownership>> {
        run("look up", location, |path| {
            let Some(metadata) = if_present(fs::symlink_metadata(path))? else { return Ok(None) };
            let (user, group) = (metadata.uid(), metadata.gid());
            Ok(Some(Ownership {
                owner: User::from_uid(user.into())?.map_or_else(|| user.to_string(), |user| user.name),
                group: Group::from_gid(group.into())?.map_or_else(|| group.to_string(), |group| group.name),
                mode: metadata.mode(),
                replication: 1,
            }))
        })
        .await
    }

    async fn create_directory(&self, directory: &Location) -> Result<()> {
        run("create the directory", directory, |path| fs::create_dir_all(path)).await
    }

    async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let to = PathBuf::from(to.path());
        run("move", from, move |from| {
            let exists = || io::Error::new(ErrorKind::AlreadyExists, format!("{} exists", to.display()));
            match renameat2(AT_FDCWD, from, AT_FDCWD, &to, RenameFlags::RENAME_NOREPLACE) {
                Err(Errno::EEXIST) => Err(exists()),
                // Some file systems, such as NFS, lack the flag.
                Err(Errno::EINVAL) if if_present(fs::symlink_metadata(&to))?.is_some() => Err(exists()),
                Err(Errno::EINVAL) => fs::rename(from, &to),
                outcome => Ok(outcome?),
            }
        })
        .await
    }

    async fn same_volume(&self, one: &Location, other: &Location) -> Result<bool> {
        if !(one.is_local() && other.is_local()) {
            return Ok(false);
        }
        let other = PathBuf::from(other.path());
        run("look up", one, move |one| {
            // Two mounts of one device have the same number, yet refuse renames. Linux says so
            // before it notices that the source does not exist.
            let probe = format!("{RESERVED_PREFIX}probe");
            let outcome = fs::rename(one.join(&probe), other.join(&probe));
            let crosses_mounts = outcome.is_err_and(|error| error.kind() == ErrorKind::CrossesDevices);
            Ok(!crosses_mounts && fs::metadata(one)?.dev() == fs::metadata(other)?.dev())
        })
        .await
    }

    async fn copy(&self, from: &Location, to: &Location, _: u64) -> Result<()> {
        let to = PathBuf::from(to.path());
        // Not `fs::copy`, which would carry the source's permissions into the table.
        run("copy", from, move |from| io::copy(&mut File::open(from)?, &mut File::create_new(to)?).map(drop))
            .await
    }

    async fn remove(&self, location: &Location) -> Result<()> {
        run("remove", location, |path| match if_present(fs::symlink_metadata(path))? {
            Some(metadata) if metadata.is_dir() => if_present(fs::remove_dir_all(path)).map(drop),
            Some(_) => if_present(fs::remove_file(path)).map(drop),
            None => Ok(()),
        })
        .await
    }

    async fn remove_if_empty(&self, directory: &Location) -> Result<()> {
        run("remove", directory, |path| match if_present(fs::remove_dir(path)) {
            Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error),
            _ => Ok(()),
        })
        .await
    }

    async fn read(&self, file: &Location, limit: u64) -> Result<Bytes> {
        run("read", file, move |path| {
            let mut contents = Vec::new();
            File::open(path)?.take(limit).read_to_end(&mut contents)?;
            Ok(contents.into())
        })
        .await
    }

    async fn write(&self, file: &Location, contents: Bytes) -> Result<()> {
        run("write", file, move |path| match (fs::write(path, &contents), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| fs::write(path, &contents))
            }
            (outcome, _) => outcome,
        })
        .await
    }

    async fn sync(&self, location: &Location) -> Result<()> {
        run("sync", location, |path| File::open(path)?.sync_all()).await
    }
}

#[async_trait]
impl Contents for LocalFiles {
    async fn open(&self, file: &Location, _: Version) -> Result<Option<Arc<dyn OpenFile>>> {
        let location = file.clone();
        run("open", file, |path| {
            let Some(file) = if_present(File::open(path))? else { return Ok(None) };
            let metadata = file.metadata()?;
            let (version, created) = (version(&metadata), created(&metadata));
            Ok(Some(Arc::new(LocalFile { file, version, created, location }) as _))
        })
        .await
    }

    async fn touched(&self, file: &Location) -> Result<Option<i64>> {
        let metadata = run("open", file, |path| if_present(path.metadata())).await?;
        Ok(metadata.map(|metadata| nanoseconds(metadata.ctime(), metadata.ctime_nsec())))
    }

    async fn upload(&self, file: &Location) -> Result<Box<dyn MultipartUpload>> {
        let upload = LocalFileSystem::new().put_multipart(&file.object_path()?).await;
        upload.map_err(|error| StorageError::from_object_error("write", file, error))
    }
}

#[derive(Debug)]
struct LocalFile {
    file: File,
    version: Version,
    created: Option<i64>,
    location: Location,
}

#[async_trait]
impl OpenFile for LocalFile {
    fn version(&self) -> Version {
        self.version
    }

    fn existed_at(&self) -> Option<i64> {
        self.created
    }

    async fn read(self: Arc<Self>, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (open, ranges) = (Arc::clone(&self), ranges.to_vec());
        let read_range = move |range: Range<u64>| {
            crate::recycled((range.end - range.start) as usize, |buffer| {
                open.file.read_exact_at(buffer, range.start)
            })
        };
        run("read", &self.location, move |_| ranges.into_iter().map(read_range).collect()).await
    }
}

async fn run<T: Send + 'static>(
    action: &'static str,
    location: &Location,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = PathBuf::from(location.path());
    let outcome = tokio::task::spawn_blocking(move || work(&path)).await;
    outcome.unwrap_or_else(|error| Err(error.into())).map_err(StorageError::io(action, location))
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

fn version(metadata: &Metadata) -> Version {
    Version { size: metadata.len(), modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()) }
}

fn nanoseconds(seconds: i64, rest: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(rest)
}

/// Not every file system records it.
fn created(metadata: &Metadata) -> Option<i64> {
    let since_1970 = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
    i64::try_from(since_1970.as_nanos()).ok().filter(|time| *time > 0)
}

fn entry(location: Location, metadata: &Metadata) -> Entry {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => EntryKind::File,
        kind if kind.is_dir() => EntryKind::Directory,
        kind if kind.is_symlink() => EntryKind::Link,
        _ => EntryKind::Special,
    };
    Entry { location, kind, version: version(metadata) }
}

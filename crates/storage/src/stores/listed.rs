//! Finding and reading the file that had a name when it was listed.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Mutex;

use super::contents::OpenFile;
use super::{Store, Version};
use crate::commit::Journal;
use crate::{Location, Result, StorageError};

/// How often to look for a file, since a commit may move it again during the search.
const SEARCHES: usize = 3;

#[derive(Debug)]
pub(super) struct ListedFile {
    store: Store,
    journal: Journal,
    pub location: Location,
    pub version: Version,
    open: Mutex<Option<Arc<dyn OpenFile>>>,
}

impl ListedFile {
    pub fn new(store: Store, journal: Journal, location: Location, version: Version) -> Self {
        Self { store, journal, location, version, open: Mutex::default() }
    }

    pub async fn check_readable(&self) -> Result<()> {
        match self.store.contents.check_readable(&self.location).await {
            Err(error) if error.is_not_found() => self.open(None).await.map(drop),
            outcome => outcome,
        }
    }

    /// A version that also differs for a file that was given the size and time of the one before it.
    pub async fn strict_version(&self) -> Result<Version> {
        let touched = self.store.contents.touched(&self.location).await?.unwrap_or(0);
        // The two times are often equal, and must not cancel out.
        Ok(Version { modified: self.version.modified ^ touched.rotate_left(32), ..self.version })
    }

    pub async fn may_be_longer(&self) -> Result<bool> {
        let file = self.open(None).await?;
        Ok(file.version().size > self.version.size || file.may_be_longer())
    }

    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        // Ranges come from a file's own footer, so they are checked before anything is allocated.
        if let Some(range) = ranges.iter().find(|r| r.start > r.end || r.end > self.version.size) {
            let problem = io::Error::other(format!("bytes {range:?} are not in the file"));
            return Err(StorageError::io("read", &self.location)(problem));
        }
        let mut lost = None;
        for _ in 0..=SEARCHES {
            let file = self.open(lost.as_ref()).await?;
            match Arc::clone(&file).read(ranges).await {
                Err(error) if error.is_not_found() => lost = Some(file),
                outcome => {
                    let parts = outcome?;
                    skep_metrics::SCANNED_BYTES.inc_by(parts.iter().map(|part| part.len() as u64).sum());
                    return Ok(parts);
                }
            }
        }
        Err(StorageError::purged(&self.location))
    }

    /// The open file, unless that is the one that was `lost`.
    async fn open(&self, lost: Option<&Arc<dyn OpenFile>>) -> Result<Arc<dyn OpenFile>> {
        let mut open = self.open.lock().await;
        if let Some(file) = open.as_ref().filter(|file| !lost.is_some_and(|lost| Arc::ptr_eq(lost, file))) {
            return Ok(Arc::clone(file));
        }
        let file = self.search(lost.is_some()).await?.ok_or_else(|| StorageError::purged(&self.location))?;
        Ok(Arc::clone(open.insert(file)))
    }

    async fn search(&self, has_moved: bool) -> Result<Option<Arc<dyn OpenFile>>> {
        let mut found = None;
        for search in usize::from(has_moved)..=SEARCHES {
            let moved = if search == 0 { None } else { self.find_moved().await? };
            let (place, version) = moved.unwrap_or_else(|| (self.location.clone(), self.version));
            found = self.store.contents.open(&place, version).await?;
            if found.as_ref().is_some_and(|file| file.version() == version) {
                return Ok(found);
            }
        }
        // No commit moved it. One that has only grown is still being written, and is read up to its
        // listed size, as Hive reads it.
        Ok(found.filter(|file| self.has_grown_into(file.as_ref())))
    }

    /// Another engine may have given the name to a larger file. But that was created after the listed one
    /// was last written, or else, if it was moved here, written before.
    fn has_grown_into(&self, file: &dyn OpenFile) -> bool {
        let (listed, now) = (self.version, file.version());
        now.size > listed.size
            && file.existed_at().is_some_and(|time| (time..=now.modified).contains(&listed.modified))
    }

    async fn find_moved(&self) -> Result<Option<(Location, Version)>> {
        let moved = self.journal.find_moved(&*self.store.files, &self.location, self.version).await?;
        Ok(moved.map(|entry| (entry.location, entry.version)))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Write;
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::StoreClients;

    #[tokio::test]
    async fn a_larger_file_is_read_only_if_it_is_the_listed_one() {
        let temp = tempfile::tempdir().unwrap();
        let stores = StoreClients::default().stores(&Location::local(temp.path()).unwrap()).unwrap();
        let (path, other) = (temp.path().join("000000_0"), temp.path().join("staged"));
        let list = async || {
            let location = Location::local(&path).unwrap();
            let version = stores.local.files.entry(&location).await.unwrap().unwrap().version;
            ListedFile::new(stores.local.clone(), stores.journal.clone(), location, version)
        };
        let (start, hour) = (0..2, Duration::from_secs(3600));

        let mut file = File::create(&path).unwrap();
        file.write_all(b"1,").unwrap();
        let listed = list().await;
        file.write_all(b"2,").unwrap();
        assert_eq!(listed.read(std::slice::from_ref(&start)).await.unwrap().concat(), b"1,");

        // Replaced by a newer file, and then by an older one.
        for modified in [SystemTime::now() - hour, SystemTime::now() + hour] {
            fs::write(&path, "1,").unwrap();
            File::open(&path).unwrap().set_modified(modified).unwrap();
            let listed = list().await;
            fs::write(&other, "3,4,5,").unwrap();
            fs::rename(&other, &path).unwrap();
            assert!(listed.read(std::slice::from_ref(&start)).await.is_err());
        }
    }
}

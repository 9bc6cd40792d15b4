//! Reader-writer locks on locations, which hold across processes and end with their process.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::{Location, Result, StorageError};

const PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_PAUSE: Duration = Duration::from_millis(8);

/// Locations share 256 locks by hash, which bounds both the lock files and a statement's descriptors.
///
/// Each is a queue within this process, so that readers cannot starve a writer, in front of a file
/// lock. A task takes all that it needs in one call, in order, so none can deadlock.
#[derive(Debug)]
pub(crate) struct Locks {
    directory: Location,
    queues: [Arc<RwLock<()>>; 256],
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Mode {
    Shared,
    Exclusive,
}

/// Releases its locks when dropped.
#[derive(Debug, Default)]
pub(super) struct Held {
    files: Vec<File>,
    shared: Vec<OwnedRwLockReadGuard<()>>,
    exclusive: Vec<OwnedRwLockWriteGuard<()>>,
}

impl Locks {
    pub fn new(directory: Location) -> Self {
        Self { directory, queues: std::array::from_fn(|_| Arc::default()) }
    }

    pub(super) async fn acquire(&self, scope: &[Location], mode: Mode) -> Result<Held> {
        let stripes: BTreeMap<u8, &Location> =
            scope.iter().map(|location| (stripe(location), location)).collect();
        let mut held = Held::default();
        for (stripe, location) in stripes {
            let acquired = tokio::time::timeout(PATIENCE, self.acquire_stripe(stripe, mode, &mut held)).await;
            acquired.map_err(|_| StorageError::Busy(location.clone()))??;
        }
        Ok(held)
    }

    async fn acquire_stripe(&self, stripe: u8, mode: Mode, held: &mut Held) -> Result<()> {
        let queue = Arc::clone(&self.queues[usize::from(stripe)]);
        match mode {
            Mode::Shared => held.shared.push(queue.read_owned().await),
            Mode::Exclusive => held.exclusive.push(queue.write_owned().await),
        }
        let location = self.directory.join(&format!("{stripe:02x}"))?;
        let file = open_lock(&location)?;
        let mut pause = Duration::from_millis(1);
        while !try_lock(&file, mode).map_err(StorageError::io("lock", &location))? {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        held.files.push(file);
        Ok(())
    }
}

pub(super) fn open_lock(location: &Location) -> Result<File> {
    let file = OpenOptions::new().read(true).append(true).create(true).open(location.path());
    file.map_err(StorageError::io("open", location))
}

pub(super) fn try_lock(file: &File, mode: Mode) -> io::Result<bool> {
    let outcome = match mode {
        Mode::Shared => file.try_lock_shared(),
        Mode::Exclusive => file.try_lock(),
    };
    match outcome {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Every version of skep that shares a warehouse must agree on this.
fn stripe(location: &Location) -> u8 {
    crc32fast::hash(location.as_str().as_bytes()).to_le_bytes()[0]
}

//! Taking locks, settling the commits found interrupted under them, and sweeping.

use uuid::Uuid;

use super::locks::{Held, Mode};
use crate::{Location, Result, Warehouse};

/// While it is held, no commit changes the files or partitions under its locations.
#[derive(Debug)]
pub struct ReadLock {
    _held: Held,
}

impl Warehouse {
    /// Locks tables' directories for as long as it takes to look up partitions and list files.
    /// Take no other lock meanwhile.
    pub async fn read(&self, scope: &[Location]) -> Result<ReadLock> {
        Ok(ReadLock { _held: self.acquire(scope, Mode::Shared).await? })
    }

    pub(super) async fn acquire(&self, scope: &[Location], mode: Mode) -> Result<Held> {
        loop {
            let held = self.locks.acquire(scope, mode).await?;
            let mut pending = self.journal.pending().await?;
            pending.retain(|(_, theirs)| theirs.iter().any(|location| scope.contains(location)));
            if pending.is_empty() {
                return Ok(held);
            }
            drop(held);
            for (id, scope) in pending {
                self.recover(id, &scope).await?;
            }
        }
    }

    /// Waits for the commit if its writer is alive, and otherwise settles it.
    async fn recover(&self, id: Uuid, scope: &[Location]) -> Result<()> {
        let _held = self.locks.acquire(scope, Mode::Exclusive).await?;
        let Some(phase) = self.journal.phase(id).await? else { return Ok(()) };
        if let Some(intent) = self.journal.read(&self.journal.location(id, phase)?).await? {
            let outcome = self.settle(&intent, &*self.catalog).await?;
            tracing::info!(commit = %id, ?outcome, "settled an interrupted commit");
        }
        Ok(())
    }

    /// A commit that cannot be settled blocks only its own tables.
    pub(crate) async fn recover_all(&self) -> Result<()> {
        for (id, scope) in self.journal.pending().await? {
            if let Err(error) = self.recover(id, &scope).await {
                tracing::error!(commit = %id, %error, "could not settle an interrupted commit");
            }
        }
        Ok(())
    }

    /// Settles interrupted commits, and removes abandoned staging directories and expired trash.
    pub async fn sweep(&self) -> Result<()> {
        self.recover_all().await?;
        self.sweep_attempts().await?;
        let now = chrono::Utc::now();
        for record in self.journal.files.list(&self.journal.history).await? {
            let age = (now - record.version.modified_at()).to_std().unwrap_or_default();
            if age >= self.trash_retention
                && let Err(error) = self.expire(&record.location).await
            {
                tracing::warn!(record = %record.location, %error, "could not empty expired trash");
            }
        }
        Ok(())
    }

    async fn expire(&self, record: &Location) -> Result<()> {
        if let Some(intent) = self.journal.read(record).await? {
            self.empty_trash(&intent).await?;
        }
        self.journal.files.remove(record).await
    }
}

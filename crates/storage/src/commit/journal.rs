//! The records that commits keep under `.skep-journal` in the warehouse.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_auth::UserName;
use skep_catalog::Change;
use uuid::Uuid;

use crate::{Entry, FileSystem, Location, RESERVED_PREFIX, Result, StorageError, Version};

/// Enough for the first line of nearly every intent.
const HEADER_BYTES: u64 = 16 << 10;

/// All that a commit is about to do. On disk, its scope is a line of JSON ahead of the rest, so that
/// a reader of other tables need not parse the rest.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Intent {
    pub id: Uuid,
    pub user: UserName,
    /// The locations that are locked.
    pub scope: Vec<Location>,
    pub steps: Vec<Step>,
    pub changes: Vec<Change>,
    /// The directories that receive old data, and are removed when it expires.
    pub trash: Vec<Location>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    CreateDirectory(Location),
    /// Brings a staged file into a table.
    Publish(Move),
    /// Moves what a running query may be reading.
    Move(Move),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Move {
    pub from: Location,
    pub to: Location,
    /// Absent for a directory.
    pub version: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Still being written: nothing has moved.
    Draft,
    Undo,
    Redo,
}

impl Phase {
    fn extension(self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Undo => "undo",
            Self::Redo => "redo",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Journal {
    pub(super) files: Arc<dyn FileSystem>,
    pub locks: Location,
    pub(super) attempts: Location,
    pub(super) history: Location,
    pending: Location,
}

impl Journal {
    pub fn new(files: Arc<dyn FileSystem>, warehouse: &Location) -> Result<Self> {
        let top = warehouse.join(&format!("{RESERVED_PREFIX}journal"))?;
        Ok(Self {
            files,
            locks: top.join("locks")?,
            attempts: top.join("attempts")?,
            history: top.join("history")?,
            pending: top.join("pending")?,
        })
    }

    pub async fn create(&self) -> Result<()> {
        for directory in [&self.locks, &self.attempts, &self.history, &self.pending] {
            self.files.create_directory(directory).await?;
        }
        Ok(())
    }

    pub(super) fn location(&self, id: Uuid, phase: Phase) -> Result<Location> {
        self.pending.join(&format!("{id}.{}", phase.extension()))
    }

    /// Records the intent durably, in the phase [`Phase::Undo`].
    pub(super) async fn record(&self, intent: &Intent) -> Result<()> {
        let draft = self.location(intent.id, Phase::Draft)?;
        let lines = serde_json::to_string(&intent.scope)
            .and_then(|scope| Ok(format!("{scope}\n{}\n", serde_json::to_string(intent)?)))
            .map_err(|source| StorageError::Record { location: draft.clone(), source })?;
        self.files.write(&draft, lines.into()).await?;
        self.files.sync(&draft).await?;
        self.advance(intent.id, Phase::Draft, Phase::Undo).await
    }

    pub(super) async fn advance(&self, id: Uuid, from: Phase, to: Phase) -> Result<()> {
        self.files.rename(&self.location(id, from)?, &self.location(id, to)?).await?;
        self.files.sync(&self.pending).await
    }

    /// Ends an intent that has been wholly done or wholly undone.
    pub(super) async fn close(&self, intent: &Intent, phase: Phase) -> Result<()> {
        let record = self.location(intent.id, phase)?;
        if phase == Phase::Redo && intent.steps.iter().any(|step| matches!(step, Step::Move(_))) {
            self.files.rename(&record, &self.history.join(&format!("{}.json", intent.id))?).await?;
        } else {
            self.files.remove(&record).await?;
        }
        self.files.sync(&self.pending).await
    }

    pub(super) async fn phase(&self, id: Uuid) -> Result<Option<Phase>> {
        for phase in [Phase::Undo, Phase::Redo] {
            if self.files.entry(&self.location(id, phase)?).await?.is_some() {
                return Ok(Some(phase));
            }
        }
        Ok(None)
    }

    /// The commits that are under way or were interrupted, each with its scope.
    pub(super) async fn pending(&self) -> Result<Vec<(Uuid, Vec<Location>)>> {
        let mut pending = Vec::new();
        for Entry { location, .. } in self.pending_records().await? {
            let Some(id) = location.name().split('.').next().and_then(|id| id.parse().ok()) else { continue };
            let scope = match self.line(&location, 0, HEADER_BYTES).await {
                Err(StorageError::Record { .. }) => self.line(&location, 0, u64::MAX).await?,
                scope => scope?,
            };
            pending.extend(scope.map(|scope| (id, scope)));
        }
        Ok(pending)
    }

    async fn pending_records(&self) -> Result<Vec<Entry>> {
        let mut records = self.files.list(&self.pending).await?;
        records.retain(|record| {
            [Phase::Undo, Phase::Redo].iter().any(|phase| record.location.name().ends_with(phase.extension()))
        });
        Ok(records)
    }

    /// Gives `None` if the record has gone.
    pub(super) async fn read(&self, record: &Location) -> Result<Option<Intent>> {
        self.line(record, 1, u64::MAX).await
    }

    async fn line<T: DeserializeOwned>(
        &self,
        record: &Location,
        index: usize,
        limit: u64,
    ) -> Result<Option<T>> {
        let contents = match self.files.read(record, limit).await {
            Err(error) if error.is_not_found() => return Ok(None),
            contents => contents?,
        };
        let line = contents.split(|&byte| byte == b'\n').nth(index).unwrap_or_default();
        serde_json::from_slice(line)
            .map_err(|source| StorageError::Record { location: record.clone(), source })
    }

    /// Where the file that had this location and version is now, if commits have moved it.
    pub async fn find_moved(&self, location: &Location, version: Version) -> Result<Option<Location>> {
        let mut records = self.pending_records().await?;
        records.extend(self.files.list(&self.history).await?);
        records.retain(|record| record.version.modified >= version.modified);
        records.sort_by_key(|record| std::cmp::Reverse(record.version.modified));

        // The move is nearly always a recent one, so search backwards, and follow each find
        // forwards through the commits after it.
        let mut later: Vec<Intent> = Vec::new();
        for record in records {
            let Some(intent) = self.read(&record.location).await? else { continue };
            if let Some(first) = intent.destination(location, version) {
                let mut places = vec![first];
                for intent in later.iter().rev() {
                    places.extend(places.last().and_then(|place| intent.destination(place, version)));
                }
                for place in places.into_iter().rev() {
                    if self.files.entry(&place).await?.is_some_and(|entry| entry.version == version) {
                        return Ok(Some(place));
                    }
                }
            }
            later.push(intent);
        }
        Ok(None)
    }
}

impl Intent {
    fn destination(&self, location: &Location, version: Version) -> Option<Location> {
        self.steps.iter().find_map(|step| match step {
            Step::Move(moved) if moved.version.is_none_or(|moved| moved == version) => {
                moved.to.join(moved.from.path_to(location)?).ok()
            }
            _ => None,
        })
    }
}

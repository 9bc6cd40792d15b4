//! Planning a commit. Nothing that a reader can see changes here.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use skep_catalog::{Catalog, Change};

use super::Attempt;
use super::attempt::nearest_directory;
use super::execute::CONCURRENT_CALLS;
use super::journal::{Intent, Move, Step};
use super::locks::Held;
use crate::{Entry, EntryKind, Location, RESERVED_PREFIX, Result, StorageError};

/// What becomes of data that is dropped or overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Disposal {
    Trash,
    Purge,
}

/// Renames and catalog changes that [`finish`](Self::finish) makes together, in the order given.
/// Every location is put to the path policy. Dropping a commit before that changes nothing.
#[derive(Debug)]
pub struct Commit {
    attempt: Attempt,
    held: Held,
    intent: Intent,
    /// The names that each directory written to will hold.
    names: HashMap<Location, HashSet<String>>,
    /// Directories that exist, or will by this point of the plan.
    directories: HashSet<Location>,
    /// What the plan has moved away, and the directories above it.
    gone: HashSet<Location>,
    above_gone: HashSet<Location>,
    /// Where to put old data, by the directory that it comes from.
    bins: HashMap<(Location, Disposal), Location>,
}

impl Commit {
    pub(super) fn new(attempt: Attempt, scope: Vec<Location>, held: Held) -> Self {
        let (id, user) = (attempt.id, attempt.user.clone());
        let intent = Intent { id, user, scope, steps: Vec::new(), changes: Vec::new(), trash: Vec::new() };
        let (names, directories, gone, above_gone, bins) = Default::default();
        Self { attempt, held, intent, names, directories, gone, above_gone, bins }
    }

    pub fn change(&mut self, change: Change) {
        self.intent.changes.push(change);
    }

    /// Creates a directory and its parents, where they are missing.
    pub async fn create_directory(&mut self, directory: &Location) -> Result<()> {
        let directory = self.attempt.warehouse.policy().check_search(directory)?;
        self.ensure_directory(&directory).await
    }

    /// Moves files into a directory, which is created if need be. Each keeps its name, with Hive's
    /// `_copy_N` added if that is taken. The files are staged ones, or others on the same volume.
    pub async fn add_files(&mut self, directory: &Location, sources: &[Location]) -> Result<()> {
        let directory = self.attempt.warehouse.policy().check(directory)?;
        let files = self.attempt.files(&directory)?;
        self.ensure_directory(&directory).await?;
        let mut names = match self.names.remove(&directory) {
            Some(names) => names,
            None => {
                files.list(&directory).await?.iter().map(|entry| entry.location.name().to_owned()).collect()
            }
        };
        let mut sources = sources.to_vec();
        // Files are staged for their table, and one of its partitions may be on another volume.
        if let Some(first) = sources.first().filter(|first| self.attempt.has_staged(first))
            && !self.attempt.shares_volume(first, &directory).await?
        {
            for source in sources.iter_mut() {
                *source = self.attempt.stage_copy(source, &directory).await?;
            }
        }
        let lookups: Vec<_> = sources.iter().map(|source| files.entry(source)).collect();
        let entries: Vec<_> = stream::iter(lookups).buffered(CONCURRENT_CALLS).try_collect().await?;
        for (source, entry) in sources.iter().zip(entries) {
            let entry = entry.ok_or_else(|| StorageError::Vanished(source.clone()))?;
            let to = directory.join(&claim_name(&mut names, source.name()))?;
            if self.attempt.has_staged(source) {
                self.intent.steps.push(Step::Publish(movement(entry, to)));
            } else {
                self.attempt.warehouse.policy().check_replace(source)?;
                self.push_move(entry, to);
            }
        }
        self.names.insert(directory, names);
        Ok(())
    }

    /// Empties a directory, and creates it if it is missing. Other writers' staging directories stay.
    pub async fn clear(&mut self, directory: &Location, disposal: Disposal) -> Result<()> {
        let directory = self.attempt.warehouse.policy().check_replace(directory)?;
        if self.names.contains_key(&directory) {
            return Err(StorageError::WrittenTwice(directory));
        }
        self.ensure_directory(&directory).await?;
        let mut kept = HashSet::new();
        for entry in self.attempt.files(&directory)?.list(&directory).await? {
            let name = entry.location.name();
            if name.starts_with(RESERVED_PREFIX) || name.starts_with(".hive-staging") {
                kept.insert(name.to_owned());
            } else if self.directories.contains(&entry.location) {
                return Err(StorageError::WrittenTwice(directory));
            } else {
                self.retire(entry, disposal).await?;
            }
        }
        self.names.insert(directory, kept);
        Ok(())
    }

    /// Removes a file or directory, if it exists. Of a link, only the link goes.
    pub async fn remove(&mut self, location: &Location, disposal: Disposal) -> Result<()> {
        match self.movable(location).await? {
            Some(entry) => self.retire(entry, disposal).await,
            None => Ok(()),
        }
    }

    /// Removes for good a file that the commit delivers a copy of. If it has gone, another statement
    /// has taken it, and this one fails.
    pub async fn consume(&mut self, file: &Location) -> Result<()> {
        let entry = self.movable(file).await?.ok_or_else(|| StorageError::Vanished(file.clone()))?;
        self.retire(entry, Disposal::Purge).await
    }

    /// Renames a directory within its volume. `to` must be missing or empty; it is created even if
    /// `from` is missing.
    pub async fn rename(&mut self, from: &Location, to: &Location) -> Result<()> {
        let to = self.attempt.warehouse.policy().check_replace(to)?;
        if !self.is_gone(&to) && !self.attempt.files(&to)?.list(&to).await?.is_empty() {
            return Err(StorageError::Exists(to));
        }
        let Some(entry) = self.movable(from).await? else { return self.ensure_directory(&to).await };
        self.remove(&to, Disposal::Purge).await?;
        self.ensure_directory(&to.parent().unwrap_or_else(|| to.root())).await?;
        self.directories.insert(to.clone());
        self.push_move(entry, to);
        Ok(())
    }

    /// Makes the commit: on success all of it, and on any error but [`StorageError::Unsettled`]
    /// none. Once polled it runs to its end, even if this future is dropped.
    ///
    /// `catalog` is the session's view of the warehouse's catalog, temporary tables included.
    pub async fn finish(self, catalog: Arc<dyn Catalog>) -> Result<()> {
        let Self { mut attempt, held, intent, .. } = self;
        if !intent.steps.is_empty() {
            // The sweep finds a draft intent through the attempt's record.
            attempt.append("\n")?;
        }
        let warehouse = Arc::clone(&attempt.warehouse);
        let task = warehouse.tasks.spawn(async move {
            let outcome = attempt.warehouse.execute(&intent, &*catalog).await;
            drop(held);
            attempt.end().await;
            outcome
        });
        task.await.map_err(StorageError::Task)?
    }

    /// The entry at a location that may be moved away, unless it is missing or has been already.
    async fn movable(&self, location: &Location) -> Result<Option<Entry>> {
        let policy = self.attempt.warehouse.policy();
        policy.check_replace(location)?;
        let parent = policy.check_search(&location.parent().unwrap_or_else(|| location.root()))?;
        let location = parent.join(location.name())?;
        if self.is_gone(&location) { Ok(None) } else { self.attempt.files(&location)?.entry(&location).await }
    }

    fn is_gone(&self, location: &Location) -> bool {
        !self.gone.is_empty() && location.ancestors().any(|ancestor| self.gone.contains(&ancestor))
    }

    async fn ensure_directory(&mut self, directory: &Location) -> Result<()> {
        let files = self.attempt.files(directory)?;
        let mut missing = Vec::new();
        for ancestor in directory.ancestors() {
            if !self.directories.insert(ancestor.clone()) {
                break;
            }
            let entry = if self.is_gone(&ancestor) { None } else { files.entry(&ancestor).await? };
            match entry {
                Some(entry) if entry.kind == EntryKind::Directory => break,
                Some(_) => return Err(StorageError::NotADirectory(ancestor)),
                None => missing.push(ancestor),
            }
        }
        for directory in missing.into_iter().rev() {
            self.intent.steps.push(Step::CreateDirectory(directory));
        }
        Ok(())
    }

    fn push_move(&mut self, entry: Entry, to: Location) {
        for ancestor in entry.location.ancestors().skip(1) {
            if !self.above_gone.insert(ancestor) {
                break;
            }
        }
        self.directories.remove(&entry.location);
        self.gone.insert(entry.location.clone());
        self.intent.steps.push(Step::Move(movement(entry, to)));
    }

    async fn retire(&mut self, entry: Entry, disposal: Disposal) -> Result<()> {
        let parent = entry.location.parent().unwrap_or_else(|| entry.location.root());
        let key = (parent, disposal);
        let bin = match self.bins.get(&key) {
            Some(bin) => bin.clone(),
            None => {
                let bin = match disposal {
                    Disposal::Trash => self.trash_for(&key.0).await?,
                    Disposal::Purge => self.attempt.stage_near(&key.0).await?,
                };
                self.bins.entry(key).or_insert(bin).clone()
            }
        };
        // The bin mirrors the original path. That is taken if something below it went there first.
        let mirror = match self.above_gone.contains(&entry.location) {
            true => bin.join(&format!("step-{}", self.intent.steps.len()))?,
            false => bin,
        };
        let to = mirror.join(entry.location.path())?;
        self.push_move(entry, to);
        Ok(())
    }

    /// This commit's trash directory on the volume of `directory`.
    async fn trash_for(&mut self, directory: &Location) -> Result<Location> {
        let warehouse = &self.attempt.warehouse;
        let files = self.attempt.files(directory)?;
        let mut home = warehouse.location().clone();
        if !self.attempt.is_on_warehouse_volume(directory).await? {
            // Beside the table rather than in it, where a later drop or rename would carry it off.
            let table = self.intent.scope.iter().find(|table| table.contains(directory));
            let beside = table.filter(|table| !warehouse.policy().is_root(table)).and_then(Location::parent);
            home = nearest_directory(&*files, beside.as_ref().unwrap_or(directory)).await?;
            if !files.same_volume(&home, directory).await? {
                home = directory.clone();
            }
        }
        let trash = home.join(&format!("{RESERVED_PREFIX}trash/{}", self.intent.id))?;
        if !self.intent.trash.contains(&trash) {
            self.intent.trash.push(trash.clone());
        }
        Ok(trash)
    }
}

fn movement(entry: Entry, to: Location) -> Move {
    let version = (entry.kind != EntryKind::Directory).then_some(entry.version);
    Move { from: entry.location, to, version }
}

/// Takes `wanted` or, as Hive does, the first free name with `_copy_N` before the extension.
fn claim_name(taken: &mut HashSet<String>, wanted: &str) -> String {
    let (stem, extension) = wanted.split_at(wanted.rfind('.').unwrap_or(wanted.len()));
    let mut name = wanted.to_owned();
    let mut copy = 0_u64;
    while taken.contains(&name) {
        copy += 1;
        name = format!("{stem}_copy_{copy}{extension}");
    }
    taken.insert(name.clone());
    name
}

//! Carrying out an intent, and reversing it.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use skep_catalog::{Catalog, CatalogError};

use super::journal::{Intent, Move, Phase, Step};
use super::replay::Replay;
use crate::{Location, Result, StorageError, Warehouse};

/// File systems fold syncs that overlap into one write of their own journal.
pub(super) const CONCURRENT_CALLS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Committed,
    Undone,
}

impl Warehouse {
    /// The caller holds the intent's scope exclusively.
    pub(super) async fn execute(&self, intent: &Intent, catalog: &dyn Catalog) -> Result<()> {
        if intent.steps.is_empty() {
            return apply(intent, catalog).await;
        }
        let Err(cause) = self.move_files_then_apply(intent, catalog).await else {
            if let Err(error) = self.journal.close(intent, Phase::Redo).await {
                tracing::warn!(commit = %intent.id, %error, "the commit is made, but its record remains");
            }
            return Ok(());
        };
        let is_refusal =
            matches!(&cause, StorageError::Catalog(error) if !matches!(error, CatalogError::Backend { .. }));
        let outcome =
            if is_refusal { self.take_back(intent).await } else { self.settle(intent, catalog).await };
        match outcome {
            Ok(Outcome::Committed) => Ok(()),
            Ok(Outcome::Undone) => Err(cause),
            Err(error) => {
                tracing::error!(commit = %intent.id, %cause, %error, "could not settle a commit");
                Err(StorageError::Unsettled(Box::new(cause)))
            }
        }
    }

    async fn move_files_then_apply(&self, intent: &Intent, catalog: &dyn Catalog) -> Result<()> {
        let staged = intent.steps.iter().filter_map(|step| match step {
            Step::Publish(file) => Some(file.from.clone()),
            _ => None,
        });
        self.sync_all(intent, staged.collect()).await?;
        self.journal.record(intent).await?;

        let mut parents = HashSet::new();
        for step in &intent.steps {
            match step {
                Step::CreateDirectory(directory) => {
                    self.stores().file_system(&intent.user, directory)?.create_directory(directory).await?;
                }
                Step::Publish(Move { from, to, .. }) | Step::Move(Move { from, to, .. }) => {
                    let files = self.stores().file_system(&intent.user, from)?;
                    if let (Step::Move(_), Some(parent)) = (step, to.parent())
                        && parents.insert(parent.clone())
                    {
                        files.create_directory(&parent).await?;
                    }
                    files.rename(from, to).await?;
                }
            }
        }
        self.sync_all(intent, changed_directories(intent)).await?;

        self.journal.advance(intent.id, Phase::Undo, Phase::Redo).await?;
        apply(intent, catalog).await
    }

    /// Ends an intent that stopped part way, in the direction that its record gives.
    pub(super) async fn settle(&self, intent: &Intent, catalog: &dyn Catalog) -> Result<Outcome> {
        match self.journal.phase(intent.id).await? {
            None => Ok(Outcome::Undone),
            Some(Phase::Draft | Phase::Undo) => self.undo(intent).await,
            Some(Phase::Redo) => {
                let replay = Replay::plan(intent, catalog).await?;
                match replay.apply(catalog).await {
                    Ok(()) => {}
                    Err(error) if replay.can_be_undone() => {
                        // An error need not mean that nothing happened.
                        if Replay::plan(intent, catalog).await?.can_be_undone() {
                            tracing::warn!(commit = %intent.id, %error, "the catalog refused a commit");
                            return self.take_back(intent).await;
                        }
                    }
                    Err(error) if replay.is_essential() => return Err(error.into()),
                    Err(error) => tracing::warn!(commit = %intent.id, %error, "statistics were not updated"),
                }
                self.journal.close(intent, Phase::Redo).await?;
                Ok(Outcome::Committed)
            }
        }
    }

    /// Undoes an intent whose files have moved, but whose changes the catalog did not take.
    async fn take_back(&self, intent: &Intent) -> Result<Outcome> {
        self.journal.advance(intent.id, Phase::Redo, Phase::Undo).await?;
        self.undo(intent).await
    }

    /// Reverses the steps that were taken. It may itself be interrupted and repeated.
    async fn undo(&self, intent: &Intent) -> Result<Outcome> {
        for step in intent.steps.iter().rev() {
            match step {
                Step::CreateDirectory(directory) => {
                    self.stores().file_system(&intent.user, directory)?.remove_if_empty(directory).await?;
                }
                Step::Publish(moved) | Step::Move(moved) => self.move_back(intent, moved).await?,
            }
        }
        self.sync_all(intent, changed_directories(intent)).await?;
        self.empty_trash(intent).await?;
        self.journal.close(intent, Phase::Undo).await?;
        Ok(Outcome::Undone)
    }

    async fn move_back(&self, intent: &Intent, Move { from, to, version }: &Move) -> Result<()> {
        let files = self.stores().file_system(&intent.user, from)?;
        let Some(arrived) = files.entry(to).await? else { return Ok(()) };
        // Only this commit puts anything in its trash, so what is there must go back or be an error.
        let is_in_trash = intent.trash.iter().any(|trash| trash.contains(to));
        // Elsewhere the name may still, or again, belong to the file that was to be replaced.
        let is_another_file = version.is_some_and(|moved| moved != arrived.version);
        if !is_in_trash && (is_another_file || files.entry(from).await?.is_some()) {
            return Ok(());
        }
        if let Some(parent) = from.parent() {
            files.create_directory(&parent).await?;
        }
        files.rename(to, from).await
    }

    pub(super) async fn empty_trash(&self, intent: &Intent) -> Result<()> {
        for trash in &intent.trash {
            self.stores().file_system(&intent.user, trash)?.remove(trash).await?;
        }
        Ok(())
    }

    /// Passes over a directory that a later step has moved.
    async fn sync_all(&self, intent: &Intent, locations: HashSet<Location>) -> Result<()> {
        let syncs = stream::iter(locations).map(|location| async move {
            match self.stores().file_system(&intent.user, &location)?.sync(&location).await {
                Err(error) if error.is_not_found() => Ok(()),
                outcome => outcome,
            }
        });
        syncs.buffer_unordered(CONCURRENT_CALLS).try_collect().await
    }
}

async fn apply(intent: &Intent, catalog: &dyn Catalog) -> Result<()> {
    if !intent.changes.is_empty() {
        catalog.apply(&intent.changes).await?;
    }
    Ok(())
}

fn changed_directories(intent: &Intent) -> HashSet<Location> {
    let entries = intent.steps.iter().flat_map(|step| match step {
        Step::CreateDirectory(directory) => [Some(directory), None],
        Step::Publish(file) => [Some(&file.to), None],
        Step::Move(moved) => [Some(&moved.from), Some(&moved.to)],
    });
    entries.flatten().filter_map(Location::parent).collect()
}

//! Working out which of an interrupted commit's changes the catalog still lacks.

use skep_catalog::{Catalog, Change, Partition, Result, Statistics, Table, TableId};

use super::journal::Intent;

/// The changes that remain. The catalog is asked, rather than trusted to remember the commit, because
/// a Hive Metastore can neither remember one nor make several changes at once.
#[derive(Debug, Default)]
pub(super) struct Replay {
    remaining: Vec<Change>,
    /// Whether any change other than to statistics has been made, and whether any remains.
    begun: bool,
    essential: bool,
}

impl Replay {
    pub async fn plan(intent: &Intent, catalog: &dyn Catalog) -> Result<Self> {
        let state = State { intent, catalog };
        let mut replay = Self::default();
        // Tables that the remaining changes create or rename, so that the catalog cannot be asked yet.
        let mut awaited: Vec<&TableId> = Vec::new();
        for change in &intent.changes {
            if change.table().is_some_and(|table| awaited.contains(&table)) {
                replay.remaining.push(change.clone());
                continue;
            }
            match state.progress(change).await? {
                Progress::Made => replay.begun = true,
                Progress::Moot => {}
                Progress::Statistics(change) => replay.remaining.push(change),
                Progress::Lacking => {
                    if let Change::CreateTable(table) | Change::AlterTable { table, .. } = change {
                        awaited.push(&table.id);
                    }
                    replay.essential = true;
                    replay.remaining.push(change.clone());
                }
            }
        }
        Ok(replay)
    }

    pub async fn apply(&self, catalog: &dyn Catalog) -> Result<()> {
        if self.remaining.is_empty() { Ok(()) } else { catalog.apply(&self.remaining).await }
    }

    /// Whether the rows would be wrong without the remaining changes.
    pub fn is_essential(&self) -> bool {
        self.essential
    }

    /// Whether the catalog is as it was before the commit.
    pub fn can_be_undone(&self) -> bool {
        self.essential && !self.begun
    }
}

enum Progress {
    Made,
    Lacking,
    /// It concerns a temporary table, or says nothing about how far the commit came.
    Moot,
    /// A change that is safe to make whether or not the original was.
    Statistics(Change),
}

impl Progress {
    fn made_if(made: bool) -> Self {
        if made { Self::Made } else { Self::Lacking }
    }
}

struct State<'a> {
    intent: &'a Intent,
    catalog: &'a dyn Catalog,
}

impl State<'_> {
    async fn progress(&self, change: &Change) -> Result<Progress> {
        let table = match change.table() {
            Some(id) => self.table(id).await?,
            None => None,
        };
        Ok(match (change, table) {
            (Change::CreateDatabase(database), _) => {
                let found = self.catalog.database(&database.name).await?;
                Progress::made_if(found.is_some_and(|found| found.location == database.location))
            }
            (Change::AlterDatabase(database), _) => {
                Progress::made_if(self.catalog.database(&database.name).await?.as_ref() == Some(database))
            }
            (Change::DropDatabase(name), _) => {
                Progress::made_if(self.catalog.database(name).await?.is_none())
            }
            (Change::CreateTable(table) | Change::AlterTable { table, .. }, None) if table.temporary => {
                Progress::Moot
            }
            (Change::CreateTable(_), found) => Progress::made_if(found.is_some()),
            (Change::AlterTable { table, .. }, found) => {
                Progress::made_if(found.is_none_or(|found| found.version != table.version))
            }
            (Change::DropTable(_), found) => Progress::made_if(found.is_none()),
            (_, None) => Progress::Moot,
            (Change::AddPartitions { partitions, if_not_exists, .. }, Some(table)) => {
                let found = self.partitions(&table, partitions).await?;
                match found.len() == partitions.len() {
                    true if *if_not_exists => Progress::Moot,
                    made => Progress::made_if(made),
                }
            }
            (Change::AlterPartitions { partitions, .. }, Some(table)) => {
                let found = self.partitions(&table, partitions).await?;
                let is_found = |wanted: &Partition| found.iter().any(|found| found.storage == wanted.storage);
                if partitions.iter().all(is_found) {
                    Progress::Statistics(change.clone())
                } else {
                    Progress::Lacking
                }
            }
            (Change::DropPartitions { names, .. }, Some(table)) => {
                Progress::made_if(self.catalog.partitions_named(&table, names).await?.is_empty())
            }
            (Change::SetStatistics { .. }, Some(_)) => Progress::Statistics(change.clone()),
            // Adding twice would be wrong, so the totals become unknown.
            (Change::AddStatistics { table, partition, .. }, Some(_)) => {
                let (table, partition) = (table.clone(), partition.clone());
                Progress::Statistics(Change::AddStatistics {
                    table,
                    partition,
                    statistics: Statistics::default(),
                })
            }
        })
    }

    /// The table of this name, unless it is a namesake outside the commit's scope.
    async fn table(&self, id: &TableId) -> Result<Option<Table>> {
        let is_in_scope = |table: &Table| {
            table.is_view() || table.storage.location.parse().is_ok_and(|at| self.intent.scope.contains(&at))
        };
        Ok(self.catalog.table(id).await?.filter(is_in_scope))
    }

    async fn partitions(&self, table: &Table, wanted: &[Partition]) -> Result<Vec<Partition>> {
        let names: Vec<_> = wanted.iter().map(|partition| table.partition_name(&partition.values)).collect();
        self.catalog.partitions_named(table, &names).await
    }
}

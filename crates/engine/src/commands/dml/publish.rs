//! Turning new files into a table's rows: the part of a commit that concerns one table.

use std::collections::HashMap;
use std::sync::Arc;

use skep_catalog::{Catalog, Change, Partition, Statistics, StorageDescriptor, TableKind};
use skep_formats::Format;
use skep_storage::{Commit, Location};

use super::destination::Destination;
use super::settings::{is_on, overwrites_all_matching};
use super::write::{Deliveries, Delivery};
use crate::context::Context;
use crate::tables::{self, Folder, HiveTableProvider};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Append,
    Overwrite,
    /// `IF NOT EXISTS`: a partition that exists is left alone.
    OverwriteIfNew,
    /// The same commit creates the table.
    Create,
}

pub(super) struct Publication {
    pub destination: Destination,
    pub mode: Mode,
    /// The format of the new files.
    pub format: Format,
    /// The tables that the new rows were computed from.
    pub sources: Vec<Arc<HiveTableProvider>>,
}

impl Publication {
    /// Adds the files, and the partitions and statistics that go with them, to a commit that has the
    /// table locked.
    pub async fn publish(
        mut self,
        context: &Context,
        commit: &mut Commit,
        mut deliveries: Deliveries,
    ) -> Result<()> {
        // A table or partition that is named is created or emptied even if no rows come.
        if let Some(values) = self.destination.single() {
            deliveries.entry(values).or_default();
        }
        let mut existing = self.existing(context, &deliveries).await?;
        if self.mode == Mode::Overwrite {
            self.refuse_lost_update(context, &deliveries, &existing).await?;
        }

        if matches!(self.mode, Mode::Overwrite | Mode::OverwriteIfNew) {
            self.destination.require_no_table_inside(context).await?;
        }

        let (mut added, mut altered) = (Vec::new(), Vec::new());
        for (values, delivery) in deliveries {
            match existing.remove(&values) {
                Some(_) if self.mode == Mode::OverwriteIfNew => {}
                Some(partition) if self.mode == Mode::Overwrite => {
                    altered.push(self.replace(commit, partition, delivery).await?);
                }
                Some(partition) => self.append(context, commit, &partition, delivery).await?,
                None => added.push(self.create(commit, values, delivery).await?),
            }
        }
        self.drop_partitions(commit, existing.into_values()).await?;

        let table = self.destination.table.id.clone();
        if !self.destination.table.is_partitioned() {
            if let Some(Partition { statistics, .. }) = altered.pop().or(added.pop()) {
                commit.change(Change::SetStatistics { table, partition: None, statistics });
            }
            return Ok(());
        }
        if !altered.is_empty() {
            commit.change(Change::AlterPartitions { table: table.clone(), partitions: altered });
        }
        if !added.is_empty() {
            // Another INSERT of the same statement may add them too.
            commit.change(Change::AddPartitions { table, partitions: added, if_not_exists: true });
        }
        Ok(())
    }

    /// The partitions that get files, and those that are to be dropped for getting none.
    async fn existing(
        &mut self,
        context: &Context,
        deliveries: &Deliveries,
    ) -> Result<HashMap<Vec<String>, Partition>> {
        if self.mode == Mode::Create {
            return Ok(HashMap::new());
        }
        self.destination.refresh(context).await?;
        let table = &self.destination.table;
        let partitions = if !table.is_partitioned() {
            vec![Folder::whole(table)]
        } else if self.mode == Mode::Overwrite && overwrites_all_matching(context.settings(), table) {
            self.destination.matching(context).await?
        } else {
            let names: Vec<_> = deliveries.keys().map(|values| table.partition_name(values)).collect();
            context.catalog().partitions_named(table, &names).await?
        };
        Ok(partitions.into_iter().map(|partition| (partition.values.clone(), partition)).collect())
    }

    /// Overwriting rows with others computed from them would erase what was written meanwhile.
    async fn refuse_lost_update(
        &self,
        context: &Context,
        deliveries: &Deliveries,
        existing: &HashMap<Vec<String>, Partition>,
    ) -> Result<()> {
        let id = &self.destination.table.id;
        let is_replaced =
            |values: &[String]| deliveries.contains_key(values) || existing.contains_key(values);
        for source in self.sources.iter().filter(|source| source.table().id == *id) {
            if source.is_outdated(context.state()?, &is_replaced).await? {
                return Err(skep_catalog::CatalogError::TableChanged(id.clone()).into());
            }
        }
        Ok(())
    }

    async fn append(
        &self,
        context: &Context,
        commit: &mut Commit,
        partition: &Partition,
        delivery: Delivery,
    ) -> Result<()> {
        let table = &self.destination.table;
        let directory: Location = partition.storage.location.parse()?;
        let name = self.destination.partition_name(&partition.values);
        let subject = || {
            name.as_ref()
                .map_or(format!("Table {}", table.id), |name| format!("Partition {name} of {}", table.id))
        };
        if tables::format(table, &partition.storage)? != self.format {
            return Err(Error::Invalid(format!(
                "{} is stored in another format than its table. Name it in the PARTITION clause, or overwrite it",
                subject()
            )));
        }
        if is_on(table, "immutable")
            && !context.warehouse().data_files(context.user(), &directory).await?.is_empty()
        {
            return Err(Error::Invalid(format!(
                "{} is immutable and has rows. Overwrite it instead",
                subject()
            )));
        }
        commit.add_files(&directory, &delivery.files).await?;
        commit.change(Change::AddStatistics {
            table: table.id.clone(),
            partition: name,
            statistics: delivery.statistics,
        });
        Ok(())
    }

    /// The partition stays where it is, and takes the table's present format.
    async fn replace(
        &self,
        commit: &mut Commit,
        partition: Partition,
        delivery: Delivery,
    ) -> Result<Partition> {
        let location = partition.storage.location.clone();
        let statistics = self.fill(commit, &location.parse()?, delivery).await?;
        let storage = StorageDescriptor { location, ..self.destination.table.storage.clone() };
        Ok(Partition { storage, statistics, ..partition })
    }

    async fn create(
        &self,
        commit: &mut Commit,
        values: Vec<String>,
        delivery: Delivery,
    ) -> Result<Partition> {
        let Destination { table, location, .. } = &self.destination;
        let directory = location.join(&table.partition_name(&values))?;
        let statistics = self.fill(commit, &directory, delivery).await?;
        Ok(Partition { statistics, ..table.new_partition(values, directory.to_string()) })
    }

    /// An overwrite also clears files that the catalog does not know, such as a dropped partition's.
    async fn fill(
        &self,
        commit: &mut Commit,
        directory: &Location,
        delivery: Delivery,
    ) -> Result<Statistics> {
        if matches!(self.mode, Mode::Overwrite | Mode::OverwriteIfNew) {
            commit.clear(directory, self.destination.disposal()).await?;
        }
        commit.add_files(directory, &delivery.files).await?;
        Ok(delivery.statistics)
    }

    async fn drop_partitions(
        &self,
        commit: &mut Commit,
        partitions: impl Iterator<Item = Partition>,
    ) -> Result<()> {
        let Destination { table, location, .. } = &self.destination;
        let mut names = Vec::new();
        for partition in partitions {
            let directory = partition.storage.location.parse()?;
            if table.kind == TableKind::Managed || location.contains(&directory) {
                commit.remove(&directory, self.destination.disposal()).await?;
            }
            names.push(table.partition_name(&partition.values));
        }
        if !names.is_empty() {
            commit.change(Change::DropPartitions { table: table.id.clone(), names });
        }
        Ok(())
    }
}

//! Databases, tables, partitions and statistics, behind one trait.
//!
//! The model follows the Hive Metastore's, with types and locations as text. A [`Catalog`] is read
//! through its look-up methods and written only through [`Catalog::apply`], whose [`Change`]s can be
//! serialized, so that a commit can record what it is about to do.

mod catalog;
mod error;
mod filter;
mod model;
pub mod partition_name;
mod statistics;

pub use catalog::{Catalog, Change};
pub use error::{CatalogError, Result};
pub use filter::{Comparison, KeyKind, KeyValue, PartitionFilter};
pub use model::{
    Buckets, Column, DEFAULT_DATABASE, Database, Partition, Properties, SerDe, SortColumn, StorageDescriptor,
    Table, TableId, TableKind, TableSummary, View, now,
};
pub use partition_name::DEFAULT_PARTITION;
pub use statistics::{ColumnStatistics, Statistics};

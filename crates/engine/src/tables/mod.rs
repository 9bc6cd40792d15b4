//! Catalog tables as DataFusion reads them.
//!
//! A query is planned over one [`provider`] for each table. Once it is optimized, [`list_files`] takes
//! one consistent listing of all its tables, pruning partitions first, and each scan reads that.

mod definition;
mod estimates;
pub(crate) mod jdbc;
mod listing;
mod provider;
mod pruning;

pub(crate) use self::definition::{
    bucketing_version, data_schema, format, location, partition_fields, partition_values, refuse_new_rows,
    refuse_table_formats, schema,
};
pub(crate) use self::listing::{Folder, list_files, list_folders, providers};
pub(crate) use self::provider::{HiveTableProvider, provider};

//! Parquet, read by DataFusion's own reader under Hive's rules for names and types.

mod adapter;
mod footer;
mod opener;
mod writer;

pub(crate) use self::footer::{columns, statistics};
pub(crate) use self::opener::ParquetOpener;
pub(crate) use self::writer::ParquetEncoder;

/// The footer key under which Hive notes the zone that it converted timestamps from.
const WRITER_ZONE: &str = "writer.time.zone";

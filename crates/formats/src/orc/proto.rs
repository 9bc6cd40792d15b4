//! The parts of ORC's Protocol Buffers messages that skep uses, with the field numbers of the format.

use prost::{Enumeration, Message};

/// Ends the file, before a last byte that gives its length. Never compressed.
#[derive(Clone, Message)]
pub(super) struct PostScript {
    #[prost(uint64, tag = "1")]
    pub footer_length: u64,
    #[prost(uint32, optional, tag = "2")]
    pub compression: Option<u32>,
    #[prost(uint64, optional, tag = "3")]
    pub compression_block_size: Option<u64>,
    #[prost(uint32, repeated, tag = "4")]
    pub version: Vec<u32>,
    #[prost(uint64, tag = "5")]
    pub metadata_length: u64,
    #[prost(uint32, tag = "6")]
    pub writer_version: u32,
    #[prost(string, tag = "8000")]
    pub magic: String,
}

#[derive(Clone, Message)]
pub(super) struct Footer {
    #[prost(uint64, tag = "1")]
    pub header_length: u64,
    #[prost(uint64, tag = "2")]
    pub content_length: u64,
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<StripeInformation>,
    #[prost(message, repeated, tag = "4")]
    pub types: Vec<Type>,
    #[prost(uint64, optional, tag = "6")]
    pub number_of_rows: Option<u64>,
    #[prost(message, repeated, tag = "7")]
    pub statistics: Vec<ColumnStatistics>,
    #[prost(uint32, tag = "8")]
    pub row_index_stride: u32,
    #[prost(uint32, tag = "9")]
    pub writer: u32,
    #[prost(bytes, optional, tag = "10")]
    pub encryption: Option<Vec<u8>>,
    #[prost(uint32, tag = "11")]
    pub calendar: u32,
    #[prost(string, tag = "12")]
    pub software_version: String,
}

#[derive(Clone, Message)]
pub(super) struct StripeInformation {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    #[prost(uint64, optional, tag = "2")]
    pub index_length: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub data_length: Option<u64>,
    #[prost(uint64, tag = "4")]
    pub footer_length: u64,
    #[prost(uint64, tag = "5")]
    pub number_of_rows: u64,
}

/// One node of the schema. The nodes are listed in pre-order, and a column's number is its place there.
#[derive(Clone, Message)]
pub(super) struct Type {
    #[prost(enumeration = "TypeKind", optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, repeated, tag = "2")]
    pub subtypes: Vec<u32>,
    #[prost(string, repeated, tag = "3")]
    pub field_names: Vec<String>,
    #[prost(uint32, optional, tag = "4")]
    pub maximum_length: Option<u32>,
    #[prost(uint32, optional, tag = "5")]
    pub precision: Option<u32>,
    #[prost(uint32, optional, tag = "6")]
    pub scale: Option<u32>,
}

#[derive(Clone, Message)]
pub(super) struct Metadata {
    #[prost(message, repeated, tag = "1")]
    pub stripes: Vec<StripeStatistics>,
}

#[derive(Clone, Message)]
pub(super) struct StripeStatistics {
    #[prost(message, repeated, tag = "1")]
    pub columns: Vec<ColumnStatistics>,
}

#[derive(Clone, Message)]
pub(super) struct StripeFooter {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<Stream>,
    #[prost(message, repeated, tag = "2")]
    pub columns: Vec<ColumnEncoding>,
    #[prost(string, optional, tag = "3")]
    pub writer_timezone: Option<String>,
}

#[derive(Clone, Message)]
pub(super) struct Stream {
    #[prost(enumeration = "StreamKind", optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, optional, tag = "2")]
    pub column: Option<u32>,
    #[prost(uint64, optional, tag = "3")]
    pub length: Option<u64>,
}

#[derive(Clone, Message)]
pub(super) struct ColumnEncoding {
    #[prost(enumeration = "EncodingKind", optional, tag = "1")]
    pub kind: Option<i32>,
    #[prost(uint32, optional, tag = "2")]
    pub dictionary_size: Option<u32>,
}

#[derive(Clone, Message)]
pub(super) struct RowIndex {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<RowIndexEntry>,
}

/// Where a group of rows starts in each of a column's streams.
#[derive(Clone, Message)]
pub(super) struct RowIndexEntry {
    #[prost(uint64, repeated, tag = "1")]
    pub positions: Vec<u64>,
    #[prost(message, optional, tag = "2")]
    pub statistics: Option<ColumnStatistics>,
}

#[derive(Clone, Message)]
pub(super) struct ColumnStatistics {
    #[prost(uint64, optional, tag = "1")]
    pub number_of_values: Option<u64>,
    #[prost(message, optional, tag = "2")]
    pub integers: Option<IntegerStatistics>,
    #[prost(message, optional, tag = "3")]
    pub doubles: Option<DoubleStatistics>,
    #[prost(message, optional, tag = "4")]
    pub strings: Option<StringStatistics>,
    #[prost(message, optional, tag = "5")]
    pub booleans: Option<BucketStatistics>,
    #[prost(message, optional, tag = "6")]
    pub decimals: Option<StringStatistics>,
    #[prost(message, optional, tag = "7")]
    pub dates: Option<IntegerStatistics>,
    #[prost(message, optional, tag = "9")]
    pub timestamps: Option<TimestampStatistics>,
    #[prost(bool, optional, tag = "10")]
    pub has_null: Option<bool>,
}

#[derive(Clone, Message)]
pub(super) struct IntegerStatistics {
    #[prost(sint64, optional, tag = "1")]
    pub minimum: Option<i64>,
    #[prost(sint64, optional, tag = "2")]
    pub maximum: Option<i64>,
}

#[derive(Clone, Message)]
pub(super) struct DoubleStatistics {
    #[prost(double, optional, tag = "1")]
    pub minimum: Option<f64>,
    #[prost(double, optional, tag = "2")]
    pub maximum: Option<f64>,
    #[prost(double, optional, tag = "3")]
    pub sum: Option<f64>,
}

/// Also the statistics of decimals, which are given as text.
#[derive(Clone, Message)]
pub(super) struct StringStatistics {
    #[prost(bytes, optional, tag = "1")]
    pub minimum: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = "2")]
    pub maximum: Option<Vec<u8>>,
}

#[derive(Clone, Message)]
pub(super) struct BucketStatistics {
    #[prost(uint64, repeated, tag = "1")]
    pub true_count: Vec<u64>,
}

/// The wall clock in milliseconds, whatever the writer's zone.
#[derive(Clone, Message)]
pub(super) struct TimestampStatistics {
    #[prost(sint64, optional, tag = "3")]
    pub minimum_utc: Option<i64>,
    #[prost(sint64, optional, tag = "4")]
    pub maximum_utc: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Enumeration)]
#[repr(i32)]
pub(super) enum TypeKind {
    Boolean = 0,
    Byte = 1,
    Short = 2,
    Int = 3,
    Long = 4,
    Float = 5,
    Double = 6,
    String = 7,
    Binary = 8,
    Timestamp = 9,
    List = 10,
    Map = 11,
    Struct = 12,
    Union = 13,
    Decimal = 14,
    Date = 15,
    Varchar = 16,
    Char = 17,
    TimestampInstant = 18,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Enumeration)]
#[repr(i32)]
pub(super) enum StreamKind {
    Present = 0,
    Data = 1,
    Length = 2,
    DictionaryData = 3,
    DictionaryCount = 4,
    Secondary = 5,
    RowIndex = 6,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Enumeration)]
#[repr(i32)]
pub(super) enum EncodingKind {
    Direct = 0,
    Dictionary = 1,
    DirectV2 = 2,
    DictionaryV2 = 3,
}

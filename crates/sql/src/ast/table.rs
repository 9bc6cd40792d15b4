//! The clauses that describe a table's columns and files.

use super::Properties;
use crate::HiveType;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnDefinition {
    pub name: String,
    pub data_type: HiveType,
    pub comment: Option<String>,
}

/// `PARTITIONED BY (..)`
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Partitioning {
    /// Hive's form: further columns, with their types. Empty when the clause is absent.
    Columns(Vec<ColumnDefinition>),
    /// Spark's form: names of columns of the table or of its query.
    Names(Vec<String>),
}

/// `CLUSTERED BY (..) [SORTED BY (..)] INTO count BUCKETS`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Buckets {
    pub columns: Vec<String>,
    pub sorted_by: Vec<SortColumn>,
    pub count: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SortColumn {
    pub name: String,
    pub ascending: bool,
}

/// `[ROW FORMAT ..] [STORED AS ..]`, or `USING ..`. The default is a statement with none of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StorageFormat {
    pub row_format: Option<RowFormat>,
    pub file_format: Option<FileFormat>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RowFormat {
    Delimited(Delimiters),
    /// `SERDE 'class' [WITH SERDEPROPERTIES (..)]`
    Serde {
        class: String,
        properties: Properties,
    },
}

/// The parts of `ROW FORMAT DELIMITED`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Delimiters {
    pub fields: Option<String>,
    pub escape: Option<String>,
    pub collection_items: Option<String>,
    pub map_keys: Option<String>,
    pub lines: Option<String>,
    pub null: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FileFormat {
    /// `STORED AS name`, in lower case.
    Named(String),
    /// `STORED AS INPUTFORMAT 'class' OUTPUTFORMAT 'class'`
    Classes { input: String, output: String },
    /// Spark's `USING provider [OPTIONS (..)]`; the provider is in lower case.
    Using { provider: String, options: Properties },
}

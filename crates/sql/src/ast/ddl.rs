//! Statements that change the catalog.

use super::{
    Buckets, ColumnDefinition, FileFormat, PartitionCondition, PartitionSpec, Partitioning, Principal,
    Properties, Query, StorageFormat, TableName,
};
use crate::HiveType;

#[derive(Debug, Clone, PartialEq)]
pub enum Ddl {
    CreateDatabase(CreateDatabase),
    AlterDatabase(AlterDatabase),
    DropDatabase(DropDatabase),
    CreateTable(Box<CreateTable>),
    AlterTable(AlterTable),
    DropTable(DropTable),
    CreateView(CreateView),
    /// `CREATE [OR REPLACE] TEMPORARY VIEW name [(columns)] USING ..`, which has a table's clauses.
    CreateViewUsing {
        table: Box<CreateTable>,
        or_replace: bool,
    },
    AlterView(AlterView),
    DropView(DropView),
    Repair(Repair),
    /// `REFRESH [TABLE] name`
    Refresh(TableName),
    /// `CACHE [LAZY] TABLE name`. With `AS query` it is parsed as a temporary view.
    Cache(TableName),
    /// `UNCACHE TABLE [IF EXISTS] name`
    Uncache {
        table: TableName,
        if_exists: bool,
    },
    /// `CLEAR CACHE`
    ClearCache,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CreateDatabase {
    pub name: String,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub properties: Properties,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AlterDatabase {
    pub name: String,
    pub change: DatabaseChange,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DatabaseChange {
    SetProperties(Properties),
    UnsetProperties(Vec<String>),
    SetLocation(String),
    SetOwner(Principal),
    /// `COMMENT ON DATABASE name IS 'text' | NULL`
    SetComment(Option<String>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DropDatabase {
    pub name: String,
    pub if_exists: bool,
    pub cascade: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateTable {
    pub name: TableName,
    pub if_not_exists: bool,
    pub external: bool,
    pub temporary: bool,
    pub source: TableSource,
    pub comment: Option<String>,
    pub partitioning: Partitioning,
    pub buckets: Option<Buckets>,
    pub format: StorageFormat,
    pub location: Option<String>,
    pub properties: Properties,
}

/// Where a new table gets its columns.
#[derive(Debug, Clone, PartialEq)]
pub enum TableSource {
    /// Empty when the statement lists none, as for an Avro table with a schema property.
    Columns(Vec<ColumnDefinition>),
    Like(TableName),
    Query(Query),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AlterTable {
    pub name: TableName,
    /// `ALTER TABLE name PARTITION (..) change`. Empty when the change is to the table.
    pub partition: PartitionSpec,
    pub change: TableChange,
}

/// `cascade` carries a change of columns into the existing partitions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TableChange {
    Rename(TableName),
    AddColumns {
        columns: Vec<ColumnDefinition>,
        cascade: bool,
    },
    ReplaceColumns {
        columns: Vec<ColumnDefinition>,
        cascade: bool,
    },
    /// Hive's CHANGE COLUMN, and Spark's ALTER COLUMN and RENAME COLUMN.
    ChangeColumn(ChangeColumn),
    /// Also `COMMENT ON TABLE`, as the property `comment`.
    SetProperties(Properties),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    /// `SET SERDE 'class' [WITH SERDEPROPERTIES (..)]`, or `SET SERDEPROPERTIES (..)` with no class.
    SetSerde {
        class: Option<String>,
        properties: Properties,
    },
    UnsetSerdeProperties(Vec<String>),
    SetLocation(String),
    /// `SET FILEFORMAT format [SERDE 'class']`
    SetFileFormat {
        format: FileFormat,
        serde: Option<String>,
    },
    SetOwner(Principal),
    /// `CLUSTERED BY ..`, or `NOT CLUSTERED` for `None`.
    SetBuckets(Option<Buckets>),
    AddPartitions {
        partitions: Vec<NewPartition>,
        if_not_exists: bool,
    },
    /// A partition is dropped if it meets every condition of one of the `partitions`.
    DropPartitions {
        partitions: Vec<Vec<PartitionCondition>>,
        if_exists: bool,
        purge: bool,
    },
    /// `PARTITION (..) RENAME TO PARTITION (..)`
    RenamePartition(PartitionSpec),
}

/// What is `None` stays as it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangeColumn {
    pub name: String,
    pub new_name: Option<String>,
    pub data_type: Option<HiveType>,
    pub comment: Option<String>,
    pub position: Option<ColumnPosition>,
    pub cascade: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ColumnPosition {
    First,
    After(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewPartition {
    pub spec: PartitionSpec,
    pub location: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DropTable {
    pub name: TableName,
    pub if_exists: bool,
    pub purge: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateView {
    pub name: TableName,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub temporary: bool,
    /// Empty when the query names the columns.
    pub columns: Vec<ViewColumn>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub definition: ViewDefinition,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ViewColumn {
    pub name: String,
    pub comment: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ViewDefinition {
    pub query: Query,
    /// The query as it was written, which is what the catalog keeps.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AlterView {
    pub name: TableName,
    pub change: ViewChange,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ViewChange {
    Rename(TableName),
    Redefine(ViewDefinition),
    SetProperties(Properties),
    UnsetProperties { keys: Vec<String>, if_exists: bool },
    SetOwner(Principal),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DropView {
    pub name: TableName,
    pub if_exists: bool,
}

/// `MSCK [REPAIR] TABLE name [ADD | DROP | SYNC PARTITIONS]` and `ALTER TABLE name RECOVER PARTITIONS`.
/// With neither flag set (MSCK without REPAIR), the differences are only reported.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repair {
    pub table: TableName,
    pub add: bool,
    pub drop: bool,
}

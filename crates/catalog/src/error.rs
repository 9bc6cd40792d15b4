//! Why a catalog call failed.

use crate::TableId;

pub type Result<T, E = CatalogError> = std::result::Result<T, E>;

/// The message for a missing table carries Hive's words, because PyHive looks for them.
#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("Database '{0}' not found. SHOW DATABASES lists those that exist.")]
    DatabaseNotFound(String),
    #[error("Database '{0}' already exists. Choose another name, or add IF NOT EXISTS.")]
    DatabaseExists(String),
    #[error("Database '{0}' is not empty. Drop its tables first, or add CASCADE.")]
    DatabaseNotEmpty(String),
    #[error("SemanticException: Table not found {0}. SHOW TABLES lists those that exist.")]
    TableNotFound(TableId),
    #[error("Table or view {0} already exists. Choose another name, drop it, or add IF NOT EXISTS.")]
    TableExists(TableId),
    #[error("Table {0} was changed by another statement meanwhile. Run this one again.")]
    TableChanged(TableId),
    #[error("Table {table} has no partition {name}. SHOW PARTITIONS lists those that exist.")]
    PartitionNotFound { table: TableId, name: String },
    #[error("Table {table} already has the partition {name}.")]
    PartitionExists { table: TableId, name: String },
    #[error("Table {table} cannot have the partition {name}: {reason}.")]
    InvalidPartition { table: TableId, name: String, reason: String },
    #[error("Role '{0}' not found. SHOW ROLES lists those that exist.")]
    RoleNotFound(String),
    #[error("Role '{0}' already exists.")]
    RoleExists(String),
    #[error("The catalog URL must start with sqlite: or postgres:, not '{0}:'.")]
    UnknownScheme(String),
    #[error("The catalog has schema version {found}, and this skep knows only {known}. Upgrade skep.")]
    NewerSchema { found: i64, known: i64 },
    #[error("The catalog failed to {action}: {source}")]
    Backend { action: &'static str, source: Box<dyn std::error::Error + Send + Sync> },
}

impl CatalogError {
    /// Spark's name for the error, and its SQLSTATE.
    pub fn class_and_sqlstate(&self) -> (&'static str, &'static str) {
        match self {
            Self::DatabaseNotFound(_) => ("SCHEMA_NOT_FOUND", "42704"),
            Self::DatabaseExists(_) => ("SCHEMA_ALREADY_EXISTS", "42P06"),
            Self::DatabaseNotEmpty(_) => ("SCHEMA_NOT_EMPTY", "2BP01"),
            Self::TableNotFound(_) => ("TABLE_OR_VIEW_NOT_FOUND", "42P01"),
            Self::TableExists(_) => ("TABLE_OR_VIEW_ALREADY_EXISTS", "42P07"),
            Self::TableChanged(_) => ("CONCURRENT_CHANGE", "40001"),
            Self::PartitionNotFound { .. } => ("PARTITIONS_NOT_FOUND", "428FT"),
            Self::PartitionExists { .. } => ("PARTITIONS_ALREADY_EXIST", "428FT"),
            Self::InvalidPartition { .. } => ("INVALID_PARTITION_VALUE", "42846"),
            Self::RoleNotFound(_) => ("ROLE_NOT_FOUND", "42704"),
            Self::RoleExists(_) => ("ROLE_ALREADY_EXISTS", "42710"),
            Self::UnknownScheme(_) | Self::NewerSchema { .. } | Self::Backend { .. } => {
                ("CATALOG_FAILURE", "58000")
            }
        }
    }
}

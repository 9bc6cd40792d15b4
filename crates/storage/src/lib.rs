//! Object stores, the path policy and the atomic commit.
//!
//! A path that a statement names becomes a [`Location`] through the [`PathPolicy`]. [`Stores`] gives
//! a user's view of the file system behind it. The [`Warehouse`] ties both to a catalog:
//!
//! - a reader looks up partitions and lists [`DataFile`]s within [`Warehouse::read`]. It
//!   then reads each file through [`pinned`], which follows a file that a later commit has moved;
//! - a writer starts an [`Attempt`], writes into its staging directories, and turns it into a
//!   [`Commit`] that moves files and changes the catalog, all or nothing.

mod commit;
mod error;
mod listing;
mod location;
mod passing;
mod policy;
mod recycled;
mod stores;
mod warehouse;

pub use commit::{Attempt, Commit, Disposal, Purpose};
pub use error::{Result, StorageError};
pub use listing::{DataFile, is_hidden, is_reserved};
pub use location::Location;
pub use passing::is_passing;
pub use policy::PathPolicy;
pub use recycled::recycled;
pub use stores::{
    Entry, EntryKind, FileSystem, HdfsOptions, KerberosLogin, Ownership, Rehearsal, StoreClients, Stores,
    Version, cache_key, may_be_longer, pinned,
};
pub use warehouse::{Warehouse, WarehouseOptions};

/// Starts the name of every directory that skep keeps for itself.
const RESERVED_PREFIX: &str = ".skep-";

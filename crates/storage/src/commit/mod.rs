//! The commit that every write goes through. `docs/writes.md` describes its files.
//!
//! 1. An [`Attempt`] stages files in a hidden directory.
//! 2. A [`Commit`] locks the tables concerned, and plans renames and catalog changes.
//! 3. The plan is recorded as an `.undo` intent, and the renames are made.
//! 4. The intent becomes a `.redo` one, and the catalog is changed.
//! 5. The intent is removed, or kept as history if it tells where old files went.
//!
//! Whoever takes a lock and finds an intent under it knows that its writer stopped, and settles it
//! first: an `.undo` intent by reversing the renames, a `.redo` intent by completing the catalog.

mod attempt;
mod execute;
mod journal;
mod locks;
mod plan;
mod recovery;
mod replay;
#[cfg(test)]
mod tests;

pub use attempt::Attempt;
pub(crate) use journal::Journal;
pub(crate) use locks::Locks;
pub use plan::{Commit, Disposal};
pub use recovery::ReadLock;

//! Executors, and the distribution of plans over them.

mod runtime;

pub use runtime::{Runtime, RuntimeConfig, Scope};

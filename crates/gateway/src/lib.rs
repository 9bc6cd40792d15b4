//! The network protocols, as thin adapters over the engine.

pub mod discovery;
pub mod hiveserver2;
pub mod monitoring;

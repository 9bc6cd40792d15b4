//! The network protocols, as thin adapters over the engine.

pub mod monitoring;

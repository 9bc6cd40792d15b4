//! The network protocols, as thin adapters over the engine.

pub mod discovery;
pub mod flight_sql;
pub mod hiveserver2;
mod jdbc;
pub mod monitoring;

//! The network protocols, as thin adapters over the engine.

pub mod discovery;
pub mod flight_sql;
pub mod hiveserver2;
mod jdbc;
pub mod monitoring;
pub mod web;

use std::time::Duration;

/// How long a client may hold on to something without using it.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For a new connection to log in.
    pub login: Duration,
    /// For a session that has no call and no running statement.
    pub idle_session: Duration,
}

/// The innermost error of a client library, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

//! Tables in PostgreSQL, MySQL and MariaDB, named by the options of Spark's `USING jdbc`. No JDBC driver
//! is involved: the connections are sqlx's.
//!
//! A [`Source`] is a table's options, checked against the allow-list. Each use asks the database for the
//! table's present columns, and matches the declared ones to them by name. [`Source::scan`] then reads ranges
//! of a key on several connections, and [`Source::export`] writes in one transaction. Values travel as text.

mod address;
mod columns;
mod connection;
mod decode;
mod dialect;
mod encode;
mod error;
mod export;
mod filters;
mod login;
mod options;
mod ranges;
mod scan;
mod source;

pub use address::Endpoint;
pub use error::{JdbcError, Result};
pub use export::{Export, ExportMode};
pub use options::{Properties, alter_options};
pub use source::{Source, is_provider};

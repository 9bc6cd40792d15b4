//! HiveQL text to statements.
//!
//! A script is cut up by [`split_statements`], `${..}` variables are filled in by [`substitute`],
//! and [`parse`] turns one statement into a [`Statement`]. Queries and expressions are read by
//! sqlparser under our dialect; Hive's own statements are read here. Nothing in this crate knows
//! about DataFusion or the catalog.

mod ast;
mod error;
mod types;

pub use ast::*;
pub use error::{Position, Result, SqlError};
pub use types::{HiveType, StructField};

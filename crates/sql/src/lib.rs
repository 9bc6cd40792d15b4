//! HiveQL text to statements.
//!
//! A script is cut up by [`split_statements`], `${..}` variables are filled in by [`substitute`],
//! and [`parse`] turns one statement into a [`Statement`]. Hive's own statements are read in
//! `parser`; queries and expressions are read by sqlparser under the dialect in [`query`]. Nothing
//! in this crate knows about DataFusion or the catalog.

mod ast;
mod error;
mod masking;
mod parameter_rows;
mod parser;
pub mod query;
mod scanner;
mod script;
mod tokens;
mod types;
mod variables;

pub use ast::*;
pub use error::{Position, Result, SqlError};
pub use masking::without_literals;
pub use parser::{parse, parse_columns, parse_function, parse_query, parse_type, parse_with_quoted_names};
pub use scanner::{Scanner, Stretch, StretchKind, is_in_word, stretches};
pub use script::{each_statement, ends_statement, split_statements};
pub use types::{HiveType, StructField};
pub use variables::substitute;

//! Hive's types, casts, coercion and built-in functions on DataFusion.
//!
//! [`types`] maps Hive's types to Arrow's, [`text`] prints values and [`cast`] converts them.
//! [`install`] adds the functions and rules to a session. A function keeps no state of its own, and
//! learns of the session only through [`SessionOptions`], so any plan can run on an executor.

pub mod cast;
pub mod coercion;
pub mod decimal;
mod options;
mod registry;
pub mod text;
pub mod types;
mod udf;
pub mod zone;

pub use cast::{cast_expr, store_assignment};
pub use options::SessionOptions;
pub use registry::install;
pub use zone::Zone;

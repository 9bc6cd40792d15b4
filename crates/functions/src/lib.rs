//! Hive's types, casts, coercion and built-in functions on DataFusion.
//!
//! [`types`] maps Hive's types to Arrow's, [`text`] prints values and [`cast`] converts them.
//! The planner passes each expression through [`coerce_node`], which gives it Hive's meaning, and
//! [`install`] adds the functions to a session. A function keeps no state of its own, and
//! learns of the session only through [`SessionOptions`], so any plan can run on an executor.

mod aggregate;
pub mod cast;
pub mod coercion;
mod conditional;
pub mod decimal;
pub mod interval;
mod operators;
mod options;
mod registry;
pub mod room;
mod scalar;
mod session;
pub mod text;
pub mod types;
mod udf;
mod varying;
mod window;
pub mod zone;

pub use cast::{cast_expr, store_assignment};
pub use coercion::{coerce_node, with_one_zero};
pub use operators::chain;
pub use options::SessionOptions;
pub use registry::{FunctionHelp, catalogue, install};
pub use scalar::{DatePattern, JavaRegex, hive_bucket, json_document};
pub use varying::never_constant;
pub use zone::Zone;

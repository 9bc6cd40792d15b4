//! Hive's implicit casts.

mod common_type;

pub use common_type::common_type;

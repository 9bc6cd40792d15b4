//! Who a client is.

mod identity;

pub use identity::{Login, Mechanism, UserName};

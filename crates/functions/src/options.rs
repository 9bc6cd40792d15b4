//! The session settings that functions read. They travel with a plan to the executors.

use std::sync::LazyLock;

use datafusion::common::config::{ConfigExtension, ConfigOptions};
use datafusion::common::extensions_options;

extensions_options! {
    /// What functions know of the session, apart from its time zone (`execution.time_zone`).
    pub struct SessionOptions {
        /// The effective user, for `current_user()`.
        pub user: String, default = String::new()
        /// The current database, for `current_database()`.
        pub database: String, default = "default".to_owned()
        /// Whether an INSERT refuses a value that does not fit its column.
        pub strict_insert: bool, default = true
    }
}

impl ConfigExtension for SessionOptions {
    const PREFIX: &'static str = "skep";
}

impl SessionOptions {
    /// The session setting behind [`Self::strict_insert`], which error messages name.
    pub const STRICT_INSERT: &'static str = "skep.insert.strict";

    /// The options in `config`, or the defaults if it has none.
    pub fn of(config: &ConfigOptions) -> &Self {
        static DEFAULTS: LazyLock<SessionOptions> = LazyLock::new(SessionOptions::default);
        config.extensions.get().unwrap_or(&DEFAULTS)
    }
}

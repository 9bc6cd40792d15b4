//! The DataFusion state in which a statement is planned.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use skep_auth::UserName;
use skep_cluster::{Runtime, Scope};
use skep_storage::Location;

use crate::session::settings::TIME_ZONE;
use crate::{Error, Result, Settings};

const CACHED_STATES: u64 = 256;

/// Building a state registers hundreds of functions, so sessions with equal scopes share one.
pub(crate) struct Planners {
    runtime: Arc<Runtime>,
    warehouse: Location,
    states: moka::sync::Cache<Scope, Arc<SessionState>>,
}

impl Planners {
    pub(crate) fn new(runtime: Arc<Runtime>, warehouse: Location) -> Self {
        Self { runtime, warehouse, states: moka::sync::Cache::new(CACHED_STATES) }
    }

    /// A state for one statement, whose clock starts now.
    pub(crate) fn state(&self, user: &UserName, settings: &Settings) -> Result<SessionState> {
        let scope = scope(user, &self.warehouse, settings);
        let shared = self.states.try_get_with_by_ref(&scope, || self.build(&scope)).map_err(Error::Shared)?;
        let mut state = SessionState::clone(&shared);
        state.mark_start_execution();
        Ok(state)
    }

    fn build(&self, scope: &Scope) -> Result<Arc<SessionState>> {
        let builder = self.runtime.configure(SessionStateBuilder::new_with_default_features(), scope)?;
        Ok(Arc::new(builder.build()))
    }
}

fn scope(user: &UserName, warehouse: &Location, settings: &Settings) -> Scope {
    let options = [("datafusion.execution.time_zone", settings.text(&TIME_ZONE))];
    Scope {
        user: user.clone(),
        warehouse: warehouse.clone(),
        options: options.map(|(k, v)| (k.to_owned(), v.to_owned())).into(),
    }
}

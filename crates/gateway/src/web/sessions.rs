//! The sessions that pages have open, and when one ends without being closed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_auth::Login;
use skep_engine::{Error, Protocol, Result, Session, SessionId, SessionRequest};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Server;
use super::error::CallError;
use super::login::Caller;

const MAX_SESSIONS: usize = 10_000;
/// A tab takes two, and one that crashes leaves them behind.
const MAX_SESSIONS_PER_USER: usize = 64;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<SessionId, Entry>>);

struct Entry {
    session: Arc<Session>,
    /// Stops the scripts that have begun so far.
    stop: CancellationToken,
    last_used: Instant,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.session.close();
    }
}

impl Sessions {
    pub(super) fn expiring_after(timeout: Duration) -> Arc<Self> {
        let sessions = Arc::new(Self::default());
        let watched = Arc::downgrade(&sessions);
        tokio::spawn(async move {
            while watched.upgrade().map(|sessions| sessions.close_idle(timeout)).is_some() {
                tokio::time::sleep(SWEEP_INTERVAL).await;
            }
        });
        sessions
    }

    fn add(&self, session: Arc<Session>) -> Result<()> {
        let new = Entry { session, stop: CancellationToken::new(), last_used: Instant::now() };
        let mut entries = self.0.lock();
        let own = || entries.values().filter(|entry| entry.session.user() == new.session.user());
        if entries.len() >= MAX_SESSIONS || own().count() >= MAX_SESSIONS_PER_USER {
            let idle = own().filter(|entry| !entry.session.is_busy());
            let oldest = idle.min_by_key(|entry| entry.last_used).map(|entry| entry.session.id());
            let oldest = oldest.ok_or_else(|| {
                Error::LimitExceeded("Web pages have too many sessions at work. Try later".to_owned())
            })?;
            entries.remove(&oldest);
        }
        entries.insert(new.session.id(), new);
        Ok(())
    }

    fn close_idle(&self, timeout: Duration) {
        self.0.lock().retain(|_, entry| {
            if entry.session.is_busy() {
                entry.last_used = Instant::now();
            }
            entry.last_used.elapsed() < timeout
        });
    }
}

impl Server {
    /// A page's session, if it is the caller's. Those of other protocols cannot be reached from here.
    pub(super) fn session(&self, id: Uuid, caller: &Login) -> Result<(Arc<Session>, CancellationToken)> {
        self.with_entry(id, caller, |entry| (Arc::clone(&entry.session), entry.stop.clone()))
    }

    /// The same, for a new statement. A drain waits for sessions to fall quiet, which a page that refreshes itself
    /// never would.
    pub(super) fn session_for_work(
        &self,
        id: Uuid,
        caller: &Login,
    ) -> Result<(Arc<Session>, CancellationToken)> {
        if self.engine.is_draining() { Err(Error::Draining) } else { self.session(id, caller) }
    }

    fn with_entry<T>(&self, id: Uuid, caller: &Login, action: impl FnOnce(&mut Entry) -> T) -> Result<T> {
        let session = self.engine.session(SessionId(id), caller)?;
        let mut entries = self.sessions.0.lock();
        let entry = entries.get_mut(&session.id()).ok_or(Error::UnknownSession)?;
        entry.last_used = Instant::now();
        Ok(action(entry))
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Handle {
    session: Uuid,
}

pub(super) async fn open(
    State(server): State<Arc<Server>>,
    Caller(caller): Caller,
) -> Result<Json<Handle>, CallError> {
    let session = server.engine.open_session(SessionRequest::new(caller.login, Protocol::Web)).await?;
    let handle = Handle { session: session.id().0 };
    server.sessions.add(session)?;
    Ok(Json(handle))
}

/// Cancels the statement that the session's script has reached, and leaves out the rest.
pub(super) async fn stop(
    State(server): State<Arc<Server>>,
    Caller(caller): Caller,
    Json(handle): Json<Handle>,
) -> Result<(), CallError> {
    Ok(server.with_entry(handle.session, &caller.login, |entry| std::mem::take(&mut entry.stop).cancel())?)
}

pub(super) async fn close(
    State(server): State<Arc<Server>>,
    Caller(caller): Caller,
    Json(handle): Json<Handle>,
) -> Result<(), CallError> {
    let (session, _) = server.session(handle.session, &caller.login)?;
    server.sessions.0.lock().remove(&session.id());
    Ok(())
}

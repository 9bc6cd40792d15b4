//! The sessions that clients have open, and when one ends without being closed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_auth::{ConnectionInfo, UserName};
use skep_engine::{Error, Result, Session, SessionId};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::prepared::PreparedStatements;

const MAX_SESSIONS: usize = 10_000;
/// gRPC clients hang up when idle, and come back with the token or cookie that they had.
const RECONNECT_WINDOW: Duration = Duration::from_secs(8 * 3600);

pub(super) struct OpenSession {
    pub(super) session: Arc<Session>,
    pub(super) prepared: PreparedStatements,
}

impl Drop for OpenSession {
    fn drop(&mut self) {
        self.session.close();
    }
}

struct Entry {
    open: Arc<OpenSession>,
    /// Of the connection that used the session last.
    disconnected: CancellationToken,
    /// Whether the client has shown that it can name the session, and so could return to it.
    resumable: bool,
    last_used: Instant,
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    by_id: HashMap<SessionId, Entry>,
    by_connection: HashMap<(Uuid, UserName), SessionId>,
}

impl Sessions {
    /// Adds `session`, as the one for its user's calls on `connection` that name none.
    pub(super) fn add(&self, session: Arc<Session>, connection: &ConnectionInfo) -> Result<Arc<OpenSession>> {
        let (id, user) = (session.id(), session.login().user.clone());
        let open = Arc::new(OpenSession { session, prepared: PreparedStatements::default() });
        let tables = &mut *self.0.lock();
        if tables.by_id.len() >= MAX_SESSIONS {
            // The JDBC driver does not close its sessions, so those left behind make way.
            let left = tables.by_id.iter().filter(|(_, entry)| entry.disconnected.is_cancelled());
            let oldest =
                left.min_by_key(|(_, entry)| entry.last_used).map(|(id, _)| *id).ok_or_else(|| {
                    Error::LimitExceeded(format!("The server has {MAX_SESSIONS} sessions open. Try later"))
                })?;
            tables.by_id.remove(&oldest);
        }
        let (disconnected, last_used) = (connection.closed.clone(), Instant::now());
        tables.by_id.insert(id, Entry { open: Arc::clone(&open), disconnected, resumable: false, last_used });
        tables.by_connection.insert((connection.id, user), id);
        Ok(open)
    }

    pub(super) fn of_connection(
        &self,
        connection: &ConnectionInfo,
        user: &UserName,
    ) -> Option<Arc<OpenSession>> {
        let tables = self.0.lock();
        let id = tables.by_connection.get(&(connection.id, user.clone()))?;
        tables.by_id.get(id).map(|entry| Arc::clone(&entry.open))
    }

    pub(super) fn resume(&self, id: SessionId, connection: &ConnectionInfo) -> Option<Arc<OpenSession>> {
        let mut tables = self.0.lock();
        let entry = tables.by_id.get_mut(&id)?;
        (entry.disconnected, entry.resumable, entry.last_used) =
            (connection.closed.clone(), true, Instant::now());
        Some(Arc::clone(&entry.open))
    }

    pub(super) fn close(&self, session: &Session) {
        self.0.lock().by_id.remove(&session.id());
        session.close();
    }

    pub(super) fn close_abandoned(&self) {
        let Tables { by_id, by_connection } = &mut *self.0.lock();
        by_id.retain(|_, entry| {
            !entry.disconnected.is_cancelled()
                || entry.resumable && entry.last_used.elapsed() < RECONNECT_WINDOW
        });
        by_connection.retain(|_, id| by_id.contains_key(id));
    }
}

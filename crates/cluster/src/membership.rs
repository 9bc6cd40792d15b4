//! The conversation that keeps an executor in a cluster: lines of JSON on a connection that it opens.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{Framed, LinesCodec};
use url::Url;

use crate::run::TaskReport;

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);
/// A peer that says nothing for this long is taken for lost, here and on the connections that carry rows.
pub(crate) const SILENCE: Duration = Duration::from_secs(5);
const MAX_LINE_BYTES: usize = 16 << 10;
/// Plans travel in a form that holds only between equal versions.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExecutorInfo {
    /// What an autoscaler knows it by, such as its pod's name.
    pub name: String,
    /// Where it takes tasks.
    pub url: Url,
    /// Where it serves its metrics and health.
    pub monitoring: Url,
    pub cores: usize,
}

/// A caller that failed the TLS handshake on a cluster port.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RefusedCall {
    pub(crate) address: SocketAddr,
    pub(crate) reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ToCoordinator {
    Join {
        version: String,
        executor: ExecutorInfo,
    },
    Heartbeat,
    Progress(TaskReport),
    /// Passed on for the audit log, which coordinators keep.
    Refused(RefusedCall),
    /// Asks for no more tasks, and for `Released` once the statements that use it have ended.
    Leave,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ToExecutor {
    Welcome,
    Rejected(String),
    Heartbeat,
    Released,
}

pub(crate) struct Link<S> {
    lines: Framed<S, LinesCodec>,
    heard: tokio::time::Instant,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Link<S> {
    pub(crate) fn new(stream: S) -> Self {
        let lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        Self { lines, heard: tokio::time::Instant::now() }
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let sending = self.lines.send(serde_json::to_string(message)?);
        tokio::time::timeout(SILENCE, sending).await?.map_err(io::Error::other)
    }

    /// Safe to cancel: the silence is measured from the last message, not from this call.
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let next = tokio::time::timeout_at(self.heard + SILENCE, self.lines.next()).await;
        let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no heartbeat for {SILENCE:?}"));
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed");
        let line = next.map_err(silent)?.ok_or_else(closed)?.map_err(io::Error::other)?;
        self.heard = tokio::time::Instant::now();
        serde_json::from_str(&line).map_err(|_| {
            io::Error::other(
                "the other side cannot be understood; give --cluster-tls-* to both or to neither",
            )
        })
    }
}

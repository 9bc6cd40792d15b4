//! HiveServer2's protocol, for beeline, Hive's JDBC driver, PyHive and impyla.
//!
//! One port serves SASL, NOSASL and HTTP, which differ in their first byte. The transports
//! (`binary` after `sasl`, and `http`) establish who is calling and decode the calls. `service`
//! answers them from the engine, and `handles` remembers what each client has open. `peers` passes a
//! call over HTTP on to the coordinator that has its session.

mod binary;
mod cursor;
mod handles;
mod http;
mod info;
mod metadata;
mod peers;
mod progress;
mod rows;
mod sasl;
mod schema;
mod service;

use std::sync::Arc;
use std::time::Duration;

use skep_auth::{Authenticator, Connection, Listener, Mechanism, Refusal};
use skep_engine::{Engine, Protocol};
pub use skep_thrift::sasl::Qop;
use skep_thrift::sasl::Step;
use skep_thrift::{Limits, Transport};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use self::handles::Sessions;
pub use self::peers::PeerConfig;
use self::peers::Peers;
use crate::Timeouts;

const LIMITS: Limits = Limits { bytes: 32 << 20, items: 10_000 };

const SASL_START: u8 = Step::Start as u8;
const STRICT_THRIFT: u8 = 0x80;
const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Clone, Debug)]
pub struct Config {
    /// The protections from which a Kerberos client must choose.
    pub qops: Vec<Qop>,
    pub timeouts: Timeouts,
    pub peers: PeerConfig,
}

/// What all connections share.
struct Server {
    engine: Arc<Engine>,
    authenticator: Arc<Authenticator>,
    config: Config,
    sessions: Sessions,
    peers: Peers,
    on_loopback: bool,
    /// The one to tell clients of. Absent if that listener is closed.
    flight_port: Option<u16>,
}

/// Serves clients until `shutdown`, and then drops their connections. Drain the engine first.
pub async fn serve(
    mut listener: Listener,
    engine: Arc<Engine>,
    authenticator: Arc<Authenticator>,
    config: Config,
    flight_port: Option<u16>,
    shutdown: CancellationToken,
) {
    let on_loopback = listener.address().ip().is_loopback();
    let peers = Peers::new(config.peers.clone());
    let server = Arc::new(Server {
        engine,
        authenticator,
        config,
        sessions: Sessions::default(),
        peers,
        on_loopback,
        flight_port,
    });
    let idle_timeout = server.config.timeouts.idle_session;
    let mut sweep =
        tokio::time::interval(idle_timeout.clamp(Duration::from_secs(1), Duration::from_secs(60)));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            connection = listener.accept() => {
                connections.spawn(Arc::clone(&server).greet(connection));
            }
            Some(_) = connections.join_next() => {}
            _ = sweep.tick() => server.sessions.close_idle(idle_timeout),
            () = shutdown.cancelled() => return connections.shutdown().await,
        }
    }
}

impl Server {
    async fn greet(self: Arc<Self>, connection: Connection) {
        let (peer, excess) = (connection.peer(), connection.excess());
        let deadline = Instant::now() + self.config.timeouts.login;
        let mut stream = BufReader::with_capacity(1024, connection);
        // Load balancers check a port by connecting and saying nothing.
        let Ok(Ok(&[first, ..])) = timeout_at(deadline, stream.fill_buf()).await else { return };
        if let Some(excess) = excess {
            tracing::warn!(client = %peer.address, "refused a connection: {excess}");
            let reason = excess.to_string();
            return match first {
                STRICT_THRIFT => binary::refuse_call(Transport::new(stream), reason, deadline).await,
                b'P' | b'G' | b'H' => http::refuse(stream, reason).await,
                _ => sasl::refuse(Transport::new(stream), Step::Bad, &reason).await,
            };
        }
        match first {
            SASL_START => binary::serve_sasl(&self, Transport::new(stream), peer, deadline).await,
            STRICT_THRIFT => binary::serve_nosasl(&self, Transport::new(stream), peer, deadline).await,
            // POST, or the GET or HEAD of someone who should be told what this port is.
            b'P' | b'G' | b'H' => http::serve(&self, stream, peer, deadline).await,
            _ => {
                let reason = match first {
                    TLS_HANDSHAKE => {
                        "this port has no TLS; give the server --tls-cert, or connect without TLS"
                    }
                    _ => "this port speaks HiveServer2's Thrift protocol, with SASL, NOSASL or over HTTP",
                };
                tracing::info!(client = %peer.address, "refused a connection: {reason}");
                sasl::refuse(Transport::new(stream), Step::Error, reason).await;
            }
        }
    }

    fn audit_refusal(&self, refusal: &Refusal) {
        self.audit_refused(refusal.mechanism, refusal.name.as_deref(), refusal.address, refusal);
    }

    fn audit_refused(
        &self,
        mechanism: Mechanism,
        name: Option<&str>,
        address: std::net::SocketAddr,
        reason: &dyn std::fmt::Display,
    ) {
        self.engine.audit().login_refused(Protocol::HiveServer2, mechanism, name, address, reason);
    }
}

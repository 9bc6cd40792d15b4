//! A TCP port, with or without TLS, that serves tonic, axum, hyper and raw Thrift alike.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::Stream;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use crate::{Peer, ServerTls};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Further clients wait in the kernel's backlog.
const MAX_HANDSHAKES: usize = 1024;
/// Finds clients that vanished without closing, and keeps idle connections open through firewalls.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);
/// An accept fails for want of file descriptors, which trying again at once does not cure.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen for {service} on {address}: {}", advice(source))]
pub struct BindError {
    service: &'static str,
    address: SocketAddr,
    source: io::Error,
}

fn advice(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::AddrInUse => {
            "the port is in use; stop what holds it, or choose another port".to_owned()
        }
        io::ErrorKind::AddrNotAvailable => "this machine has no such address".to_owned(),
        _ => error.to_string(),
    }
}

/// Is told the address of each client that fails the TLS handshake, and why.
pub type RefusalReport = Arc<dyn Fn(SocketAddr, String) + Send + Sync>;

/// A bound port. Handshakes run side by side, so a client that stalls in one holds up nobody.
pub struct Listener {
    service: &'static str,
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<ServerTls>,
    protocols: &'static [&'static str],
    handshakes: JoinSet<Option<Connection>>,
    report: RefusalReport,
}

impl Listener {
    /// `service` names the listener in errors and logs. Port 0 takes any free port.
    pub async fn bind(
        service: &'static str,
        address: SocketAddr,
        tls: Option<ServerTls>,
    ) -> Result<Self, BindError> {
        let failed = |source| BindError { service, address, source };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        Ok(Self {
            service,
            socket,
            address,
            tls,
            protocols: &[],
            handshakes: JoinSet::new(),
            report: Arc::new(|_, _| {}),
        })
    }

    /// Sets the application protocols that TLS offers. gRPC clients insist on `h2`.
    pub fn with_protocols(self, protocols: &'static [&'static str]) -> Self {
        Self { protocols, ..self }
    }

    pub fn on_refusal(self, report: RefusalReport) -> Self {
        Self { report, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// The next client that is ready to talk. Failures are logged and passed over. Safe to cancel.
    pub async fn accept(&mut self) -> Connection {
        loop {
            let accepted = tokio::select! {
                Some(finished) = self.handshakes.join_next() => match finished {
                    Ok(Some(connection)) => return connection,
                    _ => continue,
                },
                accepted = self.socket.accept(), if self.handshakes.len() < MAX_HANDSHAKES => accepted,
            };
            match accepted {
                Ok((stream, address)) => {
                    if let Err(error) = tune(&stream) {
                        tracing::debug!(service = self.service, %address, "cannot set socket options: {error}");
                    }
                    let Some(tls) = self.tls.clone() else {
                        return Connection::new(Box::new(stream), Peer { address, encrypted: false });
                    };
                    self.handshakes.spawn(shake_hands(
                        self.service,
                        tls,
                        self.protocols,
                        stream,
                        address,
                        Arc::clone(&self.report),
                    ));
                }
                Err(error) => {
                    tracing::warn!(service = self.service, "cannot accept a connection: {error}");
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }

    /// The connections as tonic's `serve_with_incoming` takes them.
    pub fn incoming(self) -> impl Stream<Item = io::Result<Connection>> + Send + 'static {
        futures::stream::unfold(self, |mut listener| async { Some((Ok(listener.accept().await), listener)) })
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let connection = Listener::accept(self).await;
        let address = connection.peer().address;
        (connection, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))
}

async fn shake_hands(
    service: &'static str,
    tls: ServerTls,
    protocols: &[&str],
    stream: TcpStream,
    address: SocketAddr,
    report: RefusalReport,
) -> Option<Connection> {
    let handshake = tokio::time::timeout(HANDSHAKE_DEADLINE, tls.accept(stream, protocols)).await;
    match handshake.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
        Ok(stream) => return Some(Connection::new(Box::new(stream), Peer { address, encrypted: true })),
        // Load balancers check a port by connecting and hanging up.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
        Err(error) => {
            tracing::warn!(service, %address, "refused a TLS handshake: {error}");
            report(address, error.to_string());
        }
    }
    None
}

trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

/// What is known about a connection. tonic puts it in the extensions of each request.
#[derive(Clone, Debug)]
pub struct ConnectionInfo {
    pub id: Uuid,
    pub peer: Peer,
    /// Cancelled when the connection is dropped.
    pub closed: CancellationToken,
}

/// A client's byte stream, after the TLS handshake if there is one.
pub struct Connection {
    transport: Box<dyn Transport>,
    info: ConnectionInfo,
    _announce_close: DropGuard,
}

impl Connection {
    fn new(transport: Box<dyn Transport>, peer: Peer) -> Self {
        let closed = CancellationToken::new();
        let _announce_close = closed.clone().drop_guard();
        Self { transport, info: ConnectionInfo { id: Uuid::new_v4(), peer, closed }, _announce_close }
    }

    pub fn peer(&self) -> Peer {
        self.info.peer
    }
}

impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = ConnectionInfo;

    fn connect_info(&self) -> ConnectionInfo {
        self.info.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_read(cx, buf)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}

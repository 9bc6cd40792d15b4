//! Calls over HTTP that a load balancer brought to another coordinator than their session's.
//!
//! A handle says nothing of its owner, so nothing that a client sends can choose where a call goes: it goes
//! only to the addresses of `--peer`. For the first such call of a session, all are asked whether they have
//! the session. The one that does is remembered, and gets each call once.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use moka::sync::Cache;
use skep_auth::{Authenticator, ClientTls, Credentials, Login, TokenKind};
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

/// Marks a forwarded call. On a server with authentication it holds the token for the caller.
pub(super) const FORWARDED: HeaderName = HeaderName::from_static("x-skep-forwarded");
/// Makes a forwarded request the question whether this session is there.
pub(super) const FIND_SESSION: HeaderName = HeaderName::from_static("x-skep-find-session");

/// Enough for clocks that differ. A token is checked when its call arrives.
const TOKEN_LIFETIME: Duration = Duration::from_secs(60);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const FIND_DEADLINE: Duration = Duration::from_secs(10);
const PAUSE_BETWEEN_CHECKS: Duration = Duration::from_secs(5);
const REMEMBERED_SESSIONS: u64 = 10_000;
/// A client is then made again, with the certificates as they now are.
const CLIENT_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default)]
pub struct PeerConfig {
    /// A host and port for each coordinator, or one whose name resolves to them all.
    pub addresses: Vec<(String, u16)>,
    /// Set if the port is under TLS. A peer's certificate must be valid for its host in `addresses`.
    pub tls: Option<ClientTls>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Peer {
    host: String,
    address: SocketAddr,
}

pub(super) struct Peers {
    config: PeerConfig,
    owners: Cache<Uuid, Peer>,
    clients: Cache<Peer, reqwest::Client>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ForwardError {
    #[error("cannot forward the call to the coordinator at {0}: {1}")]
    Unreachable(SocketAddr, String),
    #[error("cannot forward the call to the coordinator at {0}: it does not answer")]
    Silent(SocketAddr),
    #[error("the coordinator at {0} answered a forwarded call with {1}; all need the same --token-key")]
    Refused(SocketAddr, StatusCode),
    #[error("the coordinator at {0} is off loopback, so a call is forwarded to it only under TLS")]
    InClear(SocketAddr),
}

impl Peers {
    pub(super) fn new(config: PeerConfig) -> Self {
        let clients = Cache::builder().time_to_live(CLIENT_LIFETIME).build();
        Self { config, owners: Cache::new(REMEMBERED_SESSIONS), clients }
    }

    /// The reply of the coordinator that has `session`, or `None` if none that can be reached has it.
    pub(super) async fn forward(
        &self,
        authenticator: &Authenticator,
        login: Option<&Login>,
        session: Uuid,
        message: &Bytes,
    ) -> Result<Option<Bytes>, ForwardError> {
        if self.config.addresses.is_empty() {
            return Ok(None);
        }
        let headers = || credentials(authenticator, login);
        let in_clear = authenticator.is_required() && self.config.tls.is_none();
        let owner = match self.owners.get(&session) {
            Some(owner) => owner,
            None => match self.find(session, &headers(), in_clear).await {
                Some(owner) => owner,
                None => return Ok(None),
            },
        };
        // A call may rightly take hours, so the deadline is on questions that are asked meanwhile.
        let silence = async {
            loop {
                sleep(PAUSE_BETWEEN_CHECKS).await;
                if let Err(silent @ ForwardError::Silent(_)) = self.has(&owner, session, headers()).await {
                    break silent;
                }
            }
        };
        let reply = tokio::select! {
            reply = self.send(&owner, headers(), message.clone()) => reply,
            silent = silence => Err(silent),
        };
        reply.inspect_err(|_| self.owners.invalidate(&session))
    }

    async fn has(&self, peer: &Peer, session: Uuid, mut headers: HeaderMap) -> Result<bool, ForwardError> {
        let Ok(session) = HeaderValue::try_from(session.to_string()) else { return Ok(false) };
        headers.insert(FIND_SESSION, session);
        let answer = timeout(FIND_DEADLINE, self.send(peer, headers, Bytes::new())).await;
        Ok(answer.map_err(|_| ForwardError::Silent(peer.address))??.is_some())
    }

    /// A token that would travel `in_clear` goes only to loopback.
    async fn find(&self, session: Uuid, headers: &HeaderMap, in_clear: bool) -> Option<Peer> {
        let ask = |peer: Peer| async move {
            if in_clear && !peer.address.ip().is_loopback() {
                return Err(ForwardError::InClear(peer.address));
            }
            Ok(self.has(&peer, session, headers.clone()).await?.then_some(peer))
        };
        let mut answers: FuturesUnordered<_> = self.resolve().await.into_iter().map(ask).collect();
        while let Some(answer) = answers.next().await {
            if let Ok(Some(owner)) = answer.inspect_err(|error| tracing::warn!("{error}")) {
                self.owners.insert(session, owner.clone());
                return Some(owner);
            }
        }
        None
    }

    async fn resolve(&self) -> Vec<Peer> {
        let lookups = self.config.addresses.iter().map(|(host, port)| async move {
            let found = lookup_host((host.as_str(), *port)).await;
            let found = found.inspect_err(|error| tracing::warn!("cannot resolve --peer {host}: {error}"));
            found
                .into_iter()
                .flatten()
                .map(|address| Peer { host: host.clone(), address })
                .collect::<Vec<_>>()
        });
        join_all(lookups).await.concat()
    }

    async fn send(
        &self,
        peer: &Peer,
        headers: HeaderMap,
        message: Bytes,
    ) -> Result<Option<Bytes>, ForwardError> {
        let unreachable = |error: reqwest::Error| {
            if error.is_timeout() {
                return ForwardError::Silent(peer.address);
            }
            ForwardError::Unreachable(peer.address, crate::root_cause(&error))
        };
        let client = match self.clients.get(peer) {
            Some(client) => client,
            None => self.connect(peer).map_err(unreachable)?,
        };
        let scheme = if self.config.tls.is_some() { "https" } else { "http" };
        let url = match peer.host.contains(':') {
            true => format!("{scheme}://{}/cliservice", peer.address),
            false => format!("{scheme}://{}:{}/cliservice", peer.host, peer.address.port()),
        };
        let response = client.post(url).headers(headers).body(message).send().await.map_err(unreachable)?;
        match response.status() {
            StatusCode::OK => response.bytes().await.map(Some).map_err(unreachable),
            StatusCode::MISDIRECTED_REQUEST => Ok(None),
            other => Err(ForwardError::Refused(peer.address, other)),
        }
    }

    fn connect(&self, peer: &Peer) -> reqwest::Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .resolve(&peer.host, peer.address)
            .connect_timeout(CONNECT_DEADLINE)
            .tls_built_in_root_certs(false);
        let client = match &self.config.tls {
            Some(tls) => builder.use_preconfigured_tls(tls.config()).build()?,
            None => builder.build()?,
        };
        self.clients.insert(peer.clone(), client.clone());
        Ok(client)
    }
}

/// The headers that mark a call as forwarded, and name its user.
fn credentials(authenticator: &Authenticator, login: Option<&Login>) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(FORWARDED, HeaderValue::from_static(""))]);
    if let Some(login) = login {
        let (name, value) = match authenticator.is_required() {
            true => {
                (FORWARDED, authenticator.tokens().issue(TokenKind::Forwarded, login, Some(TOKEN_LIFETIME)))
            }
            false => (
                AUTHORIZATION,
                Credentials::Basic { user: login.user.to_string(), password: String::new() }.header(),
            ),
        };
        if let Ok(value) = HeaderValue::try_from(value) {
            headers.insert(name, value);
        }
    }
    headers
}

//! The HTTP transport: one call per POST, each with credentials or with the cookie that a login earned.

use std::convert::Infallible;

use axum::body::{Body, to_bytes};
use bytes::Bytes;
use futures::StreamExt;
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, ORIGIN, SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use skep_auth::{Connection, Credentials, Login, Mechanism, Peer, Refusal, TokenKind};
use skep_thrift::hiveserver2::Call;
use skep_thrift::{Decoder, Transport};
use tokio::io::BufReader;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};
use uuid::Uuid;

use super::peers::{FIND_SESSION, FORWARDED};
use super::service::{self, Caller};
use super::{LIMITS, Server};
use crate::discovery::inquiry;

/// JDBC posts to `/` when its URL has no `httpPath`, and PyHive adds a slash.
const PATHS: [&str; 3] = ["/cliservice", "/cliservice/", "/"];
const THRIFT: &str = "application/x-thrift";
const COOKIE_NAME: &str = "hive.server2.auth";

pub(super) async fn serve(server: &Server, stream: BufReader<Connection>, peer: Peer, deadline: Instant) {
    let exchange = Exchange { server, peer, logged_in: Notify::new(), in_call: watch::Sender::new(false) };
    let service = service_fn(|request| {
        let response = exchange.respond(request.map(Body::new));
        async { Ok::<_, Infallible>(response.await) }
    });
    let connection =
        http1::Builder::new().title_case_headers(true).serve_connection(TokioIo::new(stream), service);
    tokio::select! {
        Err(_) = timeout_at(deadline, exchange.logged_in.notified()) => {}
        () = exchange.idle() => {}
        ended = connection => if let Err(error) = ended {
            tracing::debug!(client = %peer.address, "an HTTP connection ended: {error}");
        },
    }
}

/// Answers one request with `reason`.
pub(super) async fn refuse(stream: BufReader<Connection>, reason: String) {
    let service = service_fn(|request: Request<_>| {
        let mut response = Response::new(Body::from(format!("{reason}\n")));
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        async {
            discard(Body::new(request.into_body())).await;
            Ok::<_, Infallible>(response)
        }
    });
    let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
}

/// The requests of one connection.
struct Exchange<'a> {
    server: &'a Server,
    peer: Peer,
    logged_in: Notify,
    in_call: watch::Sender<bool>,
}

impl Exchange<'_> {
    /// Resolves once the connection has had no call for as long as a session may.
    async fn idle(&self) {
        let mut in_call = self.in_call.subscribe();
        while timeout(self.server.config.timeouts.idle_session, in_call.changed()).await.is_ok()
            || *in_call.borrow()
        {}
    }

    async fn respond(&self, request: Request<Body>) -> Response<Body> {
        let (head, body) = request.into_parts();
        if head.method == Method::GET && head.uri.path() == inquiry::PATH {
            return inquiry::answer(self.server.flight_port);
        }
        let mut headers = HeaderMap::new();
        let admitted = match self.check(&head) {
            Ok(()) => self.log_in(&head.headers, &mut headers).await.map_err(|refusal| {
                self.server.audit_refusal(&refusal);
                self.challenge(&mut headers);
                (StatusCode::UNAUTHORIZED, refusal.to_string())
            }),
            Err((status, reason)) => Err((status, reason.to_owned())),
        };
        let outcome = match admitted {
            Ok(login) => {
                self.logged_in.notify_one();
                let forwarded = head.headers.contains_key(FORWARDED);
                match head.headers.get(FIND_SESSION).filter(|_| forwarded) {
                    Some(session) => self.find(session),
                    None => self.call(login, forwarded, body).await,
                }
            }
            Err(refusal) => {
                discard(body).await;
                Err(refusal)
            }
        };
        let (status, content_type, body) = match outcome {
            Ok(reply) => (StatusCode::OK, THRIFT, Body::from(reply)),
            Err((status, reason)) => (status, "text/plain; charset=utf-8", Body::from(reason + "\n")),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }

    fn check(&self, head: &http::request::Parts) -> Result<(), (StatusCode, &'static str)> {
        if self.server.authenticator.is_required() && !self.peer.encrypted && !self.server.on_loopback {
            let reason = "HTTP without TLS would carry credentials in clear; give the server --tls-cert, \
                          or use the binary transport";
            self.server.audit_refused(Mechanism::None, None, self.peer.address, &reason);
            return Err((StatusCode::FORBIDDEN, reason));
        }
        if !PATHS.contains(&head.uri.path()) {
            return Err((StatusCode::NOT_FOUND, "HiveServer2's calls go to /cliservice"));
        }
        if head.method != Method::POST {
            return Err((
                StatusCode::METHOD_NOT_ALLOWED,
                "this port takes HiveServer2's Thrift calls by POST",
            ));
        }
        // Any page that the user visits could otherwise run SQL with their ticket, or on their loopback.
        if head.headers.contains_key(ORIGIN) {
            return Err((StatusCode::FORBIDDEN, "calls from web pages are not allowed"));
        }
        Ok(())
    }

    /// `None` is a client that names itself later, on a server without authentication.
    async fn log_in(
        &self,
        request: &HeaderMap,
        response: &mut HeaderMap,
    ) -> Result<Option<Login>, Box<Refusal>> {
        let authenticator = &self.server.authenticator;
        let authorization = request.get(AUTHORIZATION).map(HeaderValue::as_bytes);
        if let Some(token) = request.get(FORWARDED).filter(|_| authenticator.is_required()) {
            let token = token.to_str().unwrap_or_default();
            return authenticator.tokens().verify(TokenKind::Forwarded, token, self.peer).map(Some);
        }
        if !authenticator.is_required() {
            let Some(header) = authorization else { return Ok(None) };
            return Ok(Some(authenticator.authorization(Some(header), self.peer).await?.login));
        }
        if let Some(cookie) = cookie(request) {
            match authenticator.tokens().verify(TokenKind::Cookie, cookie, self.peer) {
                Ok(login) => {
                    // PyHive remembers a cookie for one request only. Its expiry does not move.
                    self.set_cookie(cookie, response);
                    return Ok(Some(login));
                }
                Err(refusal) if authorization.is_none() => return Err(refusal),
                // After a 401, JDBC sends its credentials beside the old cookie.
                Err(_) => {}
            }
        }
        let verified = authenticator.authorization(authorization, self.peer).await?;
        // A cookie for a bearer token would outlive that token.
        if verified.login.mechanism != Mechanism::Token {
            let cookie = authenticator.tokens().issue(TokenKind::Cookie, &verified.login, verified.remaining);
            self.set_cookie(&cookie, response);
        }
        if !verified.reply.is_empty() {
            append(response, WWW_AUTHENTICATE, &Credentials::Negotiate(verified.reply).header());
        }
        Ok(Some(verified.login))
    }

    fn set_cookie(&self, cookie: &str, response: &mut HeaderMap) {
        let secure = if self.peer.encrypted { "; Secure" } else { "" };
        append(response, SET_COOKIE, &format!("{COOKIE_NAME}={cookie}; Path=/; HttpOnly{secure}"));
    }

    fn challenge(&self, response: &mut HeaderMap) {
        if self.server.authenticator.kerberos().is_some() {
            append(response, WWW_AUTHENTICATE, "Negotiate");
        }
        if self.server.authenticator.takes_passwords() && self.peer.encrypted {
            append(response, WWW_AUTHENTICATE, "Basic realm=\"skep\"");
        }
    }

    fn find(&self, session: &HeaderValue) -> Result<Bytes, (StatusCode, String)> {
        let is_here = Uuid::try_parse_ascii(session.as_bytes()).is_ok_and(|id| self.server.sessions.has(id));
        if is_here { Ok(Bytes::new()) } else { Err(misdirected()) }
    }

    async fn call(
        &self,
        login: Option<Login>,
        forwarded: bool,
        body: Body,
    ) -> Result<Bytes, (StatusCode, String)> {
        let message = to_bytes(body, LIMITS.bytes).await.map_err(|error| {
            let reason = format!("cannot read a call of at most {} bytes: {error}", LIMITS.bytes);
            (StatusCode::PAYLOAD_TOO_LARGE, reason)
        })?;
        self.in_call.send_replace(true);
        let reply = self.answer(login, forwarded, message).await;
        self.in_call.send_replace(false);
        reply
    }

    async fn answer(
        &self,
        login: Option<Login>,
        forwarded: bool,
        message: Bytes,
    ) -> Result<Bytes, (StatusCode, String)> {
        let Server { authenticator, sessions, peers, .. } = self.server;
        let mut transport = Transport::from_bytes(message.clone());
        let mut decoder = Decoder::new(&mut transport, LIMITS);
        let header = decoder.call_header().await.map_err(bad_request)?;
        let call = Call::read(&header.method, &mut decoder).await.map_err(bad_request)?;
        if let Some(session) = sessions.foreign(&call) {
            if forwarded {
                return Err(misdirected());
            }
            let reply = peers.forward(authenticator, login.as_ref(), session, &message).await;
            if let Some(reply) = reply.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))? {
                return Ok(reply);
            }
        }
        let caller = Caller { peer: self.peer, login, connection: None };
        service::answer(self.server, &caller, &header, call).await.map(Bytes::from).map_err(bad_request)
    }
}

fn misdirected() -> (StatusCode, String) {
    (StatusCode::MISDIRECTED_REQUEST, "the session is not this server's".to_owned())
}

fn bad_request(error: skep_thrift::Error) -> (StatusCode, String) {
    match error {
        skep_thrift::Error::Closed => (StatusCode::BAD_REQUEST, "the Thrift message is cut short".to_owned()),
        _ => (StatusCode::BAD_REQUEST, error.to_string()),
    }
}

fn cookie(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let mut pairs = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
    pairs.find(|(name, _)| *name == COOKIE_NAME).map(|(_, value)| value.trim_matches('"'))
}

fn append(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        headers.append(name, value);
    }
}

/// Clients read the response only after they have sent the whole request.
async fn discard(body: Body) {
    let (mut chunks, mut total) = (body.into_data_stream(), 0);
    while total <= LIMITS.bytes
        && let Some(Ok(chunk)) = chunks.next().await
    {
        total += chunk.len();
    }
}

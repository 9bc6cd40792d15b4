//! A session on a server, over Flight SQL.

mod login;
mod statement;
mod target;

use std::time::Duration;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{Action, HandshakeRequest};
use prost::Message;
use skep_auth::Credentials;
use skep_auth::kerberos::{ClientCredentials, Initiator, expand_host};
use skep_gateway::discovery::FlightEndpoint;
use skep_gateway::flight_sql::wire::{self, OptionValue, SessionOptions, SetSessionOptionsResult};
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

pub use self::login::LoginSettings;
use self::target::Target;
use super::{ShellError, system_user};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

type Flight = FlightServiceClient<Channel>;

/// What the shell logs in with.
enum Method {
    Kerberos { service: String },
    Password { user: String, password: String },
}

pub struct Client {
    flight: Flight,
    server: FlightEndpoint,
    method: Method,
    proxy_user: Option<String>,
    token: String,
    /// Known after the first login.
    session: Option<String>,
}

impl Client {
    pub async fn connect(url: &str, settings: &LoginSettings) -> Result<Self, ShellError> {
        let target = Target::resolve(url, settings).await?;
        let settings = &settings.completed_by(&target);
        let principal = settings.principal.as_deref().or(target.principal.as_deref());
        let mut outcome = Err(ShellError::Url);
        for server in &target.servers {
            outcome = Self::open(server.clone(), principal, target.proxy_user(), settings).await;
            // A server that has crashed or is draining stays in ZooKeeper for a while.
            if !matches!(outcome, Err(ShellError::Connect { .. })) {
                break;
            }
        }
        let mut client = outcome?;
        client.set(&target.options).await?;
        Ok(client)
    }

    async fn open(
        server: FlightEndpoint,
        principal: Option<&str>,
        proxy_user: Option<&str>,
        settings: &LoginSettings,
    ) -> Result<Self, ShellError> {
        let password = settings.password()?;
        let method = match (settings.user(), principal) {
            // As in beeline, a name alone does not turn Kerberos off.
            (Some(user), _) if principal.is_none() || !password.is_empty() => {
                Method::Password { user: user.to_owned(), password }
            }
            (_, Some(principal)) => Method::Kerberos { service: expand_host(principal, &server.host) },
            (_, None) => {
                Method::Password { user: system_user().unwrap_or_default(), password: String::new() }
            }
        };
        let flight =
            Flight::new(target::open_channel(&server, settings).await?).max_decoding_message_size(usize::MAX);
        let proxy_user = proxy_user.map(str::to_owned);
        let mut client = Self { flight, server, method, proxy_user, token: String::new(), session: None };
        let mut outcome = client.log_in().await;
        if let Err(ShellError::Server(refusal)) = &outcome
            && refusal.code() == Code::Unauthenticated
            && let (Some(user), Method::Password { password, .. }) = (settings.user(), &mut client.method)
            && password.is_empty()
            && let Some(typed) = login::ask_password(user)
        {
            *password = typed;
            outcome = client.log_in().await;
        }
        if let (None, None, Err(ShellError::Server(refusal))) = (settings.user(), principal, &outcome)
            && let Some(Ok(service)) =
                refusal.metadata().get(wire::PRINCIPAL_HEADER).map(MetadataValue::to_str)
        {
            // A server that could ask for any ticket could pass for the user at any service.
            if !target::is_named_by(&client.server, service) {
                return Err(ShellError::UnexpectedPrincipal(service.to_owned()));
            }
            client.method = Method::Kerberos { service: service.to_owned() };
            outcome = client.log_in().await;
        }
        match outcome {
            Err(ShellError::Server(status))
                if !matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied) =>
            {
                let cause =
                    format!("{}; is that its Flight SQL port, and is TLS right?", ShellError::Server(status));
                Err(ShellError::Connect { server: target::authority(&client.server), cause })
            }
            outcome => outcome.map(|()| client),
        }
    }

    async fn log_in(&mut self) -> Result<(), ShellError> {
        let is_secret = !matches!(&self.method, Method::Password { password, .. } if password.is_empty());
        if is_secret && !target::is_private(&self.server).await {
            return Err(ShellError::InClear(target::authority(&self.server)));
        }
        let credentials = match &self.method {
            Method::Kerberos { service } => {
                Credentials::Negotiate(Initiator::start(&ClientCredentials::TicketCache, service).await?.1)
            }
            Method::Password { user, password } => {
                Credentials::Basic { user: user.clone(), password: password.clone() }
            }
        };
        let request = self.request(futures::stream::iter([HandshakeRequest::default()]), &credentials)?;
        let reply = self.flight.handshake(request).await?;
        let bearer = reply.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let parts =
            bearer.and_then(|bearer| bearer.strip_prefix("Bearer ")?.split_once(wire::SESSION_SEPARATOR));
        let (token, session) = parts.ok_or_else(|| ShellError::reply("it has no bearer token"))?;
        (self.token, self.session) = (token.to_owned(), Some(session.to_owned()));
        Ok(())
    }

    /// The bearer token of this login, which is tied to no session.
    pub fn token(&self) -> String {
        self.token.clone()
    }

    pub(super) async fn set(&mut self, options: &[(String, String)]) -> Result<(), ShellError> {
        if options.is_empty() {
            return Ok(());
        }
        let options = options.iter().map(|(name, value)| (name.clone(), OptionValue::text(value))).collect();
        let reply = self.act(wire::SET_SESSION_OPTIONS, SessionOptions { options }.encode_to_vec()).await?;
        let refused = SetSessionOptionsResult::decode(reply.body).map_err(ShellError::reply)?.errors;
        refused.into_keys().next().map_or(Ok(()), |name| Err(ShellError::Options(name)))
    }

    pub(super) async fn substitute(&mut self, text: &str) -> Result<String, ShellError> {
        let reply = self.act(wire::SUBSTITUTE_VARIABLES, text.into()).await?;
        String::from_utf8(reply.body.into()).map_err(ShellError::reply)
    }

    /// Failure does not matter: the server ends abandoned sessions by itself.
    pub async fn close(mut self) {
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.act(wire::CLOSE_SESSION, Vec::new())).await;
    }

    async fn act(&mut self, name: &str, body: Vec<u8>) -> Result<arrow_flight::Result, ShellError> {
        let mut replies = self
            .call(Action::new(name, body), async |flight, request| flight.do_action(request).await)
            .await?;
        Ok(replies.message().await?.unwrap_or_default())
    }

    /// Makes a call, and if the token has expired logs in to the same session again and repeats it.
    async fn call<Body: Clone, Reply>(
        &mut self,
        body: Body,
        send: impl AsyncFn(&mut Flight, Request<Body>) -> Result<Response<Reply>, Status>,
    ) -> Result<Reply, ShellError> {
        let mut has_logged_in = false;
        loop {
            let request = self.request(body.clone(), &Credentials::Bearer(self.token()))?;
            match send(&mut self.flight, request).await {
                Err(status) if status.code() == Code::Unauthenticated && !has_logged_in => {
                    self.log_in().await?
                }
                reply => return Ok(reply?.into_inner()),
            }
            has_logged_in = true;
        }
    }

    fn request<Body>(&self, body: Body, credentials: &Credentials) -> Result<Request<Body>, ShellError> {
        let mut request = Request::new(body);
        let cookie = self.session.as_ref().map(|id| ("cookie", format!("{}={id}", wire::SESSION_COOKIE)));
        let proxy = self.proxy_user.clone().map(|user| (target::PROXY_USER, user));
        for (name, value) in [("authorization", credentials.header())].into_iter().chain(cookie).chain(proxy)
        {
            request.metadata_mut().insert(name, value.try_into().map_err(ShellError::reply)?);
        }
        Ok(request)
    }
}

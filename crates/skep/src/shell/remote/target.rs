//! From the URL that a person gives to the servers to try.

use std::net::IpAddr;
use std::time::Duration;

use skep_auth::ClientTls;
use skep_engine::SessionRequest;
use skep_gateway::discovery::{FlightEndpoint, JdbcUrl};
use skep_gateway::flight_sql::wire::DATABASE_OPTION;
use skep_gateway::root_cause;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::LoginSettings;
use crate::shell::ShellError;

pub(super) const PROXY_USER: &str = SessionRequest::PROXY_USER;
const DEFAULT_PORT: u16 = 32010;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that is frozen or cut off would otherwise hold a scheduler's job for ever.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Target {
    pub(super) servers: Vec<FlightEndpoint>,
    pub(super) principal: Option<String>,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
    /// Session options, the database among them.
    pub(super) options: Vec<(String, String)>,
}

impl Target {
    pub(super) async fn resolve(url: &str, settings: &LoginSettings) -> Result<Self, ShellError> {
        if !url.starts_with("jdbc:hive2:") {
            return Self::direct(url).ok_or(ShellError::Url);
        }
        let url: JdbcUrl = url.parse()?;
        if url.parameter("initFile").is_some() {
            return Err(ShellError::Command(
                "initFile in the URL is not supported; give the file with -i".to_owned(),
            ));
        }
        let proxy = url.parameter(PROXY_USER).map(|user| (PROXY_USER.to_owned(), user.to_owned()));
        let options = url.settings().iter().cloned().chain(proxy);
        Ok(Self {
            servers: url.flight_endpoints(settings.tls_ca.clone()).await?,
            principal: url.parameter("principal").map(str::to_owned),
            user: url.parameter("user").map(str::to_owned),
            password: url.parameter("password").map(str::to_owned),
            options: url.database().map(database).into_iter().chain(options).collect(),
        })
    }

    /// The user to act for, whom the server must hear of before it opens the session.
    pub(super) fn proxy_user(&self) -> Option<&str> {
        self.options.iter().find(|(key, _)| key == PROXY_USER).map(|(_, user)| user.as_str())
    }

    fn direct(text: &str) -> Option<Self> {
        let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("grpc://{text}") })
            .ok()?;
        let tls = match url.scheme() {
            "grpc" | "grpc+tcp" => false,
            "grpc+tls" => true,
            _ => return None,
        };
        if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
            return None;
        }
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
        let name = Some(url.path().trim_matches('/')).filter(|name| !name.is_empty());
        Some(Self {
            servers: vec![FlightEndpoint { host, port: url.port().unwrap_or(DEFAULT_PORT), tls }],
            principal: None,
            user: None,
            password: None,
            options: name.map(database).into_iter().chain(url.query_pairs().into_owned()).collect(),
        })
    }
}

fn database(name: &str) -> (String, String) {
    (DATABASE_OPTION.to_owned(), name.to_owned())
}

pub(super) fn authority(server: &FlightEndpoint) -> String {
    let FlightEndpoint { host, port, .. } = server;
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(super) async fn open_channel(
    server: &FlightEndpoint,
    settings: &LoginSettings,
) -> Result<Channel, ShellError> {
    let failed = |cause| ShellError::Connect { server: authority(server), cause };
    let endpoint =
        Endpoint::from_shared(format!("http://{}", authority(server))).map_err(|_| ShellError::Url)?;
    let endpoint = endpoint.http2_keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT);
    let tls = server.tls.then(|| ClientTls::new(settings.tls_ca.clone(), None)).transpose()?;
    let connecting = async {
        match tls {
            Some(tls) => endpoint.connect_with_connector(tls.grpc_connector(None)).await,
            None => endpoint.connect().await,
        }
    };
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
    connected.map_err(|_| failed("no answer".to_owned()))?.map_err(|error| failed(root_cause(&error)))
}

/// Whether what is sent to `server` is hidden from the network.
pub(super) async fn is_private(server: &FlightEndpoint) -> bool {
    server.tls
        || tokio::net::lookup_host((server.host.as_str(), server.port))
            .await
            .is_ok_and(|mut addresses| addresses.all(|address| address.ip().is_loopback()))
}

/// Whether `principal` is that of a service on `server`'s host.
pub(super) fn is_named_by(server: &FlightEndpoint, principal: &str) -> bool {
    let is_loopback = server.host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let instance = principal.split(['/', '@']).nth(1).filter(|_| principal.matches('/').count() == 1);
    instance.is_some_and(|host| host.eq_ignore_ascii_case(&server.host) || is_loopback && host == "localhost")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_server_the_database_and_settings() {
        let target = Target::direct("grpc+tls://[::1]:9/sales?k=a%20b").unwrap();
        assert!(target.servers[0].tls);
        assert_eq!(authority(&target.servers[0]), "[::1]:9");
        assert_eq!(target.options, [database("sales"), ("k".to_owned(), "a b".to_owned())]);
        assert_eq!(authority(&Target::direct("db1").unwrap().servers[0]), "db1:32010");
        for url in ["http://a", "grpc://", "grpc://u:p@a", "a:port"] {
            assert!(Target::direct(url).is_none(), "{url}");
        }
    }
}

//! Discovery through ZooKeeper, where each coordinator keeps one ephemeral node.
//!
//! The node's data is `host:port`, the one form that every Hive JDBC driver reads. Drivers ignore its
//! name, so that is where skep's own shell finds the Flight SQL port. Given one server's address instead, it makes an
//! `inquiry` there.

pub(crate) mod inquiry;
mod node;
mod registration;
mod trial;
mod url;

pub use self::url::JdbcUrl;
pub use node::{Endpoints, FlightEndpoint};
pub use registration::{Registration, ZooKeeperConfig, ZooKeeperLogin};
pub use trial::Trial;

pub const DEFAULT_NAMESPACE: &str = "hiveserver2";

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("cannot {action} in ZooKeeper at {hosts}: {source}")]
    ZooKeeper { action: &'static str, hosts: String, source: zookeeper_client::Error },
    #[error("cannot log in to ZooKeeper: {0}")]
    Kerberos(#[from] skep_auth::kerberos::KerberosError),
    #[error("ZooKeeper at {0} does not offer SASL, which --zookeeper-principal demands")]
    NoSasl(String),
    #[error("JDBC drivers cannot read the address {0} from ZooKeeper; give --advertise-host a name")]
    UnreadableHost(String),
    #[error("cannot start the ZooKeeper client: {0}")]
    Start(#[source] std::io::Error),
    #[error(
        "the URL must look like jdbc:hive2://host:10000/, or jdbc:hive2://host:2181/;serviceDiscoveryMode=zooKeeper"
    )]
    BadUrl,
    #[error(
        "cannot connect to {server}: {cause}. Is that skep's HiveServer2 port? Under TLS, add ;ssl=true to the URL, \
         and --tls-ca if the system does not trust the certificate"
    )]
    NoAnswer { server: String, cause: String },
    #[error(
        "the server at {0} keeps its Flight SQL port closed, since it has authentication and no TLS. Give it \
         --tls-cert, or use beeline"
    )]
    FlightClosed(String),
    #[error(transparent)]
    Tls(#[from] skep_auth::SetupError),
    #[error(
        "no skep server is registered under {namespace} in ZooKeeper at {hosts}; check zooKeeperNamespace"
    )]
    NoServers { hosts: String, namespace: String },
    #[error(
        "no server under {namespace} offers Flight SQL. A skep that has authentication and no TLS keeps that port \
         closed: give it --tls-cert, or use beeline"
    )]
    NoneWithFlight { namespace: String },
}

/// Describes a failed step, for `map_err`.
fn failed(action: &'static str, hosts: &str) -> impl Fn(zookeeper_client::Error) -> DiscoveryError {
    move |source| DiscoveryError::ZooKeeper { action, hosts: hosts.to_owned(), source }
}

fn namespace_path(namespace: &str) -> String {
    format!("/{}", namespace.trim_matches('/'))
}

/// The value of `key` in a list of the form `a=1;b=2`, which URLs and node names share.
fn parameter<'a>(list: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = list.split(';').filter_map(|pair| pair.split_once('='));
    pairs.find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

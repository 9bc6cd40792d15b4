//! From the URL that beeline is given to the Flight SQL endpoints behind it.

use std::path::PathBuf;
use std::str::FromStr;

use rand::seq::SliceRandom;
use skep_auth::ClientTls;
use zookeeper_client::{Client, Error};

use super::{DEFAULT_NAMESPACE, DiscoveryError, FlightEndpoint, failed, inquiry, namespace_path, parameter};

const DISCOVERY_MODE: &str = "serviceDiscoveryMode";

/// `jdbc:hive2://hosts[/database];parameters[?settings][#variables]`. The hosts are ZooKeeper's with
/// `serviceDiscoveryMode=zooKeeper`, and otherwise one server.
/// Unlike Hive's drivers, this does not need the `/` before the first `;`.
#[derive(Clone, Debug)]
pub struct JdbcUrl {
    hosts: String,
    database: String,
    parameters: String,
    settings: Vec<(String, String)>,
}

impl FromStr for JdbcUrl {
    type Err = DiscoveryError;

    fn from_str(url: &str) -> Result<Self, DiscoveryError> {
        let rest = url.strip_prefix("jdbc:hive2://").ok_or(DiscoveryError::BadUrl)?;
        let (rest, variables) = rest.split_once('#').unwrap_or((rest, ""));
        let (rest, settings) = rest.split_once('?').unwrap_or((rest, ""));
        let (place, parameters) = rest.split_once(';').unwrap_or((rest, ""));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        let mode = parameter(parameters, DISCOVERY_MODE);
        if hosts.is_empty() || mode.is_some_and(|mode| !mode.eq_ignore_ascii_case("zooKeeper")) {
            return Err(DiscoveryError::BadUrl);
        }
        let settings = [("", settings), ("hivevar:", variables)].into_iter().flat_map(|(prefix, list)| {
            let pairs = list.split(';').filter_map(|pair| pair.split_once('='));
            pairs.map(move |(key, value)| (format!("{prefix}{key}"), value.to_owned()))
        });
        let settings = settings.collect();
        Ok(Self { hosts: hosts.into(), database: database.into(), parameters: parameters.into(), settings })
    }
}

impl JdbcUrl {
    pub fn database(&self) -> Option<&str> {
        Some(self.database.as_str()).filter(|name| !name.is_empty())
    }

    /// A parameter such as `principal`.
    pub fn parameter(&self, key: &str) -> Option<&str> {
        parameter(&self.parameters, key)
    }

    /// The settings and variables after `?` and `#`, with keys as SET takes them.
    pub fn settings(&self) -> &[(String, String)] {
        &self.settings
    }

    /// At least one endpoint, in random order. Try each in turn: a node outlives its server for a while.
    pub async fn flight_endpoints(
        &self,
        tls_ca: Option<PathBuf>,
    ) -> Result<Vec<FlightEndpoint>, DiscoveryError> {
        if self.parameter(DISCOVERY_MODE).is_some() {
            return self.registered().await;
        }
        let has_tls = self.parameter("ssl").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let tls = has_tls.then(|| ClientTls::new(tls_ca, None)).transpose()?;
        Ok(vec![inquiry::ask(&self.hosts, tls).await?])
    }

    async fn registered(&self) -> Result<Vec<FlightEndpoint>, DiscoveryError> {
        let namespace = namespace_path(self.parameter("zooKeeperNamespace").unwrap_or(DEFAULT_NAMESPACE));
        let listing = async { Client::connect(&self.hosts).await?.list_children(&namespace).await };
        let names = match listing.await {
            Err(Error::NoNode) => Vec::new(),
            listing => listing.map_err(failed("look for servers", &self.hosts))?,
        };
        let mut endpoints: Vec<_> =
            names.iter().filter_map(|name| FlightEndpoint::from_node_name(name)).collect();
        if names.is_empty() {
            return Err(DiscoveryError::NoServers { hosts: self.hosts.clone(), namespace });
        }
        if endpoints.is_empty() {
            return Err(DiscoveryError::NoneWithFlight { namespace });
        }
        endpoints.shuffle(&mut rand::rng());
        Ok(endpoints)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slash_is_optional() {
        for slash in ["", "/"] {
            let url =
                format!("jdbc:hive2://a:2181,b:2181{slash};serviceDiscoveryMode=zooKeeper;principal=x/y@Z");
            let url: JdbcUrl = url.parse().unwrap();
            assert_eq!((url.hosts.as_str(), url.database()), ("a:2181,b:2181", None));
            assert_eq!(url.parameter("principal"), Some("x/y@Z"));
        }
    }

    #[test]
    fn the_database_settings_and_variables_are_kept() {
        let url: JdbcUrl = "jdbc:hive2://a/sales;serviceDiscoveryMode=zookeeper?k=1#day=2".parse().unwrap();
        assert_eq!(url.database(), Some("sales"));
        assert_eq!(url.settings(), [("k".into(), "1".into()), ("hivevar:day".into(), "2".into())]);
    }

    #[test]
    fn other_urls_are_refused() {
        for url in ["jdbc:hive2:///", "jdbc:hive2://a/;serviceDiscoveryMode=zooKeeperHA", "grpc://a"] {
            assert!(url.parse::<JdbcUrl>().is_err(), "{url}");
        }
    }
}

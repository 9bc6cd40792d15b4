//! JDBC URLs, and the host and port that the allow-list is made of.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Host;

use crate::dialect::Dialect;
use crate::{JdbcError, Result};

const SCHEMES: [(&str, Dialect, u16); 3] = [
    ("jdbc:postgresql://", Dialect::Postgres, 5432),
    ("jdbc:mysql://", Dialect::MySql, 3306),
    ("jdbc:mariadb://", Dialect::MySql, 3306),
];

/// Two are equal if they are spelled alike. A name never equals the address that it resolves to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Endpoint {
    fn parse(text: &str, default_port: Option<u16>) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (text, default_port?),
        };
        match Host::parse(host).ok()? {
            Host::Domain(name) if !name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)) => {
                None
            }
            host => Some(Self { host, port }),
        }
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, None).ok_or("expected HOST:PORT")
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(crate) struct Address {
    pub dialect: Dialect,
    pub endpoint: Endpoint,
    pub database: Option<String>,
    /// With `user` and `password`, if they stand before the host.
    pub parameters: Vec<(String, String)>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let known =
            |&(scheme, dialect, port): &(&str, _, _)| Some((url.strip_prefix(scheme)?, dialect, port));
        let Some((rest, dialect, port)) = SCHEMES.iter().find_map(known) else {
            return Err(JdbcError::Unsupported(
                "The url has to start with jdbc:postgresql://, jdbc:mysql:// or jdbc:mariadb://".to_owned(),
            ));
        };
        Self::after_scheme(rest, dialect, port).ok_or_else(|| {
            JdbcError::Invalid(
                "After its //, the url has to be HOST[:PORT][/DATABASE][?NAME=VALUE&..], with one host. \
                 Give a password that has punctuation as the option password"
                    .to_owned(),
            )
        })
    }

    /// It is strict, because messages quote the host and database, which must not take in a stray password.
    fn after_scheme(text: &str, dialect: Dialect, default_port: u16) -> Option<Self> {
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (authority, database) = text.split_once('/').unwrap_or((text, ""));
        let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        if database.contains(['@', ';', '&', '=']) {
            return None;
        }
        let mut parameters = Vec::new();
        for (key, value) in ["user", "password"].into_iter().zip(login.splitn(2, ':')) {
            if !value.is_empty() {
                parameters.push((key.to_owned(), decoded(value)?));
            }
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=')?;
            if key.contains('@') || key.eq_ignore_ascii_case("user") && value.contains('=') {
                return None;
            }
            parameters.push((key.to_owned(), decoded(&value.replace('+', " "))?));
        }
        let database = Some(decoded(database)?).filter(|name| !name.is_empty());
        Some(Self { dialect, endpoint: Endpoint::parse(host, Some(default_port))?, database, parameters })
    }
}

fn decoded(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8().ok()?.into_owned())
}

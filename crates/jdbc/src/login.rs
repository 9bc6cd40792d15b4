//! Opening a connection with what the table's options say, and with nothing of the server's own.

use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, MySqlConnection, PgConnection};

use crate::address::Address;
use crate::dialect::Dialect;
use crate::options::Given;
use crate::{Endpoint, JdbcError, Result};

/// sqlx reads these, and has no way to unset them. They are meant for the catalog, and two are credentials.
const INHERITED_VARIABLES: [&str; 3] = ["PGOPTIONS", "PGSSLCERT", "PGSSLKEY"];

#[derive(Clone, Copy)]
enum Tls {
    Off,
    IfOffered,
    Required,
    VerifiedIssuer,
    VerifiedHost,
}

/// The three drivers' words.
const TLS_MODES: [(&str, Tls); 12] = [
    ("disable", Tls::Off),
    ("disabled", Tls::Off),
    ("allow", Tls::IfOffered),
    ("prefer", Tls::IfOffered),
    ("preferred", Tls::IfOffered),
    ("require", Tls::Required),
    ("required", Tls::Required),
    ("trust", Tls::Required),
    ("verify-ca", Tls::VerifiedIssuer),
    ("verify_ca", Tls::VerifiedIssuer),
    ("verify-full", Tls::VerifiedHost),
    ("verify_identity", Tls::VerifiedHost),
];

#[derive(Clone)]
pub(crate) struct Login {
    pub dialect: Dialect,
    pub endpoint: Endpoint,
    /// PostgreSQL's.
    pub search_path: Option<String>,
    database: Option<String>,
    user: String,
    password: String,
    tls: Tls,
}

impl Login {
    pub fn new(Address { dialect, endpoint, database, .. }: Address, given: &mut Given) -> Result<Self> {
        let user = given.take("user")?;
        let user = user.ok_or_else(|| JdbcError::Invalid("USING jdbc needs the option user".to_owned()))?;
        if database.as_ref().is_some_and(|name| name.contains('\0')) {
            return Err(JdbcError::Invalid("The name of the database holds a NUL character".to_owned()));
        }
        let search_path = if dialect == Dialect::Postgres { given.take("currentSchema")? } else { None };
        let password = given.take("password")?.unwrap_or_default();
        Ok(Self { dialect, endpoint, search_path, database, user, password, tls: tls(dialect, given)? })
    }

    pub fn failure(&self, error: sqlx::Error) -> JdbcError {
        JdbcError::of_driver(&self.endpoint, error)
    }

    pub async fn postgres(&self) -> Result<PgConnection> {
        if let Some(name) = INHERITED_VARIABLES.iter().find(|name| std::env::var_os(name).is_some()) {
            return Err(JdbcError::Unsupported(format!(
                "skep was started with {name}, which would apply to this connection too. \
                 An admin can move it to the URL of --catalog"
            )));
        }
        let options = PgConnectOptions::new_without_pgpass()
            .host(&self.endpoint.host.to_string())
            .port(self.endpoint.port)
            .username(&self.user)
            .password(&self.password)
            .database(self.database.as_ref().unwrap_or(&self.user))
            .application_name("skep")
            .ssl_mode(match self.tls {
                Tls::Off => PgSslMode::Disable,
                Tls::IfOffered => PgSslMode::Prefer,
                Tls::Required => PgSslMode::Require,
                Tls::VerifiedIssuer => PgSslMode::VerifyCa,
                Tls::VerifiedHost => PgSslMode::VerifyFull,
            })
            .statement_cache_capacity(0)
            .disable_statement_logging();
        // PGHOSTADDR would win over the host, unless an address is given.
        let addresses = tokio::net::lookup_host(self.endpoint.to_string()).await;
        let mut failure = std::io::Error::other("its name has no address");
        for address in addresses.map_err(|error| self.failure(error.into()))? {
            match options.clone().hostaddr(address.ip()).connect().await {
                Err(sqlx::Error::Io(error)) => failure = error,
                outcome => return outcome.map_err(|error| self.failure(error)),
            }
        }
        Err(self.failure(failure.into()))
    }

    /// sqlx reads no variable or file for it, and never offers the server LOAD DATA LOCAL.
    pub async fn mysql(&self) -> Result<MySqlConnection> {
        let mut options = MySqlConnectOptions::new()
            .host(&self.endpoint.host.to_string())
            .port(self.endpoint.port)
            .username(&self.user)
            .ssl_mode(match self.tls {
                Tls::Off => MySqlSslMode::Disabled,
                Tls::IfOffered => MySqlSslMode::Preferred,
                Tls::Required => MySqlSslMode::Required,
                Tls::VerifiedIssuer => MySqlSslMode::VerifyCa,
                Tls::VerifiedHost => MySqlSslMode::VerifyIdentity,
            })
            .pipes_as_concat(false)
            .statement_cache_capacity(0)
            .disable_statement_logging();
        if !self.password.is_empty() {
            options = options.password(&self.password);
        }
        if let Some(database) = &self.database {
            options = options.database(database);
        }
        options.connect().await.map_err(|error| match error {
            // With these options, all that can be amiss is that sqlx is built without RSA.
            sqlx::Error::Configuration(_) => JdbcError::Unsupported(format!(
                "The database at {} takes this user's password only over TLS. Leave out useSSL=false, \
                 or turn TLS on there",
                self.endpoint
            )),
            error => self.failure(error),
        })
    }
}

/// As in the drivers, `sslmode` overrides the older switches.
fn tls(dialect: Dialect, given: &mut Given) -> Result<Tls> {
    let implied = match dialect {
        Dialect::Postgres if given.flag("ssl")? == Some(true) => Tls::VerifiedHost,
        Dialect::Postgres => Tls::IfOffered,
        Dialect::MySql => {
            match (given.flag("useSSL")?, given.flag("requireSSL")?, given.flag("verifyServerCertificate")?) {
                (Some(false), ..) => Tls::Off,
                (_, _, Some(true)) => Tls::VerifiedIssuer,
                (Some(true), ..) | (_, Some(true), _) => Tls::Required,
                _ => Tls::IfOffered,
            }
        }
    };
    let named = given.choice("sslmode", &TLS_MODES.map(|(name, _)| name))?;
    Ok(TLS_MODES.iter().find(|(name, _)| Some(*name) == named).map_or(implied, |(_, mode)| *mode))
}

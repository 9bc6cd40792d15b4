//! The port for HiveServer2 clients.

use std::time::Duration;

use clap::{Args, value_parser};
use skep_gateway::hiveserver2::{Config, Qop};

#[derive(Args)]
#[command(next_help_heading = "HiveServer2 clients")]
pub struct HiveServer2Settings {
    /// The protections that a Kerberos client may choose from: auth, auth-int, auth-conf
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "auth-conf")]
    sasl_qop: Vec<Qop>,
    /// How long a new connection may take to log in
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    hive_login_timeout: u32,
    /// How long a session over the HTTP transport may go unused before it is closed
    #[arg(long, value_name = "SECONDS", default_value_t = 14400, value_parser = value_parser!(u32).range(1..))]
    hive_http_idle_timeout: u32,
}

impl HiveServer2Settings {
    pub fn config(&self) -> Config {
        Config {
            qops: self.sasl_qop.clone(),
            login_timeout: Duration::from_secs(self.hive_login_timeout.into()),
            http_idle_timeout: Duration::from_secs(self.hive_http_idle_timeout.into()),
        }
    }
}

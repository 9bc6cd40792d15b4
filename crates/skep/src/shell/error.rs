//! Why the shell could not connect, or a statement failed.

use std::io;

use arrow_flight::error::FlightError;
use skep_auth::SetupError;
use skep_auth::kerberos::KerberosError;
use skep_gateway::discovery::DiscoveryError;
use tonic::Status;

#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error("{}", .0.client_message())]
    Engine(#[from] skep_engine::Error),
    #[error("{}", describe(.0))]
    Server(#[from] Status),
    #[error(
        "the URL must be grpc://host:port, grpc+tls://host:port, or jdbc:hive2:// with ZooKeeper discovery"
    )]
    Url,
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error("cannot connect to {server}: {cause}")]
    Connect { server: String, cause: String },
    #[error("credentials would cross the network to {0} in clear; connect with grpc+tls://")]
    InClear(String),
    #[error(
        "the server says that it is {0}, which does not name its host; if that is right, add --principal {0}"
    )]
    UnexpectedPrincipal(String),
    #[error(transparent)]
    Kerberos(#[from] KerberosError),
    #[error(transparent)]
    Tls(#[from] SetupError),
    #[error(
        "the server refused the value of {0}; `schema` is the database, and SET tells why for the others"
    )]
    Options(String),
    #[error("cannot understand the server's reply: {0}")]
    Reply(String),
    #[error("interrupted")]
    Interrupted,
    #[error("cannot write the result: {0}")]
    Output(#[source] io::Error),
    #[error("cannot listen for Ctrl-C: {0}")]
    Signals(#[source] io::Error),
    #[error("cannot read from the terminal: {0}")]
    Terminal(#[from] rustyline::error::ReadlineError),
}

impl ShellError {
    pub(super) fn reply(problem: impl ToString) -> Self {
        Self::Reply(problem.to_string())
    }
}

impl From<FlightError> for ShellError {
    fn from(error: FlightError) -> Self {
        match error {
            FlightError::Tonic(status) => Self::Server(*status),
            other => Self::reply(other),
        }
    }
}

/// A status has a source only if it was made here, for a failure of the transport.
fn describe(status: &Status) -> String {
    match std::error::Error::source(status) {
        Some(cause) => format!("the connection to the server failed: {}", root_cause(cause)),
        None => status.message().to_owned(),
    }
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

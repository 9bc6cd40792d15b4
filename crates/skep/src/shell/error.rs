//! Why the shell could not connect, or a statement failed.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use arrow_flight::error::FlightError;
use skep_auth::SetupError;
use skep_auth::kerberos::KerberosError;
use skep_gateway::discovery::DiscoveryError;
use skep_gateway::root_cause;
use tonic::Status;

#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error("{}", .0.client_message())]
    Engine(#[from] skep_engine::Error),
    #[error("{}", describe(.0))]
    Server(#[from] Status),
    #[error(
        "the URL must be grpc://host:port or grpc+tls://host:port, with the server's Flight SQL port (32010 by \
         default), or beeline's jdbc:hive2://host:port"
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
    /// Any of the above, while a session was being opened.
    #[error("{0}")]
    NoSession(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("cannot load {}: {cause}", path.display())]
    Load { path: PathBuf, cause: String },
    /// A statement that would take LOCAL for the server's disk. It holds the way out.
    #[error("here LOCAL means the shell's machine, and over a connection {0}")]
    NotLocal(&'static str),
    /// A `!` command that is wrongly put.
    #[error("{0}")]
    Command(String),
    #[error("{program} failed: {cause}")]
    Program { program: String, cause: String },
    #[error("interrupted")]
    Interrupted,
    #[error("cannot write the result: {0}")]
    Output(#[source] io::Error),
    #[error("cannot listen for Ctrl-C: {0}")]
    Signals(#[source] io::Error),
    #[error("cannot read from the terminal: {0}")]
    Terminal(#[from] rustyline::error::ReadlineError),
}

/// How the process ends. Schedulers act on these numbers.
#[derive(Clone, Copy)]
pub(super) enum Exit {
    Success = 0,
    Failed = 1,
    /// clap gives the same for a bad flag.
    Usage = 2,
    NoSession = 3,
    ConnectionLost = 4,
    Interrupted = 130,
    Terminated = 143,
}

impl Exit {
    pub(super) const HELP: &str = "Exit status: 0 all went well; 1 a statement or command failed; 2 a flag is wrong \
        or a script cannot be read; 3 no session could be opened; 4 the connection broke, so the last statement may \
        have taken effect; 130 or 143 stopped by SIGINT or SIGTERM";
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl ShellError {
    pub(super) fn exit(&self) -> Exit {
        match self {
            Self::Unreadable { .. } => Exit::Usage,
            Self::NoSession(_) => Exit::NoSession,
            Self::Server(status) if std::error::Error::source(status).is_some() => Exit::ConnectionLost,
            _ => Exit::Failed,
        }
    }

    pub(super) fn no_session(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::NoSession(cause.into())
    }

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

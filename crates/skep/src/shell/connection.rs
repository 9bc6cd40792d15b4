//! The one session that the shell has at a time, in this process or on a server.

use std::collections::HashMap;
use std::time::Duration;

use skep_engine::Request;
use skep_sql::{Dml, Statement};
use tokio_util::sync::CancellationToken;

use super::embedded::{Embedded, EngineSettings};
use super::local_files::{self, LocalFiles};
use super::output::Sink;
use super::{Client, LoginSettings, ShellError, words};

/// How often a statement at work is asked how far it is.
pub(super) const TICK: Duration = Duration::from_millis(200);

pub(super) struct Connection {
    state: State,
    /// The settings and variables that each session starts with.
    settings: Vec<(String, String)>,
    /// The answers to SHOW statements, until the next statement runs.
    pub listings: HashMap<String, Vec<String>>,
}

enum State {
    /// The shell's own engine starts with its first statement, so one that begins with `!connect` leaves no files.
    Unopened(Box<EngineSettings>),
    Open(Backend),
    /// After a failed `!connect` too, since statements that were meant for one server must not run on another.
    Closed,
}

enum Backend {
    Embedded(Embedded),
    Remote(Box<Client>),
}

impl Connection {
    pub(super) fn new(engine: EngineSettings, settings: Vec<(String, String)>) -> Self {
        Self { state: State::Unopened(Box::new(engine)), settings, listings: HashMap::new() }
    }

    pub(super) async fn connect(&mut self, url: &str, login: &LoginSettings) -> Result<(), ShellError> {
        self.close().await;
        let mut client = Client::connect(url, login).await.map_err(ShellError::no_session)?;
        client.set(&self.settings).await.map_err(ShellError::no_session)?;
        self.state = State::Open(Backend::Remote(Box::new(client)));
        Ok(())
    }

    pub(super) async fn close(&mut self) {
        self.listings.clear();
        match std::mem::replace(&mut self.state, State::Closed) {
            State::Open(Backend::Embedded(embedded)) => embedded.close(),
            State::Open(Backend::Remote(client)) => client.close().await,
            State::Unopened(_) | State::Closed => {}
        }
    }

    /// Returns the number of rows that the statement changed, if it is of a kind that changes any.
    pub(super) async fn run(
        &mut self,
        sql: &str,
        cancel: &CancellationToken,
        sink: &mut dyn Sink,
    ) -> Result<Option<u64>, ShellError> {
        self.listings.clear();
        let text = self.substitute(sql).await?;
        if words::begins_with(&text, &["load"])
            && let Statement::Dml(statement) = parse(&text)?
            && let Dml::Load(load) = *statement
            && load.local
        {
            let files = LocalFiles::find(&load.path)?;
            return self.backend().await?.load(sql, &files, cancel, sink).await.map(|()| None);
        }
        if matches!(self.state, State::Open(Backend::Remote(_))) {
            local_files::refuse_the_servers_disk(&text)?;
        }
        self.send(sql, cancel, sink).await
    }

    /// Runs a statement as it is.
    pub(super) async fn send(
        &mut self,
        sql: &str,
        cancel: &CancellationToken,
        sink: &mut dyn Sink,
    ) -> Result<Option<u64>, ShellError> {
        match self.backend().await? {
            Backend::Embedded(embedded) => embedded.run(sql, cancel, sink).await,
            Backend::Remote(client) => client.run(sql, cancel, sink).await,
        }
    }

    /// `text` with the session's variables filled in.
    pub(super) async fn substitute(&mut self, text: &str) -> Result<String, ShellError> {
        if !text.contains("${") {
            return Ok(text.to_owned());
        }
        match self.backend().await? {
            Backend::Embedded(embedded) => embedded.substitute(text),
            Backend::Remote(client) => client.substitute(text).await,
        }
    }

    async fn backend(&mut self) -> Result<&mut Backend, ShellError> {
        if let State::Unopened(engine) = &self.state {
            let opened = Embedded::open(engine, self.settings.clone()).await;
            self.state = State::Open(Backend::Embedded(opened.map_err(ShellError::no_session)?));
        }
        match &mut self.state {
            State::Open(backend) => Ok(backend),
            _ => Err(ShellError::no_session("there is no session. Open one with !connect URL")),
        }
    }
}

/// Double quotes may enclose names: only the session knows, and it parses the statement again.
fn parse(sql: &str) -> Result<Statement, skep_engine::Error> {
    Ok(skep_sql::parse(sql).or_else(|error| skep_sql::parse_with_quoted_names(sql).map_err(|_| error))?)
}

impl Backend {
    /// A cancel ends the files in an error. Once they have all gone, the statement runs to its end.
    async fn load(
        &mut self,
        sql: &str,
        files: &LocalFiles,
        cancel: &CancellationToken,
        sink: &mut dyn Sink,
    ) -> Result<(), ShellError> {
        let loading = async {
            match self {
                Self::Embedded(embedded) => embedded.load(Request::load(sql, files.pieces(cancel))).await,
                Self::Remote(client) => client.load(sql, files, cancel).await,
            }
        };
        let ticking = async {
            loop {
                tokio::time::sleep(TICK).await;
                let (fraction, summary) = files.progress();
                sink.progress(Some(fraction), &summary);
            }
        };
        let outcome = tokio::select! { outcome = loading => outcome, never = ticking => never };
        sink.log(&outcome.map_err(|error| files.failure().unwrap_or(error))?);
        Ok(())
    }
}

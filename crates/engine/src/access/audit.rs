//! The audit log: one line of JSON for each login, statement and metadata call.

use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use chrono::{SecondsFormat, Utc};
use serde::Serialize;
use skep_auth::{Login, Mechanism, UserName};
use skep_catalog::Securable;

use super::Need;
use crate::context::Context;
use crate::{Error, ErrorClass, Protocol, Result, Session, system};

/// Statements, and the names that refused clients claim, are cut to this many bytes.
const MAX_TEXT: usize = 4096;

pub struct AuditLog {
    path: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Object {
    kind: &'static str,
    name: String,
    privilege: String,
}

#[derive(Default, Serialize)]
struct Line<'a> {
    time: String,
    event: &'static str,
    outcome: &'static str,
    principal: Option<&'a str>,
    /// Who logged in.
    login: Option<&'a str>,
    /// Whose privileges apply.
    user: Option<&'a str>,
    address: Option<SocketAddr>,
    mechanism: Option<Mechanism>,
    protocol: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    statement: Option<&'a str>,
    objects: Vec<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl<'a> Line<'a> {
    fn new(event: &'static str, login: &'a Login, user: &'a UserName, protocol: Protocol) -> Self {
        Self {
            event,
            outcome: "ok",
            principal: login.principal.as_deref(),
            login: Some(login.user.as_str()),
            user: Some(shortened(user.as_str())),
            address: login.address,
            mechanism: Some(login.mechanism),
            protocol: protocol.name(),
            ..Self::default()
        }
    }

    /// Only a refusal's text is kept: other messages can quote data and literals.
    fn ending_in(self, error: Option<&Error>) -> Self {
        let Some(error) = error else { return self };
        let refused = error.sqlstate() == ErrorClass::INSUFFICIENT_PERMISSIONS.sqlstate;
        let reason = refused.then(|| shortened(&error.to_string()).to_owned());
        let outcome = if refused { "refused" } else { "failed" };
        Self { outcome, error: Some(error.class().name), reason, ..self }
    }
}

impl AuditLog {
    pub(super) fn open(path: Option<PathBuf>) -> Result<Self> {
        if let Some(path) = &path {
            append_to(path).map_err(|source| Error::AuditLog { path: path.clone(), source })?;
        }
        Ok(Self { path })
    }

    /// A login that opens no session, such as one that is traded for a token.
    pub fn login(&self, login: &Login, protocol: Protocol) {
        count_login(login.mechanism, true);
        self.write(|| Line::new("login", login, &login.user, protocol));
    }

    /// `name` is who the client claimed to be. `reason` must hold no secret.
    pub fn login_refused(
        &self,
        protocol: Protocol,
        mechanism: Mechanism,
        name: Option<&str>,
        address: SocketAddr,
        reason: &dyn Display,
    ) {
        count_login(mechanism, false);
        self.write(|| Line {
            event: "login",
            outcome: "refused",
            principal: name.map(shortened),
            address: Some(address),
            mechanism: Some(mechanism),
            protocol: protocol.name(),
            reason: Some(shortened(&reason.to_string()).to_owned()),
            ..Line::default()
        });
    }

    /// A caller without a good certificate, at the cluster port or at an executor's task port.
    pub fn cluster_call_refused(&self, address: SocketAddr, reason: &str) {
        self.write(|| Line {
            event: "login",
            outcome: "refused",
            address: Some(address),
            protocol: "cluster",
            reason: Some(shortened(reason).to_owned()),
            ..Line::default()
        });
    }

    pub(crate) fn session_opened(&self, session: &Session, error: Option<&Error>) {
        count_login(session.login().mechanism, error.is_none());
        self.write(|| session_line("login", session).ending_in(error));
    }

    /// `caller` presented a handle of `session`, which is another user's.
    pub(crate) fn foreign_handle(&self, caller: &Login, session: &Session) {
        self.write(|| Line {
            outcome: "refused",
            error: Some(ErrorClass::INVALID_HANDLE.name),
            reason: Some(format!("The handle belongs to {}", session.login().user)),
            ..Line::new("handle", caller, &caller.user, session.protocol())
        });
    }

    /// The file is opened for each line, so that it can be rotated by renaming.
    fn write<'a>(&self, line: impl FnOnce() -> Line<'a>) {
        let Some(path) = &self.path else { return };
        let line = Line { time: Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true), ..line() };
        let written = serde_json::to_vec(&line).map_err(io::Error::from).and_then(|mut bytes| {
            bytes.push(b'\n');
            append_to(path)?.write_all(&bytes)
        });
        if let Err(error) = written {
            tracing::error!(%error, path = %path.display(), "a line of the audit log was lost");
        }
    }
}

impl Context {
    /// Adds an object to this statement's line.
    pub(crate) fn note(&self, need: Need, object: &Securable) {
        let (kind, name) = match object {
            Securable::Server => ("server", String::new()),
            Securable::Database(name) => ("database", name.clone()),
            Securable::Table(id) => ("table", id.to_string()),
            Securable::Column(id, column) => ("column", format!("{id}.{column}")),
            Securable::Uri(url) => ("uri", url.clone()),
        };
        self.access.objects.lock().insert(Object { kind, name, privilege: need.to_string() });
    }

    pub(crate) fn has_gone_past_system_tables(&self) -> bool {
        let is_system =
            |name: &str| name.split_once('.').is_some_and(|(database, _)| database == system::RESERVED);
        self.access.objects.lock().iter().any(|object| !is_system(&object.name))
    }

    /// Writes the line for the work that this context did.
    pub(crate) fn audit(&self, event: &'static str, text: &str, error: Option<&Error>) {
        let log = self.engine().audit();
        if log.path.is_some() {
            let statement = skep_sql::without_literals(text);
            let objects = self.access.objects.lock().iter().cloned().collect();
            let line = Line {
                statement: Some(shortened(&statement)),
                objects,
                ..session_line(event, self.session())
            };
            log.write(|| line.ending_in(error));
        }
    }
}

fn count_login(mechanism: Mechanism, accepted: bool) {
    let method = format!("{mechanism:?}").to_ascii_lowercase();
    skep_metrics::LOGINS.with_label_values(&[method.as_str(), if accepted { "ok" } else { "refused" }]).inc();
}

fn session_line<'a>(event: &'static str, session: &'a Session) -> Line<'a> {
    let line = Line::new(event, session.login(), session.user(), session.protocol());
    Line { session: Some(session.id().short()), ..line }
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

fn shortened(text: &str) -> &str {
    text.get(..text.floor_char_boundary(MAX_TEXT)).unwrap_or(text)
}

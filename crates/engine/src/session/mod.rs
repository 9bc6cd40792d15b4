//! A client's session: who it is, its database and settings, and its open operations.

pub(crate) mod settings;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use parking_lot::{Mutex, MutexGuard};
use skep_auth::{Login, UserName};
use skep_catalog::SessionCatalog;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

pub use self::settings::Settings;
use crate::commands::SessionCode;
use crate::commands::ddl::TemporaryTables;
use crate::context::Context;
use crate::{Engine, Error, Operation, OperationId, Result, State, commands, operation};

const MAX_OPEN_OPERATIONS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(pub Uuid);

impl SessionId {
    /// The form to show, since a whole id is a handle.
    pub(crate) fn short(self) -> String {
        format!("{:08x}", self.0.as_fields().0)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    HiveServer2,
    FlightSql,
    Web,
    Embedded,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::HiveServer2 => "hiveserver2",
            Self::FlightSql => "flight_sql",
            Self::Web => "web",
            Self::Embedded => "embedded",
        }
    }
}

pub struct SessionRequest {
    pub login: Login,
    /// The user to act for, if the login is allowed to.
    pub proxy_user: Option<UserName>,
    pub protocol: Protocol,
    pub database: Option<String>,
    /// Keys as SET takes them: `name`, `hiveconf:name` or `hivevar:name`.
    pub settings: Vec<(String, String)>,
}

impl SessionRequest {
    /// The key by which clients name a `proxy_user`.
    pub const PROXY_USER: &str = "hive.server2.proxy.user";

    pub fn new(login: Login, protocol: Protocol) -> Self {
        Self { login, proxy_user: None, protocol, database: None, settings: Vec::new() }
    }
}

/// One statement to run.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub sql: String,
    /// Values for `?` or `$1`, in order.
    pub parameters: Vec<ScalarValue>,
    /// Set if `parameters` holds several rows end to end; see [`Session::merges_parameter_rows`].
    pub parameter_rows: Option<usize>,
    /// Settings for this statement alone.
    pub overlay: Vec<(String, String)>,
    pub timeout: Option<Duration>,
    /// See [`Request::ingest`] and [`Request::load`].
    pub upload: Option<Arc<crate::Upload>>,
    /// A query of system tables that the server itself wrote, to keep a display up to date. It is not counted as a
    /// statement, nor audited. A client must never choose its text.
    pub is_refresh: bool,
}

impl Request {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..Self::default() }
    }
}

/// The shape of a statement, found without running it.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// Absent for a command that returns no rows.
    pub schema: Option<SchemaRef>,
    /// The type of each parameter, where the statement implies one.
    pub parameters: Vec<Option<DataType>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) opened: SystemTime,
    /// How many have been submitted.
    pub(crate) statements: u64,
    last_ended: Instant,
}

pub struct Session {
    id: SessionId,
    engine: Arc<Engine>,
    login: Login,
    user: UserName,
    protocol: Protocol,
    catalog: Arc<SessionCatalog>,
    temporary_tables: TemporaryTables,
    code: Mutex<SessionCode>,
    usage: Mutex<Usage>,
    /// Cancelled when the session closes.
    pub(crate) closed: CancellationToken,
    /// Replaced whole on a change, so a running statement keeps the settings it began with.
    settings: Mutex<Arc<Settings>>,
    /// `None` once the session is closed.
    operations: Mutex<Option<HashMap<OperationId, Arc<Operation>>>>,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, login: Login, user: UserName, protocol: Protocol) -> Self {
        let shared =
            engine.catalog().acting_for(user.as_str()).unwrap_or_else(|| Arc::clone(engine.catalog()));
        Self {
            id: SessionId(Uuid::new_v4()),
            settings: Mutex::new(Arc::new(engine.default_settings().clone())),
            catalog: Arc::new(SessionCatalog::new(shared)),
            temporary_tables: TemporaryTables::default(),
            code: Mutex::default(),
            usage: Mutex::new(Usage { opened: SystemTime::now(), statements: 0, last_ended: Instant::now() }),
            closed: CancellationToken::new(),
            engine,
            login,
            user,
            protocol,
            operations: Mutex::new(Some(HashMap::new())),
        }
    }

    pub fn id(&self) -> SessionId {
        self.id
    }

    pub(crate) fn temporary_tables(&self) -> &TemporaryTables {
        &self.temporary_tables
    }

    pub(crate) fn code(&self) -> MutexGuard<'_, SessionCode> {
        self.code.lock()
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    /// The user that statements run as: the login's, or the one it acts for.
    pub fn user(&self) -> &UserName {
        &self.user
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.settings.lock())
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        if key.trim_start_matches("hiveconf:") == SessionRequest::PROXY_USER && value != self.user.as_str() {
            return Err(Error::AccessDenied(format!(
                "Permission denied: a session cannot change its user. Give {} when connecting",
                SessionRequest::PROXY_USER
            )));
        }
        self.change_settings(|settings| settings.set(key, value))
    }

    /// Returns one setting to the server's default, or all of them.
    pub fn reset(&self, key: Option<&str>) {
        self.change_settings(|settings| settings.reset(key, self.engine.default_settings()));
    }

    pub async fn use_database(self: &Arc<Self>, name: &str) -> Result<()> {
        let context = self.context();
        let used = commands::use_database(&context, name).await;
        context.audit("statement", &format!("USE {name}"), used.as_ref().err());
        used
    }

    /// Starts a statement in the background. What is wrong with its SQL shows in the operation's state.
    pub fn submit(self: &Arc<Self>, request: Request) -> Result<Arc<Operation>> {
        let mut settings = self.settings();
        for (key, value) in &request.overlay {
            Arc::make_mut(&mut settings).set(key, value)?;
        }
        let operation = self.open_operation(Some(&request.sql))?;
        self.usage.lock().statements += u64::from(!request.is_refresh);
        let context = Context::new(Arc::clone(self), settings, Some(Arc::clone(&operation)));
        self.engine.spawn(operation::run(context, Arc::clone(&operation), request));
        Ok(operation)
    }

    /// Plans a statement without running it, for a client that prepares it first.
    pub async fn describe(self: &Arc<Self>, sql: &str) -> Result<Description> {
        let (context, sql) = (self.context(), sql.to_owned());
        let planning = self.engine.spawn(async move {
            let description = commands::describe(&context, &sql).await;
            context.audit("prepare", &sql, description.as_ref().err());
            description
        });
        AbortOnDropHandle::new(planning).await.map_err(|error| Error::Internal(error.to_string()))?
    }

    /// Makes rows that a gateway has built, such as the answer to a metadata call, into an operation.
    pub fn offer(self: &Arc<Self>, rows: RecordBatch) -> Result<Arc<Operation>> {
        let operation = self.open_operation(None)?;
        operation.complete_with(rows);
        Ok(operation)
    }

    /// Closes the session and every operation that is still open in it.
    pub fn close(&self) {
        let Some(operations) = self.operations.lock().take() else { return };
        operations.values().for_each(|operation| operation.close());
        self.closed.cancel();
        self.engine.forget_session(self);
    }

    pub fn is_closed(&self) -> bool {
        self.operations.lock().is_none()
    }

    /// Whether a statement is queued or has yet to produce its first rows.
    pub fn is_busy(&self) -> bool {
        self.any_operation(|operation| matches!(operation.state(), State::Running))
    }

    /// Whether a statement is at work, or has rows that nobody has read.
    pub fn has_unfinished_results(&self) -> bool {
        self.any_operation(Operation::is_active)
    }

    fn any_operation(&self, test: fn(&Operation) -> bool) -> bool {
        self.operations.lock().iter().flat_map(HashMap::values).any(|operation| test(operation))
    }

    pub(crate) fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    pub(crate) fn note_end_of_statement(&self) {
        self.usage.lock().last_ended = Instant::now();
    }

    /// How long it has had no statement at work.
    pub(crate) fn idle(&self) -> Duration {
        if self.is_busy() { Duration::ZERO } else { self.usage().last_ended.elapsed() }
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub(crate) fn catalog(&self) -> &Arc<SessionCatalog> {
        &self.catalog
    }

    /// A context for work that is no statement, such as a metadata call.
    pub(crate) fn context(self: &Arc<Self>) -> Context {
        Context::new(Arc::clone(self), self.settings(), None)
    }

    pub(crate) fn change_settings<T>(&self, change: impl FnOnce(&mut Settings) -> T) -> T {
        change(Arc::make_mut(&mut self.settings.lock()))
    }

    pub(crate) fn forget(&self, id: OperationId) {
        if let Some(operations) = self.operations.lock().as_mut() {
            operations.remove(&id);
        }
        self.engine.operations().remove(&id);
    }

    fn open_operation(self: &Arc<Self>, sql: Option<&str>) -> Result<Arc<Operation>> {
        let mut guard = self.operations.lock();
        let operations = guard.as_mut().ok_or(Error::UnknownSession)?;
        if operations.len() >= MAX_OPEN_OPERATIONS {
            return Err(Error::LimitExceeded(format!(
                "A session may hold {MAX_OPEN_OPERATIONS} open statements. Close those that are done"
            )));
        }
        let operation = Arc::new(Operation::new(self, sql));
        operations.insert(operation.id(), Arc::clone(&operation));
        self.engine.operations().insert(operation.id(), Arc::clone(&operation));
        Ok(operation)
    }
}

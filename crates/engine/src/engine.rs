//! The engine: what all sessions of one coordinator share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use skep_auth::Login;
use skep_catalog::{Catalog, DEFAULT_DATABASE, Metadata};
use skep_cluster::{Cluster, Runtime};
use skep_jdbc::Endpoint;
use skep_metrics::SESSIONS;
use skep_storage::Warehouse;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::access::{Access, AccessConfig, AuditLog};
use crate::activity::{Activity, Scaling};
use crate::admission::{Admission, AdmissionConfig};
use crate::commands::ddl::TemporaryTables;
use crate::planning::Planners;
use crate::{
    Error, Operation, OperationId, Result, Session, SessionId, SessionRequest, Settings, SpoolSpace, commands,
};

/// Time enough for a client to close a statement that has ended, or to send the next of its script.
const DRAIN_QUIET: Duration = Duration::from_secs(2);

pub struct EngineConfig {
    pub runtime: Arc<Runtime>,
    pub cluster: Arc<Cluster>,
    pub metadata: Metadata,
    pub warehouse: Arc<Warehouse>,
    pub access: AccessConfig,
    pub admission: AdmissionConfig,
    /// Where statements run: apart from the listeners, which a busy query would otherwise starve.
    pub compute: Handle,
    /// What every session starts with.
    pub settings: Settings,
    pub spools: SpoolSpace,
    /// Those that `USING jdbc` may reach.
    pub allowed_databases: Vec<Endpoint>,
}

pub struct Engine {
    compute: Handle,
    default_settings: Settings,
    spools: SpoolSpace,
    allowed_databases: Vec<Endpoint>,
    planners: Arc<Planners>,
    admission: Arc<Admission>,
    catalog: Arc<dyn Catalog>,
    warehouse: Arc<Warehouse>,
    access: Access,
    activity: Activity,
    sessions: Mutex<HashMap<SessionId, Arc<Session>>>,
    operations: Mutex<HashMap<OperationId, Arc<Operation>>>,
    draining: AtomicBool,
}

impl Engine {
    pub async fn start(config: EngineConfig) -> Result<Arc<Self>> {
        let engine = Arc::new(Self {
            compute: config.compute,
            default_settings: config.settings,
            spools: config.spools,
            allowed_databases: config.allowed_databases,
            planners: Arc::new(Planners::new(config.runtime, config.cluster, Arc::clone(&config.warehouse))),
            admission: Arc::new(Admission::new(config.admission)?),
            catalog: config.metadata.catalog,
            warehouse: config.warehouse,
            access: Access::new(config.access, config.metadata.grants)?,
            activity: Activity::default(),
            sessions: Mutex::default(),
            operations: Mutex::default(),
            draining: AtomicBool::new(false),
        });
        tokio::spawn(Scaling::follow(Arc::downgrade(&engine)));
        Ok(engine)
    }

    /// The session lasts until [`Session::close`].
    pub async fn open_session(self: &Arc<Self>, request: SessionRequest) -> Result<Arc<Session>> {
        if self.is_draining() {
            return Err(Error::Draining);
        }
        let user = request.proxy_user.clone().unwrap_or_else(|| request.login.user.clone());
        let session = Arc::new(Session::new(Arc::clone(self), request.login.clone(), user, request.protocol));
        let prepared = self.prepare(&session, &request).await;
        self.audit().session_opened(&session, prepared.as_ref().err());
        prepared?;
        self.sessions.lock().insert(session.id(), Arc::clone(&session));
        SESSIONS.with_label_values(&[session.protocol().name()]).inc();
        Ok(session)
    }

    async fn prepare(&self, session: &Arc<Session>, request: &SessionRequest) -> Result<()> {
        self.access.check_proxy(&request.login.user, session.user()).await?;
        for (key, value) in &request.settings {
            session.set(key, value)?;
        }
        match request.database.as_deref().filter(|name| !name.is_empty() && *name != DEFAULT_DATABASE) {
            Some(database) => commands::use_database(&session.context(), database).await,
            None => Ok(()),
        }
    }

    /// An open session, if `caller` is the user who logged in to open it.
    pub fn session(&self, id: SessionId, caller: &Login) -> Result<Arc<Session>> {
        let session = self.sessions.lock().get(&id).cloned();
        session.filter(|session| self.belongs_to(session, caller)).ok_or(Error::UnknownSession)
    }

    /// An open operation, if its session is `caller`'s.
    pub fn operation(&self, id: OperationId, caller: &Login) -> Result<Arc<Operation>> {
        let operation = self.operations().get(&id).cloned();
        operation
            .filter(|operation| operation.session().is_some_and(|session| self.belongs_to(&session, caller)))
            .ok_or(Error::UnknownOperation)
    }

    fn belongs_to(&self, session: &Session, caller: &Login) -> bool {
        let belongs = session.login().user == caller.user;
        if !belongs {
            self.audit().foreign_handle(caller, session);
        }
        belongs
    }

    pub fn audit(&self) -> &AuditLog {
        &self.access.audit
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    /// Refuses new sessions, gives open ones up to `patience` to end their work, and closes them.
    pub async fn drain(&self, patience: Duration) {
        self.draining.store(true, Ordering::Relaxed);
        let idle = async {
            let mut last_active = Instant::now();
            while !self.sessions.lock().is_empty() && last_active.elapsed() < DRAIN_QUIET {
                tokio::time::sleep(Duration::from_millis(20)).await;
                if self.operations().values().any(|operation| operation.is_active()) {
                    last_active = Instant::now();
                }
            }
        };
        if tokio::time::timeout(patience, idle).await.is_err() {
            tracing::warn!("statements are still open after {patience:?}; cancelling them");
        }
        self.sessions().iter().for_each(|session| session.close());
        self.warehouse.close().await;
    }

    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.compute.spawn(work)
    }

    pub(crate) fn default_settings(&self) -> &Settings {
        &self.default_settings
    }

    pub(crate) fn spools(&self) -> &SpoolSpace {
        &self.spools
    }

    pub(crate) fn allowed_databases(&self) -> &[Endpoint] {
        &self.allowed_databases
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    pub(crate) fn activity(&self) -> &Activity {
        &self.activity
    }

    pub(crate) fn sessions(&self) -> Vec<Arc<Session>> {
        self.sessions.lock().values().cloned().collect()
    }

    pub(crate) fn catalog(&self) -> &Arc<dyn Catalog> {
        &self.catalog
    }

    pub(crate) fn warehouse(&self) -> &Arc<Warehouse> {
        &self.warehouse
    }

    pub(crate) fn admission(&self) -> &Arc<Admission> {
        &self.admission
    }

    pub(crate) fn planners(&self) -> &Arc<Planners> {
        &self.planners
    }

    pub(crate) fn operations(&self) -> MutexGuard<'_, HashMap<OperationId, Arc<Operation>>> {
        self.operations.lock()
    }

    pub(crate) fn forget_session(&self, session: &Session) {
        let Some(session) = self.sessions.lock().remove(&session.id()) else { return };
        SESSIONS.with_label_values(&[session.protocol().name()]).dec();
        if !session.catalog().temporaries().is_empty() || session.code().has_copies() {
            self.spawn(TemporaryTables::drop_all(session));
        }
    }
}

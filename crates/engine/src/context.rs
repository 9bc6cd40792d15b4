//! What a command has to work with.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use parking_lot::{Mutex, MutexGuard};
use skep_auth::UserName;
use skep_catalog::SessionCatalog;
use skep_cluster::Crew;
use skep_storage::Warehouse;
use skep_usercode::{JavaCalls, Site};
use tokio_util::sync::DropGuard;

use crate::access::StatementAccess;
use crate::activity::Record;
use crate::admission::{Pass, Slot};
use crate::checkpoints::{self, Checkpoints};
use crate::operation::Tries;
use crate::planning::{Placement, Planner, Prepared};
use crate::session::settings::redact;
use crate::{Engine, Operation, Protocol, Result, Session, Settings, system};

/// One statement's view of its session and of the engine. It lasts through all of the statement's tries.
pub(crate) struct Context {
    session: Arc<Session>,
    settings: Arc<Settings>,
    /// Absent when the work is no statement, such as a metadata call.
    operation: Option<Arc<Operation>>,
    planner: OnceLock<Planner>,
    /// With what ends them when the statement does.
    java_calls: OnceLock<(Arc<JavaCalls>, DropGuard)>,
    turn: Mutex<Option<Turn>>,
    tries: Mutex<Tries>,
    pub(crate) checkpoints: tokio::sync::Mutex<Checkpoints>,
    pub(crate) access: StatementAccess,
}

/// A statement's leave to run, until it is dropped.
enum Turn {
    Slot(Slot),
    /// For a query of system tables, which need not queue.
    Watching {
        _pass: Pass,
    },
}

impl Context {
    pub(crate) fn new(
        session: Arc<Session>,
        settings: Arc<Settings>,
        operation: Option<Arc<Operation>>,
    ) -> Self {
        let (planner, java_calls, turn, tries, checkpoints, access) = Default::default();
        Self { session, settings, operation, planner, java_calls, turn, tries, checkpoints, access }
    }

    /// The same user and settings, with no hold on the statement's slot or files.
    pub(crate) fn detached(&self) -> Self {
        Self::new(Arc::clone(&self.session), Arc::clone(&self.settings), None)
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.session.engine()
    }

    pub(crate) fn session(&self) -> &Arc<Session> {
        &self.session
    }

    /// It checks nothing: get what a statement names from the methods in `access`.
    pub(crate) fn catalog(&self) -> &Arc<SessionCatalog> {
        self.session.catalog()
    }

    pub(crate) fn warehouse(&self) -> &Arc<Warehouse> {
        self.engine().warehouse()
    }

    pub(crate) fn user(&self) -> &UserName {
        self.session.user()
    }

    /// The settings and current database as they were when the statement began.
    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What `${name}` stands for. A secret of the server's configuration is as hidden here as it is in SET.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        let value = self.settings.variable(name)?;
        let is_the_servers = self.session.protocol() != Protocol::Embedded
            && self.engine().default_settings().variable(name).is_some();
        Some(if is_the_servers { redact(name, value) } else { value })
    }

    /// Adds a line to the log that the client can fetch.
    pub(crate) fn log(&self, line: impl Into<String>) {
        if let Some(operation) = &self.operation {
            operation.append_log(line.into());
        }
    }

    /// Adds to the statement's record, if the work is a statement.
    pub(crate) fn record(&self, add: impl FnOnce(&Arc<Record>)) {
        if let Some(record) = self.own_record() {
            add(record);
        }
    }

    fn own_record(&self) -> Option<&Arc<Record>> {
        self.operation.as_ref()?.record.as_ref()
    }

    /// Call before the first step that cannot be undone. It fails if the statement was cancelled, and
    /// otherwise makes it run to its end, so that the client hears what really happened.
    pub(crate) fn begin_commit(&self) -> Result<()> {
        self.operation.as_ref().map_or(Ok(()), |operation| operation.begin_commit())
    }

    pub(crate) fn tries(&self) -> MutexGuard<'_, Tries> {
        self.tries.lock()
    }

    pub(crate) fn planner(&self) -> Result<&Planner> {
        if let Some(planner) = self.planner.get() {
            return Ok(planner);
        }
        let planner = self.engine().planners().planner(self.user(), &self.settings)?;
        Ok(self.planner.get_or_init(|| planner))
    }

    /// DataFusion with this statement's user, settings and clock.
    pub(crate) fn state(&self) -> Result<&SessionState> {
        Ok(self.planner()?.state())
    }

    pub(crate) fn java_calls(&self) -> Result<&Arc<JavaCalls>> {
        let site = Site::of(self.state()?.config())?;
        let (calls, _) = self.java_calls.get_or_init(|| {
            let stop = self.operation.as_ref().map_or(&self.session.closed, |it| &it.stop).child_token();
            (JavaCalls::new(site, stop.clone()), stop.drop_guard())
        });
        Ok(calls)
    }

    /// Prepares a plan, and waits for the statement's turn to run it.
    pub(crate) async fn admit(&self, plan: &LogicalPlan) -> Result<Prepared> {
        let mut prepared = self.planner()?.prepare(plan).await?;
        if !prepared.work.writes && system::is_all_that_is_read(plan)? {
            self.record(|record| record.mark_as_watching());
            if self.may_watch() {
                return Ok(prepared);
            }
        }
        if self.take_slot(&prepared).await? {
            // The files that were listed before the wait may be gone.
            prepared = self.planner()?.prepare(plan).await?;
        }
        self.record(|record| record.admit(prepared.work.bytes));
        Ok(prepared)
    }

    /// Takes a pass, unless an earlier plan of the statement has given it a turn.
    fn may_watch(&self) -> bool {
        let mut turn = self.turn.lock();
        if turn.is_none() {
            *turn =
                self.engine().admission().watchers.enter(self.user()).map(|_pass| Turn::Watching { _pass });
        }
        turn.is_some()
    }

    /// Returns whether it had to wait.
    async fn take_slot(&self, prepared: &Prepared) -> Result<bool> {
        if matches!(&*self.turn.lock(), Some(Turn::Slot(slot)) if slot.covers(prepared.work)) {
            return Ok(false);
        }
        self.release_slot();
        let slot = self.engine().admission().admit(self, prepared.work).await?;
        let waited = slot.waited;
        *self.turn.lock() = Some(Turn::Slot(slot));
        Ok(waited)
    }

    /// Lets the next statement in.
    pub(crate) fn release_slot(&self) {
        self.turn.lock().take();
    }

    /// Waits for executors, if the plan needs them and they start on demand.
    pub(crate) async fn place(&self, prepared: &Prepared) -> Result<Placement> {
        if self.tries().uploading {
            // It has a pass instead.
            self.release_slot();
            return self.placement(prepared, None);
        }
        if !self.tries().lost.is_empty() {
            return self.place_again(prepared).await;
        }
        let crew = self.engine().planners().cluster().enlist(prepared.work, &|line| self.log(line)).await?;
        self.placement(prepared, crew)
    }

    /// The same, for a statement that has had executors.
    pub(crate) async fn place_again(&self, prepared: &Prepared) -> Result<Placement> {
        let (cluster, lost) = (self.engine().planners().cluster(), self.tries().lost.clone());
        let crew = cluster.enlist_again(prepared.work, &lost, &|line| self.log(line)).await?;
        self.placement(prepared, crew)
    }

    fn placement(&self, prepared: &Prepared, crew: Option<Crew>) -> Result<Placement> {
        let placement = self.planner()?.place(crew, self.tries().frugal)?;
        placement.recorded(self.own_record().cloned(), prepared)
    }

    /// Starts a plan, on the executors if it gains from them. Dropping the stream stops it.
    pub(crate) async fn stream(&self, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
        let prepared = self.admit(plan).await?;
        let placement = self.place(&prepared).await?;
        let prepared = self.planner()?.adapt(plan, prepared, &placement).await?;
        if self.warehouse().is_rehearsal() {
            return Ok(crate::check::no_rows(&*placement.plan(&prepared).await?));
        }
        if placement.executors().is_some() {
            self.tries().distributed = true;
            return Box::pin(checkpoints::start(self, &prepared, placement)).await;
        }
        placement.start(placement.plan(&prepared).await?)
    }

    /// Runs a plan whose result is known to be small.
    pub(crate) async fn collect(&self, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        Ok(self.stream(plan).await?.try_collect().await?)
    }
}

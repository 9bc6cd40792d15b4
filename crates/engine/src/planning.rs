//! Where a statement's plans are made and run: on the executors of the moment, or in this process.

use std::borrow::Borrow;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, SessionStateDefaults,
};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use skep_auth::UserName;
use skep_cluster::{Cluster, Crew, Runtime, Scope};
use skep_formats::WritePlanner;
use skep_storage::{Location, Warehouse};

use crate::session::settings::{SCAN_TASK_BYTES, STRICT_INSERT, TIME_ZONE};
use crate::{Error, Result, Settings, tables};

const CACHED_STATES: u64 = 256;

/// A state's type reaches all of sqlparser's tree. Behind `dyn`, the compiler need not prove that tree `Send`
/// again for every future that holds a session, which takes it minutes.
type SharedState = Arc<dyn Borrow<SessionState> + Send + Sync>;

pub(crate) struct Planners {
    runtime: Arc<Runtime>,
    cluster: Arc<Cluster>,
    warehouse: Arc<Warehouse>,
    /// By scope, and whether there are executors. Building a state registers hundreds of functions.
    states: moka::sync::Cache<(Scope, bool), SharedState>,
}

impl Planners {
    pub(crate) fn new(runtime: Arc<Runtime>, cluster: Arc<Cluster>, warehouse: Arc<Warehouse>) -> Self {
        Self { runtime, cluster, warehouse, states: moka::sync::Cache::new(CACHED_STATES) }
    }

    /// The planner of one statement, whose clock starts now.
    pub(crate) fn planner(&self, user: &UserName, settings: &Settings) -> Result<Planner> {
        let crew = self.cluster.enlist();
        let key = (scope(user, self.warehouse.location(), settings), crew.is_some());
        let shared = self.states.try_get_with_by_ref(&key, || self.build(&key)).map_err(Error::Shared)?;
        let mut state = SessionState::clone((*shared).borrow());
        if let Some(crew) = &crew {
            let task_bytes = usize::try_from(settings.count(&SCAN_TASK_BYTES)).unwrap_or(usize::MAX);
            crew.assign(&mut state, &key.0, task_bytes)?;
        }
        state.mark_start_execution();
        Ok(Planner { state: Arc::new(state), crew, warehouse: Arc::clone(&self.warehouse) })
    }

    fn build(&self, (scope, distributed): &(Scope, bool)) -> Result<SharedState> {
        // Of DataFusion's own functions and formats only `range` is used, and making the rest costs memory.
        let bare = SessionStateBuilder::new()
            .with_table_function_list(SessionStateDefaults::default_table_functions());
        let builder = self.runtime.configure(bare, scope)?;
        let builder = skep_optimizer::install(builder).with_query_planner(Arc::new(WithWrites));
        Ok(Arc::new(if *distributed { Crew::install(builder) } else { builder }.build()))
    }
}

/// DataFusion's physical planner, extended to our write node.
#[derive(Debug)]
struct WithWrites;

#[async_trait]
impl QueryPlanner for WithWrites {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(WritePlanner)]);
        planner.create_physical_plan(plan, session).await
    }
}

fn scope(user: &UserName, warehouse: &Location, settings: &Settings) -> Scope {
    let options = [
        ("datafusion.execution.time_zone", settings.text(&TIME_ZONE)),
        ("skep.user", user.as_str()),
        ("skep.database", settings.database()),
        ("skep.strict_insert", settings.text(&STRICT_INSERT)),
    ];
    Scope {
        user: user.clone(),
        warehouse: warehouse.clone(),
        options: options.map(|(k, v)| (k.to_owned(), v.to_owned())).into(),
    }
}

#[derive(Clone)]
pub(crate) struct Planner {
    state: SharedState,
    crew: Option<Crew>,
    warehouse: Arc<Warehouse>,
}

impl Planner {
    pub(crate) fn state(&self) -> &SessionState {
        (*self.state).borrow()
    }

    /// A planner whose executors report what each operator did.
    pub(crate) fn measuring(&self) -> Result<Self> {
        let state =
            if self.crew.is_some() { Arc::new(Crew::measuring(self.state())?) } else { self.state.clone() };
        Ok(Self { state, ..self.clone() })
    }

    /// Optimizes a plan, and spreads it over the executors if it gains from them.
    pub(crate) async fn plan(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = &self.state().optimize(plan)?;
        tables::list_files(&self.warehouse, self.state(), plan).await?;
        if self.crew.is_some()
            && let Some(stages) = Crew::plan(self.state(), plan).await?
        {
            return Ok(stages);
        }
        Ok(WithWrites.create_physical_plan(plan, self.state()).await?)
    }

    /// Starts a plan. Dropping the stream stops it.
    pub(crate) fn start(&self, plan: Arc<dyn ExecutionPlan>) -> Result<SendableRecordBatchStream> {
        Ok(match &self.crew {
            Some(crew) => crew.start(plan, self.state())?,
            None => execute_stream(plan, self.state().task_ctx())?,
        })
    }
}

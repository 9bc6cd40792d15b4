//! Where a statement's plans are made and run: on executors, or in this process.

use std::borrow::Borrow;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, SessionStateDefaults,
};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use skep_auth::UserName;
use skep_cluster::{Cluster, Crew, Run, Runtime, Scope, TableFolder, Workload};
use skep_formats::WritePlanner;
use skep_optimizer::{SharePlanner, Switches};
use skep_storage::{Location, Warehouse};
use skep_usercode::UserCodePlanner;

use crate::activity::Record;
use crate::session::settings::{
    EARLY_AGGREGATES, JOIN_ORDER, NOT_IN, RUNTIME_FILTERS, SCAN_TASK_BYTES, SHARED_WORK, STRICT_INSERT,
    TIME_ZONE,
};
use crate::{Error, Result, Settings, tables};

const CACHED_STATES: u64 = 256;

/// A state's type reaches all of sqlparser's tree. Behind `dyn`, the compiler need not prove that tree `Send`
/// again for every future that holds a session, which takes it minutes.
type SharedState = Arc<dyn Borrow<SessionState> + Send + Sync>;

pub(crate) struct Planners {
    runtime: Arc<Runtime>,
    cluster: Arc<Cluster>,
    warehouse: Arc<Warehouse>,
    /// By scope, and whether it is for executors. Building a state registers hundreds of functions.
    states: moka::sync::Cache<(Scope, bool), SharedState>,
}

impl Planners {
    pub(crate) fn new(runtime: Arc<Runtime>, cluster: Arc<Cluster>, warehouse: Arc<Warehouse>) -> Self {
        Self { runtime, cluster, warehouse, states: moka::sync::Cache::new(CACHED_STATES) }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The planner of one statement, whose clock starts now.
    pub(crate) fn planner(self: &Arc<Self>, user: &UserName, settings: &Settings) -> Result<Planner> {
        let scope = scope(user, self.warehouse.location(), settings);
        let state = Arc::new(self.state(&scope, false)?);
        Ok(Planner { planners: Arc::clone(self), scope, task_bytes: settings.count(&SCAN_TASK_BYTES), state })
    }

    fn state(&self, scope: &Scope, distributed: bool) -> Result<SessionState> {
        let key = (scope.clone(), distributed);
        let shared = self.states.try_get_with_by_ref(&key, || self.build(&key)).map_err(Error::Shared)?;
        let mut state = SessionState::clone((*shared).borrow());
        state.mark_start_execution();
        Ok(state)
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

/// DataFusion's physical planner, extended to writes and user code.
#[derive(Debug)]
struct WithWrites;

#[async_trait]
impl QueryPlanner for WithWrites {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![
            Arc::new(WritePlanner),
            Arc::new(SharePlanner::default()),
            Arc::new(UserCodePlanner),
        ]);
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
    let switches = [
        (&JOIN_ORDER, "datafusion.optimizer.join_reordering"),
        (&RUNTIME_FILTERS, "datafusion.optimizer.enable_dynamic_filter_pushdown"),
        (&SHARED_WORK, "skep_optimizer.shared_work"),
        (&NOT_IN, "skep_optimizer.not_in"),
        (&EARLY_AGGREGATES, "skep_optimizer.early_aggregates"),
    ];
    let off = switches
        .into_iter()
        .filter(|(setting, _)| settings.is(setting, "false"))
        .map(|(_, key)| (key, "false"));
    Scope {
        user: user.clone(),
        warehouse: warehouse.clone(),
        options: options.into_iter().chain(off).map(|(k, v)| (k.to_owned(), v.to_owned())).collect(),
    }
}

pub(crate) struct Planner {
    planners: Arc<Planners>,
    scope: Scope,
    task_bytes: u64,
    state: SharedState,
}

/// An optimized plan whose files are listed.
pub(crate) struct Prepared {
    pub(crate) plan: LogicalPlan,
    pub(crate) work: Workload,
}

impl Planner {
    pub(crate) fn state(&self) -> &SessionState {
        (*self.state).borrow()
    }

    pub(crate) async fn prepare(&self, plan: &LogicalPlan) -> Result<Prepared> {
        self.prepare_with(&self.state, plan).await
    }

    /// Prepares `plan` again if it is going to executors with subqueries, which they can run only as joins.
    pub(crate) async fn adapt(
        &self,
        plan: &LogicalPlan,
        prepared: Prepared,
        placement: &Placement,
    ) -> Result<Prepared> {
        if placement.crew.is_none() || !has_subqueries(&prepared.plan)? {
            return Ok(prepared);
        }
        self.prepare_with(&placement.state, plan).await
    }

    async fn prepare_with(&self, state: &SharedState, plan: &LogicalPlan) -> Result<Prepared> {
        let state: &SessionState = (**state).borrow();
        let plan = state.optimize(plan)?;
        let bytes = tables::list_files(&self.planners.warehouse, state, &plan).await?;
        let (writes, imports) = (skep_formats::is_write(&plan)?, !tables::jdbc::read_by(&plan)?.is_empty());
        let work = Workload { bytes, task_bytes: self.task_bytes, writes, imports };
        Ok(Prepared { plan, work })
    }

    /// On the crew's executors, or without one in this process.
    pub(crate) fn place(&self, crew: Option<Crew>, frugal: bool) -> Result<Placement> {
        let Some(crew) = crew else {
            return Ok(Placement {
                state: Arc::clone(&self.state),
                crew: None,
                frugal,
                record: None,
                tables: Vec::new(),
            });
        };
        let mut state = self.planners.state(&self.scope, true)?;
        state.execution_props_mut().query_execution_start_time =
            self.state().execution_props().query_execution_start_time;
        crew.assign(&mut state, &self.scope, usize::try_from(self.task_bytes).unwrap_or(usize::MAX))?;
        if frugal {
            Crew::avoid_broadcasts(&mut state)?;
        }
        Ok(Placement { state: Arc::new(state), crew: Some(crew), frugal, record: None, tables: Vec::new() })
    }
}

fn has_subqueries(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|node| match node {
        LogicalPlan::Subquery(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(search == TreeNodeRecursion::Stop)
}

/// Where one plan runs.
pub(crate) struct Placement {
    state: SharedState,
    crew: Option<Crew>,
    /// Whether to distrust estimates, and plan only what can spill.
    frugal: bool,
    record: Option<Arc<Record>>,
    tables: Vec<TableFolder>,
}

impl Placement {
    pub(crate) fn state(&self) -> &SessionState {
        (*self.state).borrow()
    }

    /// Makes each run of `prepared`, or of a part of it, show in `record`.
    pub(crate) fn recorded(self, record: Option<Arc<Record>>, prepared: &Prepared) -> Result<Self> {
        let mut folders = Vec::new();
        for provider in tables::providers(&prepared.plan)? {
            let path = tables::location(provider.table())?.object_path()?.to_string();
            folders.push(TableFolder { name: provider.table().id.to_string(), path });
        }
        Ok(Self { record, tables: folders, ..self })
    }

    /// How many executors it has.
    pub(crate) fn executors(&self) -> Option<usize> {
        self.crew.as_ref().map(Crew::size)
    }

    /// The physical plan, spread over the executors if it gains from them.
    pub(crate) async fn plan(&self, prepared: &Prepared) -> Result<Arc<dyn ExecutionPlan>> {
        self.spread(prepared, self.plan_whole(prepared).await?).await
    }

    /// The physical plan, not yet cut into stages.
    pub(crate) async fn plan_whole(&self, prepared: &Prepared) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = self.physical(prepared.plan.clone()).await?;
        let room = match self.state().runtime_env().memory_pool.memory_limit() {
            _ if self.frugal => 0,
            MemoryLimit::Finite(pool) => pool / 2,
            _ => usize::MAX,
        };
        if let Some(first) = self.state().aggregate_functions().get("first")
            && skep_optimizer::distinct_values_exceed(&plan, room)?
        {
            let two_steps = skep_optimizer::group_distinct_values(prepared.plan.clone(), first)?;
            return self.physical(two_steps).await;
        }
        Ok(plan)
    }

    async fn physical(&self, plan: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = if Switches::of(self.state().config_options()).shared_work {
            skep_optimizer::share_repeats(plan)?
        } else {
            plan
        };
        Ok(WithWrites.create_physical_plan(&plan, self.state()).await?)
    }

    /// Cuts the whole plan, or a part of it, into stages for the executors.
    pub(crate) async fn spread(
        &self,
        prepared: &Prepared,
        whole: Arc<dyn ExecutionPlan>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match self.crew {
            Some(_) => Ok(Crew::spread(self.state(), &prepared.plan, whole).await?),
            None => Ok(whole),
        }
    }

    /// Starts a plan. Dropping the stream stops it.
    pub(crate) fn start(&self, plan: Arc<dyn ExecutionPlan>) -> Result<SendableRecordBatchStream> {
        let plan = skep_cluster::within_memory(plan)?;
        let run = Run::new(&plan, &self.tables);
        let rows = match &self.crew {
            Some(crew) => crew.start(plan, self.state(), &run)?,
            None => execute_stream(plan, self.state().task_ctx())?,
        };
        if let Some(record) = &self.record {
            record.add_run(&run);
        }
        Ok(run.follow(rows))
    }
}

//! How many executors this coordinator's statements could use, which is what an autoscaler follows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::watch;

/// About what one executor gets through in a second, at its best.
const BYTES_PER_SECOND: f64 = 400e6;

/// How a cluster grows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Elasticity {
    /// How long a statement waits for its first executor. Zero where nothing starts executors on demand.
    pub wait: Duration,
    /// The most that one statement uses.
    pub max_executors: Option<usize>,
}

/// The size of a plan.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The size of the files that it reads.
    pub bytes: u64,
    /// How many of those bytes keep one executor busy.
    pub task_bytes: u64,
    pub writes: bool,
    /// Whether it reads another database, which only the coordinator does, and whose size is unknown.
    pub imports: bool,
}

impl Workload {
    /// Whether the coordinator can do it alone.
    pub fn is_small(&self) -> bool {
        self.imports || self.bytes <= self.task_bytes
    }

    pub(super) fn executors(&self, elasticity: &Elasticity) -> usize {
        let tasks = usize::try_from(self.bytes.div_ceil(self.task_bytes.max(1))).unwrap_or(usize::MAX);
        tasks.min(elasticity.max_executors.unwrap_or(usize::MAX)).max(1)
    }

    /// The least time that it takes on this many executors.
    pub fn running_time(&self, executors: usize) -> Duration {
        Duration::try_from_secs_f64(self.bytes as f64 / BYTES_PER_SECOND / executors as f64)
            .unwrap_or(Duration::MAX)
    }

    /// A plan cannot take on executors once it runs. Waiting for more pays only while it takes less time
    /// than running on those that are `present` would.
    pub(super) fn patience(&self, present: usize, elasticity: &Elasticity) -> Duration {
        self.running_time(present).min(elasticity.wait)
    }
}

/// The answer to `GET /demand`.
#[derive(Clone, Debug, Serialize)]
pub struct Demand {
    /// Differs after each change.
    pub version: u64,
    pub statements: Vec<StatementDemand>,
    /// Statements that need executors and are not yet admitted.
    pub queued: usize,
    pub executors: Vec<ExecutorUse>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct StatementDemand {
    pub executors: usize,
    pub(super) state: Phase,
}

#[derive(Clone, Debug, Serialize)]
pub struct ExecutorUse {
    pub name: String,
    pub statements: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Queued,
    Waiting,
    Running,
    /// A small write, which uses an executor that is there but is no reason to keep one.
    Passing,
}

#[derive(Debug)]
pub(super) struct Ledger {
    pub(super) version: u64,
    pub(super) claims: BTreeMap<u64, StatementDemand>,
}

impl Default for Ledger {
    /// A reader that outlives a restart must not take the new count for the old one.
    fn default() -> Self {
        Self { version: rand::random::<u32>().into(), claims: BTreeMap::new() }
    }
}

/// One statement's entry in the demand, until it is dropped.
#[derive(Debug)]
pub struct Claim {
    ledger: Arc<watch::Sender<Ledger>>,
    id: u64,
}

impl Claim {
    pub(super) fn new(ledger: &Arc<watch::Sender<Ledger>>, executors: usize, state: Phase) -> Self {
        let mut id = 0;
        ledger.send_modify(|ledger| {
            ledger.version += 1;
            id = ledger.version;
            ledger.claims.insert(id, StatementDemand { executors, state });
        });
        Self { ledger: Arc::clone(ledger), id }
    }

    pub(super) fn enter(&self, state: Phase) {
        self.ledger.send_modify(|ledger| {
            ledger.version += 1;
            ledger.claims.entry(self.id).and_modify(|claim| claim.state = state);
        });
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.ledger.send_modify(|ledger| {
            ledger.version += 1;
            ledger.claims.remove(&self.id);
        });
    }
}

//! How many statements run at once, and who is next. `docs/admission.md` has the rules.
//!
//! A statement asks for a [`Slot`] once its files are listed, and so its size is known. Short and long
//! statements have a lane each, so that a batch never holds up a look-up.

mod lane;
mod pool;
mod side_door;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_cluster::Workload;
use skep_metrics::{QUEUE_SECONDS, STATEMENTS_QUEUED};

use self::lane::{Applicant, Arrival, Full, Lane};
use self::pool::DEFAULT_POOL;
pub use self::pool::{AdmissionConfig, Pool};
pub use self::side_door::Pass;
use self::side_door::SideDoor;
use crate::context::Context;
use crate::metrics::Counted;
use crate::session::settings::POOL;
use crate::{Error, Result};

/// A statement that reads no more is short. It is no session's to change.
const SHORT_BYTES: u64 = 32 << 20;

fn is_short(work: Workload) -> bool {
    work.bytes <= SHORT_BYTES && !work.imports
}
const POSITION_INTERVAL: Duration = Duration::from_secs(1);
/// Scripts set these for YARN or Spark, so a name that is no pool of ours is passed over.
const OTHER_ENGINES_SETTINGS: [&str; 4] = [
    "spark.sql.thriftserver.scheduler.pool",
    "tez.queue.name",
    "mapreduce.job.queuename",
    "mapred.job.queue.name",
];

pub(crate) struct Admission {
    /// Has the default pool among its pools.
    config: AdmissionConfig,
    default_pool: usize,
    short: Mutex<Lane>,
    long: Mutex<Lane>,
    /// For queries of system tables: a full queue is just when someone needs to look.
    pub(crate) watchers: SideDoor,
    /// For uploads: their clients set the pace, and a slow one must not keep others queued.
    pub(crate) uploads: SideDoor,
}

impl Admission {
    pub(crate) fn new(mut config: AdmissionConfig) -> Result<Self> {
        let mut names = BTreeSet::new();
        if let Some(pool) = config.pools.iter().find(|pool| !names.insert(&pool.name)) {
            return Err(Error::Invalid(format!("The pool {} is defined twice", pool.name)));
        }
        let default_pool =
            config.pools.iter().position(|pool| pool.name == DEFAULT_POOL).unwrap_or_else(|| {
                config.pools.push(Pool::named(DEFAULT_POOL));
                config.pools.len() - 1
            });
        for pool in &config.pools {
            STATEMENTS_QUEUED.with_label_values(&[&pool.name]);
            QUEUE_SECONDS.with_label_values(&[&pool.name]);
        }
        Ok(Self {
            config,
            default_pool,
            short: Mutex::default(),
            long: Mutex::new(Lane::capping_pools()),
            watchers: SideDoor::new(4, 16),
            uploads: SideDoor::new(16, 32),
        })
    }

    /// Waits for the statement's turn.
    pub(crate) async fn admit(self: &Arc<Self>, context: &Context, work: Workload) -> Result<Slot> {
        let applicant = Applicant { user: context.user().clone(), pool: self.choose_pool(context).await? };
        let (pool, short) = (&self.config.pools[applicant.pool].name, is_short(work));
        let joined = self.lane(short).lock().join(applicant, &self.config);
        let (arrival, mut admitted) = joined.map_err(|full| self.refusal(full, pool))?;
        let waited = admitted.try_recv().is_err();
        let slot = Slot { admission: Arc::clone(self), short, arrival, waited };
        context.record(|record| record.join_pool(pool, waited));
        let started = Instant::now();
        if waited {
            let _counted = Counted::new(STATEMENTS_QUEUED.with_label_values(&[pool]));
            let _expected = context.engine().planners().cluster().expect(work);
            let mut told = None;
            loop {
                let Some(position) = self.lane(short).lock().position(arrival) else { break };
                if told.replace(position) != Some(position) {
                    context.log(format!("Queued in pool {pool} at position {position}"));
                }
                let _ = tokio::time::timeout(POSITION_INTERVAL, &mut admitted).await;
            }
            context.log(format!("Admitted after {:.1} s in the queue", started.elapsed().as_secs_f64()));
        }
        QUEUE_SECONDS.with_label_values(&[pool]).observe(started.elapsed().as_secs_f64());
        Ok(slot)
    }

    async fn choose_pool(&self, context: &Context) -> Result<usize> {
        let (pools, user, settings) = (&self.config.pools, context.user(), context.settings());
        let groups = if pools.iter().any(Pool::names_groups) {
            context.engine().access().groups(user).await?
        } else {
            BTreeSet::new()
        };
        let may_use = |pool: &Pool| pool.is_open() || pool.lists(user, &groups);
        let usable = |name: &str| pools.iter().position(|pool| pool.name == name && may_use(pool));
        match settings.text(&POOL) {
            "" => {
                let asked =
                    OTHER_ENGINES_SETTINGS.iter().filter_map(|key| settings.get(key)).find_map(usable);
                let own = || pools.iter().position(|pool| pool.lists(user, &groups));
                Ok(asked.or_else(own).unwrap_or(self.default_pool))
            }
            name => usable(name).ok_or_else(|| {
                let names: Vec<_> = pools.iter().filter(|p| may_use(p)).map(|p| p.name.as_str()).collect();
                let names = names.join(", ");
                Error::Invalid(format!("{user} has no pool {name}. Set {} to one of {names}", POOL.key))
            }),
        }
    }

    fn lane(&self, short: bool) -> &Mutex<Lane> {
        if short { &self.short } else { &self.long }
    }

    fn refusal(&self, full: Full, pool: &str) -> Error {
        let limit = self.config.max_queued;
        let cause = match full {
            Full::Pool => format!("The queue of pool {pool} is full, with {limit} statements (--max-queued)"),
            Full::User => format!(
                "You have {} statements queued in pool {pool}, which is one user's half of --max-queued",
                limit.div_ceil(2)
            ),
        };
        Error::LimitExceeded(format!("{cause}. Try again later"))
    }
}

/// A statement's leave to run, or its place in the queue, until it is dropped.
pub(crate) struct Slot {
    admission: Arc<Admission>,
    short: bool,
    arrival: Arrival,
    pub(crate) waited: bool,
}

impl Slot {
    /// Whether it is the right kind of slot for a further plan of its statement.
    pub(crate) fn covers(&self, work: Workload) -> bool {
        !self.short || is_short(work)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.admission.lane(self.short).lock().leave(self.arrival, &self.admission.config);
    }
}

//! Finding the executors for a plan, and waiting for them where the cluster grows on demand.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use datafusion::common::{Result, exec_err};
use tokio::time::Instant;
use url::Url;

use super::demand::{Claim, Demand, ExecutorUse, Phase, Workload};
use super::{Cluster, Crew, Member};
use crate::ExecutorInfo;

/// Time for a supervisor to replace an executor, or for one to join again after a broken connection.
const REPLACEMENT_WAIT: Duration = Duration::from_secs(10);

pub struct ExecutorStatus {
    pub info: ExecutorInfo,
    pub joined: SystemTime,
    /// How many of this coordinator's statements use it.
    pub statements: usize,
    /// Its heartbeats arrive, but its port for tasks does not answer.
    pub is_doubted: bool,
}

impl Cluster {
    /// The executors for a plan, or `None` if the coordinator is to run it. `log` hears of any wait.
    pub async fn enlist(&self, work: Workload, log: &(dyn Fn(String) + Sync)) -> Result<Option<Crew>> {
        if work.is_small() || self.elasticity.wait.is_zero() {
            return Ok(self.enlist_present(work));
        }
        let wanted = work.executors(&self.elasticity);
        let claim = Claim::new(&self.ledger, wanted, Phase::Waiting);
        let members = self.wait_for(work, log).await;
        if members.is_empty() {
            let wait = self.elasticity.wait.as_secs();
            return exec_err!(
                "[SERVICE_UNAVAILABLE] The statement needs executors, and none started within {wait} s. \
                 Run it again, or ask an administrator why they do not start"
            );
        }
        claim.enter(Phase::Running);
        Ok(Some(Crew::new(members, self.channels.clone(), claim)))
    }

    /// The executors for a plan that has had some, leaving out those that it `lost` if there are others.
    /// It waits only for a first one, and never gives the coordinator a large plan, which may be what
    /// brought them down.
    pub async fn enlist_again(
        &self,
        work: Workload,
        lost: &[Url],
        log: &(dyn Fn(String) + Sync),
    ) -> Result<Option<Crew>> {
        let crew = self.enlist_except(work, lost);
        if crew.is_some() || work.is_small() {
            return Ok(crew);
        }
        log("Waiting for an executor, since none is left".to_owned());
        let _claim = Claim::new(&self.ledger, work.executors(&self.elasticity), Phase::Waiting);
        let wait = self.elasticity.wait.max(REPLACEMENT_WAIT);
        let _ = tokio::time::timeout(wait, self.wait_for_executors(1)).await;
        match self.enlist_except(work, lost) {
            None => exec_err!(
                "[SERVICE_UNAVAILABLE] The statement has no executor left, and none joined within {} s. \
                 Run it again, or ask an administrator why they stopped",
                wait.as_secs()
            ),
            crew => Ok(crew),
        }
    }

    /// The executors of this moment for a plan.
    pub fn enlist_present(&self, work: Workload) -> Option<Crew> {
        self.enlist_except(work, &[])
    }

    fn enlist_except(&self, work: Workload, lost: &[Url]) -> Option<Crew> {
        if work.imports || work.is_small() && !work.writes {
            return None;
        }
        let wanted = work.executors(&self.elasticity);
        let members = self.choose(wanted, lost);
        let phase = if work.is_small() { Phase::Passing } else { Phase::Running };
        (!members.is_empty())
            .then(|| Crew::new(members, self.channels.clone(), Claim::new(&self.ledger, wanted, phase)))
    }

    async fn wait_for(&self, work: Workload, log: &(dyn Fn(String) + Sync)) -> Vec<Arc<Member>> {
        let (wanted, started) = (work.executors(&self.elasticity), Instant::now());
        let mut members = self.members.subscribe();
        let mut waited = false;
        loop {
            let present = members.borrow_and_update().len();
            let deadline = started + work.patience(present, &self.elasticity);
            if present >= wanted || deadline <= Instant::now() {
                break;
            }
            if !std::mem::replace(&mut waited, true) {
                log(format!("Waiting for executors to start: {present} of {wanted} are ready"));
            }
            let _ = tokio::time::timeout_at(deadline, members.changed()).await;
        }
        let chosen = self.choose(wanted, &[]);
        if waited {
            let seconds = started.elapsed().as_secs_f64();
            skep_metrics::EXECUTOR_WAIT_SECONDS.observe(seconds);
            log(format!("{} of {wanted} executors are ready after {seconds:.1} s", chosen.len()));
        }
        chosen
    }

    /// One statement chooses at a time, or two that start together would both find the same executors idle.
    fn choose(&self, count: usize, lost: &[Url]) -> Vec<Arc<Member>> {
        let mut chosen = Vec::new();
        self.members.send_if_modified(|members| {
            chosen = least_used(members, count, lost);
            false
        });
        chosen
    }

    /// Counts a statement that waits for admission, until the claim is dropped.
    pub fn expect(&self, work: Workload) -> Option<Claim> {
        (!work.is_small()).then(|| Claim::new(&self.ledger, work.executors(&self.elasticity), Phase::Queued))
    }

    pub fn demand(&self) -> Demand {
        let (version, claims): (_, Vec<_>) = {
            let ledger = self.ledger.borrow();
            (ledger.version, ledger.claims.values().copied().collect())
        };
        let queued = claims.iter().filter(|claim| claim.state == Phase::Queued).count();
        let statements = claims
            .into_iter()
            .filter(|claim| matches!(claim.state, Phase::Waiting | Phase::Running))
            .collect();
        let members = self.members.borrow();
        let executors = members
            .iter()
            .map(|member| ExecutorUse { name: member.info.name.clone(), statements: statements_on(member) });
        Demand { version, statements, queued, executors: executors.collect() }
    }

    pub fn statuses(&self) -> Vec<ExecutorStatus> {
        let status = |member: &Arc<Member>| ExecutorStatus {
            info: member.info.clone(),
            joined: member.joined,
            statements: statements_on(member),
            is_doubted: member.doubted.load(Ordering::Relaxed),
        };
        self.members.borrow().iter().map(status).collect()
    }

    /// Returns once the demand is no longer at `version`.
    pub async fn demand_changed(&self, version: u64) {
        // Fails only without a sender, and `self` has one.
        let _ = self.ledger.subscribe().wait_for(|ledger| ledger.version != version).await;
    }
}

/// Every holder of a member but the cluster itself is a crew.
fn statements_on(member: &Arc<Member>) -> usize {
    Arc::strong_count(member) - 1
}

/// Ties go by address, so that light load keeps to the same executors and their caches, and leaves the
/// others idle for an autoscaler to take. Those that are doubted or `lost` serve only if there are no others.
fn least_used(members: &[Arc<Member>], count: usize, lost: &[Url]) -> Vec<Arc<Member>> {
    let suspicion =
        |member: &Arc<Member>| (member.doubted.load(Ordering::Relaxed), lost.contains(&member.info.url));
    let suspicions: Vec<_> = members.iter().map(suspicion).collect();
    let least = suspicions.iter().min();
    let mut chosen: Vec<_> = members
        .iter()
        .zip(&suspicions)
        .filter(|(_, suspicion)| Some(*suspicion) == least)
        .map(|(member, _)| member)
        .collect();
    chosen.sort_by_cached_key(|member| statements_on(member));
    chosen.truncate(count);
    chosen.sort_by_key(|member| &member.info.url);
    chosen.into_iter().cloned().collect()
}

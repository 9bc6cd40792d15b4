//! How far a statement has come, worked out from its record when someone asks.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use datafusion::common::{human_readable_count, human_readable_size};
use skep_cluster::Run;

use super::{Phase, Record};

/// The part of the bar that reading fills. Nothing tells how long the work after the last scan will take.
const READING_SHARE: f64 = 0.9;

#[derive(Clone, Debug)]
pub struct Progress {
    /// From 0 to 1. Absent while the statement runs no plan that reads anything of a known size.
    pub fraction: Option<f64>,
    /// Those that have been started, in the order in which rows pass through them.
    pub stages: Vec<StageProgress>,
    pub submitted: SystemTime,
    pub elapsed: Duration,
    /// From 1.
    pub attempts: u32,
    pub(crate) phase: Phase,
    pub(crate) pool: Option<String>,
    pub(crate) queued: Duration,
    /// The rows returned or written so far.
    pub(crate) rows: u64,
    pub(crate) error: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct StageProgress {
    pub tasks: usize,
    pub is_on_executors: bool,
    pub has_ended: bool,
    /// Its output. Absent before it starts, or if the user may not know.
    pub rows: Option<u64>,
    pub compute: Duration,
    pub spilled_bytes: u64,
    scanned_rows: u64,
    input_bytes: f64,
    read_bytes: f64,
}

impl StageProgress {
    /// How much of its tables it has read, from 0 to 1. Absent if it reads only other stages.
    pub fn share_read(&self) -> Option<f64> {
        (self.input_bytes > 0.0).then(|| self.read_bytes / self.input_bytes)
    }

    fn of(run: &Run, hides_rows: bool) -> impl Iterator<Item = Self> + use<> {
        let (has_ended, mut stages) = (run.has_ended(), BTreeMap::<_, Self>::new());
        let coordinators = run.operators().first().map(|root| root.stage);
        for (operator, reading) in run.operators().iter().zip(run.readings()) {
            let stage = stages.entry(operator.stage).or_insert_with(|| Self {
                tasks: operator.tasks,
                is_on_executors: Some(operator.stage) != coordinators,
                has_ended,
                ..Self::default()
            });
            let rows = reading.rows.filter(|_| !hides_rows);
            stage.rows = stage.rows.or(rows);
            stage.compute += Duration::from_nanos(reading.compute_nanos);
            stage.spilled_bytes += reading.spilled_bytes;
            if let Some(input) = operator.input {
                stage.scanned_rows += rows.unwrap_or(0);
                stage.input_bytes += input.bytes as f64;
                stage.read_bytes += input.bytes as f64 * input.share_read(&reading);
            }
        }
        stages.into_values()
    }
}

impl Progress {
    /// Of an operation that had its rows from the start.
    pub(crate) fn complete() -> Self {
        Self {
            fraction: Some(1.0),
            stages: Vec::new(),
            submitted: SystemTime::now(),
            elapsed: Duration::ZERO,
            attempts: 1,
            phase: Phase::Finished,
            pool: None,
            queued: Duration::ZERO,
            rows: 0,
            error: None,
        }
    }

    pub fn is_queued(&self) -> bool {
        self.phase == Phase::Queued
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.stages.iter().map(|stage| stage.spilled_bytes).sum()
    }

    /// One short line, such as `Running, 3 stages, 1.20 M rows read`.
    pub fn summary(&self) -> String {
        let state = match self.phase {
            Phase::Queued => return format!("Queued in pool {}", self.pool.as_deref().unwrap_or_default()),
            Phase::Running if self.stages.is_empty() => "Starting",
            Phase::Planning | Phase::Running => "Running",
            Phase::Finished => "Finished",
            Phase::Failed => "Failed",
            Phase::Cancelled => "Cancelled",
        };
        let scanned: u64 = self.stages.iter().map(|stage| stage.scanned_rows).sum();
        let (stages, spilled) = (self.stages.len(), self.spilled_bytes());
        let parts = [
            Some(state.to_owned()),
            (self.attempts > 1).then(|| format!("try {}", self.attempts)),
            (stages > 1).then(|| format!("{stages} stages")),
            (scanned > 0).then(|| format!("{} rows read", human_readable_count(scanned as usize))),
            (spilled > 0).then(|| format!("{} spilled", human_readable_size(spilled as usize))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Record {
    pub(crate) fn progress(&self) -> Progress {
        let facts = self.facts.lock().clone();
        let stages: Vec<_> =
            facts.runs.iter().flat_map(|run| StageProgress::of(run, facts.is_confidential)).collect();
        let input: f64 = stages.iter().map(|stage| stage.input_bytes).sum();
        let read: f64 = stages.iter().map(|stage| stage.read_bytes).sum();
        let fraction = match facts.phase {
            Phase::Finished => Some(1.0),
            _ => (input > 0.0).then(|| READING_SHARE * read / input.max(facts.expected_bytes as f64)),
        };
        Progress {
            fraction,
            stages,
            submitted: self.submitted,
            elapsed: facts.elapsed.unwrap_or_else(|| self.started.elapsed()),
            attempts: facts.retries + 1,
            phase: facts.phase,
            pool: facts.pool,
            queued: facts.queued + facts.queued_since.map_or(Duration::ZERO, |since| since.elapsed()),
            rows: facts.rows,
            error: facts.error,
        }
    }
}

//! The engine's Prometheus metrics.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, exponential_buckets, register_histogram,
    register_int_counter, register_int_counter_vec, register_int_gauge, register_int_gauge_vec,
};

use crate::{Error, Protocol};

struct Metrics {
    sessions: IntGaugeVec,
    running: IntGauge,
    statements: IntCounterVec,
    seconds: Histogram,
    result_rows: IntCounter,
}

/// Registration fails only on a malformed or repeated name, and statements can run without metrics.
static METRICS: LazyLock<Option<Metrics>> = LazyLock::new(|| {
    register().inspect_err(|error| tracing::error!(%error, "cannot register the engine's metrics")).ok()
});

fn register() -> prometheus::Result<Metrics> {
    Ok(Metrics {
        sessions: register_int_gauge_vec!("skep_sessions", "Open sessions", &["protocol"])?,
        running: register_int_gauge!("skep_statements_running", "Statements at work")?,
        statements: register_int_counter_vec!(
            "skep_statements_total",
            "Ended statements, by OK or the class of their error",
            &["outcome"]
        )?,
        seconds: register_histogram!(
            "skep_statement_duration_seconds",
            "Time from submission to the last row or the failure",
            exponential_buckets(0.001, 4.0, 12)?
        )?,
        result_rows: register_int_counter!("skep_result_rows_total", "Rows produced for clients")?,
    })
}

fn record(change: impl FnOnce(&Metrics)) {
    METRICS.as_ref().map(change);
}

/// Makes the metrics visible before the first statement.
pub(crate) fn init() {
    LazyLock::force(&METRICS);
}

pub(crate) fn count_sessions(protocol: Protocol, change: i64) {
    record(|m| m.sessions.with_label_values(&[protocol.name()]).add(change));
}

pub(crate) fn count_result_rows(rows: usize) {
    record(|m| m.result_rows.inc_by(rows as u64));
}

pub(crate) struct RunningStatement(());

impl RunningStatement {
    pub(crate) fn start() -> Self {
        record(|m| m.running.inc());
        Self(())
    }

    pub(crate) fn finish(self, error: Option<&Error>, elapsed: Duration) {
        record(|m| {
            m.running.dec();
            m.statements.with_label_values(&[error.map_or("OK", |error| error.class().name)]).inc();
            m.seconds.observe(elapsed.as_secs_f64());
        });
    }
}

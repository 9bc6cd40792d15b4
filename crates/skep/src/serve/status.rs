//! What a coordinator reports on its HTTP port.

use std::sync::Arc;

use prometheus::{IntGauge, IntGaugeVec, register_int_gauge, register_int_gauge_vec};
use skep_cluster::{Cluster, Runtime};
use skep_gateway::monitoring::Monitored;
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::process::memory_gauge;

pub(super) struct Status {
    cluster: Arc<Cluster>,
    runtime: Arc<Runtime>,
    stop: CancellationToken,
    memory: IntGauge,
    executors: IntGauge,
    cores: IntGaugeVec,
}

impl Status {
    pub(super) fn new(cluster: Arc<Cluster>, runtime: Arc<Runtime>, stop: CancellationToken) -> Result<Self> {
        Ok(Self {
            cluster,
            runtime,
            stop,
            memory: memory_gauge()?,
            executors: register_int_gauge!("skep_executors", "Executors that take tasks")?,
            cores: register_int_gauge_vec!(
                "skep_executor_cores",
                "The cores of each executor, by its task and monitoring addresses",
                &["address", "monitoring"]
            )?,
        })
    }
}

impl Monitored for Status {
    fn unready(&self) -> Option<&'static str> {
        self.stop.is_cancelled().then_some("draining")
    }

    fn refresh_metrics(&self) {
        self.memory.set(self.runtime.memory_reserved() as i64);
        let executors = self.cluster.executors();
        self.executors.set(executors.len() as i64);
        self.cores.reset();
        for executor in executors {
            let addresses = [executor.url.authority(), executor.monitoring.authority()];
            self.cores.with_label_values(&addresses).set(executor.cores as i64);
        }
    }
}

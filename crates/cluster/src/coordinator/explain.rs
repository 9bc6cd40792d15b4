//! Plans as text, whether or not they are distributed.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::{
    DistributedMetricsFormat, display_plan_ascii, rewrite_distributed_plan_with_metrics,
};

/// A task that never ran, as below a satisfied LIMIT, never reports.
const METRICS_DEADLINE: Duration = Duration::from_secs(3);

pub fn explain(plan: &dyn ExecutionPlan) -> String {
    display_plan_ascii(plan, false)
}

/// A plan that has run, with what each operator did on all executors together.
pub async fn explain_with_metrics(plan: Arc<dyn ExecutionPlan>) -> Result<String> {
    let gathering =
        rewrite_distributed_plan_with_metrics(Arc::clone(&plan), DistributedMetricsFormat::Aggregated);
    Ok(match tokio::time::timeout(METRICS_DEADLINE, gathering).await {
        Ok(measured) => display_plan_ascii(measured?.as_ref(), true),
        Err(_) => format!("{}(no metrics: a task that was not needed sent none)\n", explain(plan.as_ref())),
    })
}

//! The physical node of a write.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_datafusion_err, internal_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    Distribution, EquivalenceProperties, LexOrdering, OrderingRequirements, Partitioning, PhysicalExpr,
};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, EmptyRecordBatchStream, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};
use futures::{TryStreamExt, future, stream};
use object_store::path::Path;
use skep_functions::Zone;

use super::files::Files;
use super::report::REPORT_SCHEMA;
use super::{WriteOptions, WrittenFile};
use crate::format::Format;

/// An input partition smaller than both of these shares a file with its small siblings.
const SMALL_ROWS: usize = 100_000;
const SMALL_BYTES: usize = 16 << 20;

/// Where and how a write makes its files.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub format: Format,
    pub store: ObjectStoreUrl,
    pub directory: Path,
    pub columns: SchemaRef,
    pub partition_columns: Vec<String>,
    /// The input has the bucket's number after the partition columns.
    pub bucketed: bool,
    pub options: WriteOptions,
}

impl Target {
    /// The input columns that decide which file a row goes to.
    pub fn key_columns(&self) -> Range<usize> {
        let first = self.columns.fields().len();
        first..first + self.partition_columns.len() + usize::from(self.bucketed)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "format={}, directory=/{}", self.format.name(), self.directory)?;
        if !self.partition_columns.is_empty() {
            write!(formatter, ", partitions=[{}]", self.partition_columns.join(", "))?;
        }
        formatter.write_str(if self.bucketed { ", bucketed" } else { "" })
    }
}

/// Writes each input partition in a task of its own.
///
/// It has as many partitions as its input, so that a distributed plan gathers above it and not below.
/// The first drives all the tasks and the rest are empty: that is how small inputs share one file.
#[derive(Debug)]
pub struct WriteExec {
    input: Arc<dyn ExecutionPlan>,
    pub(crate) target: Arc<Target>,
    order: Option<LexOrdering>,
    /// The order is over all rows, and not just those of each partition.
    single: bool,
    pub(crate) zone: Zone,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WriteExec {
    pub(crate) fn new(
        input: Arc<dyn ExecutionPlan>,
        target: Arc<Target>,
        order: Option<LexOrdering>,
        single: bool,
        zone: Zone,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&REPORT_SCHEMA)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count().max(1)),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self {
            input,
            target,
            order,
            single,
            zone,
            properties: Arc::new(properties),
            metrics: Default::default(),
        }
    }

    pub(crate) fn order(&self) -> Option<&LexOrdering> {
        self.order.as_ref()
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, style: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        match style {
            DisplayFormatType::TreeRender => write!(formatter, "format={}", self.target.format.name()),
            _ => write!(formatter, "WriteExec: {}", self.target),
        }
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "WriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let schema = self.input.schema();
        let column = |index: usize| Arc::new(Column::new(schema.field(index).name(), index)) as _;
        let keys: Vec<Arc<dyn PhysicalExpr>> = self.target.key_columns().map(column).collect();
        InputDistributionRequirements::new(vec![match keys.is_empty() {
            false => Distribution::KeyPartitioned(keys),
            true if self.single => Distribution::SinglePartition,
            true => Distribution::UnspecifiedDistribution,
        }])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.order.clone().map(Into::into)]
    }

    /// This keeps an ORDER BY on a column that is not written, which no requirement could name.
    fn maintains_input_order(&self) -> Vec<bool> {
        vec![self.order.is_none()]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(input) = children.pop() else { return internal_err!("A write needs an input") };
        Ok(Arc::new(Self::new(input, Arc::clone(&self.target), self.order.clone(), self.single, self.zone)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if partition > 0 {
            return Ok(Box::pin(EmptyRecordBatchStream::new(self.schema())));
        }
        let files =
            |partition| Files::new(Arc::clone(&self.target), self.zone, &context, &self.metrics, partition);
        let streams = (0..self.input.output_partitioning().partition_count())
            .map(|partition| Ok((self.input.execute(partition, Arc::clone(&context))?, files(partition)?)))
            .collect::<Result<_>>()?;
        let may_share = self.order.is_none() && self.target.key_columns().is_empty();
        let report = stream::once(write_all(streams, files(0)?, may_share));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), report)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

async fn write_all(
    streams: Vec<(SendableRecordBatchStream, Files)>,
    mut shared: Files,
    may_share: bool,
) -> Result<RecordBatch> {
    let tasks = streams.into_iter().map(|(batches, files)| async move {
        let task = SpawnedTask::spawn(write_partition(batches, files, may_share));
        task.join_unwind().await.map_err(|error| exec_datafusion_err!("A write was stopped: {error}"))?
    });
    let mut written = Vec::new();
    for (files, leftovers) in future::try_join_all(tasks.collect::<Vec<_>>()).await? {
        written.extend(files);
        for batch in leftovers {
            shared.write(&batch).await?;
        }
    }
    written.extend(shared.finish().await?);
    WrittenFile::to_batch(&written)
}

/// Returns the files that it wrote, or else its few rows.
async fn write_partition(
    mut batches: SendableRecordBatchStream,
    mut files: Files,
    may_share: bool,
) -> Result<(Vec<WrittenFile>, Vec<RecordBatch>)> {
    let (mut held, mut rows, mut bytes) = (Vec::new(), 0, 0);
    while let Some(batch) = batches.try_next().await? {
        (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
        held.push(batch);
        if !may_share || rows >= SMALL_ROWS || bytes >= SMALL_BYTES {
            for batch in std::mem::take(&mut held) {
                files.write(&batch).await?;
            }
        }
    }
    Ok((files.finish().await?, held))
}

//! The plan node that reads a table, with a connection for each range of its key.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result as PlanResult, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::TryStreamExt;
use futures::future::try_join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::Sender;

use crate::columns::{self, Binding};
use crate::connection::Connection;
use crate::decode::Decoder;
use crate::dialect::Dialect;
use crate::filters::{Translator, all};
use crate::ranges::Key;
use crate::{Result, Source};

impl Source {
    /// Reads the columns of `schema`. The caller has to apply `filters` and `limit` again.
    pub async fn scan(
        &self,
        table: String,
        schema: SchemaRef,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let remote = self.describe().await?;
        let columns = columns::bind(&schema, &remote)?;
        let limit = limit.filter(|rows| self.options.pushes_limit && i64::try_from(*rows).is_ok());
        let key = Key::of(&self.options, &remote)?.filter(|_| limit.is_none());
        let condition_on = |columns: &[Binding]| {
            let translator = Translator { source: self, columns };
            all(filters
                .iter()
                .filter(|_| self.options.pushes_filters)
                .filter_map(|it| translator.condition(it)))
        };
        let key_column =
            columns.iter().find(|it| key.as_ref().is_some_and(|key| key.column.sql == it.remote.sql));
        let key_condition = key_column.and_then(|column| condition_on(std::slice::from_ref(column)));
        let condition = condition_on(&columns);
        let scan =
            Scan { source: self.clone(), table, schema, columns, condition, limit, key, key_condition };
        Ok(Arc::new(JdbcScanExec::new(Arc::new(scan))))
    }
}

struct Scan {
    source: Source,
    /// skep's name for it.
    table: String,
    schema: SchemaRef,
    columns: Vec<Binding>,
    condition: Option<String>,
    limit: Option<usize>,
    key: Option<Key>,
    /// The part of `condition` that the key's index can answer.
    key_condition: Option<String>,
}

/// For each range, a connection in its transaction and the query to send, until its partition takes them.
type Readers = Vec<Mutex<Option<(Connection, String)>>>;

impl Scan {
    /// Opens all of the connections together, so that they see the same moment, or in MySQL nearly so.
    async fn open(&self) -> Result<Readers> {
        let mut first = self.source.connect().await?;
        first.begin_reading(None).await?;
        let ranges = match &self.key {
            Some(key) => key.ranges(&mut first, &self.source.options, self.key_condition.as_deref()).await?,
            None => Vec::new(),
        };
        if ranges.is_empty() {
            return Ok(vec![Mutex::new(Some((first, self.query(None))))]);
        }
        let mut connections = try_join_all((1..ranges.len()).map(|_| self.source.connect())).await?;
        if self.source.dialect() == Dialect::Postgres {
            let exported = first.run("SELECT pg_export_snapshot()").await?;
            let snapshot = Some(exported.first().map_or("", |row| row.text(0)));
            try_join_all(connections.iter_mut().map(|it| it.begin_reading(snapshot))).await?;
            connections.push(first);
        } else {
            first.run("ROLLBACK").await?;
            connections.push(first);
            try_join_all(connections.iter_mut().map(|it| it.begin_reading(None))).await?;
        }
        let queries = ranges.into_iter().map(|range| self.query(Some(range)));
        Ok(connections.into_iter().zip(queries).map(|reader| Mutex::new(Some(reader))).collect())
    }

    fn query(&self, range: Option<String>) -> String {
        let columns = self.columns.iter().map(|column| &column.remote.selection).join(", ");
        let columns = if columns.is_empty() { "1" } else { &columns };
        let condition = all(self.condition.clone().into_iter().chain(range));
        let query = self.source.options.relation.select(columns, condition.as_deref());
        match self.limit {
            Some(rows) => format!("{query} LIMIT {rows}"),
            None => query,
        }
    }

    async fn read(
        &self,
        (mut connection, query): (Connection, String),
        output: Sender<PlanResult<RecordBatch>>,
        metrics: BaselineMetrics,
    ) -> PlanResult<()> {
        let (mut rows, mut decoder) = (connection.rows(query), Decoder::new(&self.source, &self.columns));
        loop {
            let row = rows.try_next().await?;
            if let Some(row) = &row {
                decoder.push(row)?;
            }
            if decoder.is_full() || row.is_none() && !decoder.is_empty() {
                let batch = decoder.take(&self.schema)?;
                metrics.record_output(batch.num_rows());
                if output.send(Ok(batch)).await.is_err() {
                    return Ok(());
                }
            }
            if row.is_none() {
                return Ok(());
            }
        }
    }
}

struct JdbcScanExec {
    scan: Arc<Scan>,
    /// A failure is kept too, or each partition would try to log in again.
    readers: Arc<OnceCell<Result<Readers, Arc<DataFusionError>>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl JdbcScanExec {
    fn new(scan: Arc<Scan>) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&scan.schema)),
            Partitioning::UnknownPartitioning(scan.key.as_ref().map_or(1, |key| key.count)),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { scan, readers: Arc::default(), properties, metrics: ExecutionPlanMetricsSet::new() }
    }
}

impl ExecutionPlan for JdbcScanExec {
    fn name(&self) -> &str {
        "JdbcScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(Arc::clone(&self.scan))))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let (scan, readers) = (Arc::clone(&self.scan), Arc::clone(&self.readers));
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 1);
        let (output, metrics) = (stream.tx(), BaselineMetrics::new(&self.metrics, partition));
        stream.spawn(async move {
            let open = || async { scan.open().await.map_err(|error| Arc::new(DataFusionError::from(error))) };
            let readers = readers.get_or_init(open).await.as_ref().map_err(DataFusionError::from)?;
            // Few keys make fewer ranges than there are partitions.
            let Some(reader) = readers.get(partition) else { return Ok(()) };
            let reader = reader.lock().take();
            let reader = reader.ok_or_else(|| internal_datafusion_err!("a range was read twice"))?;
            scan.read(reader, output, metrics).await
        });
        Ok(stream.build())
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

/// It shows none of the options, which a reader of a view over the table may not see.
impl DisplayAs for JdbcScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scan { table, columns, condition, limit, key, .. } = &*self.scan;
        let names = columns.iter().map(|column| &column.name).join(", ");
        write!(f, "JdbcScanExec: table={table}, columns=[{names}]")?;
        if let Some(condition) = condition {
            write!(f, ", where={condition}")?;
        }
        if let Some(rows) = limit {
            write!(f, ", limit={rows}")?;
        }
        key.iter().try_for_each(|key| write!(f, ", key={}, ranges={}", key.column.name, key.count))
    }
}

impl fmt::Debug for JdbcScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

//! A table's files in memory, and a session that sends every plan through the codec.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use skep_formats::{
    Classes, Format, FormatsCodec, ScanSpec, WritePlanner, WriteSpec, WrittenFile, plan_write, scan,
};
use skep_functions::types;
use skep_sql::HiveType;

pub const STORED_AS: [&str; 6] = ["textfile", "jsonfile", "sequencefile", "parquet", "orc", "avro"];

/// Columns of most kinds, and `rows_of` to fill them, with NULLs at different paces.
pub const COLUMNS: &str = "id:bigint,small:tinyint,flag:boolean,ratio:double,amount:decimal(12,2),word:string,\
    line:string,day:date,moment:timestamp,list:array<int>,pair:struct<a:int,b:string>";

pub fn rows_of(count: usize) -> String {
    format!(
        "select v, cast(nullif(v % 100, 7) as tinyint), nullif(v % 3, 2) = 0, nullif(v % 11, 1) / 4.0, \
         cast(nullif(v * 37 % 1009, 5) as decimal(12,2)), 'word ' || nullif(v % 5, 3), 'line number ' || v, \
         cast(cast(v % 9000 as int) as date), arrow_cast((v - 500) * 1234000, 'Timestamp(Microsecond, None)'), \
         case when v % 4 > 0 then [cast(v as int), null] end, \
         case when v % 6 > 0 then named_struct('a', cast(nullif(v % 7, 0) as int), 'b', 'x') end \
         from range({count}) t(v)"
    )
}

#[derive(Clone)]
pub struct Table {
    pub session: SessionContext,
    pub store: Arc<dyn ObjectStore>,
    pub format: Format,
    pub columns: SchemaRef,
}

impl Table {
    pub fn new(stored_as: &str, properties: &[(&str, &str)], columns: &str) -> Self {
        let HiveType::Struct(members) = format!("struct<{columns}>").parse().unwrap() else {
            panic!("{columns}")
        };
        let fields: Vec<_> =
            members.iter().map(|member| types::field(&member.name, &member.data_type)).collect();
        let config = SessionConfig::new().with_target_partitions(4);
        let session = SessionContext::from(
            SessionStateBuilder::new_with_default_features().with_config(config).build(),
        );
        let store: Arc<dyn ObjectStore> = Arc::new(InMemory::new());
        session.register_object_store(store_url().as_ref(), Arc::clone(&store));
        let format =
            Format::new(&Classes::stored_as(stored_as).unwrap(), properties.iter().copied()).unwrap();
        Self { session, store, format, columns: Arc::new(Schema::new(fields)) }
    }

    pub async fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) {
        self.store.put(&name.into(), bytes.into().into()).await.unwrap();
    }

    pub async fn files(&self) -> Vec<ObjectMeta> {
        self.store.list(None).try_collect().await.unwrap()
    }

    pub fn write_spec(&self) -> WriteSpec {
        WriteSpec {
            format: self.format.clone(),
            store: store_url(),
            directory: "t".into(),
            columns: Arc::clone(&self.columns),
            partition_columns: Vec::new(),
            buckets: None,
            options: Default::default(),
        }
    }

    pub async fn insert(&self, query: &str) -> Vec<WrittenFile> {
        self.write(query, self.write_spec()).await.unwrap()
    }

    pub async fn write(&self, query: &str, spec: WriteSpec) -> Result<Vec<WrittenFile>> {
        let plan = plan_write(self.session.state().create_logical_plan(query).await?, spec)?;
        WrittenFile::from_batches(&[self.run(self.physical(&plan).await?).await?])
    }

    /// A query over the table, which is called `t`.
    pub async fn plan(&self, query: &str) -> Result<Arc<dyn ExecutionPlan>> {
        self.session.deregister_table("t")?;
        let files = self.files().await.into_iter().map(PartitionedFile::from).collect();
        self.session.register_table("t", Arc::new(Provider(self.scan_spec(files))))?;
        self.physical(&self.session.state().create_logical_plan(query).await?).await
    }

    pub async fn query(&self, query: &str) -> Result<RecordBatch> {
        self.run(self.plan(query).await?).await
    }

    /// All rows, from files that are cut into ranges of `bytes`.
    pub async fn read_in_ranges(&self, bytes: usize) -> RecordBatch {
        let mut batches = Vec::new();
        for file in self.files().await {
            for start in (0..file.size as i64).step_by(bytes) {
                let part = PartitionedFile::from(file.clone())
                    .with_range(start, (start + bytes as i64).min(file.size as i64));
                batches.push(
                    self.run(scan(&self.session.state(), self.scan_spec(vec![part])).await.unwrap())
                        .await
                        .unwrap(),
                );
            }
        }
        concat_batches(&self.columns, &batches).unwrap()
    }

    pub async fn run(&self, plan: Arc<dyn ExecutionPlan>) -> Result<RecordBatch> {
        Ok(concat_batches(&plan.schema(), &collect(plan, self.session.task_ctx()).await?)?)
    }

    async fn physical(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let state = self.session.state();
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(WritePlanner)]);
        let plan = planner.create_physical_plan(&state.optimize(plan)?, &state).await?;
        let bytes = physical_plan_to_bytes_with_extension_codec(plan, &FormatsCodec)?;
        physical_plan_from_bytes_with_extension_codec(&bytes, &self.session.task_ctx(), &FormatsCodec)
    }

    fn scan_spec(&self, files: Vec<PartitionedFile>) -> ScanSpec {
        ScanSpec {
            format: self.format.clone(),
            store: store_url(),
            columns: Arc::clone(&self.columns),
            partition_columns: Vec::new(),
            files,
            projection: None,
            limit: None,
            statistics: None,
        }
    }
}

fn store_url() -> ObjectStoreUrl {
    ObjectStoreUrl::parse("memory://").unwrap()
}

/// Each row as its values joined by bars.
pub fn lines(batch: &RecordBatch) -> Vec<String> {
    use skep_functions::text::{Formatter, Style};
    let columns: Vec<_> =
        batch.columns().iter().map(|column| Formatter::try_new(column, Style::Wire).unwrap()).collect();
    let line = |row| columns.iter().map(|column| column.string(row)).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(line).collect()
}

#[derive(Debug)]
struct Provider(ScanSpec);

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        scan(session, ScanSpec { projection: projection.cloned(), limit, ..self.0.clone() }).await
    }
}

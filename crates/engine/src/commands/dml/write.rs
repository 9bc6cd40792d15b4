//! Having rows written as files in a staging directory.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Column;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, LogicalPlan};
use skep_catalog::{Statistics, Table, partition_name};
use skep_formats::{Buckets, Format, WriteSpec, WrittenFile, plan_write};
use skep_storage::{Attempt, Location};

use super::destination::Destination;
use super::settings::write_options;
use crate::context::Context;
use crate::{Error, Result, tables};

/// Rows, and how to lay them out as files.
pub(super) struct Write {
    /// The data columns, then the dynamic partition columns.
    pub rows: LogicalPlan,
    /// The directory that the files are meant for.
    pub target: Location,
    pub format: Format,
    pub columns: SchemaRef,
    /// The partition values that all the files share.
    pub prefix: Vec<String>,
    pub buckets: Option<Buckets>,
}

/// New files for one partition.
#[derive(Debug)]
pub(super) struct Delivery {
    pub files: Vec<Location>,
    pub statistics: Statistics,
}

/// By partition values.
pub(super) type Deliveries = BTreeMap<Vec<String>, Delivery>;

impl Default for Delivery {
    fn default() -> Self {
        Self { files: Vec::new(), statistics: Statistics::empty() }
    }
}

impl Delivery {
    pub fn add(&mut self, file: Location, bytes: u64, rows: Option<u64>) {
        self.files.push(file);
        self.statistics.add(&Statistics {
            rows,
            bytes: Some(bytes),
            files: Some(1),
            ..Statistics::default()
        });
    }
}

pub(super) fn count_rows(deliveries: &Deliveries) -> u64 {
    deliveries.values().filter_map(|delivery| delivery.statistics.rows).sum()
}

impl Write {
    /// `rows` are as [`assign`](super::assignment::assign) gives them.
    pub fn to_table(
        destination: &Destination,
        rows: LogicalPlan,
        target: Location,
        format: Format,
    ) -> Result<Self> {
        let (columns, buckets) = (tables::data_schema(&destination.table)?, buckets(&destination.table));
        Ok(Self { rows, target, format, columns, prefix: destination.prefix(), buckets })
    }

    /// The plan that writes below `directory`, and reports the files.
    fn plan(&self, context: &Context, directory: &Location) -> Result<LogicalPlan> {
        let dynamic = self.rows.schema().fields().iter().skip(self.columns.fields().len());
        let spec = WriteSpec {
            format: self.format.clone(),
            store: ObjectStoreUrl::parse(directory.store_url())?,
            directory: directory.object_path()?,
            columns: self.columns.clone(),
            partition_columns: dynamic.map(|field| field.name().clone()).collect(),
            buckets: self.buckets.clone(),
            options: write_options(context.settings(), &self.format),
        };
        Ok(plan_write(self.rows.clone(), spec)?)
    }

    /// The plan to show, and never to run: it names the target in place of a staging directory.
    pub fn describe(&self, context: &Context) -> Result<LogicalPlan> {
        self.plan(context, &self.target)
    }

    /// Only the files that the writers report are delivered; a failed writer's are left behind.
    pub async fn stage(&self, context: &Context, attempt: &mut Attempt) -> Result<Deliveries> {
        let directory = attempt.stage(&self.target).await?;
        let reports = context.collect(&self.plan(context, &directory)?).await?;
        let mut deliveries = Deliveries::new();
        for WrittenFile { path, rows, bytes } in WrittenFile::from_batches(&reports)? {
            let file = directory.join(&path)?;
            let dynamic =
                path.rsplit_once('/').map_or(Some(Vec::new()), |(name, _)| partition_name::values(name));
            let Some(dynamic) = dynamic.filter(|_| directory.contains(&file)) else {
                return Err(Error::Internal(format!("a writer reported the file {path}")));
            };
            let values = self.prefix.iter().cloned().chain(dynamic).collect();
            deliveries.entry(values).or_default().add(file, bytes, Some(rows));
        }
        Ok(deliveries)
    }
}

fn buckets(table: &Table) -> Option<Buckets> {
    let buckets = table.storage.buckets.as_ref().filter(|buckets| buckets.count > 0)?;
    let column = |name: &String| Expr::Column(Column::from_name(name));
    let sort = buckets.sorted_by.iter().map(|by| column(&by.name).sort(by.ascending, by.ascending));
    let hash =
        skep_functions::hive_bucket(tables::bucketing_version(table), buckets.columns.iter().map(column));
    Some(Buckets { count: buckets.count, hash, sort: sort.collect() })
}

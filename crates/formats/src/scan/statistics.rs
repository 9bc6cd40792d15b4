//! What is known of a scan's rows before it runs: from footers, the catalog and the files' sizes.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore};

use super::{Footers, ScanSpec};
use crate::error::{Fault, FileResult};
use crate::format::{Format, Kind};
use crate::{orc, parquet};

/// Planning reads every footer of up to this many files, and a sample of more.
const MOST_FOOTERS: usize = 1000;
const SAMPLED_FOOTERS: usize = 32;
const CONCURRENT_READS: usize = 32;

/// The figures in the footers of Parquet or ORC files, for the data and then the partition columns.
pub async fn footer_statistics(session: &dyn Session, spec: &ScanSpec) -> Result<Option<Statistics>> {
    let mut spec = spec.clone();
    spec.files.retain(|file| file.object_meta.size > 0);
    from_footers(session, &mut spec).await
}

/// Gives each file its own figures, where they are known, and returns the best for the whole.
pub(super) async fn attach(session: &dyn Session, spec: &mut ScanSpec) -> Result<Statistics> {
    let table = spec.table_schema();
    let schema = table.table_schema();
    let mut statistics =
        from_footers(session, spec).await?.unwrap_or_else(|| Statistics::new_unknown(schema));
    if let Some(recorded) = spec.statistics.take().map(Statistics::to_inexact) {
        fill(&mut statistics.num_rows, recorded.num_rows);
        for (column, recorded) in statistics.column_statistics.iter_mut().zip(recorded.column_statistics) {
            fill(&mut column.null_count, recorded.null_count);
            fill(&mut column.min_value, recorded.min_value);
            fill(&mut column.max_value, recorded.max_value);
            fill(&mut column.distinct_count, recorded.distinct_count);
            fill(&mut column.byte_size, recorded.byte_size);
        }
    }
    let guess = total_bytes(spec.files.iter()) as usize / row_bytes(&spec.columns).max(1);
    fill(&mut statistics.num_rows, Precision::Inexact(guess.max(1)));
    let rows = statistics.num_rows.to_inexact();
    for (column, field) in statistics.column_statistics.iter_mut().zip(schema.fields()) {
        fill(&mut column.byte_size, rows.multiply(&Precision::Inexact(value_bytes(field.data_type()))));
    }
    fill(&mut statistics.total_byte_size, rows.multiply(&Precision::Inexact(row_bytes(schema))));
    Ok(statistics)
}

fn fill<T: std::fmt::Debug + Clone + Eq + PartialOrd>(figure: &mut Precision<T>, other: Precision<T>) {
    if figure.get_value().is_none() {
        *figure = other;
    }
}

fn value_bytes(data_type: &DataType) -> usize {
    data_type.primitive_width().unwrap_or(if data_type.is_nested() { 64 } else { 16 })
}

fn row_bytes(columns: &Schema) -> usize {
    columns.fields().iter().map(|field| value_bytes(field.data_type())).sum()
}

fn total_bytes<'a>(files: impl Iterator<Item = &'a PartitionedFile>) -> u64 {
    files.map(|file| file.object_meta.size).sum()
}

async fn from_footers(session: &dyn Session, spec: &mut ScanSpec) -> Result<Option<Statistics>> {
    if !matches!(spec.format.kind, Kind::Parquet(_) | Kind::Orc(_)) || spec.files.is_empty() {
        return Ok(None);
    }
    let reader = FooterReader {
        store: session.runtime_env().object_store(&spec.store)?,
        footers: Footers(session.runtime_env().cache_manager.get_file_metadata_cache()),
        format: spec.format.clone(),
        columns: Arc::clone(&spec.columns),
    };
    let step = if spec.files.len() > MOST_FOOTERS { spec.files.len() / SAMPLED_FOOTERS } else { 1 };
    let reads: Vec<_> = spec.files.iter().step_by(step).map(|file| reader.read(&file.object_meta)).collect();
    let figures: Vec<_> = stream::iter(reads).buffered(CONCURRENT_READS).try_collect().await?;

    let table = spec.table_schema();
    if step > 1 {
        let rows: usize = figures.iter().filter_map(|file| file.num_rows.get_value()).sum();
        let share =
            total_bytes(spec.files.iter().step_by(step)) as f64 / total_bytes(spec.files.iter()) as f64;
        let rows = Precision::Inexact((rows as f64 / share) as usize);
        return Ok(Some(Statistics::new_unknown(table.table_schema()).with_num_rows(rows)));
    }
    let files = std::mem::take(&mut spec.files).into_iter().zip(figures);
    spec.files = files.map(|(file, figures)| file.with_statistics(figures)).collect();
    // A file without rows has partition values all the same, and they must not count as extremes.
    spec.files
        .retain(|file| file.statistics.as_ref().is_none_or(|file| file.num_rows != Precision::Exact(0)));
    if spec.files.is_empty() {
        return Ok(Some(Statistics::new_unknown(table.table_schema()).with_num_rows(Precision::Exact(0))));
    }
    let each = spec.files.iter().filter_map(|file| file.statistics.as_deref());
    Ok(Some(Statistics::try_merge_iter(each, table.table_schema())?))
}

struct FooterReader {
    store: Arc<dyn ObjectStore>,
    footers: Footers,
    format: Format,
    columns: SchemaRef,
}

/// A file's figures, which hold only for the table that they were matched to.
type Summary = (Format, SchemaRef, Arc<Statistics>);

impl FooterReader {
    async fn read(&self, file: &ObjectMeta) -> Result<Arc<Statistics>> {
        let failed = |fault: Fault| fault.reading(self.format.name(), &file.location);
        let store = skep_storage::pinned(Arc::clone(&self.store), file);
        let file =
            &skep_storage::cache_key(&store, file).await.map_err(|error| failed(Fault::Store(error)))?;
        if let Some((format, columns, statistics)) = self.footers.get::<Summary>(file, "statistics")
            && (&format, &columns) == (&self.format, &self.columns)
        {
            return Ok(statistics);
        }
        let statistics = self.compute(&store, file).await.map_err(failed)?;
        let (statistics, bytes) =
            (Arc::new(statistics), size_of::<ColumnStatistics>() * self.columns.fields().len());
        let summary: Summary = (self.format.clone(), Arc::clone(&self.columns), Arc::clone(&statistics));
        self.footers.put(file, "statistics", summary, 2 * bytes);
        Ok(statistics)
    }

    async fn compute(&self, store: &Arc<dyn ObjectStore>, file: &ObjectMeta) -> FileResult<Statistics> {
        let Self { footers, columns, .. } = self;
        let mut statistics = match self.format.kind {
            Kind::Parquet(format) => parquet::statistics(format, store, file, footers, columns).await?,
            Kind::Orc(format) => orc::statistics(format, store, file, footers, columns).await?,
            Kind::Text(_) | Kind::Avro(_) => Statistics::new_unknown(columns),
        };
        // Footers leave NaN out of the extremes, and SQL orders it above every number.
        for (column, field) in statistics.column_statistics.iter_mut().zip(columns.fields()) {
            if field.data_type().is_floating() {
                column.max_value = column.max_value.clone().to_inexact();
                column.min_value = column.min_value.clone().to_inexact();
            }
        }
        Ok(statistics)
    }
}

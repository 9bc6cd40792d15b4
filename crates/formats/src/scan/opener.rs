//! Opens the files of one partition of a scan.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_expr_adapter::replace_columns_with_literals;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::ObjectStore;

use super::{Batches, FileCache, FilePart, FormatSource, Pruning, Sieve, Wanted};
use crate::error::{Fault, FileResult};
use crate::format::Kind;
use crate::{avro, orc, parquet, text};

pub(super) fn opener(
    source: &FormatSource,
    store: Arc<dyn ObjectStore>,
    config: &FileScanConfig,
    partition: usize,
) -> Result<Arc<dyn FileOpener>> {
    let (table, filter) = (source.table_schema(), source.filter());
    let data = table.file_schema();
    let projection = match source.projection() {
        Some(projection) => SplitProjection::new(data, projection),
        None => SplitProjection::unprojected(table),
    };
    let filtered = filter.iter().flat_map(collect_columns).filter_map(|c| data.index_of(c.name()).ok());
    let indices = Vec::from_iter(filtered.chain(projection.file_indices.clone()).collect::<BTreeSet<_>>());
    let mut members = HashMap::new();
    for expr in projection.source.iter().map(|item| &item.expr).chain(&filter) {
        note_members(expr, &mut members);
    }
    let wanted = Wanted {
        table: Arc::clone(data),
        schema: Arc::new(data.project(&indices)?),
        indices,
        members: members.into_iter().filter_map(|(column, names)| Some((column, names?))).collect(),
        batch_rows: match config.limit {
            Some(limit) if filter.is_none() => limit.clamp(1, source.batch_rows),
            _ => source.batch_rows,
        },
        limit: config.limit,
        last_first: source.last_first,
        zone: source.zone,
    };
    let columns = ColumnOpener(Arc::new(Scan {
        source: source.clone(),
        store,
        store_url: config.object_store_url.clone(),
        wanted,
        output: Arc::new(data.project(&projection.file_indices)?),
        pruning: Pruning::new(data, source.metrics(), partition),
    }));
    let inner = ProjectionOpener::try_new(projection, Arc::new(columns), data)?;
    Ok(Arc::new(DeclaredSchema { inner, schema: config.projected_schema()? }))
}

/// Notes for each column of `expr` the struct members that are used, or `None` if all of it is.
fn note_members(expr: &PhysicalExprRef, used: &mut HashMap<usize, Option<BTreeSet<String>>>) {
    if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>()
        && let ("get_field", [of, name, ..]) = (call.name(), call.args())
        && let Some(column) = of.downcast_ref::<Column>()
        && let Some(name) = name.downcast_ref::<Literal>().and_then(|name| name.value().try_as_str()?)
    {
        if let Some(names) = used.entry(column.index()).or_insert_with(|| Some(BTreeSet::new())) {
            names.insert(name.to_lowercase());
        }
    } else if let Some(column) = expr.downcast_ref::<Column>() {
        used.insert(column.index(), None);
    } else {
        expr.children().into_iter().for_each(|child| note_members(child, used));
    }
}

/// Yields the data columns that the scan's expressions use, of the rows that pass its filter.
struct ColumnOpener(Arc<Scan>);

struct Scan {
    source: FormatSource,
    store: Arc<dyn ObjectStore>,
    store_url: ObjectStoreUrl,
    wanted: Wanted,
    output: SchemaRef,
    pruning: Pruning,
}

impl Scan {
    async fn read(self: Arc<Self>, file: PartitionedFile) -> FileResult<Batches> {
        let (source, wanted) = (&self.source, &self.wanted);
        let mut part = FilePart::whole(&self.store, &file.object_meta);
        let (start, end) = file.range();
        if source.format.is_splittable(file.path().as_ref()) {
            part.range = start..end;
        } else if start > 0 || end == 0 {
            return Ok(stream::empty().boxed());
        }
        let keys = source.table_schema().table_partition_cols().iter().map(|field| field.name().as_str());
        let constants: HashMap<_, _> = keys.zip(&file.partition_values).collect();
        let mut pruning = self.pruning.clone();
        pruning.filter =
            source.filter().map(|all| replace_columns_with_literals(all, &constants)).transpose()?;
        let sieve = Sieve::new(pruning.filter.as_ref(), wanted, &self.output).map_err(Fault::Expression)?;
        let Some(sieve) = sieve else { return Ok(stream::empty().boxed()) };

        if let Kind::Orc(_) | Kind::Parquet(_) = source.format.kind {
            // Caches may answer for the file without a read.
            part.file = skep_storage::cache_key(&self.store, &file.object_meta).await?;
        }
        let cache =
            FileCache::new(&source.cache, self.store_url.as_str(), &part.file, wanted.limit.is_none());
        let (footers, wanted) = (&source.footers, wanted.clone());
        Ok(match &source.format.kind {
            Kind::Text(format) => sieve.over(text::read(format, &part, &wanted).await?),
            Kind::Avro(format) => sieve.over(avro::read(format, &part, wanted).await?),
            Kind::Orc(format) => sieve.over(orc::read(*format, part, wanted, pruning, footers).await?),
            Kind::Parquet(format) => {
                parquet::read(*format, part, wanted, pruning, sieve, footers, cache).await?
            }
        })
    }
}

impl FileOpener for ColumnOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let (format, path) = (self.0.source.format.name(), file.path().clone());
        // A decoder that panics on damaged bytes fails its statement, with the name of the file.
        let caught = AssertUnwindSafe(Arc::clone(&self.0).read(file).try_flatten_stream()).catch_unwind();
        let batches = caught.map(|outcome| outcome.unwrap_or_else(|_| Err(Fault::content("it is damaged"))));
        let named = batches.map_err(move |fault| match fault {
            Fault::Expression(error) => error,
            fault => fault.reading(format, &path).into(),
        });
        Ok(futures::future::ok(named.boxed()).boxed())
    }
}

/// Gives every batch the scan's own schema. [`ProjectionOpener`] turns a file's partition values into
/// constants, and calls each that is not NULL non-nullable, which makes its batches unlike other files'.
struct DeclaredSchema {
    inner: Arc<dyn FileOpener>,
    schema: SchemaRef,
}

impl FileOpener for DeclaredSchema {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let schema = Arc::clone(&self.schema);
        let declare = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        };
        Ok(self.inner.open(file)?.map_ok(|batches| batches.map(declare).boxed()).boxed())
    }
}

//! Applies a scan's filter one condition at a time, each to the rows that are left, so that a reader need
//! decode no more than those.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{BatchCoalescer, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Batches, Wanted};
use crate::error::{Fault, FileResult};

/// A condition that need not hold is left out while more than this share of rows pass it.
const USELESS_SHARE: f64 = 0.85;
/// For how many windows, before it is tried again.
const RESTING_WINDOWS: u32 = 15;
/// How much of its measurements a condition keeps from one window to the next.
const MEMORY: f64 = 0.9;

/// Rows of a window in ascending order, or `None` for all.
pub(crate) type Picked<'a> = Option<&'a [u32]>;

/// Consecutive rows of a file. Columns are numbered as in [`Wanted::schema`].
pub(crate) trait Window {
    fn rows(&self) -> usize;

    fn values(&mut self, column: usize, picked: Picked) -> FileResult<ArrayRef>;

    /// The same rows, if they are stored with few distinct values.
    fn coded(&mut self, _column: usize, _picked: Picked) -> FileResult<Option<Coded>> {
        Ok(None)
    }
}

pub(crate) struct Coded {
    /// The same array for as long as the values are.
    pub dictionary: ArrayRef,
    pub codes: Vec<u32>,
}

impl Window for RecordBatch {
    fn rows(&self) -> usize {
        self.num_rows()
    }

    fn values(&mut self, column: usize, picked: Picked) -> FileResult<ArrayRef> {
        pick(self.column(column), picked)
    }
}

pub(crate) fn pick(values: &ArrayRef, picked: Picked) -> FileResult<ArrayRef> {
    let Some(rows) = picked else { return Ok(Arc::clone(values)) };
    Ok(take(values, &UInt32Array::from(rows.to_vec()), None)?)
}

pub(crate) struct Sieve {
    conditions: Vec<Condition>,
    /// After a failure: a condition may count on those written before it, and on seeing no other values.
    as_written: bool,
    output: Vec<usize>,
    passed: BatchCoalescer,
}

impl Sieve {
    /// It yields the columns of `output`. `None` if no row can pass, whatever the file holds.
    pub fn new(
        filter: Option<&PhysicalExprRef>,
        wanted: &Wanted,
        output: &SchemaRef,
    ) -> Result<Option<Self>> {
        let position = |name: &str| wanted.schema.index_of(name);
        let mut parts: Vec<(BTreeSet<usize>, bool, Vec<PhysicalExprRef>)> = Vec::new();
        for part in filter.into_iter().flat_map(split_conjunction) {
            let columns =
                collect_columns(part).iter().map(|c| position(c.name())).collect::<Result<_, _>>()?;
            let is_optional = snapshot_generation(part) != 0;
            // A call may fail on rows that the condition before it drops.
            let has_call = part.exists(|it| Ok(it.is::<ScalarFunctionExpr>()))?;
            match parts.last_mut() {
                Some((same, false, together)) if *same == columns && !is_optional && !has_call => {
                    together.push(Arc::clone(part))
                }
                _ => parts.push((columns, is_optional, vec![Arc::clone(part)])),
            }
        }
        let mut conditions = Vec::new();
        for (written, (columns, is_optional, parts)) in parts.into_iter().enumerate() {
            let columns = Vec::from_iter(columns);
            let schema = Arc::new(wanted.schema.project(&columns)?);
            let test = Test { expr: reassign_expr_columns(conjunction(parts), &schema)?, schema };
            if !columns.is_empty() {
                let (verdicts, measured) = (None, Measured::default());
                conditions.push(Condition { test, columns, written, is_optional, verdicts, measured });
            } else if !test.passing(Vec::new(), 1)?.value(0) {
                return Ok(None);
            }
        }
        let rows = wanted.limit.map_or(wanted.batch_rows, |limit| limit.clamp(1, wanted.batch_rows));
        Ok(Some(Self {
            conditions,
            as_written: false,
            output: output.fields().iter().map(|field| position(field.name())).collect::<Result<_, _>>()?,
            passed: BatchCoalescer::new(Arc::clone(output), rows)
                .with_biggest_coalesce_batch_size(Some(rows / 8)),
        }))
    }

    /// Takes in the rows of a window that pass, and returns a batch once it has enough for one.
    pub async fn sift(&mut self, window: &mut (impl Window + Send)) -> FileResult<Option<RecordBatch>> {
        // Many windows may go by without a batch, and a statement can be stopped only where it yields.
        tokio::task::coop::consume_budget().await;
        skep_metrics::SCANNED_ROWS.inc_by(window.rows() as u64);
        let picked = match self.select(window) {
            Err(Fault::Expression(_)) if !self.as_written => {
                self.as_written = true;
                self.conditions.sort_by_key(|condition| condition.written);
                self.select(window)?
            }
            picked => picked?,
        };
        let rows = picked.as_ref().map_or(window.rows(), Vec::len);
        if rows > 0 {
            let columns = self.output.iter().map(|column| window.values(*column, picked.as_deref()));
            let batch = batch(self.passed.schema(), columns.collect::<FileResult<_>>()?, rows)?;
            if self.conditions.is_empty() {
                return Ok(Some(batch));
            }
            self.passed.push_batch(batch)?;
        }
        Ok(self.passed.next_completed_batch())
    }

    /// The batches that are left after the last window, one at each call.
    pub fn finish(&mut self) -> FileResult<Option<RecordBatch>> {
        self.passed.finish_buffered_batch()?;
        Ok(self.passed.next_completed_batch())
    }

    /// For a reader that decodes all rows.
    pub fn over(self, batches: Batches) -> Batches {
        let sifted = stream::try_unfold((self, batches.fuse()), |(mut sieve, mut batches)| async move {
            while let Some(mut all) = batches.try_next().await? {
                if let Some(batch) = sieve.sift(&mut all).await? {
                    return Ok(Some((batch, (sieve, batches))));
                }
            }
            Ok(sieve.finish()?.map(|batch| (batch, (sieve, batches))))
        });
        sifted.boxed()
    }

    fn select(&mut self, window: &mut dyn Window) -> FileResult<Option<Vec<u32>>> {
        if !self.as_written {
            self.conditions.sort_by(|a, b| a.measured.cost().total_cmp(&b.measured.cost()));
        }
        let (mut picked, mut rows) = (None::<Vec<u32>>, window.rows());
        for condition in &mut self.conditions {
            if rows == 0 || condition.is_optional && (self.as_written || condition.measured.rests()) {
                continue;
            }
            let started = Instant::now();
            let kept = condition.apply(window, picked.as_deref(), !self.as_written)?;
            condition.measured.add(rows, kept.len(), started.elapsed().as_secs_f64());
            if kept.len() < rows {
                rows = kept.len();
                picked = Some(kept);
            }
        }
        Ok(picked)
    }
}

struct Condition {
    test: Test,
    columns: Vec<usize>,
    written: usize,
    /// It comes from a join or a top-N, which would drop the same rows by itself.
    is_optional: bool,
    /// A dictionary, and whether each of its values passes.
    verdicts: Option<(ArrayRef, Vec<bool>)>,
    measured: Measured,
}

impl Condition {
    /// Those of the `picked` rows that pass.
    fn apply(
        &mut self,
        window: &mut dyn Window,
        picked: Picked,
        by_dictionary: bool,
    ) -> FileResult<Vec<u32>> {
        if let (&[column], true) = (&self.columns[..], by_dictionary)
            && let Some(Coded { dictionary, codes }) = window.coded(column, picked)?
        {
            let known = self.verdicts.take().filter(|(of, _)| Arc::ptr_eq(of, &dictionary));
            let (_, verdicts) = self.verdicts.insert(match known {
                Some(known) => known,
                None => {
                    let passing = self.test.passing(vec![Arc::clone(&dictionary)], dictionary.len());
                    (dictionary, passing.map_err(Fault::Expression)?.iter().collect())
                }
            });
            return Ok(match picked {
                Some(rows) => keep(rows.iter().copied(), codes, verdicts),
                None => keep(0.., codes, verdicts),
            });
        }
        let rows = picked.map_or(window.rows(), <[u32]>::len);
        let columns = self.columns.iter().map(|column| window.values(*column, picked));
        let passing =
            self.test.passing(columns.collect::<FileResult<_>>()?, rows).map_err(Fault::Expression)?;
        let mut kept = Vec::with_capacity(passing.count_set_bits());
        match picked {
            Some(rows) => kept.extend(passing.set_indices().map(|at| rows[at])),
            None => kept.extend(passing.set_indices_u32()),
        }
        Ok(kept)
    }
}

/// The rows whose codes pass. It does not branch, as whether a row passes cannot be foreseen.
fn keep(rows: impl Iterator<Item = u32>, mut codes: Vec<u32>, verdicts: &[bool]) -> Vec<u32> {
    let mut kept = 0;
    for (at, row) in (0..codes.len()).zip(rows) {
        let passes = verdicts[codes[at] as usize];
        codes[kept] = row;
        kept += usize::from(passes);
    }
    codes.truncate(kept);
    codes
}

struct Test {
    expr: PhysicalExprRef,
    /// The columns that it uses.
    schema: SchemaRef,
}

impl Test {
    fn passing(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let verdicts =
            self.expr.evaluate(&batch(Arc::clone(&self.schema), columns, rows)?)?.into_array(rows)?;
        let verdicts = as_boolean_array(&verdicts)?;
        Ok(verdicts
            .nulls()
            .map_or_else(|| verdicts.values().clone(), |nulls| verdicts.values() & nulls.inner()))
    }
}

fn batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// What a condition has done lately.
#[derive(Default)]
struct Measured {
    rows: f64,
    passed: f64,
    seconds: f64,
    rest: u32,
}

impl Measured {
    fn add(&mut self, rows: usize, passed: usize, seconds: f64) {
        self.rows = self.rows * MEMORY + rows as f64;
        self.passed = self.passed * MEMORY + passed as f64;
        self.seconds = self.seconds * MEMORY + seconds;
        if self.passed.min(passed as f64 / rows as f64 * self.rows) > USELESS_SHARE * self.rows {
            self.rest = RESTING_WINDOWS;
        }
    }

    /// The time for each row that it rules out. One that was never tried goes first.
    fn cost(&self) -> f64 {
        self.seconds / (self.rows - self.passed + 1e-3)
    }

    fn rests(&mut self) -> bool {
        let rests = self.rest > 0;
        self.rest = self.rest.saturating_sub(1);
        rests
    }
}

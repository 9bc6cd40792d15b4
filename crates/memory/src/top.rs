//! Sorts of which only the first rows are wanted. One with a small LIMIT is DataFusion's heap while that fits, and
//! then a sort of the heap and the rest. Others are sorts of the rows that might be among the first.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use futures::channel::oneshot;
use futures::{StreamExt, TryStreamExt, stream};
use skep_operators::{Cutoff, Leaders, Podium};

use crate::feed::{self, Feed, Rows};
use crate::sort::Sort;
use crate::workspace::{Workspace, with_pool};

/// The heap copies its rows to compact them, and again to emit them.
const COPIES: usize = 2;
/// A larger heap misses the processor's cache at each step, and is slower than sorting.
const MOST_HEAP_ROWS: usize = 30_000;

/// Runs `plan` over `source`, and `fallback` if need be.
pub(crate) fn start(
    plan: &Arc<dyn ExecutionPlan>,
    source: &Arc<dyn ExecutionPlan>,
    fallback: Sort,
) -> Result<Rows> {
    let work = fallback.work.clone();
    let mut input = source.execute(work.partition, Arc::clone(&work.context))?;
    let large = fallback.fetch.filter(|rows| *rows > MOST_HEAP_ROWS);
    if let Some(cutoff) = large.and_then(|rows| Cutoff::new(&fallback.order, &input.schema(), rows)) {
        let input = thinned(input, cutoff, |cutoff, _| cutoff.size(), Cutoff::contenders, &work);
        return Ok(Sort { is_output: true, ..fallback }.start(input));
    }
    let pool = Arc::new(Watched { reservation: work.reservation(), refused: AtomicBool::new(false) });
    let context = with_pool(&work.context, Arc::clone(&pool) as _);

    let (cut_short, mut unread) = oneshot::channel();
    let (stand_in, unpinning) = (Feed::like(source), work.clone());
    let while_it_fits = feed::generate(input.schema(), move |mut out| async move {
        while let Some(batch) = input.try_next().await? {
            out.emit(unpinning.unpin(batch)?).await;
            if pool.refused.load(Ordering::Relaxed) {
                let _ = cut_short.send(input);
                break;
            }
        }
        Ok(())
    });
    stand_in.put(work.partition, while_it_fits);
    let heap = feed::refeed(plan, &[&stand_in])?;
    let mut best = heap.execute(work.partition, context)?;
    work.adopt_metrics(heap.as_ref());

    Ok(feed::later(plan.schema(), async move {
        let (schema, first) = (best.schema(), best.try_next().await?);
        let best = stream::iter(first.map(Ok)).chain(best);
        Ok(match unread.try_recv() {
            Ok(Some(rest)) => fallback.start(feed::rows(schema, best.chain(rest))),
            _ => feed::rows(schema, best),
        })
    }))
}

/// `input` without the rows that are known not to reach the podium.
pub(crate) fn contenders(input: Rows, podium: &Arc<Podium>, work: &Workspace) -> Rows {
    let leaders = Leaders::new(Arc::clone(podium));
    thinned(input, leaders, Leaders::size_after, |leaders, batch| leaders.contenders(&batch), work)
}

/// The rows that a judge lets through, and all of them once it has no room for a batch of so many more.
fn thinned<Judge: Send + 'static>(
    input: Rows,
    judge: Judge,
    size_after: fn(&Judge, usize) -> usize,
    thin: fn(&mut Judge, RecordBatch) -> Result<RecordBatch>,
    work: &Workspace,
) -> Rows {
    let (schema, mut known) = (input.schema(), Some((judge, work.reservation())));
    let kept = input.map(move |batch| {
        let batch = batch?;
        known.take_if(|(judge, memory)| memory.try_resize(size_after(judge, batch.num_rows())).is_err());
        match &mut known {
            Some((judge, _)) if batch.num_rows() > 0 => thin(judge, batch),
            _ => Ok(batch),
        }
    });
    feed::rows(schema, kept)
}

/// A pool that grants everything, and notes when the process's pool would not have.
#[derive(Debug)]
struct Watched {
    reservation: MemoryReservation,
    refused: AtomicBool,
}

impl MemoryPool for Watched {
    fn name(&self) -> &str {
        "watched"
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        if self.reservation.try_grow(additional * COPIES).is_err() {
            self.reservation.grow(additional * COPIES);
            self.refused.store(true, Ordering::Relaxed);
        }
    }

    fn shrink(&self, _: &MemoryReservation, released: usize) {
        self.reservation.shrink(released * COPIES);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reservation.size() / COPIES
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

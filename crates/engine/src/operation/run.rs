//! The background task of an operation.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::execution::SendableRecordBatchStream;
use futures::{FutureExt, TryStreamExt};
use skep_cluster::panic_text;
use tokio_util::task::AbortOnDropHandle;

use super::spool::{Extent, Spooled};
use super::{Operation, Rows, State, retry};
use crate::commands::{self, Output};
use crate::context::Context;
use crate::session::settings::SPOOL_BYTES;
use crate::{Error, Request, Result, metrics};

/// Runs one statement to its end, whatever that end is, and records it.
pub(crate) async fn run(context: Context, operation: Arc<Operation>, request: Request) {
    let started = Instant::now();
    let running = (!request.is_refresh).then(metrics::RunningStatement::start);
    let activity = context.engine().activity();
    if request.is_refresh {
        context.record(|record| record.mark_as_watching());
    }
    context.record(|record| activity.begin(record));
    let work = AssertUnwindSafe(persist(&context, &operation, &request)).catch_unwind();
    let timeout = request.timeout.or(context.settings().query_timeout());
    // In a task of its own, since the call of a Java function holds this one.
    let timer = timeout
        .map(|limit| AbortOnDropHandle::new(tokio::spawn(enforce_timeout(Arc::clone(&operation), limit))));
    // Leaving the select drops the work, which stops it on every executor too.
    let result = tokio::select! {
        biased;
        () = operation.stop.cancelled() => Err(operation.state().error().unwrap_or(Error::Cancelled)),
        result = work => result.unwrap_or_else(|panic| Err(Error::Internal(panic_text(panic.as_ref()).to_owned()))),
    };
    drop(timer);
    context.release_slot();
    let error = result.err().map(Arc::new);
    // A session's own functions can make any text reach further.
    if !request.is_refresh || context.has_gone_past_system_tables() {
        context.audit("statement", &request.sql, error.as_deref());
    }
    context.record(|record| activity.end(record, error.as_deref()));
    if let Some(running) = running {
        context.session().note_end_of_statement();
        running.finish(error.as_deref(), started.elapsed());
        tracing::info!(
            operation = %operation.id,
            user = %context.user(),
            outcome = error.as_ref().map_or("OK", |error| error.class().name),
            elapsed = ?started.elapsed(),
            "statement ended",
        );
    }
    operation.update(|p| match error {
        _ if p.state.error().is_some() => {}
        Some(error) => (p.state, p.rows) = (State::Failed(error), Rows::default()),
        None => (p.state, p.complete) = (State::Finished, true),
    });
}

/// Tries the statement until it ends in a way that another try would not change.
async fn persist(context: &Context, operation: &Operation, request: &Request) -> Result<()> {
    loop {
        let started = Instant::now();
        let Err(error) = produce(context, operation, request).await else { return Ok(()) };
        let pause = operation.start_over().then(|| retry::another_try(context, &error, started.elapsed()));
        let pause = pause.flatten().ok_or(error)?;
        context.record(|record| record.retry());
        tokio::time::sleep(pause).await;
    }
}

async fn produce(context: &Context, operation: &Operation, request: &Request) -> Result<()> {
    let mut rows = match commands::execute(context, request).await? {
        Output::Rows(rows) => rows,
        Output::Done { modified_rows } => {
            context.record(|record| record.add_rows(modified_rows.unwrap_or(0)));
            operation.update(|p| p.outcome.modified_rows = modified_rows);
            return Ok(());
        }
    };
    operation.update(|p| p.outcome.schema = Some(rows.schema()));
    let limit = usize::try_from(context.settings().count(&SPOOL_BYTES)).unwrap_or(usize::MAX);
    let extent = if limit > 0 && context.tries().distributed { Extent::Whole(limit) } else { Extent::Start };
    let spooled = Spooled::fill(&mut rows, context.engine().spools(), extent).await?;
    count_rows(context, request, spooled.rows());
    let streams = !spooled.is_whole;
    if let (true, Extent::Whole(_), Some(overflow)) = (streams, extent, &spooled.overflow) {
        context.log(format!(
            "The result streams, and the statement can no longer be run again, because {overflow}"
        ));
    }
    operation.update(|p| {
        if matches!(p.state, State::Running) {
            p.rows = Rows::starting_with(spooled);
            // Clients fetch only once they see `Finished`, and nothing moves until they do.
            if streams {
                p.state = State::Finished;
            }
        }
    });
    if streams { deliver(context, operation, request, rows).await } else { Ok(()) }
}

/// Puts rows in the buffer as fast as the client takes them out.
async fn deliver(
    context: &Context,
    operation: &Operation,
    request: &Request,
    mut rows: SendableRecordBatchStream,
) -> Result<()> {
    // From here the client sets the pace, and a slow one must not keep others queued.
    context.release_slot();
    let space = context.engine().spools();
    loop {
        operation.until(|p| (!p.rows.buffer.is_full(space.room())).then_some(())).await;
        let Some(batch) = rows.try_next().await? else { return Ok(()) };
        count_rows(context, request, batch.num_rows());
        operation.update(|p| p.rows.push(batch, space.room()));
    }
}

fn count_rows(context: &Context, request: &Request, rows: usize) {
    if !request.is_refresh {
        metrics::count_result_rows(rows);
    }
    context.record(|record| record.add_rows(rows as u64));
}

/// A timeout covers the wait for the first rows, as in Hive, and not the time a client takes to fetch.
async fn enforce_timeout(operation: Arc<Operation>, timeout: Duration) {
    if matches!(operation.wait(timeout).await, State::Running) {
        operation.interrupt(State::TimedOut(timeout));
    }
}

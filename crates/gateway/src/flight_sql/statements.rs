//! Running statements, and holding their results between GetFlightInfo and DoGet.
//!
//! A statement runs when it is asked about and not when it is fetched, since clients expect `execute` to
//! raise its errors and do not fetch after a command.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::sql::{ProstMessageExt, TicketStatementQuery};
use arrow_flight::{
    CancelStatus, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, PollInfo, Ticket,
};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use skep_engine::{Error, Operation, Outcome, Request, Result, Session, State};
use uuid::Uuid;

use super::login::Caller;
use super::wire::Report;
use super::{Server, encode};

const ROWS_PER_FETCH: usize = 16_384;
/// A result that nobody polls or fetches for this long is dropped, with the work behind it.
const UNCLAIMED_LIFETIME: Duration = Duration::from_secs(300);
const LONG_POLL: Duration = Duration::from_millis(400);

/// One statement, run once for each row of its parameters.
pub(super) type Requests = Box<dyn Iterator<Item = Result<Request>> + Send>;

pub(super) fn single(sql: String) -> Requests {
    only(Request::new(sql))
}

fn only(request: Request) -> Requests {
    Box::new(std::iter::once(Ok(request)))
}

/// The operations that answer one call, one after the other. Dropping it stops them.
pub(super) struct Execution {
    session: Arc<Session>,
    progress: Mutex<Progress>,
    /// Whether a DoGet has begun. Rows are not kept, so there can be only one.
    claimed: AtomicBool,
}

struct Progress {
    current: Arc<Operation>,
    rest: Requests,
    /// Of the operations before the current one.
    modified_rows: Option<u64>,
    last_polled: Instant,
}

impl Execution {
    fn start(session: &Arc<Session>, mut requests: Requests) -> Result<Self> {
        let first =
            requests.next().ok_or_else(|| Error::Invalid("The parameters have no rows".to_owned()))?;
        let current = session.submit(first?)?;
        let progress = Progress { current, rest: requests, modified_rows: None, last_polled: Instant::now() };
        Ok(Self {
            session: Arc::clone(session),
            progress: Mutex::new(progress),
            claimed: AtomicBool::new(false),
        })
    }

    fn current(&self) -> Arc<Operation> {
        Arc::clone(&self.progress.lock().current)
    }

    /// Starts the next operation, if there is one, and closes the one that is done.
    fn advance(&self) -> Result<bool> {
        let mut progress = self.progress.lock();
        let Some(request) = progress.rest.next() else { return Ok(false) };
        std::mem::replace(&mut progress.current, self.session.submit(request?)?).close();
        Ok(true)
    }

    /// Waits until there are rows to fetch, or a command has run for all its parameters. Safe to cancel.
    async fn outcome(&self) -> Result<Outcome> {
        loop {
            let Outcome { schema, modified_rows } = self.current().outcome().await?;
            let total =
                modified_rows.into_iter().chain(self.progress.lock().modified_rows).reduce(|a, b| a + b);
            if schema.is_some() || !self.advance()? {
                return Ok(Outcome { schema, modified_rows: total });
            }
            self.progress.lock().modified_rows = total;
        }
    }

    async fn fetch(&self) -> Result<Option<RecordBatch>> {
        loop {
            let rows = self.current().fetch(ROWS_PER_FETCH).await?;
            if rows.is_some() || !self.advance()? {
                return Ok(rows);
            }
        }
    }

    fn report(&self, modified_rows: Option<u64>) -> Report {
        Report { log: self.current().log(0), modified_rows, ..Report::default() }
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        self.progress.get_mut().current.close();
    }
}

/// The executions that clients hold tickets for.
#[derive(Clone, Default)]
pub(super) struct Executions(Arc<Mutex<HashMap<Uuid, Arc<Execution>>>>);

impl Executions {
    fn add(&self, execution: Execution) -> (Uuid, Arc<Execution>) {
        let (id, execution) = (Uuid::new_v4(), Arc::new(execution));
        self.0.lock().insert(id, Arc::clone(&execution));
        (id, execution)
    }

    fn remove(&self, id: Uuid) {
        self.0.lock().remove(&id);
    }

    pub(super) fn close_abandoned(&self) {
        self.0.lock().retain(|_, execution| {
            let awaited = execution.progress.lock().last_polled.elapsed() < UNCLAIMED_LIFETIME;
            !execution.session.is_closed() && (awaited || execution.claimed.load(Ordering::Relaxed))
        });
    }
}

/// The state of a DoGet. However the stream ends, the ticket ends with it.
struct Reader {
    executions: Executions,
    id: Uuid,
    execution: Arc<Execution>,
    schema: SchemaRef,
    has_reported: bool,
}

impl Reader {
    async fn next(mut self) -> Result<Option<(Vec<FlightData>, Self)>> {
        let messages = match self.execution.fetch().await? {
            Some(rows) => encode::portable_messages(&rows, &self.schema)?,
            None if self.has_reported || self.execution.current().log(0).is_empty() => return Ok(None),
            None => {
                self.has_reported = true;
                // Drivers fail on a message that has metadata alone.
                let no_rows = encode::message(&RecordBatch::new_empty(Arc::clone(&self.schema)))?;
                vec![no_rows.with_app_metadata(self.execution.report(None).to_json())]
            }
        };
        Ok(Some((messages, self)))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.executions.remove(self.id);
    }
}

/// Runs a statement to its end, and returns the number of rows that it changed.
pub(super) async fn update(caller: &Caller, requests: Requests) -> Result<u64> {
    let execution = Execution::start(caller.session(), requests)?;
    let outcome = execution.outcome().await?;
    while outcome.schema.is_some() && execution.fetch().await?.is_some() {}
    Ok(outcome.modified_rows.unwrap_or_default())
}

/// Runs a command to its end. Returns the number of rows that it changed, and its [`Report`].
pub(super) async fn run(caller: &Caller, request: Request) -> Result<(u64, Bytes)> {
    let execution = Execution::start(caller.session(), only(request))?;
    let modified_rows = execution.outcome().await?.modified_rows;
    Ok((modified_rows.unwrap_or_default(), execution.report(modified_rows).to_json()))
}

impl Server {
    /// Runs a statement until it has a result. A client that hangs up meanwhile cancels it.
    pub(super) async fn query(&self, caller: &Caller, requests: Requests) -> Result<FlightInfo> {
        let execution = Execution::start(caller.session(), requests)?;
        let outcome = execution.outcome().await?;
        execution.progress.lock().last_polled = Instant::now();
        let (id, execution) = self.executions.add(execution);
        self.result_info(id, &execution, &outcome)
    }

    /// Starts a statement for PollFlightInfo. The reply comes at once, so that the client can cancel.
    pub(super) fn start_polling(&self, caller: &Caller, requests: Requests) -> Result<PollInfo> {
        let (id, execution) = self.executions.add(Execution::start(caller.session(), requests)?);
        Ok(unfinished(id, &execution))
    }

    pub(super) async fn poll(&self, caller: &Caller, ticket: &TicketStatementQuery) -> Result<PollInfo> {
        let (id, execution) = self.execution(caller, ticket)?;
        execution.progress.lock().last_polled = Instant::now();
        let Ok(outcome) = tokio::time::timeout(LONG_POLL, execution.outcome()).await else {
            return Ok(unfinished(id, &execution));
        };
        let info = self.result_info(id, &execution, &outcome.inspect_err(|_| self.executions.remove(id))?)?;
        Ok(PollInfo { progress: Some(1.0), ..PollInfo::new().with_info(info) })
    }

    /// Rows are fetched only as fast as the client takes the messages.
    pub(super) async fn results(
        &self,
        caller: &Caller,
        ticket: &TicketStatementQuery,
    ) -> Result<BoxStream<'static, Result<FlightData>>> {
        if ticket.statement_handle.is_empty() {
            return Ok(stream::iter([Ok(encode::schema_message(&Schema::empty()))]).boxed());
        }
        let (id, execution) = self.execution(caller, ticket)?;
        let schema = encode::portable_schema(execution.outcome().await?.schema.as_ref());
        if execution.claimed.swap(true, Ordering::Relaxed) {
            return Err(Error::Invalid(
                "A result can be fetched only once. Run the statement again".to_owned(),
            ));
        }
        let first = stream::iter([Ok(encode::schema_message(&schema))]);
        let reader =
            Reader { executions: self.executions.clone(), id, execution, schema, has_reported: false };
        let rest = stream::try_unfold(reader, Reader::next).map_ok(|messages| stream::iter(messages).map(Ok));
        Ok(first.chain(rest.try_flatten()).boxed())
    }

    pub(super) fn cancel(&self, caller: &Caller, ticket: &TicketStatementQuery) -> Result<CancelStatus> {
        if ticket.statement_handle.is_empty() {
            return Ok(CancelStatus::NotCancellable);
        }
        let (_, execution) = self.execution(caller, ticket)?;
        let operation = execution.current();
        operation.cancel();
        let cancelled = matches!(operation.state(), State::Cancelled);
        Ok(if cancelled { CancelStatus::Cancelled } else { CancelStatus::NotCancellable })
    }

    fn execution(&self, caller: &Caller, ticket: &TicketStatementQuery) -> Result<(Uuid, Arc<Execution>)> {
        let id = Uuid::from_slice(&ticket.statement_handle).map_err(|_| Error::UnknownOperation)?;
        let execution = self.executions.0.lock().get(&id).cloned().ok_or(Error::UnknownOperation)?;
        self.engine.session(execution.session.id(), &caller.login).map_err(|_| Error::UnknownOperation)?;
        Ok((id, execution))
    }

    /// A command is over by now. It gets an empty ticket, for the clients that fetch regardless.
    fn result_info(&self, id: Uuid, execution: &Execution, outcome: &Outcome) -> Result<FlightInfo> {
        let mut info = FlightInfo::new()
            .with_ordered(true)
            .with_app_metadata(execution.report(outcome.modified_rows).to_json());
        info.schema = encode::schema_bytes(&encode::portable_schema(outcome.schema.as_ref()))?;
        let handle: &[u8] = match outcome.schema {
            Some(_) => id.as_bytes(),
            None => {
                self.executions.remove(id);
                &[]
            }
        };
        Ok(info.with_endpoint(FlightEndpoint::new().with_ticket(Ticket::new(ticket_bytes(handle)))))
    }
}

fn unfinished(id: Uuid, execution: &Execution) -> PollInfo {
    let descriptor = FlightDescriptor::new_cmd(ticket_bytes(id.as_bytes()));
    let progress = execution.current().progress();
    let report = Report { progress: progress.summary(), ..execution.report(None) };
    let info = FlightInfo::new().with_descriptor(descriptor.clone()).with_app_metadata(report.to_json());
    PollInfo { progress: progress.fraction, ..PollInfo::new().with_info(info).with_descriptor(descriptor) }
}

fn ticket_bytes(handle: &[u8]) -> Vec<u8> {
    TicketStatementQuery { statement_handle: Bytes::copy_from_slice(handle) }.as_any().encode_to_vec()
}

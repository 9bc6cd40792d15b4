//! Runs a script, and tells the page what happens as lines of JSON in one reply.
//!
//! The statements last only as long as that reply, so a page that goes away leaves nothing running.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use skep_engine::{Error, Operation, Request, Result, Session};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Server;
use super::error::CallError;
use super::login::Caller;
use super::rows::Rows;

/// Also keeps the connection from being cut off as silent.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub(super) struct Script {
    session: Uuid,
    sql: String,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    /// The statement is at `start..end` of the script, counted in UTF-16 as JavaScript does.
    Started {
        id: String,
        start: usize,
        end: usize,
    },
    /// With the lines that are new in its log.
    Progress {
        is_queued: bool,
        fraction: Option<f64>,
        log: Vec<String>,
    },
    Finished {
        result: Option<Rows>,
        modified_rows: Option<u64>,
    },
    /// The rest of the script is not run.
    Failed {
        class: &'static str,
        sqlstate: &'static str,
        message: String,
    },
}

pub(super) async fn run(
    State(server): State<Arc<Server>>,
    Caller(caller): Caller,
    Json(script): Json<Script>,
) -> Result<impl IntoResponse, CallError> {
    let (session, stop) = server.session_for_work(script.session, &caller.login)?;
    let (events, mut received) = mpsc::channel(1);
    tokio::spawn(async move {
        let run = Run { session, stop, events };
        tokio::select! {
            () = run.events.closed() => {}
            () = run.script(&script.sql) => {}
        }
    });
    let events = futures::stream::poll_fn(move |cx| received.poll_recv(cx));
    let lines = events.map(|event| serde_json::to_string(&event).map(|line| line + "\n"));
    // nginx would otherwise hold the lines back until the last.
    Ok(([("content-type", "application/x-ndjson"), ("x-accel-buffering", "no")], Body::from_stream(lines)))
}

struct Run {
    session: Arc<Session>,
    stop: CancellationToken,
    events: mpsc::Sender<Event>,
}

pub(super) struct CloseOnDrop(pub(super) Arc<Operation>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Run {
    async fn script(&self, sql: &str) {
        if let Err(error) = self.statements(sql).await {
            let (class, message) = (error.class(), error.to_string());
            self.send(Event::Failed { class: class.name, sqlstate: class.sqlstate, message }).await;
        }
    }

    async fn statements(&self, sql: &str) -> Result<()> {
        let (mut passed_bytes, mut end) = (0, 0);
        for statement in skep_sql::split_statements(sql) {
            if self.stop.is_cancelled() {
                return Err(Error::Cancelled);
            }
            let offset = statement.as_ptr().addr() - sql.as_ptr().addr();
            let start = end + sql[passed_bytes..offset].encode_utf16().count();
            (passed_bytes, end) = (offset + statement.len(), start + statement.encode_utf16().count());
            let operation = CloseOnDrop(self.session.submit(Request::new(statement))?);
            self.send(Event::Started { id: operation.0.id().to_string(), start, end }).await;
            let finished = self.follow(&operation.0).await?;
            drop(operation);
            self.send(finished).await;
        }
        Ok(())
    }

    /// Passes on the statement's progress until it ends.
    async fn follow(&self, operation: &Operation) -> Result<Event> {
        let mut ending = std::pin::pin!(async {
            // Whether a cancel came in time shows in the operation's outcome.
            let mut finishing = std::pin::pin!(finish(operation));
            if let Some(ended) = self.stop.run_until_cancelled(&mut finishing).await {
                return ended;
            }
            operation.cancel();
            finishing.await
        });
        let mut sent = 0;
        loop {
            let ended = tokio::time::timeout(PROGRESS_INTERVAL, &mut ending).await;
            let log = operation.log(sent);
            sent += log.len();
            let progress = operation.progress();
            self.send(Event::Progress { is_queued: progress.is_queued(), fraction: progress.fraction, log })
                .await;
            if let Ok(ended) = ended {
                return ended;
            }
        }
    }

    async fn send(&self, event: Event) {
        // With the page gone, the next statement must not start before the run is dropped.
        if self.events.send(event).await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

async fn finish(operation: &Operation) -> Result<Event> {
    let outcome = operation.outcome().await?;
    let result = match &outcome.schema {
        Some(schema) => Some(Rows::fetch(operation, schema).await?),
        None => None,
    };
    Ok(Event::Finished { result, modified_rows: outcome.modified_rows })
}

#[derive(Deserialize)]
pub(super) struct Cancel {
    session: Uuid,
    /// Its `id` in `system.statements`.
    statement: String,
}

pub(super) async fn cancel(
    State(server): State<Arc<Server>>,
    Caller(caller): Caller,
    Json(cancel): Json<Cancel>,
) -> Result<(), CallError> {
    let (session, _) = server.session(cancel.session, &caller.login)?;
    Ok(session.cancel_statement(&cancel.statement).await?)
}

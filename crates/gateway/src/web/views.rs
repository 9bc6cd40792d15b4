//! The queries behind the page. They are written here, since the audit log leaves them out.

use std::num::NonZeroU32;
use std::sync::Arc;

use arrow::datatypes::Schema;
use axum::Json;
use axum::extract::State;
use datafusion::common::ScalarValue;
use serde::Deserialize;
use skep_engine::Request;
use uuid::Uuid;

use super::Server;
use super::error::CallError;
use super::login::Caller;
use super::rows::Rows;
use super::script::CloseOnDrop;

/// Takes a text and a session, either of which may be empty.
const MATCHES: &str =
    "instr(lower(concat(user_name, ' ', statement)), lower(?)) > 0 AND ? IN ('', session_id)";

const STATEMENT: &str =
    "SELECT id, session_id, user_name, state, statement, pool, unix_millis(submitted) AS submitted,
      queued_ms, elapsed_ms, progress, result_rows, spilled_bytes, attempts, error
    FROM skep_system.statements WHERE id = ?";
const OPERATORS: &str =
    "SELECT stage, tasks, operator_id AS id, parent_id, name, substr(detail, 1, 2000) AS detail,
      output_rows, compute_ms, spilled_bytes, count(*) OVER () AS total
    FROM skep_system.operators WHERE statement_id = ? ORDER BY operator_id";
const SESSIONS: &str =
    "SELECT id, user_name, protocol, client, current_database, unix_millis(opened) AS opened,
      idle_ms, statements, count(*) OVER () AS total
    FROM skep_system.sessions s ORDER BY s.opened DESC, id";
const EXECUTORS: &str = "SELECT name, address, state, unix_millis(joined) AS joined, cores, statements
    FROM skep_system.executors ORDER BY name";
/// Without a system table it would have to queue.
const NOW: &str = "SELECT unix_millis(current_timestamp()) AS now FROM skep_system.sessions LIMIT 1";

#[derive(Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
enum View {
    /// How many statements match, in each state.
    Counts {
        text: String,
        session: String,
    },
    Statements {
        text: String,
        session: String,
        state: String,
        limit: u32,
        offset: u32,
    },
    Statement {
        id: String,
    },
    Operators {
        id: String,
    },
    Sessions,
    Executors,
    /// The server's clock.
    Now,
    /// The most of each count in each `step` milliseconds.
    Samples {
        from: u64,
        step: NonZeroU32,
    },
}

impl View {
    /// Its SQL, and a string for each `?`.
    fn query(self) -> (String, Vec<String>) {
        match self {
            Self::Counts { text, session } => (
                format!(
                    "SELECT state, count(*) AS n FROM skep_system.statements WHERE {MATCHES} GROUP BY state"
                ),
                vec![text, session],
            ),
            Self::Statements { text, session, state, limit, offset } => (
                format!(
                    "SELECT id, state, user_name, substr(statement, 1, 500) AS statement,
                       unix_millis(submitted) AS submitted, elapsed_ms, progress, result_rows, spilled_bytes,
                       substr(error, 1, 300) AS error
                     FROM skep_system.statements s WHERE {MATCHES} AND ? IN ('', state)
                     ORDER BY state = 'running' DESC, state = 'queued' DESC, s.submitted DESC, id
                     LIMIT {limit} OFFSET {offset}"
                ),
                vec![text, session, state],
            ),
            Self::Statement { id } => (STATEMENT.to_owned(), vec![id]),
            Self::Operators { id } => (OPERATORS.to_owned(), vec![id]),
            Self::Sessions => (SESSIONS.to_owned(), Vec::new()),
            Self::Executors => (EXECUTORS.to_owned(), Vec::new()),
            Self::Now => (NOW.to_owned(), Vec::new()),
            Self::Samples { from, step } => (
                format!(
                    "SELECT min(unix_millis(sampled)) AS time, max(executors) AS executors,
                       max(running) AS running, max(queued) AS queued
                     FROM skep_system.scaling WHERE unix_millis(sampled) >= {from}
                     GROUP BY unix_millis(sampled) DIV {step} ORDER BY 1"
                ),
                Vec::new(),
            ),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Read {
    session: Uuid,
    view: View,
}

pub(super) async fn read(
    State(server): State<Arc<Server>>,
    Caller(caller): Caller,
    Json(read): Json<Read>,
) -> Result<Json<Rows>, CallError> {
    let (session, _) = server.session_for_work(read.session, &caller.login)?;
    let (sql, texts) = read.view.query();
    let parameters = texts.into_iter().map(|text| ScalarValue::Utf8View(Some(text))).collect();
    let operation =
        CloseOnDrop(session.submit(Request { parameters, is_refresh: true, ..Request::new(sql) })?);
    let schema = operation.0.outcome().await?.schema.unwrap_or_else(|| Arc::new(Schema::empty()));
    Ok(Json(Rows::fetch(&operation.0, &schema).await?))
}

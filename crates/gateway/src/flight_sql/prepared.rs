//! Prepared statements and their parameters. A statement is kept as text, and planned anew for each run.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_flight::sql::ActionCreatePreparedStatementResult;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use itertools::Itertools;
use parking_lot::Mutex;
use skep_engine::{Error, Request, Result, Session};
use skep_functions::types;
use skep_sql::HiveType;
use uuid::Uuid;

use super::encode;
use super::login::Caller;
use super::received::{self, Messages};
use super::statements::{self, Requests};

const MAX_STATEMENTS: usize = 10_000;
/// For the text and parameters of all of a session's statements.
const MAX_BYTES: usize = 128 << 20;
const MAX_PARAMETER_VALUES: usize = 500_000;

#[derive(Default)]
pub(super) struct PreparedStatements(Mutex<HashMap<Uuid, Prepared>>);

#[derive(Clone)]
struct Prepared {
    sql: Arc<str>,
    parameter_count: usize,
    parameters: Parameters,
}

/// The rows that a client has bound, if any.
#[derive(Clone, Default)]
pub(super) struct Parameters {
    batches: Option<Vec<RecordBatch>>,
    bytes: usize,
}

pub(super) async fn prepare(caller: &Caller, sql: String) -> Result<ActionCreatePreparedStatementResult> {
    let description = caller.session().describe(&sql).await?;
    // JDBC needs a type to bind a value to, and a string converts to whatever the statement needs.
    let parameters = description.parameters.iter().zip(1..).map(|(data_type, position)| {
        let known = data_type.as_ref().map(types::from_arrow).filter(|hive| *hive != HiveType::Void);
        encode::field(&format!("${position}"), &known.unwrap_or(HiveType::String))
    });
    let id = Uuid::new_v4();
    let result = ActionCreatePreparedStatementResult {
        prepared_statement_handle: Bytes::copy_from_slice(id.as_bytes()),
        dataset_schema: encode::schema_bytes(&encode::portable_schema(description.schema.as_ref()))?,
        parameter_schema: encode::schema_bytes(&Schema::new(parameters.collect::<Vec<_>>()))?,
    };
    caller.open.prepared.keep(
        id,
        Prepared {
            sql: sql.into(),
            parameter_count: description.parameters.len(),
            parameters: Parameters::default(),
        },
    )?;
    Ok(result)
}

impl PreparedStatements {
    pub(super) fn sql(&self, handle: &[u8]) -> Result<Arc<str>> {
        Ok(self.find(handle)?.1.sql)
    }

    pub(super) fn bind(&self, handle: &[u8], parameters: Parameters) -> Result<()> {
        let (id, prepared) = self.find(handle)?;
        let (given, expected) = (parameters.width(), prepared.parameter_count);
        if given != expected {
            return Err(Error::Invalid(format!(
                "The statement has {expected} parameter(s), but {given} were bound"
            )));
        }
        self.keep(id, Prepared { parameters, ..prepared })
    }

    /// The statement with the parameters that were bound last.
    pub(super) fn requests(&self, session: &Arc<Session>, handle: &[u8]) -> Result<Requests> {
        let (_, Prepared { sql, parameters, .. }) = self.find(handle)?;
        parameters.requests(session, sql)
    }

    pub(super) fn close(&self, handle: &[u8]) {
        if let Ok(id) = Uuid::from_slice(handle) {
            self.0.lock().remove(&id);
        }
    }

    fn find(&self, handle: &[u8]) -> Result<(Uuid, Prepared)> {
        let found = Uuid::from_slice(handle).ok().and_then(|id| Some((id, self.0.lock().get(&id)?.clone())));
        found.ok_or(Error::UnknownOperation)
    }

    fn keep(&self, id: Uuid, prepared: Prepared) -> Result<()> {
        let mut all = self.0.lock();
        let others = || all.iter().filter(|(other, _)| **other != id).map(|(_, other)| other);
        let bytes: usize = others().chain([&prepared]).map(|of| of.sql.len() + of.parameters.bytes).sum();
        if bytes > MAX_BYTES || others().count() >= MAX_STATEMENTS {
            return Err(Error::LimitExceeded(format!(
                "A session may hold {MAX_STATEMENTS} prepared statements of {} MiB in all. Close those that are done",
                MAX_BYTES >> 20
            )));
        }
        all.insert(id, prepared);
        Ok(())
    }
}

impl Parameters {
    /// Reads the body of a DoPut.
    pub(super) async fn read(messages: Messages) -> Result<Self> {
        let (schema, rows) = received::rows(messages, MAX_BYTES / 2).await?;
        let mut batches: Vec<_> = rows.try_collect().await?;
        if batches.is_empty() {
            batches.extend(schema.map(RecordBatch::new_empty));
        }
        let values = batches.iter().map(|batch| batch.num_rows().saturating_mul(batch.num_columns()));
        if values.fold(0, usize::saturating_add) > MAX_PARAMETER_VALUES {
            return Err(Error::LimitExceeded(format!(
                "Parameters may have {MAX_PARAMETER_VALUES} values. Send them in several calls, or ingest them"
            )));
        }
        // Without parameters, drivers send no schema or one that has no columns.
        let bound = batches.iter().any(|batch| batch.num_columns() > 0);
        let bytes = batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>().min(MAX_BYTES / 2);
        let batches = batches.into_iter().filter(|batch| batch.num_columns() > 0);
        Ok(Self { batches: bound.then(|| batches.collect()), bytes })
    }

    fn width(&self) -> usize {
        self.batches.iter().flatten().next().map_or(0, RecordBatch::num_columns)
    }

    /// Whether the client bound a list of rows that is empty.
    pub(super) fn has_no_rows(&self) -> bool {
        self.batches.as_ref().is_some_and(|batches| batches.iter().all(|batch| batch.num_rows() == 0))
    }

    fn requests(self, session: &Arc<Session>, sql: Arc<str>) -> Result<Requests> {
        let width = self.width();
        let Some(batches) = self.batches else { return Ok(statements::single(sql.to_string())) };
        let count = batches.iter().map(RecordBatch::num_rows).sum();
        let rows = batches.into_iter().flat_map(|batch| {
            (0..batch.num_rows()).map(move |row| {
                let values = batch.columns().iter().map(|column| ScalarValue::try_from_array(column, row));
                values.collect::<Result<Vec<_>, _>>()
            })
        });
        if count > 1 && session.merges_parameter_rows(&sql, width) {
            let parameters = rows.flatten_ok().collect::<Result<_, _>>()?;
            let request = Request { parameters, parameter_rows: Some(count), ..Request::new(&*sql) };
            return Ok(Box::new(std::iter::once(Ok(request))));
        }
        Ok(Box::new(rows.map(move |row| Ok(Request { parameters: row?, ..Request::new(&*sql) }))))
    }
}

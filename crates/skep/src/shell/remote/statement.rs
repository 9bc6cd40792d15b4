//! One statement on a server.

use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use arrow_flight::{CancelFlightInfoRequest, FlightDescriptor, FlightInfo, Ticket};
use futures::TryStreamExt;
use prost::Message;
use skep_gateway::flight_sql::wire::{CANCEL_FLIGHT_INFO, Report};
use tokio_util::sync::CancellationToken;

use super::Client;
use crate::shell::ShellError;
use crate::shell::output::Output;

impl Client {
    /// Returns the number of rows that the statement changed, if it is of a kind that changes any.
    pub(in crate::shell) async fn run(
        &mut self,
        sql: &str,
        cancel: &CancellationToken,
        output: &mut Output,
    ) -> Result<Option<u64>, ShellError> {
        let info = self.poll(sql, cancel, output).await?;
        let modified_rows = show_report(&info.app_metadata, output)?.modified_rows;
        for ticket in info.endpoint.into_iter().filter_map(|endpoint| endpoint.ticket) {
            // Hanging up is enough here: only a query has rows to fetch.
            cancel.run_until_cancelled(self.fetch(ticket, output)).await.ok_or(ShellError::Interrupted)??;
        }
        Ok(modified_rows)
    }

    /// Polls to the end even after a cancel, which may come too late to stop a commit.
    async fn poll(
        &mut self,
        sql: &str,
        cancel: &CancellationToken,
        output: &mut Output,
    ) -> Result<FlightInfo, ShellError> {
        let command = CommandStatementQuery { query: sql.to_owned(), transaction_id: None };
        let mut descriptor = FlightDescriptor::new_cmd(command.as_any().encode_to_vec());
        loop {
            let progress =
                self.call(descriptor, async |flight, request| flight.poll_flight_info(request).await).await?;
            let info = progress.info.unwrap_or_default();
            let Some(next) = progress.flight_descriptor else { return Ok(info) };
            show_report(&info.app_metadata, output)?;
            if cancel.is_cancelled() {
                self.act(CANCEL_FLIGHT_INFO, CancelFlightInfoRequest::new(info).encode_to_vec()).await?;
            }
            descriptor = next;
        }
    }

    async fn fetch(&mut self, ticket: Ticket, output: &mut Output) -> Result<(), ShellError> {
        let messages = self.call(ticket, async |flight, request| flight.do_get(request).await).await?;
        let messages = messages.map_err(FlightError::from);
        let mut rows = FlightDataDecoder::new(messages);
        while let Some(message) = rows.try_next().await? {
            match &message.payload {
                DecodedPayload::Schema(schema) => output.columns(schema),
                DecodedPayload::RecordBatch(rows) => output.rows(rows)?,
                DecodedPayload::None => {}
            }
            if !message.inner.app_metadata.is_empty() {
                show_report(&message.inner.app_metadata, output)?;
            }
            // Printing never waits, so Ctrl-C would otherwise go unseen while rows are ready.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

fn show_report(json: &[u8], output: &mut Output) -> Result<Report, ShellError> {
    let report: Report = serde_json::from_slice(json).map_err(ShellError::reply)?;
    output.log(&report.log);
    Ok(report)
}

//! Arrow Flight SQL, for ADBC, the Flight SQL JDBC driver, pyarrow and `skep sql`.
//!
//! `login` checks each gRPC call's credentials. `service` then has `sessions` find its session, and hands its
//! command to `statements`, `prepared`, `ingest`, `metadata` or `actions`. Rows arrive through `received`, and
//! leave through `encode`.

mod actions;
mod encode;
mod ingest;
mod login;
mod metadata;
mod prepared;
mod received;
mod server_info;
mod service;
mod sessions;
mod statements;
mod status;
pub mod wire;

use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use http_body_util::BodyExt;
use skep_auth::{Authenticator, Deadline, Listener};
use skep_engine::Engine;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::ServiceExt;

use self::sessions::Sessions;
use self::statements::Executions;
use crate::Timeouts;

const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_CALLS_PER_CONNECTION: u32 = 256;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// The time that replies already on their way get at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// What all connections share.
struct Server {
    engine: Arc<Engine>,
    authenticator: Arc<Authenticator>,
    sessions: Sessions,
    executions: Executions,
}

/// Serves clients until `shutdown`. Drain the engine first.
pub async fn serve(
    listener: Listener,
    engine: Arc<Engine>,
    authenticator: Arc<Authenticator>,
    timeouts: Timeouts,
    shutdown: CancellationToken,
) {
    let (sessions, executions) = Default::default();
    let server = Arc::new(Server { engine, authenticator, sessions, executions });
    let calls =
        FlightServiceServer::from_arc(Arc::clone(&server)).max_decoding_message_size(MAX_REQUEST_BYTES);
    let gate = Arc::clone(&server);
    // A stranger's message is never read, so it takes no memory.
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (gate, calls, (mut head, body)) = (Arc::clone(&gate), calls.clone(), request.into_parts());
        async move {
            match gate.log_in(&mut head).await {
                Ok(()) => calls.oneshot(http::Request::from_parts(head, body.map_err(as_failure))).await,
                Err(status) => Ok(status.into_http()),
            }
        }
    });
    let serving = tonic::transport::Server::builder()
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .serve_with_incoming_shutdown(
            service,
            listener.with_protocols(&["h2"]).with_deadline(Deadline::Login(timeouts.login)).incoming(),
            shutdown.cancelled(),
        );
    let sweeping = async {
        while shutdown.run_until_cancelled(tokio::time::sleep(SWEEP_INTERVAL)).await.is_some() {
            server.sessions.close_abandoned(timeouts.idle_session);
            server.executions.close_abandoned();
        }
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        outcome = serving => if let Err(error) = outcome {
            tracing::error!("the Flight SQL listener failed: {error}");
        },
        () = sweeping => {}
    }
}

/// tonic takes a call that its client cancels for one whose messages are complete. Half an ingest would commit.
fn as_failure(status: Status) -> Status {
    if status.code() == Code::Cancelled { Status::aborted("the call was cancelled") } else { status }
}

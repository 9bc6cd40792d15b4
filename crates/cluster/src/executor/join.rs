//! An executor's membership in one coordinator's cluster.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Executor;
use crate::channels::connect;
use crate::membership::{HEARTBEAT, Link, ToCoordinator, ToExecutor, VERSION};

const RETRY: Duration = Duration::from_millis(500);

/// Joins, and joins again after each failure, until the executor has left.
pub(super) async fn stay_joined(executor: &Executor, coordinator: &Url, leave: &CancellationToken) {
    let address = coordinator.authority();
    let mut last_complaint = String::new();
    while let Some(joined) = leave.run_until_cancelled(join(executor, coordinator)).await {
        let ended = match joined {
            Ok(link) => {
                tracing::info!(coordinator = address, "joined a coordinator");
                last_complaint.clear();
                executor.memberships.fetch_add(1, Ordering::Relaxed);
                let ended = attend(executor, link, leave).await;
                executor.memberships.fetch_sub(1, Ordering::Relaxed);
                ended
            }
            Err(error) => Err(error),
        };
        if let Err(error) = ended
            && error.to_string() != last_complaint
        {
            last_complaint = error.to_string();
            tracing::warn!(
                coordinator = address,
                "cannot reach a coordinator, and will keep trying: {error}"
            );
        }
        leave.run_until_cancelled(tokio::time::sleep(RETRY)).await;
    }
}

async fn join(
    executor: &Executor,
    coordinator: &Url,
) -> io::Result<Link<impl AsyncRead + AsyncWrite + Unpin + use<>>> {
    let mut link = Link::new(connect(coordinator, executor.config.tls.as_ref(), &[]).await?);
    let (version, executor) = (VERSION.to_owned(), executor.config.info.clone());
    link.send(&ToCoordinator::Join { version, executor }).await?;
    match link.receive().await? {
        ToExecutor::Rejected(reason) => Err(io::Error::other(reason)),
        _ => Ok(link),
    }
}

async fn attend(
    executor: &Executor,
    mut link: Link<impl AsyncRead + AsyncWrite + Unpin>,
    leave: &CancellationToken,
) -> io::Result<()> {
    let mut heartbeat = tokio::time::interval(HEARTBEAT);
    let mut refusals = executor.refusals.subscribe();
    let mut leaving = false;
    loop {
        let message = tokio::select! {
            () = leave.cancelled(), if !leaving => {
                leaving = true;
                ToCoordinator::Leave
            }
            _ = heartbeat.tick() => ToCoordinator::Heartbeat,
            Ok(call) = refusals.recv() => ToCoordinator::Refused(call),
            message = link.receive() => match message? {
                ToExecutor::Released => return Ok(()),
                _ => continue,
            },
        };
        link.send(&message).await?;
    }
}

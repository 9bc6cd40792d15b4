//! The local executors of `--executors N`.

use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::process::cores;
use crate::settings::{ClusterSettings, LogSettings, MemorySettings};

const RESTART_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Children<'a> {
    pub(super) count: usize,
    pub(super) coordinator: SocketAddr,
    pub(super) cluster: &'a ClusterSettings,
    pub(super) memory: &'a MemorySettings,
    pub(super) logs: &'a LogSettings,
}

impl Children<'_> {
    /// Starts the executors, and keeps that many running until the returned tasks are dropped.
    pub(super) fn start(&self) -> Result<tokio::task::JoinSet<()>> {
        let mut supervisors = tokio::task::JoinSet::new();
        for _ in 0..self.count {
            let mut command = tokio::process::Command::from(self.command()?);
            let mut child = command.kill_on_drop(true).spawn().map_err(Error::io("start an executor"))?;
            supervisors.spawn(async move {
                loop {
                    // Waiting would close the pipe by which the child knows that we live.
                    let _lifeline = child.stdin.take();
                    let status = child.wait().await;
                    tracing::warn!(?status, "a local executor ended; starting another");
                    tokio::time::sleep(RESTART_PAUSE).await;
                    match command.spawn() {
                        Ok(replacement) => child = replacement,
                        Err(error) => tracing::error!("cannot start an executor: {error}"),
                    }
                }
            });
        }
        Ok(supervisors)
    }

    fn command(&self) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe().map_err(Error::io("find skep's own file"))?);
        command.args(["executor", "--supervised", "--http-port=0"]).stdin(Stdio::piped());
        command.arg(format!("--coordinator={}", self.coordinator));
        command.arg(format!("--cores={}", cores().div_ceil(self.count)));
        // A coordinator's variables, such as SKEP_HOST, would mean something else to an executor.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SKEP_"))
        {
            command.env_remove(name);
        }
        self.cluster.pass_to(&mut command);
        self.memory.pass_to(&mut command);
        self.logs.pass_to(&mut command);
        Ok(command)
    }
}

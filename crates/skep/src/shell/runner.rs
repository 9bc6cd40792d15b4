//! Runs scripts step by step, and decides what a failure or a signal does to the rest.

use std::cell::Cell;
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::rc::Rc;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::error::Exit;
use super::options::Options;
use super::output::{Output, tell};
use super::script::{self, Script, Step};
use super::{LoginSettings, ShellError, diagnosis};

/// How deep `!run` may nest.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attendance {
    /// SIGTERM is left to end the process, since nothing would hear of it at the prompt.
    Person,
    /// SIGTERM cancels the statement, as Ctrl-C does.
    Scheduler,
}

pub(super) struct Runner {
    /// Shared with the prompt's completion.
    pub connection: Rc<Mutex<Connection>>,
    pub login: LoginSettings,
    pub options: Options,
    pub has_quit: bool,
    attendance: Attendance,
    first_failure: Option<Exit>,
    depth: usize,
}

impl Runner {
    pub(super) fn new(
        connection: Connection,
        login: LoginSettings,
        options: Options,
        attendance: Attendance,
    ) -> Self {
        let connection = Rc::new(Mutex::new(connection));
        Self { connection, login, options, has_quit: false, attendance, first_failure: None, depth: 0 }
    }

    /// Failures of the steps are printed, and the first decides the exit.
    pub(super) async fn run(&mut self, scripts: &[Script]) -> Result<Exit, ShellError> {
        let listen = |kind| signal(kind).map_err(ShellError::Signals);
        let mut interrupts = listen(SignalKind::interrupt())?;
        let is_unattended = self.attendance == Attendance::Scheduler;
        let mut terminations = is_unattended.then(|| listen(SignalKind::terminate())).transpose()?;
        let mut next_signal = async || {
            tokio::select! {
                _ = interrupts.recv() => Exit::Interrupted,
                Some(()) = async { terminations.as_mut()?.recv().await } => Exit::Terminated,
            }
        };
        let (cancel, signalled) = (CancellationToken::new(), Cell::new(None));
        // The first signal asks the statement to stop, and the second stops waiting for it.
        let signalled_twice = async {
            signalled.set(Some(next_signal().await));
            cancel.cancel();
            next_signal().await
        };
        (self.first_failure, self.depth) = (None, 0);
        let running = async {
            for script in scripts {
                self.run_script(script, &cancel).await?;
            }
            ControlFlow::<()>::Continue(())
        };
        tokio::select! {
            biased;
            exit = signalled_twice => {
                tell(format!("Error: {}", ShellError::Interrupted));
                return Ok(exit);
            }
            _ = running => {}
        }
        Ok(self.first_failure.map_or(Exit::Success, |failure| signalled.get().unwrap_or(failure)))
    }

    /// For `!run`.
    pub(super) async fn include(
        &mut self,
        script: &Script,
        cancel: &CancellationToken,
    ) -> Result<ControlFlow<()>, ShellError> {
        if self.depth >= MAX_DEPTH {
            return Err(ShellError::Command(format!(
                "Scripts may nest {MAX_DEPTH} deep. Does one run itself?"
            )));
        }
        self.depth += 1;
        let flow = Box::pin(self.run_script(script, cancel)).await;
        self.depth -= 1;
        Ok(flow)
    }

    async fn run_script(&mut self, script: &Script, cancel: &CancellationToken) -> ControlFlow<()> {
        for step in script::steps(&script.text) {
            let error = match self.run_step(step, cancel).await {
                Ok(ControlFlow::Continue(())) => continue,
                Ok(stop) => return stop,
                Err(error) => error,
            };
            self.first_failure.get_or_insert(error.exit());
            // A reader such as `head` has seen enough.
            if matches!(&error, ShellError::Output(cause) if cause.kind() == ErrorKind::BrokenPipe) {
                return ControlFlow::Break(());
            }
            let message = error.to_string();
            let place = diagnosis::place(&mut *self.connection.lock().await, script, step, &message).await;
            tell(format!("{place}Error: {message}"));
            if cancel.is_cancelled() || !self.options.force {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    async fn run_step(
        &mut self,
        step: Step<'_>,
        cancel: &CancellationToken,
    ) -> Result<ControlFlow<()>, ShellError> {
        if cancel.is_cancelled() {
            return Err(ShellError::Interrupted);
        }
        if self.options.verbose {
            tell(format!("> {}", step.shown().replace('\t', "    ")));
        }
        match step {
            Step::Command(line) => self.run_command(line, cancel).await,
            Step::Statement(sql) => self.run_statement(sql, cancel).await.map(ControlFlow::Continue),
        }
    }

    pub(super) async fn run_statement(
        &self,
        sql: &str,
        cancel: &CancellationToken,
    ) -> Result<(), ShellError> {
        let mut output = Output::new(&self.options, sql);
        let modified_rows = self.connection.lock().await.run(sql, cancel, &mut output).await?;
        output.finish(modified_rows)
    }
}

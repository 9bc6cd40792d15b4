//! `skep check`: what a server with these settings would make of the catalog's tables, and of scripts.

mod report;
mod scripts;

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use futures::StreamExt;
use skep_auth::UserName;
use skep_catalog::TableKind;
use skep_engine::check::{Checker, Finding, Script};
use skep_storage::{HdfsOptions, StoreClients};
use tokio::runtime::Handle;

use self::report::{Format, Report, Subject};
use super::Serve;
use crate::error::{Error, Result};
use crate::process::{stop_signal, system_user};
use crate::settings::{Scratch, parse_assignment};
use crate::shell::script::{Step, is_quit, offset_in, read_text, steps};

const EXIT_STATUSES: &str = "Exit status: 0 if everything will run unchanged, 3 if something will not, 4 if \
    nothing is known to fail but something could not be judged, and 1 or 2 if the check could not be made.";

#[derive(Args)]
#[command(after_help = EXIT_STATUSES)]
pub struct Check {
    /// Scripts, or folders in which to look for .sql, .hql, .q and .ddl files
    #[arg(value_name = "PATH")]
    scripts: Vec<PathBuf>,
    /// Judge the tables and views of these databases only; takes *, and is repeatable
    #[arg(long, value_name = "NAME")]
    database: Vec<String>,
    /// Judge only the scripts. They still see the catalog's tables
    #[arg(long, requires = "scripts", conflicts_with = "database")]
    scripts_only: bool,
    /// A variable that every script starts with; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    hivevar: Vec<(String, String)>,
    /// List what will run too
    #[arg(long)]
    all: bool,
    /// Lines and a summary to read, or a line of JSON for each table, view and statement
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten, next_help_heading = "The server to judge for")]
    server: Serve,
}

impl Check {
    pub async fn run(self, compute: Handle) -> Result<ExitCode> {
        self.server.logs.start_if_asked()?;
        let (stop, scripts) = (stop_signal()?, scripts::find(&self.scripts)?);
        let (server, scratch) = (&self.server, Scratch::new()?);
        let login = server.security.login(&server.discovery.host_name(server.host)?)?;
        let identity = HdfsOptions { login, impersonate: false };
        let memory = server.memory.spilling_in(scratch.path().to_owned());
        let runtime = memory.runtime(StoreClients::new(identity.clone()), &server.user_code())?;
        let real = server.warehouse.existing_catalog(identity, &scratch).await?;
        let has_catalog = real.is_some();
        let config =
            server.warehouse.rehearsal_config(runtime, compute, real, server.secrets(), &scratch).await?;
        if !has_catalog && (scripts.is_empty() || !self.database.is_empty()) {
            let problem = "there is no catalog to check; give --catalog thrift://HOST:PORT, or only scripts";
            return Err(Error::Settings(problem.to_owned()));
        }

        let user = system_user().map_or_else(UserName::anonymous, UserName::new);
        let mut checker = Checker::start(config, user, has_catalog).await?;
        let mut report = Report::new(self.format, self.all);
        let judging = async {
            // Even without its tables: a catalog that does not answer leaves nothing to judge.
            let databases = checker.databases(&self.database).await?;
            if !self.scripts_only {
                judge_tables(&checker, &databases, &mut report).await?;
            }
            self.judge_scripts(&mut checker, &scripts, &mut report).await
        };
        let outcome = stop.run_until_cancelled(judging).await;
        checker.close().await;
        outcome.ok_or(Error::Interrupted)??;
        report.finish()
    }

    async fn judge_scripts(
        &self,
        checker: &mut Checker,
        files: &[PathBuf],
        report: &mut Report,
    ) -> Result<()> {
        let variables = self.hivevar.iter().map(|(name, value)| (format!("hivevar:{name}"), value.clone()));
        for file in files {
            let name = file.display().to_string();
            match File::open(file).and_then(read_text) {
                Ok(text) => {
                    let mut script = checker.script(&name, &text, variables.clone().collect()).await?;
                    judge_steps(&mut script, &name, &text, report).await?;
                    script.end().await;
                }
                Err(error) => {
                    let finding = Finding::not_judged("the file cannot be read", error.to_string());
                    report.add(Subject::File(&name), finding)?;
                }
            }
        }
        Ok(())
    }
}

async fn judge_steps(script: &mut Script<'_>, file: &str, text: &str, report: &mut Report) -> Result<()> {
    for step in steps(text) {
        let line = script.advance_to(offset_in(text, step.text()));
        let (line, finding) = match step {
            Step::Statement(sql) => script.judge(sql).await,
            Step::Command(command) if is_quit(command) => break,
            Step::Command(_) => {
                let reason = "The client carries it out, and the check does not".to_owned();
                (line, Finding::not_judged("a command of the client", reason))
            }
        };
        report.add(Subject::Statement { file, line }, finding)?;
    }
    Ok(())
}

async fn judge_tables(checker: &Checker, databases: &[String], report: &mut Report) -> Result<()> {
    for database in databases {
        match checker.tables(database).await {
            Ok(mut findings) => {
                while let Some((table, finding)) = findings.next().await {
                    let name = table.id.to_string();
                    let is_view = table.kind == TableKind::View;
                    report
                        .add(if is_view { Subject::View(&name) } else { Subject::Table(&name) }, finding)?;
                }
            }
            Err(error) => {
                let finding = Finding::not_judged("its tables cannot be listed", error.client_message());
                report.add(Subject::Database(database), finding)?;
            }
        }
    }
    Ok(())
}

//! `skep sql`: statements from the command line, a file or a prompt, run in this process or on a server.
//!
//! `script` cuts text into statements and `commands`. The `runner` gives each statement to the `connection`, whose
//! rows go to `output` and whose errors to `diagnosis`. `prompt` reads from a person, with help from `completion`.

mod commands;
mod completion;
mod connection;
mod diagnosis;
mod embedded;
mod error;
mod local_files;
mod names;
mod options;
mod output;
mod prompt;
mod remote;
mod runner;
pub(crate) mod script;
mod words;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use tokio::runtime::Handle;

use self::connection::Connection;
use self::embedded::EngineSettings;
use self::error::Exit;
pub use self::error::ShellError;
use self::options::Options;
use self::prompt::Prompt;
pub use self::remote::{Client, LoginSettings};
use self::runner::{Attendance, Runner};
use self::script::Script;
use crate::error::Result;
use crate::process::system_user;
use crate::settings::{MemorySettings, UserCodeSettings, WarehouseSettings, parse_assignment};

#[derive(Args)]
#[command(args_override_self = true, after_help = Exit::HELP)]
pub struct Shell {
    /// The server: grpc://host:port, grpc+tls://host:port, or beeline's jdbc:hive2:// URL
    /// [default: none; statements run in this process]
    #[arg(short, long, conflicts_with_all = ["data_dir", "warehouse", "catalog", "allow_path", "memory_limit", "allow_user_code"])]
    url: Option<String>,
    /// Run these statements and exit; repeatable
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    execute: Vec<String>,
    /// Run the statements of this file and exit; repeatable
    #[arg(short, long, value_name = "FILE", conflicts_with = "execute")]
    file: Vec<PathBuf>,
    /// Run the statements of this file before any others; repeatable
    #[arg(short, long, value_name = "FILE")]
    init: Vec<PathBuf>,
    /// A variable, for ${KEY} or ${hivevar:KEY}; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    hivevar: Vec<(String, String)>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    login: LoginSettings,
    #[command(flatten)]
    warehouse: WarehouseSettings,
    #[command(flatten)]
    memory: MemorySettings,
    #[command(flatten)]
    user_code: UserCodeSettings,
}

impl Shell {
    pub async fn run(self, compute: Handle) -> Result<ExitCode> {
        let exit = self.work(compute).await.unwrap_or_else(|error| {
            output::tell(format!("Error: {error}"));
            error.exit()
        });
        Ok(exit.into())
    }

    async fn work(self, compute: Handle) -> Result<Exit, ShellError> {
        let is_conversation = self.file.is_empty() && self.execute.is_empty() && io::stdin().is_terminal();
        let scripts = self.scripts(is_conversation)?;
        let Self { url, hivevar, options, login, warehouse, memory, user_code, .. } = self;
        let variables = hivevar.into_iter().map(|(name, value)| (format!("hivevar:{name}"), value));
        let settings = warehouse.session_settings().iter().cloned().chain(variables).collect();
        let mut connection =
            Connection::new(EngineSettings { warehouse, memory, user_code, compute }, settings);
        if let Some(url) = url {
            connection.connect(&url, &login).await?;
        }
        let attendance = if is_conversation { Attendance::Person } else { Attendance::Scheduler };
        let mut runner = Runner::new(connection, login, options, attendance);
        let mut outcome = runner.run(&scripts).await;
        if is_conversation && matches!(outcome, Ok(Exit::Success)) {
            outcome = converse(&mut runner).await.map(|()| Exit::Success);
        }
        runner.connection.lock().await.close().await;
        outcome
    }

    /// All are read before any runs, so that a missing one changes nothing.
    fn scripts(&self, is_conversation: bool) -> Result<Vec<Script>, ShellError> {
        let files = self.init.iter().chain(&self.file).map(|file| Script::read(file));
        let mut scripts = files.collect::<Result<Vec<_>, _>>()?;
        scripts.extend(self.execute.iter().cloned().map(Script::typed));
        if self.file.is_empty() && self.execute.is_empty() && !is_conversation {
            scripts.push(Script::named("standard input".to_owned(), script::read_text(io::stdin()))?);
        }
        Ok(scripts)
    }
}

async fn converse(runner: &mut Runner) -> Result<(), ShellError> {
    let mut prompt = Prompt::open(runner.connection.clone())?;
    while !runner.has_quit
        && let Some(text) = prompt.read()?
    {
        runner.run(&[Script::typed(text)]).await?;
    }
    Ok(())
}

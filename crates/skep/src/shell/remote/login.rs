//! Who the shell logs in as.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;

use super::target::Target;
use crate::shell::ShellError;

const PASSWORD_VARIABLE: &str = "SKEP_PASSWORD";

#[derive(Args, Clone)]
#[command(next_help_heading = "Login to a server")]
pub struct LoginSettings {
    /// The server's Kerberos principal [default: the URL's, or the server's own word if it names its host]
    #[arg(long, value_name = "NAME")]
    pub(super) principal: Option<String>,
    /// Log in as this user, with the password in SKEP_PASSWORD. A terminal is asked for one that is missing
    #[arg(short = 'n', long, value_name = "NAME", requires = "url", conflicts_with = "principal")]
    user: Option<String>,
    /// The user's password. Others on this machine can see it, so prefer -w
    #[arg(short, long, requires = "url", allow_hyphen_values = true)]
    password: Option<String>,
    /// A file that holds the user's password
    #[arg(short = 'w', long, value_name = "FILE", requires = "url", conflicts_with = "password")]
    password_file: Option<PathBuf>,
    /// The authority of the server's certificate (PEM) [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub(super) tls_ca: Option<PathBuf>,
}

impl LoginSettings {
    /// For `!connect`. A password from the command line goes to no server but that of `-u`.
    pub(in crate::shell) fn for_user(&self, user: Option<&str>, password: Option<&str>) -> Self {
        let (user, password) = (user.map(str::to_owned), password.map(str::to_owned));
        Self { user, password, password_file: None, ..self.clone() }
    }

    /// With the user and password of the URL, where no flag gives them.
    pub(super) fn completed_by(&self, target: &Target) -> Self {
        let user = self.user().map(str::to_owned).or_else(|| target.user.clone());
        Self { user, password: self.password.clone().or_else(|| target.password.clone()), ..self.clone() }
    }

    /// Scripts for beeline give an empty name with Kerberos.
    pub(super) fn user(&self) -> Option<&str> {
        self.user.as_deref().filter(|name| !name.is_empty())
    }

    pub(super) fn password(&self) -> Result<String, ShellError> {
        let Some(file) = &self.password_file else {
            return Ok(self
                .password
                .clone()
                .or_else(|| std::env::var(PASSWORD_VARIABLE).ok())
                .unwrap_or_default());
        };
        let text = std::fs::read_to_string(file);
        let text =
            text.map_err(|cause| ShellError::Unreadable { name: file.display().to_string(), cause })?;
        Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
    }
}

/// `None` unless a person is there to type it.
pub(super) fn ask_password(user: &str) -> Option<String> {
    (io::stdin().is_terminal() && io::stderr().is_terminal()).then(|| {
        eprint!("Password for {user}: ");
        console::Term::stderr().read_secure_line().unwrap_or_default()
    })
}

//! Reading statements from a person.

use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::ShellError;

const HISTORY_ENTRIES: usize = 1000;
const QUIT: [&str; 5] = ["quit", "exit", "!quit", "!q", "\\q"];

pub(super) struct Prompt {
    editor: DefaultEditor,
    history: Option<PathBuf>,
}

impl Prompt {
    pub(super) fn open() -> Result<Self, ShellError> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.history_ignore_space(true).build();
        let mut editor = DefaultEditor::with_config(config)?;
        let history = std::env::home_dir().map(|home| home.join(".skep_history"));
        if let Some(file) = history.as_ref().filter(|file| file.exists())
            && let Err(error) = editor.load_history(file)
        {
            eprintln!("Warning: cannot read {}: {error}", file.display());
        }
        Ok(Self { editor, history })
    }

    /// The lines up to one that ends a statement, or `None` when the person leaves.
    pub(super) fn read(&mut self) -> Result<Option<String>, ShellError> {
        let mut script = String::new();
        loop {
            match self.editor.readline(if script.is_empty() { "skep> " } else { "  ... " }) {
                Ok(line) => script.push_str(&line),
                Err(ReadlineError::Interrupted) => script.clear(),
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
            if QUIT.iter().any(|word| script.trim().trim_end_matches(';').eq_ignore_ascii_case(word)) {
                return Ok(None);
            } else if script.trim().is_empty() {
                script.clear();
            } else if skep_sql::ends_statement(&script) {
                self.remember(&script)?;
                return Ok(Some(script));
            } else {
                script.push('\n');
            }
        }
    }

    fn remember(&mut self, script: &str) -> Result<(), ShellError> {
        self.editor.add_history_entry(script)?;
        if let Some(file) = &self.history
            && let Err(error) = self.editor.append_history(file)
        {
            eprintln!("Warning: cannot keep the history in {}: {error}", file.display());
            self.history = None;
        }
        Ok(())
    }
}

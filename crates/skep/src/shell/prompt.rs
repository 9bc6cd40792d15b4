//! Reading statements from a person.

use std::borrow::Cow;
use std::path::PathBuf;
use std::rc::Rc;

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Cmd, CompletionType, Config, Context, Editor, Helper, KeyCode, KeyEvent, Modifiers};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::connection::Connection;
use super::output::tell;
use super::words::{self, Kind};
use super::{ShellError, completion, script};

const HISTORY_ENTRIES: usize = 1000;

pub(super) struct Prompt {
    editor: Editor<Assistant, FileHistory>,
    history: Option<PathBuf>,
}

impl Prompt {
    pub(super) fn open(connection: Rc<Mutex<Connection>>) -> Result<Self, ShellError> {
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .history_ignore_space(true)
            .completion_type(CompletionType::List);
        let mut editor: Editor<Assistant, FileHistory> = Editor::with_config(config.build())?;
        editor.set_helper(Some(Assistant { connection, files: FilenameCompleter::new() }));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let history = std::env::home_dir().map(|home| home.join(".skep_history"));
        if let Some(file) = history.as_ref().filter(|file| file.exists())
            && let Err(error) = editor.load_history(file)
        {
            tell(format!("Warning: cannot read {}: {error}", file.display()));
        }
        Ok(Self { editor, history })
    }

    /// The lines up to one that ends a statement, or `None` when the person leaves.
    pub(super) fn read(&mut self) -> Result<Option<String>, ShellError> {
        loop {
            match self.editor.readline("skep> ") {
                Ok(text) => {
                    self.remember(&text)?;
                    return Ok(Some(text));
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn remember(&mut self, text: &str) -> Result<(), ShellError> {
        if script::steps(text).iter().any(|step| step.has_secret() || script::is_quit(step.text())) {
            return Ok(());
        }
        self.editor.add_history_entry(text)?;
        if let Some(file) = &self.history
            && let Err(error) = self.editor.append_history(file)
        {
            tell(format!("Warning: cannot keep the history in {}: {error}", file.display()));
            self.history = None;
        }
        Ok(())
    }
}

/// What the editor asks about the text that it holds.
struct Assistant {
    connection: Rc<Mutex<Connection>>,
    files: FilenameCompleter,
}

impl Helper for Assistant {}

impl Hinter for Assistant {
    type Hint = String;
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_complete = script::is_complete(context.input());
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, text: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &text[..cursor];
        let last = words::tokens(before).last().filter(|token| token.end() == cursor).map(|token| token.kind);
        if last == Some(Kind::Text) || ["!run ", "!sh "].iter().any(|command| before.starts_with(command)) {
            return self.files.complete_path(text, cursor);
        } else if last == Some(Kind::Comment) {
            return Ok((cursor, Vec::new()));
        }
        let asking = async { completion::candidates(&mut *self.connection.lock().await, text, cursor).await };
        let (start, words) = tokio::task::block_in_place(|| Handle::current().block_on(asking));
        Ok((start, words.into_iter().map(|word| Pair { display: word.clone(), replacement: word }).collect()))
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, text: &'l str, _: usize) -> Cow<'l, str> {
        if text.starts_with('!') {
            return text.into();
        }
        let (mut painted, mut copied) = (String::new(), 0);
        for token in words::tokens(text) {
            let colour = match token.kind {
                Kind::Word if token.is_keyword() => "1;34",
                Kind::Text => "32",
                Kind::Number => "36",
                Kind::Variable => "35",
                Kind::Comment => "2",
                _ => continue,
            };
            painted += &format!("{}\x1b[{colour}m{}\x1b[0m", &text[copied..token.start], token.text);
            copied = token.end();
        }
        (painted + &text[copied..]).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

//! Text to run, and the statements and commands in it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::ShellError;
use super::words;

const QUIT: [&str; 3] = ["quit", "exit", "\\q"];
const MAX_BYTES: u64 = 256 << 20;

pub(super) struct Script {
    /// Absent for what was typed at the prompt or given with `-e`.
    pub name: Option<String>,
    pub text: String,
}

impl Script {
    pub(super) fn typed(text: String) -> Self {
        Self { name: None, text }
    }

    pub(super) fn read(file: &Path) -> Result<Self, ShellError> {
        Self::named(file.display().to_string(), File::open(file).and_then(read_text))
    }

    pub(super) fn named(name: String, text: io::Result<String>) -> Result<Self, ShellError> {
        match text {
            Ok(text) => Ok(Self { name: Some(name), text }),
            Err(cause) => Err(ShellError::Unreadable { name, cause }),
        }
    }
}

/// As in beeline, which reads by lines, every line break becomes a line feed.
pub(crate) fn read_text(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("It is larger than {} MiB. Split it", MAX_BYTES >> 20)));
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        io::Error::new(
            ErrorKind::InvalidData,
            format!("It is not UTF-8 ({error}). Convert it, as with iconv"),
        )
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// A part of a script's text.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Statement(&'a str),
    /// A line for the shell itself, without its `!`.
    Command(&'a str),
}

impl<'a> Step<'a> {
    pub(crate) fn text(self) -> &'a str {
        let (Self::Statement(text) | Self::Command(text)) = self;
        text
    }

    /// Whether it may hold a password, and so must stay out of logs and the history.
    pub(super) fn has_secret(self) -> bool {
        let text = self.text().to_lowercase();
        let has_login =
            |url: &str| url.split(char::is_whitespace).next().is_some_and(|url| url.contains('@'));
        let mentions_one = skep_engine::SECRET_WORDS.iter().any(|word| text.contains(word));
        match self {
            Self::Statement(sql) => {
                // A database's URL can give a password under many names.
                let is_suspect =
                    mentions_one || text.contains("jdbc:") || text.split("://").skip(1).any(has_login);
                is_suspect && skep_sql::without_literals(sql) != sql
            }
            Self::Command(_) => {
                mentions_one || text.starts_with("connect") && text.split_whitespace().count() > 3
            }
        }
    }

    /// As a log may have it.
    pub(super) fn shown(self) -> String {
        match (self, self.has_secret()) {
            (Self::Statement(sql), true) => skep_sql::without_literals(sql),
            (Self::Statement(sql), false) => sql.to_owned(),
            (Self::Command(line), true) => {
                format!("!{} ...", line.split_whitespace().next().unwrap_or_default())
            }
            (Self::Command(line), false) => format!("!{line}"),
        }
    }
}

/// As in beeline, a command or a `#` comment stands where a statement could begin, and ends with its line.
pub(crate) fn steps(text: &str) -> Vec<Step<'_>> {
    let (mut steps, mut rest) = (Vec::new(), text);
    'lines: loop {
        for statement in skep_sql::each_statement(rest) {
            let onward = &text[offset_in(text, statement)..];
            let (line, after) = onward.split_once(['\n', '\r']).unwrap_or((onward, ""));
            let line = line.trim_end().trim_end_matches(';');
            if let Some(command) = line.strip_prefix('!') {
                steps.push(Step::Command(command));
            } else if is_quit(line) {
                steps.push(Step::Command(line));
            } else if !line.starts_with('#') {
                let is_command = is_quit(statement) || words::begins_with(statement, &["source"]);
                steps.push(if is_command { Step::Command(statement) } else { Step::Statement(statement) });
                continue;
            }
            rest = after;
            continue 'lines;
        }
        return steps;
    }
}

pub(crate) fn is_quit(text: &str) -> bool {
    QUIT.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether a prompt can stop reading.
pub(super) fn is_complete(text: &str) -> bool {
    match steps(text).last() {
        Some(Step::Statement(sql)) => skep_sql::ends_statement(&text[offset_in(text, sql)..]),
        _ => true,
    }
}

/// Where `part`, which is a slice of `whole`, begins.
pub(crate) fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

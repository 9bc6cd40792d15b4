//! Where the strings, quoted names, comments and semicolons of a text are. It takes any text, however broken.

/// The commands that take paths and values without quotes.
const RAW_COMMANDS: [&str; 6] = ["set", "dfs", "add", "delete", "list", "source"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StretchKind {
    /// All that lies between the others, white space too.
    Code,
    String,
    QuotedName,
    Comment,
    Semicolon,
}

#[derive(Clone, Copy, Debug)]
pub struct Stretch<'a> {
    pub kind: StretchKind,
    /// With its quotes, and without the line break after a comment.
    pub text: &'a str,
    pub start: usize,
    /// A quote or comment that is not closed runs to the end.
    pub is_closed: bool,
}

impl Stretch<'_> {
    /// The offset of its first character that is neither white space nor part of a closed comment.
    pub(crate) fn substance(&self) -> Option<usize> {
        let rest = without_leading_space(self.text);
        let is_trivia = rest.is_empty() || self.kind == StretchKind::Comment && self.is_closed;
        (!is_trivia).then_some(self.start + self.text.len() - rest.len())
    }
}

/// All of `text`, in order.
pub fn stretches(text: &str) -> Scanner<'_> {
    Scanner { text, at: 0, double_quotes: StretchKind::String, is_raw: None }
}

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    double_quotes: StretchKind,
    /// Whether the statement is one of `RAW_COMMANDS`. Unknown before its first word.
    is_raw: Option<bool>,
}

impl Scanner<'_> {
    /// Reads double quotes as standard SQL does.
    pub(crate) fn with_quoted_names(self) -> Self {
        Self { double_quotes: StretchKind::QuotedName, ..self }
    }

    /// What opens at this offset, if anything does.
    fn opening(&self, at: usize) -> Option<StretchKind> {
        match self.text.as_bytes().split_at_checked(at)? {
            (_, [b';', ..]) => Some(StretchKind::Semicolon),
            (_, [b'\'', ..]) => Some(StretchKind::String),
            (_, [b'"', ..]) => Some(self.double_quotes),
            (_, [b'`', ..]) => Some(StretchKind::QuotedName),
            // As in `dfs -rm ${logs}/*` and `SET name=load--daily`.
            ([.., before], _) if self.is_raw == Some(true) && !before.is_ascii_whitespace() => None,
            (_, [b'-', b'-', ..] | [b'/', b'*', ..]) => Some(StretchKind::Comment),
            _ => None,
        }
    }

    fn code_length(&mut self, rest: &str) -> usize {
        if self.is_raw.is_none() {
            let words = without_leading_space(rest);
            if self.opening(self.text.len() - words.len()).is_none() {
                self.is_raw = Some(is_any(split_word(words).0, &RAW_COMMANDS));
            }
        }
        (1..rest.len()).find(|length| self.opening(self.at + length).is_some()).unwrap_or(rest.len())
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Stretch<'a>;

    fn next(&mut self) -> Option<Stretch<'a>> {
        let start = self.at;
        let rest = self.text.get(start..).filter(|rest| !rest.is_empty())?;
        let kind = self.opening(start).unwrap_or(StretchKind::Code);
        let length = match kind {
            StretchKind::Code => Some(self.code_length(rest)),
            StretchKind::String => string_length(rest.as_bytes()),
            StretchKind::QuotedName => name_length(rest.as_bytes()),
            StretchKind::Comment => comment_length(rest),
            StretchKind::Semicolon => {
                self.is_raw = None;
                Some(1)
            }
        };
        let text = &rest[..length.unwrap_or(rest.len())];
        self.at += text.len();
        Some(Stretch { kind, text, start, is_closed: length.is_some() })
    }
}

fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match text.get(at)? {
            byte if Some(byte) == text.first() => return Some(at + 1),
            b'\\' => 2,
            _ => 1,
        };
    }
}

/// In a name, a doubled quote is the only escape.
fn name_length(text: &[u8]) -> Option<usize> {
    let (quote, mut at) = (text.first()?, 1);
    loop {
        at += match text.get(at)? == quote {
            true if text.get(at + 1) == Some(quote) => 2,
            true => return Some(at + 1),
            false => 1,
        };
    }
}

/// As in Hive and Spark, a carriage return ends a line. Block comments nest.
fn comment_length(text: &str) -> Option<usize> {
    if text.starts_with("--") {
        return Some(text.find(['\n', '\r']).unwrap_or(text.len()));
    }
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Some(at)
}

fn without_leading_space(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

pub fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The word that `text` begins with, which may be empty, and the rest.
pub(crate) fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()))
}

pub(crate) fn is_any(word: &str, choices: &[&str]) -> bool {
    choices.iter().any(|choice| choice.eq_ignore_ascii_case(word))
}

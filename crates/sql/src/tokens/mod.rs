//! Text to tokens, and the small steps from which the parsers are built.
//!
//! sqlparser's tokenizer does the scanning. What leaves [`tokenize`] has no white space or
//! comments, one kind of string with its escapes decoded, numbers with their type suffix, and
//! parameters spelled `$n`. It always ends with an `EOF` token that has a position.

mod reader;
mod strings;

use std::borrow::Cow;

use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

pub(crate) use self::reader::{Parsed, Reader, error_at, is_word};
use crate::error::{Result, SqlError};
use crate::query::HiveQl;
use crate::scanner::{StretchKind, stretches};

/// The protocols count parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

pub(crate) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    let scanned = Tokenizer::new(&HiveQl::for_tokens(0), &without_line_comments(text))
        .with_unescape(false)
        .tokenize_with_location()
        .map_err(|error| {
            let mut message = error.message;
            message.get_mut(..1).map(str::make_ascii_lowercase);
            SqlError::syntax(message, error.location)
        })?;
    let mut tokens: Vec<TokenWithSpan> = Vec::with_capacity(scanned.len() / 2 + 1);
    let mut parameters = Parameters::default();
    for TokenWithSpan { token, mut span } in scanned {
        let touching = tokens.last().filter(|last| last.span.end == span.start);
        let token = match token {
            Token::Whitespace(_) | Token::Char('\u{feff}') => continue,
            Token::SingleQuotedString(raw) | Token::DoubleQuotedString(raw)
                if touching.is_some_and(|last| is_word(&last.token, "r")) =>
            {
                span = tokens.pop().map_or(span, |prefix| prefix.span.union(&span));
                Token::SingleQuotedString(raw)
            }
            Token::SingleQuotedString(raw) | Token::NationalStringLiteral(raw) => {
                Token::SingleQuotedString(strings::unescape(&raw, '\''))
            }
            Token::DoubleQuotedString(raw) => Token::SingleQuotedString(strings::unescape(&raw, '"')),
            Token::Word(mut word) if word.quote_style.is_some() => {
                word.value = word.value.replace("``", "`");
                Token::Word(word)
            }
            Token::Word(word) => match touching.map(|last| &last.token) {
                Some(Token::Number(digits, _)) if is_suffix(&word.value) => {
                    let number = Token::Number(format!("{digits}{}", word.value), false);
                    span = tokens.pop().map_or(span, |digits| digits.span.union(&span));
                    number
                }
                Some(Token::Period) => Token::Word(word),
                _ if is_suffixed_number(&word.value) => Token::Number(word.value, false),
                _ => Token::Word(word),
            },
            Token::Placeholder(text) => Token::Placeholder(parameters.number(&text, span.start)?),
            // Two tokens, since these also close `map<int,array<int>>` and negate twice.
            Token::ShiftRight => second_of_pair(&mut tokens, Token::Gt, &mut span),
            Token::DoubleExclamationMark => second_of_pair(&mut tokens, Token::ExclamationMark, &mut span),
            Token::DoubleTilde => second_of_pair(&mut tokens, Token::Tilde, &mut span),
            other => other,
        };
        tokens.push(TokenWithSpan { token, span });
    }
    while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}
    if let Some(semicolon) = tokens.iter().find(|token| token.token == Token::SemiColon) {
        return Err(SqlError::syntax(
            "more follows the semicolon; send one statement at a time",
            semicolon.span.start,
        ));
    }
    push_end(&mut tokens);
    Ok(tokens)
}

/// sqlparser lets a `--` comment run past a carriage return. A space for each character keeps the positions.
fn without_line_comments(text: &str) -> Cow<'_, str> {
    if !text.contains('\r') {
        return text.into();
    }
    let blanked = stretches(text).map(|stretch| match stretch.kind {
        StretchKind::Comment if stretch.text.starts_with("--") => {
            Cow::Owned(" ".repeat(stretch.text.chars().count()))
        }
        _ => Cow::Borrowed(stretch.text),
    });
    Cow::Owned(blanked.collect())
}

/// Ends `tokens` with an `EOF` just after the last of them, so that errors there have a position.
pub(crate) fn push_end(tokens: &mut Vec<TokenWithSpan>) {
    let end = tokens.last().map_or(Location::new(1, 1), |last| last.span.end);
    tokens.push(TokenWithSpan::at(Token::EOF, end, end));
}

/// The part of `text` that `span` covers.
pub(crate) fn source(text: &str, span: Span) -> &str {
    let offset = |location: Location| {
        let line_start: usize =
            text.split_inclusive('\n').take(location.line as usize - 1).map(str::len).sum();
        let column = text[line_start..].char_indices().nth(location.column as usize - 1);
        column.map_or(text.len(), |(at, _)| line_start + at)
    };
    &text[offset(span.start)..offset(span.end)]
}

fn second_of_pair(tokens: &mut Vec<TokenWithSpan>, half: Token, span: &mut Span) -> Token {
    let middle = Location::new(span.start.line, span.start.column + 1);
    tokens.push(TokenWithSpan::at(half.clone(), span.start, middle));
    span.start = middle;
    half
}

fn is_suffix(text: &str) -> bool {
    ["y", "s", "l", "f", "d", "bd"].iter().any(|suffix| text.eq_ignore_ascii_case(suffix))
}

/// `1L` and `1.5BD` are numbers; `1st` is a name.
fn is_suffixed_number(text: &str) -> bool {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    suffix.len() < text.len() && is_suffix(suffix)
}

#[derive(Default)]
struct Parameters {
    question_marks: usize,
    numbered: bool,
}

impl Parameters {
    fn number(&mut self, text: &str, location: Location) -> Result<String> {
        let number = match (text, text.strip_prefix('$').and_then(|digits| digits.parse().ok())) {
            ("?", _) => {
                self.question_marks += 1;
                self.question_marks
            }
            (_, Some(number)) => {
                self.numbered = true;
                number
            }
            ("$", _) => {
                return Err(SqlError::syntax(
                    "this variable is not set; use SET hivevar:name=value",
                    location,
                ));
            }
            _ => return Err(SqlError::syntax(format!("{text} is not a parameter; write ? or $1"), location)),
        };
        if self.numbered && self.question_marks > 0 {
            return Err(SqlError::syntax("parameters are either all ? or all numbered", location));
        }
        if !(1..=MAX_PARAMETERS).contains(&number) {
            return Err(SqlError::syntax(format!("parameters count from 1 to {MAX_PARAMETERS}"), location));
        }
        Ok(format!("${number}"))
    }
}

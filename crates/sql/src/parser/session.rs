//! SET, RESET and USE, and the commands that Hive takes as raw text rather than as SQL.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token};

use crate::ast::{Dml, Set, Statement};
use crate::error::{Result, SqlError};
use crate::query::time_zone_offset;
use crate::scanner::split_word;
use crate::script::skip_trivia;
use crate::tokens::Reader;

/// The statement in `text` if it is raw text, in which quotes need not balance.
pub(super) fn untokenized(text: &str) -> Result<Option<Statement>> {
    let command = skip_trivia(text);
    let (verb, rest) = first_word(command);
    let (object, after) = first_word(rest);
    let rest = rest.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
    let refuse = |feature: String| {
        Err(SqlError::unsupported(feature.to_uppercase(), location_of(command, text), None))
    };
    Ok(Some(match (verb.as_str(), object.as_str()) {
        ("set", "role") if after.starts_with(|c: char| c.is_alphanumeric() || c == '`') => return Ok(None),
        ("set", "time") if first_word(after).0 == "zone" => return Ok(None),
        ("set", "var" | "variable" | "catalog") if after.starts_with(char::is_alphabetic) => {
            return refuse(format!("{verb} {object}"));
        }
        ("set", _) => Statement::Set(set(rest, location_of(command, text))?),
        ("reset", _) => {
            Statement::Reset(rest.split_whitespace().filter(|key| *key != "-d").map(unquoted).collect())
        }
        ("add" | "list" | "delete", "jar" | "jars" | "file" | "files" | "archive" | "archives") => {
            let (paths, location) = (first_word(rest).1, location_of(command, text));
            Statement::UserCode(Box::new(super::user_code::resources(&verb, &object, paths, location)?))
        }
        ("dfs", _) => Statement::Dml(Box::new(Dml::Dfs(super::dfs::dfs(rest, location_of(command, text))?))),
        ("source" | "compile", _) => return refuse(verb),
        ("", _) if command.starts_with('!') => return refuse("!command".to_owned()),
        _ => return Ok(None),
    }))
}

fn set(text: &str, location: Location) -> Result<Set> {
    let (key, value) =
        text.split_once('=').map_or((text, None), |(key, value)| (key.trim(), Some(value.trim())));
    if key.contains(char::is_whitespace) && !key.starts_with('`') || key.is_empty() && value.is_some() {
        return Err(SqlError::syntax("expected SET key=value, SET key or SET -v", location));
    }
    Ok(match (key, value) {
        ("" | "-v", None) => Set::List { all: key == "-v" },
        (key, None) => Set::Show { key: unquoted(key) },
        (key, Some(value)) => Set::Assign { key: unquoted(key), value: unquoted(value) },
    })
}

pub(super) fn time_zone(parser: &mut Parser) -> Result<Set> {
    parser.require("time zone")?;
    Ok(Set::TimeZone(if parser.accept("local") {
        None
    } else if parser.sees("interval") {
        Some(time_zone_offset(parser)?)
    } else {
        Some(parser.string()?)
    }))
}

pub(super) fn database(parser: &mut Parser) -> Result<String> {
    if matches!(parser.peek_nth_token_ref(1).token, Token::Word(_)) {
        parser.accept("database|schema|namespace");
    }
    Ok(super::clauses::database_name(parser)?)
}

/// The leading word of `text` in lower case, and what follows the white space after it.
fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = split_word(text);
    (word.to_lowercase(), rest.trim_start())
}

fn unquoted(text: &str) -> String {
    text.strip_prefix('`').and_then(|text| text.strip_suffix('`')).unwrap_or(text).to_owned()
}

fn location_of(suffix: &str, text: &str) -> Location {
    let before = &text[..text.len() - suffix.len()];
    let column = before.chars().rev().take_while(|c| *c != '\n').count();
    Location::new(before.matches('\n').count() as u64 + 1, column as u64 + 1)
}

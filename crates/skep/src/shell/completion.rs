//! What the word at the cursor could become.

use skep_sql::is_in_word;

use super::commands;
use super::connection::Connection;
use super::words::{self, Token, in_backticks};

/// Each costs a question to the server.
const MAX_TABLES: usize = 16;
const BEFORE_TABLE: [&str; 6] = ["from", "join", "into", "table", "view", "describe"];

/// Where the word that ends at `cursor` begins, and what may stand in its place.
pub(super) async fn candidates(
    connection: &mut Connection,
    text: &str,
    cursor: usize,
) -> (usize, Vec<String>) {
    let start = text[..cursor].trim_end_matches(is_in_word).len();
    let typed = &text[start..cursor];
    let tokens: Vec<Token> = words::code(text).collect();
    let (before, after) = tokens.split_at(tokens.partition_point(|token| token.end() <= start));
    let before = before.rsplit(|token| token.is(";")).next().unwrap_or_default();
    let after = after.split(|token| token.is(";")).next().unwrap_or_default();
    let (qualifier, lead) = match before {
        [lead @ .., name, dot] if dot.is(".") => (name.name(), lead),
        _ => (None, before),
    };
    let is_table = match lead {
        [only] if only.is("desc") => true,
        [.., last] => last.is_any(&BEFORE_TABLE),
        [] => false,
    };

    let (mut names, mut words) = (Vec::new(), Vec::new());
    if matches!(before, [bang] if bang.is("!")) {
        words.extend(commands::ALL.map(|(name, ..)| name.to_owned()));
    } else if lead.last().is_some_and(|last| last.is_any(&["use", "database", "schema"])) {
        names = connection.databases().await;
    } else if is_table {
        names = connection.tables(qualifier).await;
        if qualifier.is_none() {
            names.extend(connection.databases().await);
        }
    } else {
        let statement = [before, after].concat();
        let sources =
            sources(&statement).into_iter().filter(|source| qualifier.is_none_or(|name| source.is(name)));
        for source in sources.take(MAX_TABLES) {
            names.extend(connection.columns(source.database, source.table).await);
        }
        if qualifier.is_none() && !typed.is_empty() {
            words.extend(vocabulary(typed, before.is_empty()));
        }
    }
    let (typed, plain) = (typed.to_lowercase(), |name: &str| name.chars().all(is_in_word));
    let matches = |name: &String| name.to_lowercase().starts_with(&typed);
    // The editor would send a control character to the terminal as it is.
    names.retain(|name| matches(name) && !name.contains(char::is_control));
    words.retain(matches);
    // After FROM may also come TABLE, LOCAL and the like.
    if is_table && names.is_empty() && qualifier.is_none() && !typed.is_empty() {
        words.extend(vocabulary(&text[start..cursor], true).into_iter().filter(matches));
    }
    words.extend(names.into_iter().map(|name| if plain(&name) { name } else { in_backticks(&name) }));
    words.sort_by_key(|word| word.to_lowercase());
    words.dedup_by_key(|word| word.to_lowercase());
    (start, words)
}

/// Keywords and built-in functions, in the case that the person is typing in.
fn vocabulary(typed: &str, only_keywords: bool) -> Vec<String> {
    let functions = if only_keywords { Vec::new() } else { skep_functions::catalogue() };
    let all = words::keywords().map(str::to_owned).chain(functions.into_iter().map(|function| function.name));
    let is_upper = typed.contains(char::is_uppercase);
    all.map(|word| if is_upper { word.to_uppercase() } else { word.to_lowercase() }).collect()
}

/// A table that a statement names.
struct Source<'a> {
    database: Option<&'a str>,
    table: &'a str,
    alias: Option<&'a str>,
}

impl Source<'_> {
    fn is(&self, name: &str) -> bool {
        self.alias.unwrap_or(self.table).eq_ignore_ascii_case(name)
    }
}

fn sources<'a>(tokens: &[Token<'a>]) -> Vec<Source<'a>> {
    let (mut found, mut is_in_from) = (Vec::new(), false);
    for (index, token) in tokens.iter().enumerate() {
        if token.is_keyword() && !token.is("as") {
            is_in_from = token.is("from");
        }
        if token.is_any(&BEFORE_TABLE) || is_in_from && token.is(",") {
            found.extend(source(&tokens[index + 1..]));
        }
    }
    found
}

fn source<'a>(tokens: &[Token<'a>]) -> Option<Source<'a>> {
    let (database, table, rest) = match tokens {
        [database, dot, table, rest @ ..] if dot.is(".") => (database.name(), table.name()?, rest),
        [table, rest @ ..] if !table.is("table") => (None, table.name()?, rest),
        _ => return None,
    };
    let alias = rest.iter().find(|token| !token.is("as")).filter(|token| !token.is_keyword());
    Some(Source { database, table, alias: alias.and_then(Token::name) })
}

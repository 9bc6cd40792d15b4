//! Statements as logs may keep them.
//!
//! Strings and comments go first. What can then still be a secret is a value without quotes, even in a statement
//! that does not parse, so each place that takes one has a rule here.

use crate::scanner::{StretchKind, is_any, is_in_word, split_word, stretches};
use crate::script::skip_trivia;

const STRING: &str = "'?'";
const PROPERTY_LISTS: [&str; 5] =
    ["options", "properties", "tblproperties", "dbproperties", "serdeproperties"];
const MAX_CREDENTIALS_BYTES: usize = 256;

/// `statement` without comments, and with `?` for the contents of each string, for each value of a SET, a
/// `dfs -D` or a list of properties, and for the user and password in a URL.
pub fn without_literals(statement: &str) -> String {
    let shown = stretches(skip_trivia(statement)).map(|stretch| match stretch.kind {
        StretchKind::String => STRING,
        StretchKind::Comment => " ",
        StretchKind::QuotedName if !stretch.is_closed => "`?",
        _ => stretch.text,
    });
    let bare = without_credentials(&shown.collect::<String>());
    match split_word(&bare) {
        (verb, rest) if is_any(verb, &["set"]) => format!("{verb}{}", without_setting(rest)),
        (verb, _) if is_any(verb, &["dfs"]) => without_definitions(&bare),
        _ => without_property_values(&bare),
    }
}

fn without_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for url in parts {
        // An S3 secret may hold slashes.
        let mut word = url.bytes().take(MAX_CREDENTIALS_BYTES).take_while(|byte| !byte.is_ascii_whitespace());
        match word.position(|byte| byte == b'@').filter(|end| url[..*end].contains(':')) {
            Some(end) => kept.extend(["://?", &url[end..]]),
            None => kept.extend(["://", url]),
        }
    }
    kept
}

/// `text` is what follows SET.
fn without_setting(text: &str) -> String {
    let from_key = text.trim_start();
    let (key, rest) =
        from_key.split_at(from_key.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(from_key.len()));
    let lead = &text[..text.len() - rest.len()];
    match rest.trim_start().chars().next() {
        Some('=') => format!("{lead}=?"),
        // A value that lacks its `=`.
        Some(_) if !is_any(key, &["role", "time"]) => format!("{lead} ?"),
        _ => text.to_owned(),
    }
}

/// `-Dkey=value` and `-D key=value`
fn without_definitions(command: &str) -> String {
    let (mut kept, mut previous) = (String::new(), "");
    for piece in command.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end();
        match word.split_once('=').filter(|_| word.starts_with("-D") || previous == "-D") {
            Some((key, _)) => kept.extend([key, "=?", &piece[word.len()..]]),
            None => kept.push_str(piece),
        }
        previous = if word.is_empty() { previous } else { word };
    }
    kept
}

fn without_property_values(mut rest: &str) -> String {
    let mut kept = String::new();
    while let Some((before, after)) = rest.split_once('(') {
        kept.extend([before, "("]);
        rest = after;
        if ends_in_property_list(before) {
            let (list, after) = rest.split_at(rest.find(')').unwrap_or(rest.len()));
            kept += &list.split(',').map(without_value).collect::<Vec<_>>().join(",");
            rest = after;
        }
    }
    kept + rest
}

/// Whether the last word is one of `PROPERTY_LISTS`, and not the name of a new table.
fn ends_in_property_list(text: &str) -> bool {
    let mut words = text.rsplit(|c| !is_in_word(c) && c != '.').filter(|word| !word.is_empty());
    let mut next_is = |choices: &[&str]| words.next().is_some_and(|word| is_any(word, choices));
    text.trim_end().ends_with(is_in_word) && next_is(&PROPERTY_LISTS) && !next_is(&["table", "exists"])
}

/// `key [=] value`
fn without_value(property: &str) -> String {
    let key = property.trim_start();
    let after_name = key.trim_start_matches(|c| is_in_word(c) || matches!(c, '.' | '`'));
    let after_key = key.strip_prefix(STRING).unwrap_or(after_name);
    let value = after_key.trim_start_matches(|c: char| c == '=' || c.is_whitespace());
    match value.trim_end() {
        "" | STRING => property.to_owned(),
        _ => format!("{}?", &property[..property.len() - value.len()]),
    }
}

#[cfg(test)]
mod tests {
    use super::without_literals;

    #[test]
    fn a_logged_statement_holds_no_literal() {
        for (statement, logged) in [
            ("select f(`it's`, 'a\\'b', \"文\") -- key\nfrom 表", "select f(`it's`, '?', '?')  \nfrom 表"),
            ("/* key */ SET fs.s3a.secret.key=a=b", "SET fs.s3a.secret.key=?"),
            ("SET my.password hunter2", "SET my.password ?"),
            ("dfs -Dfs.s3a.secret.key=abc -ls /t", "dfs -Dfs.s3a.secret.key=? -ls /t"),
            ("ADD JAR s3a://key:se/cret@bucket/x.jar", "ADD JAR s3a://?@bucket/x.jar"),
            ("ADD JAR hdfs://nn:8020/x.jar", "ADD JAR hdfs://nn:8020/x.jar"),
            ("select 'never closed", "select '?'"),
        ] {
            assert_eq!(without_literals(statement), logged);
        }
    }
}

//! Cutting a script into statements.

use crate::scanner::{StretchKind, stretches};

/// The statements of `script`, without their semicolons and without the comments that lead them.
///
/// A semicolon inside quotes, backticks or a comment does not end a statement. A quote that is
/// never closed runs to the end, and parsing that statement reports it.
pub fn split_statements(script: &str) -> Vec<&str> {
    each_statement(script).collect()
}

/// The same, reading no further than it is asked to.
pub fn each_statement(script: &str) -> impl Iterator<Item = &str> {
    let mut scanner = stretches(script);
    std::iter::from_fn(move || {
        let start = scanner.find_map(|it| it.substance().filter(|_| it.kind != StretchKind::Semicolon))?;
        let end = scanner.find(|it| it.kind == StretchKind::Semicolon).map_or(script.len(), |it| it.start);
        Some(script[start..end].trim_end())
    })
}

/// Whether every statement in `input` has its semicolon, so that a prompt can stop reading.
pub fn ends_statement(input: &str) -> bool {
    let last = stretches(input).filter(|stretch| stretch.substance().is_some()).last();
    last.is_none_or(|stretch| stretch.kind == StretchKind::Semicolon)
}

/// `statement` with backticks around each name that standard SQL has put in double quotes.
pub(crate) fn with_backticks(statement: &str) -> String {
    let mut rewritten = String::new();
    for stretch in stretches(statement).with_quoted_names() {
        // Parsing reports what is never closed.
        let inside = stretch.text.strip_prefix('"').filter(|_| stretch.is_closed);
        match inside.and_then(|name| name.strip_suffix('"')) {
            Some(name) => rewritten.extend(["`", &name.replace("\"\"", "\"").replace('`', "``"), "`"]),
            None => rewritten.push_str(stretch.text),
        }
    }
    rewritten
}

/// `text` from its first character that is neither white space nor part of a closed comment.
pub(crate) fn skip_trivia(text: &str) -> &str {
    stretches(text).find_map(|stretch| stretch.substance()).map_or("", |start| &text[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_quotes_and_comments_do_not_split() {
        let script = "\u{feff}-- it's; first\nselect ';', \"\\\";\", `;\\`;; /* a; /* b; */ */ select 2 -- c;\n; -- end";
        assert_eq!(split_statements(script), ["select ';', \"\\\";\", `;\\`", "select 2 -- c;"]);
    }

    #[test]
    fn an_open_quote_runs_to_the_end() {
        assert_eq!(split_statements("set in=/logs/*; select '文; 2"), ["set in=/logs/*", "select '文; 2"]);
    }

    #[test]
    fn a_prompt_waits_for_the_last_semicolon() {
        assert!(ends_statement("select 1; -- done"));
        for open in ["select 1", "select 1; select ';", "select 1 /* ;", "select 1 -- ;"] {
            assert!(!ends_statement(open), "{open}");
        }
    }
}

//! The words of SQL that may be half typed, which the parser would refuse.

use skep_sql::{Stretch, StretchKind, is_in_word};

const KEYWORDS: &str = "ADD AFTER ALL ALTER ANALYZE AND ANTI ARRAY AS ASC AVRO BETWEEN BIGINT BINARY \
    BOOLEAN BUCKETS BY CASCADE CASE CAST CHANGE CHAR CLUSTER CLUSTERED COLLECTION COLUMN COLUMNS COMMENT COMPUTE \
    CREATE CROSS CUBE CURRENT DATA DATABASE DATABASES DATE DECIMAL DELIMITED DESC DESCRIBE DIRECTORY DISTINCT \
    DISTRIBUTE DOUBLE DROP ELSE END ESCAPED EXCEPT EXISTS EXPLAIN EXTENDED EXTERNAL FALSE FIELDS FIRST FLOAT \
    FOLLOWING FOR FORMAT FORMATTED FROM FULL FUNCTION FUNCTIONS GRANT GROUP GROUPING HAVING IF IN INNER INPATH \
    INSERT INT INTERSECT INTERVAL INTO IS ITEMS JOIN KEYS LAST LATERAL LEFT LIKE LIMIT LINES LOAD LOCAL LOCATION \
    MAP MSCK NOT NULL NULLS OFFSET ON OPTIONS OR ORC ORDER OUTER OVER OVERWRITE PARQUET PARTITION PARTITIONED \
    PARTITIONS PIVOT PRECEDING PURGE QUALIFY RANGE REGEXP RENAME REPAIR REPLACE RESET REVOKE RIGHT RLIKE ROLE \
    ROLLUP ROW ROWS SCHEMA SELECT SEMI SERDE SERDEPROPERTIES SET SETS SHOW SMALLINT SORT SORTED STATISTICS STORED \
    STRING STRUCT TABLE TABLES TABLESAMPLE TBLPROPERTIES TEMPORARY TERMINATED TEXTFILE THEN TIMESTAMP TINYINT TO \
    TRANSFORM TRUE TRUNCATE UNBOUNDED UNION UNPIVOT USE USER USING VALUES VARCHAR VIEW VIEWS WHEN WHERE WINDOW WITH";

pub(super) fn keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split(' ')
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// In backticks.
    QuotedName,
    Text,
    Number,
    Variable,
    Comment,
    Symbol,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl<'a> Token<'a> {
    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub(super) fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub(super) fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub(super) fn is_keyword(&self) -> bool {
        self.kind == Kind::Word && keywords().any(|word| self.is(word))
    }

    /// What it would name.
    pub(super) fn name(&self) -> Option<&'a str> {
        matches!(self.kind, Kind::Word | Kind::QuotedName).then(|| self.text.trim_matches('`'))
    }
}

/// All but white space. A quote or comment that is not closed runs to the end.
pub(super) fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    skep_sql::stretches(sql).flat_map(tokens_of)
}

fn tokens_of(stretch: Stretch<'_>) -> impl Iterator<Item = Token<'_>> {
    let mut rest = stretch.text;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let first = rest.chars().next()?;
        let (kind, length) = match stretch.kind {
            StretchKind::Comment => (Kind::Comment, None),
            StretchKind::QuotedName => (Kind::QuotedName, None),
            StretchKind::String => (Kind::Text, None),
            _ if rest.starts_with("${") => (Kind::Variable, rest.find('}').map(|end| end + 1)),
            _ if first.is_ascii_digit() => (Kind::Number, rest.find(|next| !is_in_word(next) && next != '.')),
            _ if is_in_word(first) => (Kind::Word, rest.find(|next| !is_in_word(next))),
            _ => (Kind::Symbol, Some(first.len_utf8())),
        };
        let (text, after) = rest.split_at(length.unwrap_or(rest.len()));
        let start = stretch.start + stretch.text.len() - rest.len();
        rest = after;
        Some(Token { kind, text, start })
    })
}

/// The tokens that are no comments.
pub(super) fn code(sql: &str) -> impl Iterator<Item = Token<'_>> {
    tokens(sql).filter(|token| token.kind != Kind::Comment)
}

pub(super) fn begins_with(sql: &str, words: &[&str]) -> bool {
    let mut tokens = code(sql);
    words.iter().all(|word| tokens.next().is_some_and(|token| token.is(word)))
}

pub(super) fn contains(sql: &str, words: &[&str]) -> bool {
    let tokens: Vec<Token> = code(sql).collect();
    tokens
        .windows(words.len())
        .any(|window| std::iter::zip(window, words).all(|(token, word)| token.is(word)))
}

pub(super) fn in_backticks(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

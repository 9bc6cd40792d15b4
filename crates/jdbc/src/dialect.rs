//! How names, values and types are spelled in each database.

use skep_sql::HiveType;
use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    /// MariaDB too.
    MySql,
}

#[derive(Clone)]
pub(crate) struct TableName {
    /// As the user wrote it, so that the database folds its case as usual.
    pub sql: String,
    pub schema: Option<String>,
    pub name: String,
}

/// What a table's rows come from.
pub(crate) enum Relation {
    Table(TableName),
    /// Anything else that can follow FROM.
    Query(String),
}

impl Relation {
    pub fn of_dbtable(dialect: Dialect, text: &str) -> Self {
        dialect.table_name(text).map_or_else(|| Self::Query(text.to_owned()), Self::Table)
    }

    pub fn of_query(text: &str) -> Self {
        Self::Query(format!("({}\n) skep_query", text.trim_end().trim_end_matches(';')))
    }

    pub fn select(&self, columns: &str, condition: Option<&str>) -> String {
        let (Self::Table(TableName { sql, .. }) | Self::Query(sql)) = self;
        // The user's text may end in a comment.
        let select = format!("SELECT {columns} FROM {sql}\n");
        match condition {
            Some(condition) => format!("{select}WHERE {condition}"),
            None => select,
        }
    }
}

impl Dialect {
    fn table_name(self, text: &str) -> Option<TableName> {
        let grammar: &dyn sqlparser::dialect::Dialect = match self {
            Self::Postgres => &PostgreSqlDialect {},
            Self::MySql => &MySqlDialect {},
        };
        let mut parser = Parser::new(grammar).try_with_sql(text).ok()?;
        let whole = parser.parse_object_name(false).ok()?;
        if parser.peek_token().token != Token::EOF {
            return None;
        }
        let mut parts = whole.0.iter().rev().map(|part| Some(part.as_ident()?.value.clone()));
        Some(TableName { name: parts.next()??, schema: parts.next().flatten(), sql: whole.to_string() })
    }

    pub fn name(self, name: &str) -> String {
        match self {
            Self::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
            Self::MySql => format!("`{}`", name.replace('`', "``")),
        }
    }

    pub fn literal(self, text: &str) -> String {
        let mut sql = String::new();
        self.push_literal(&mut sql, text);
        sql
    }

    /// MySQL may be set to take backslashes literally, which only the session of an export rules out.
    pub fn push_literal(self, sql: &mut String, text: &str) {
        if self == Self::Postgres && text.contains('\\') {
            sql.push('E');
        }
        sql.push('\'');
        for piece in text.split_inclusive(['\'', '\\']) {
            sql.push_str(piece);
            sql.extend(piece.chars().next_back().filter(|last| matches!(last, '\'' | '\\')));
        }
        sql.push('\'');
    }

    /// For a new table's column.
    pub fn type_name(self, data_type: &HiveType) -> Option<String> {
        let (postgres, mysql) = match data_type {
            HiveType::Decimal { precision, scale } => return Some(format!("DECIMAL({precision},{scale})")),
            HiveType::Varchar(length) => return Some(format!("VARCHAR({length})")),
            HiveType::Char(length) => return Some(format!("CHAR({length})")),
            HiveType::Boolean => ("BOOLEAN", "BOOLEAN"),
            HiveType::TinyInt => ("SMALLINT", "TINYINT"),
            HiveType::SmallInt => ("SMALLINT", "SMALLINT"),
            HiveType::Int => ("INTEGER", "INTEGER"),
            HiveType::BigInt => ("BIGINT", "BIGINT"),
            HiveType::Float => ("REAL", "FLOAT"),
            HiveType::Double => ("DOUBLE PRECISION", "DOUBLE"),
            HiveType::String => ("TEXT", "LONGTEXT"),
            HiveType::Binary => ("BYTEA", "LONGBLOB"),
            HiveType::Date => ("DATE", "DATE"),
            HiveType::Timestamp => ("TIMESTAMP", "DATETIME(6)"),
            _ => return None,
        };
        Some(if self == Self::Postgres { postgres } else { mysql }.to_owned())
    }
}

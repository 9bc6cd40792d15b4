//! CREATE DATABASE, TABLE and VIEW.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::clauses::{
    buckets, column, column_name, database_name, list, properties, storage_clause, table_name,
};
use super::{final_query, refusals, starts_query, view_definition};
use crate::ast::*;
use crate::error::{Result, SqlError};
use crate::tokens::{Reader, is_word};

pub(super) fn create(parser: &mut Parser, text: &str) -> Result<Ddl> {
    if parser.accept("database|schema|namespace") {
        return database(parser).map(Ddl::CreateDatabase);
    }
    let or_replace = parser.accept("or replace");
    let temporary = parser.accept("temporary|temp");
    if or_replace || parser.sees("view") {
        parser.require("view")?;
        if temporary && has_using(parser) {
            return Ok(Ddl::CreateViewUsing { table: Box::new(table(parser, false, true)?), or_replace });
        }
        return view(parser, text, or_replace, temporary).map(Ddl::CreateView);
    }
    let external = !parser.accept("managed") && parser.accept("external");
    if !parser.accept("table") {
        parser.unexpected::<()>("TABLE, VIEW, DATABASE or ROLE")?;
    }
    Ok(Ddl::CreateTable(Box::new(table(parser, external, temporary)?)))
}

/// Whether USING comes before any query.
fn has_using(parser: &mut Parser) -> bool {
    let mut passed = 0;
    while !parser.sees("using|as") && !parser.sees_token(&Token::EOF) {
        parser.advance_token();
        passed += 1;
    }
    let found = parser.sees("using");
    (0..passed).for_each(|_| parser.prev_token());
    found
}

/// `CACHE [LAZY] TABLE name [OPTIONS (..)] [[AS] query]`
pub(super) fn cache(parser: &mut Parser, text: &str) -> Result<Ddl> {
    parser.accept("lazy");
    parser.require("table")?;
    let name = table_name(parser)?;
    // The options choose Spark's storage level, which changes no result.
    super::clauses::properties_after(parser, "options")?;
    if !parser.accept("as") && !starts_query(parser) {
        return Ok(Ddl::Cache(name));
    }
    Ok(Ddl::CreateView(CreateView {
        name,
        or_replace: false,
        if_not_exists: false,
        temporary: true,
        columns: Vec::new(),
        comment: None,
        properties: Properties::new(),
        definition: view_definition(parser, text)?,
    }))
}

fn database(parser: &mut Parser) -> Result<CreateDatabase> {
    let if_not_exists = parser.accept("if not exists");
    let name = database_name(parser)?;
    let mut database =
        CreateDatabase { name, if_not_exists, comment: None, location: None, properties: Vec::new() };
    while string_clause(parser, "comment", &mut database.comment)?
        || string_clause(parser, "location", &mut database.location)?
        || properties_clause(parser, "with dbproperties|properties", &mut database.properties)?
    {}
    Ok(database)
}

fn view(parser: &mut Parser, text: &str, or_replace: bool, temporary: bool) -> Result<CreateView> {
    let if_not_exists = parser.accept("if not exists");
    let name = table_name(parser)?;
    let mut columns = Vec::new();
    if parser.sees_token(&Token::LParen) {
        columns = list(parser, |parser| {
            Ok(ViewColumn { name: column_name(parser)?, comment: parser.string_after("comment")? })
        })?;
    }
    let (mut comment, mut properties) = (None, Properties::new());
    while string_clause(parser, "comment", &mut comment)?
        || properties_clause(parser, "tblproperties", &mut properties)?
    {}
    if parser.sees("using") {
        return Err(SqlError::unsupported(
            "CREATE VIEW .. USING",
            parser.location(),
            Some("create an external table"),
        ));
    }
    refusals::clause(parser)?;
    parser.require("as")?;
    let definition = view_definition(parser, text)?;
    Ok(CreateView { name, or_replace, if_not_exists, temporary, columns, comment, properties, definition })
}

fn table(parser: &mut Parser, external: bool, temporary: bool) -> Result<CreateTable> {
    let mut table = CreateTable {
        if_not_exists: parser.accept("if not exists"),
        name: table_name(parser)?,
        external,
        temporary,
        source: TableSource::Columns(Vec::new()),
        comment: None,
        partitioning: Partitioning::Columns(Vec::new()),
        buckets: None,
        format: StorageFormat::default(),
        location: None,
        properties: Properties::new(),
    };
    let query_follows =
        ["select", "with"].iter().any(|word| is_word(&parser.peek_nth_token_ref(1).token, word));
    if parser.accept("like") {
        table.source = TableSource::Like(table_name(parser)?);
    } else if parser.sees_token(&Token::LParen) && !query_follows {
        table.source = TableSource::Columns(list(parser, column)?);
    }
    while table_clause(parser, &mut table)? {}
    let location = parser.location();
    if parser.accept("as") || starts_query(parser) {
        if table.source != TableSource::Columns(Vec::new()) {
            let message = "a table made from a query takes its columns from the query; leave out the list";
            return Err(SqlError::syntax(message, location));
        }
        table.source = TableSource::Query(final_query(parser)?);
    }
    Ok(table)
}

/// Reads one more clause into `table`. As in Spark, they come in any order.
fn table_clause(parser: &mut Parser, table: &mut CreateTable) -> Result<bool> {
    if table.partitioning == Partitioning::Columns(Vec::new()) && parser.accept("partitioned by") {
        table.partitioning = match parser.peek_nth_token_ref(2).token {
            Token::Word(_) => Partitioning::Columns(list(parser, column)?),
            Token::LParen => {
                return Err(SqlError::unsupported("partitioning by a function", parser.location(), None));
            }
            _ => Partitioning::Names(list(parser, column_name)?),
        };
        return Ok(true);
    }
    if table.buckets.is_none() && parser.accept("clustered by") {
        table.buckets = Some(buckets(parser)?);
        return Ok(true);
    }
    Ok(storage_clause(parser, &mut table.format)?
        || string_clause(parser, "comment", &mut table.comment)?
        || string_clause(parser, "location", &mut table.location)?
        || properties_clause(parser, "tblproperties", &mut table.properties)?)
}

fn string_clause(parser: &mut Parser, phrase: &str, slot: &mut Option<String>) -> Result<bool> {
    let found = slot.is_none() && parser.accept(phrase);
    if found {
        *slot = Some(parser.string()?);
    }
    Ok(found)
}

fn properties_clause(parser: &mut Parser, phrase: &str, slot: &mut Properties) -> Result<bool> {
    let found = slot.is_empty() && parser.accept(phrase);
    if found {
        *slot = properties(parser)?;
    }
    Ok(found)
}

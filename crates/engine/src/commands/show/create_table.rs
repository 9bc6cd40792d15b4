//! SHOW CREATE TABLE: a statement that makes the same table again, in skep, Hive or Spark.

use std::fmt::Write;

use itertools::Itertools;
use skep_catalog::{Buckets, Column, Table, TableKind};
use skep_formats::PROVIDER_PROPERTY;
use skep_sql::{HiveType, TableName};

use super::details::{own_properties, quoted_name, redacted};
use crate::Result;
use crate::access::Privilege;
use crate::commands::Output;
use crate::commands::ddl::expect_view;
use crate::context::Context;
use crate::tables::jdbc::is_jdbc;

pub(super) async fn table(context: &Context, name: &TableName) -> Result<Output> {
    statement(&context.table(name, Privilege::Describe).await?)
}

/// Superset takes whatever this answers for to be a view.
pub(super) async fn view(context: &Context, name: &TableName) -> Result<Output> {
    statement(expect_view(&context.table(name, Privilege::Describe).await?)?)
}

fn statement(table: &Table) -> Result<Output> {
    let clauses = match &table.view {
        Some(view) => view_clauses(table, &view.text),
        None => table_clauses(table)?,
    };
    Output::text(["createtab_stmt"], [[clauses.into_iter().flatten().join("\n") + "\n"]])
}

fn view_clauses(view: &Table, query: &str) -> Vec<Option<String>> {
    let columns =
        view.columns().map(|column| quoted_name(&column.name) + &comment(column.comment.as_deref()));
    vec![
        Some(format!("{} {}", opening(view, "VIEW"), list(columns))),
        table_comment(view),
        table_properties(view),
        Some(format!("AS {query}")),
    ]
}

fn table_clauses(table: &Table) -> Result<Vec<Option<String>>> {
    let storage = &table.storage;
    let kind = match table.kind {
        TableKind::Managed => "TABLE",
        TableKind::External => "EXTERNAL TABLE",
        TableKind::View => "VIEW",
    };
    let keys = table.is_partitioned().then_some(&table.partition_keys);
    let buckets = storage.buckets.as_ref().map(buckets);
    let serde_properties = |keyword| properties(keyword, redacted(&storage.serde.properties));
    let mut clauses = match table.properties.get(PROVIDER_PROPERTY) {
        Some(provider) => vec![
            Some(format!("{} {}", opening(table, kind), definitions(table.columns())?)),
            Some(format!("USING {provider}")),
            serde_properties("OPTIONS"),
            keys.map(|keys| {
                format!("PARTITIONED BY ({})", keys.iter().map(|key| quoted_name(&key.name)).join(", "))
            }),
            buckets,
            table_comment(table),
        ],
        None => vec![
            Some(format!("{} {}", opening(table, kind), definitions(storage.columns.iter())?)),
            table_comment(table),
            keys.map(|keys| definitions(keys.iter()))
                .transpose()?
                .map(|keys| format!("PARTITIONED BY {keys}")),
            buckets,
            Some(format!("ROW FORMAT SERDE {}", literal(&storage.serde.class))),
            serde_properties("WITH SERDEPROPERTIES"),
            Some(format!("STORED AS\n  INPUTFORMAT {}", literal(&storage.input_format))),
            Some(format!("  OUTPUTFORMAT {}", literal(&storage.output_format))),
        ],
    };
    // Spark would make a managed table external if its LOCATION were given.
    let is_in_default_place = table.temporary || storage.location.ends_with(&format!("/{}", table.id.name));
    let needs_location = (table.kind == TableKind::External || !is_in_default_place) && !is_jdbc(table);
    clauses.push(needs_location.then(|| format!("LOCATION {}", literal(&storage.location))));
    clauses.push(table_properties(table));
    Ok(clauses)
}

fn opening(table: &Table, kind: &str) -> String {
    let temporary = if table.temporary { "TEMPORARY " } else { "" };
    let parts = [&table.id.database, &table.id.name].into_iter().filter(|part| !part.is_empty());
    format!("CREATE {temporary}{kind} {}", parts.map(|part| quoted_name(part)).join("."))
}

fn definitions<'a>(columns: impl Iterator<Item = &'a Column>) -> Result<String> {
    let definition = |column: &Column| {
        let data_type = type_text(&column.data_type.parse()?);
        Ok(format!("{} {data_type}{}", quoted_name(&column.name), comment(column.comment.as_deref())))
    };
    Ok(list(columns.map(definition).collect::<Result<Vec<_>>>()?.into_iter()))
}

/// The catalog's spelling, but with the names of a struct's members quoted.
fn type_text(data_type: &HiveType) -> String {
    match data_type {
        HiveType::Array(element) => format!("array<{}>", type_text(element)),
        HiveType::Map(key, value) => format!("map<{},{}>", type_text(key), type_text(value)),
        HiveType::Union(members) => format!("uniontype<{}>", members.iter().map(type_text).join(",")),
        HiveType::Struct(fields) => {
            let field =
                |field: &skep_sql::StructField| quoted_name(&field.name) + ":" + &type_text(&field.data_type);
            format!("struct<{}>", fields.iter().map(field).join(","))
        }
        other => other.to_string(),
    }
}

fn buckets(buckets: &Buckets) -> String {
    let mut text =
        format!("CLUSTERED BY ({})\n", buckets.columns.iter().map(|name| quoted_name(name)).join(", "));
    if !buckets.sorted_by.is_empty() {
        let sorted_by = buckets.sorted_by.iter();
        let mut sorted_by =
            sorted_by.map(|by| quoted_name(&by.name) + if by.ascending { " ASC" } else { " DESC" });
        let _ = writeln!(text, "SORTED BY ({})", sorted_by.join(", "));
    }
    format!("{text}INTO {} BUCKETS", buckets.count)
}

fn table_comment(table: &Table) -> Option<String> {
    table.comment().map(|text| format!("COMMENT {}", literal(text)))
}

fn table_properties(table: &Table) -> Option<String> {
    properties("TBLPROPERTIES", own_properties(table).filter(|(key, _)| *key != "comment"))
}

fn properties<'a>(keyword: &str, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let mut pairs = pairs.map(|(key, value)| format!("{} = {}", literal(key), literal(value))).peekable();
    pairs.peek().is_some().then(|| format!("{keyword} {}", list(pairs)))
}

fn comment(text: Option<&str>) -> String {
    text.map(|text| format!(" COMMENT {}", literal(text))).unwrap_or_default()
}

fn list(mut items: impl Iterator<Item = String>) -> String {
    format!("(\n  {})", items.join(",\n  "))
}

fn literal(text: &str) -> String {
    let mut quoted = String::from("'");
    for c in text.chars() {
        match c {
            '\'' | '\\' => quoted.extend(['\\', c]),
            '\t' => quoted.push_str("\\t"),
            '\n' => quoted.push_str("\\n"),
            // Old versions of beeline end a statement at any semicolon.
            _ if c.is_control() || c == ';' => {
                let _ = write!(quoted, "\\u{:04X}", u32::from(c));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "'"
}

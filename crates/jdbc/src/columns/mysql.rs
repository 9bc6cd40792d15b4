//! The types of MySQL and MariaDB.

use std::collections::HashMap;

use itertools::Itertools;
use skep_sql::HiveType;
use sqlx::mysql::MySqlColumn;
use sqlx::{Column, MySql, Type, TypeInfo};

use super::{Kind, RemoteColumn, decimal};
use crate::Result;
use crate::connection::Connection;
use crate::dialect::{Dialect, Relation};
use crate::options::Options;

/// By column, the numbers in the brackets of its type, which the driver keeps to itself.
type Sizes = HashMap<String, (Option<u32>, Option<u32>)>;

pub(super) async fn describe(
    connection: &mut Connection,
    options: &Options,
    relation: &Relation,
    columns: &[MySqlColumn],
) -> Result<Vec<RemoteColumn>> {
    let (sizes, key) = match relation {
        Relation::Table(table) => {
            let sizes = declared_sizes(connection, &table.sql).await?;
            let sql = format!("SHOW KEYS FROM {} WHERE Key_name = 'PRIMARY' AND Seq_in_index = 1", table.sql);
            (sizes, connection.run(sql).await?.first().map(|row| row.text(4).to_owned()))
        }
        Relation::Query(_) => (scales(connection, relation, columns).await?, None),
    };
    let describe = |described: &MySqlColumn| {
        let size = sizes.get(described.name()).copied().unwrap_or_default();
        column(described, size, key.as_deref() == Some(described.name()), options)
    };
    Ok(columns.iter().map(describe).collect())
}

async fn declared_sizes(connection: &mut Connection, table: &str) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for row in connection.run(format!("SHOW COLUMNS FROM {table}")).await? {
        let mut numbers = row.text(1).split(['(', ',', ')']).skip(1).map(|number| number.parse().ok());
        sizes.insert(row.text(0).to_owned(), (numbers.next().flatten(), numbers.next().flatten()));
    }
    Ok(sizes)
}

/// A query's decimals have no declaration, but a zero of the same type is printed with their scale.
async fn scales(connection: &mut Connection, relation: &Relation, columns: &[MySqlColumn]) -> Result<Sizes> {
    let decimals = columns.iter().filter(|column| column.type_info().name() == "DECIMAL");
    let names: Vec<&str> = decimals.map(|column| column.name()).collect();
    let mut sizes = Sizes::new();
    if names.is_empty() {
        return Ok(sizes);
    }
    let zeros =
        names.iter().map(|name| format!("COALESCE(MAX({}), 0)", Dialect::MySql.name(name))).join(", ");
    for row in connection.run(relation.select(&zeros, Some("1 = 0"))).await? {
        for (index, name) in names.iter().enumerate() {
            let scale = row.text(index).split_once('.').map_or(0, |(_, digits)| digits.len());
            sizes.insert((*name).to_owned(), (None, u32::try_from(scale).ok()));
        }
    }
    Ok(sizes)
}

fn column(
    described: &MySqlColumn,
    (width, scale): (Option<u32>, Option<u32>),
    leads_primary_key: bool,
    options: &Options,
) -> RemoteColumn {
    let integer = |natural| (Kind::Number, Some(natural), Some(0));
    let seconds = Some(width.unwrap_or(0));
    // The driver's names take a binary collation for a binary type.
    let is_text = <str as Type<MySql>>::compatible(described.type_info());
    let type_name = if is_text { "TEXT" } else { described.type_info().name() };
    let (kind, natural, fraction) = match type_name {
        "TEXT" => (Kind::Text, Some(HiveType::String), None),
        "BOOLEAN" if options.tiny_int_is_boolean => integer(HiveType::Boolean),
        "BOOLEAN" | "TINYINT" => integer(HiveType::TinyInt),
        "TINYINT UNSIGNED" | "SMALLINT" => integer(HiveType::SmallInt),
        "SMALLINT UNSIGNED" | "MEDIUMINT" | "MEDIUMINT UNSIGNED" | "INT" => integer(HiveType::Int),
        "INT UNSIGNED" | "BIGINT" => integer(HiveType::BigInt),
        "BIGINT UNSIGNED" => integer(decimal(Some(20), Some(0))),
        "DECIMAL" => (Kind::Number, Some(decimal(width, scale)), scale),
        "FLOAT" => (Kind::Floating, Some(HiveType::Float), scale),
        "DOUBLE" => (Kind::Floating, Some(HiveType::Double), scale),
        "BIT" if width == Some(1) => (Kind::Other, Some(HiveType::Boolean), Some(0)),
        "BIT" => (Kind::Other, Some(HiveType::BigInt), Some(0)),
        "YEAR" => (Kind::Other, Some(HiveType::SmallInt), Some(0)),
        "DATE" => (Kind::Date, Some(HiveType::Date), None),
        "DATETIME" => (Kind::WallClock, Some(HiveType::Timestamp), seconds),
        "TIMESTAMP" => (Kind::Instant, Some(HiveType::Timestamp), seconds),
        "TIME" => (Kind::Other, Some(HiveType::String), seconds),
        "JSON" | "ENUM" | "SET" | "NULL" => (Kind::Other, Some(HiveType::String), None),
        other => {
            let is_binary = other.ends_with("BINARY") || other.ends_with("BLOB");
            (Kind::Other, is_binary.then_some(HiveType::Binary), None)
        }
    };
    let sql = Dialect::MySql.name(described.name());
    let selection = match type_name {
        // A FLOAT would be printed with six digits, and a BIT as bytes.
        "FLOAT" => format!("{sql} + 0E0"),
        "BIT" => format!("{sql} + 0"),
        _ => sql.clone(),
    };
    let (name, type_name) =
        (described.name().to_owned(), type_name.to_lowercase().replace("boolean", "tinyint(1)"));
    RemoteColumn { name, sql, selection, type_name, kind, natural, fraction, leads_primary_key }
}

//! PostgreSQL's types.

use itertools::Itertools;
use skep_sql::HiveType;
use sqlx::Column;
use sqlx::postgres::PgColumn;

use super::{Kind, RemoteColumn, decimal};
use crate::Result;
use crate::connection::{Connection, Row};
use crate::dialect::{Dialect, Relation};

const TEXT_LIKE: [&str; 13] = [
    "json", "jsonb", "uuid", "xml", "inet", "cidr", "macaddr", "macaddr8", "interval", "citext", "name",
    "bit", "varbit",
];

/// The driver keeps a column's precision to itself, so that is looked up where the column comes from.
pub(super) async fn describe(
    connection: &mut Connection,
    relation: &Relation,
    columns: &[PgColumn],
) -> Result<Vec<RemoteColumn>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let origin = |column: &PgColumn| {
        let [data_type, table] =
            [column.type_info().oid(), column.relation_id()].map(|it| it.map_or(0, |it| it.0));
        let number = column.relation_attribute_no().unwrap_or(0);
        format!("({}, {data_type}::oid, {table}::oid, {number})", column.ordinal())
    };
    let origins = columns.iter().map(origin).join(", ");
    let sql = format!(
        "SELECT t.typname, t.typtype, format_type(t.oid, NULL), coalesce(nullif(a.atttypmod, -1), d.typtypmod), \
           EXISTS (SELECT 1 FROM pg_catalog.pg_index WHERE indrelid = c.rel AND indisprimary AND indkey[0] = c.num) \
         FROM (VALUES {origins}) c (place, typ, rel, num) \
         LEFT JOIN pg_catalog.pg_type t ON t.oid = c.typ \
         LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.rel AND a.attnum = c.num \
         LEFT JOIN pg_catalog.pg_type d ON d.oid = a.atttypid \
         ORDER BY c.place"
    );
    let facts = connection.run(sql).await?;
    let is_table = matches!(relation, Relation::Table(_));
    Ok(columns.iter().zip(&facts).map(|(it, facts)| column(it.name(), facts, is_table)).collect())
}

fn column(name: &str, facts: &Row, is_table: bool) -> RemoteColumn {
    // It is -1 where there is none.
    let modifier = facts.text(3).parse::<u32>().ok();
    let (kind, natural, fraction) = match facts.text(0) {
        _ if facts.text(1) == "e" => (Kind::Other, Some(HiveType::String), None),
        "bool" => (Kind::Boolean, Some(HiveType::Boolean), None),
        "int2" => (Kind::Number, Some(HiveType::SmallInt), Some(0)),
        "int4" => (Kind::Number, Some(HiveType::Int), Some(0)),
        "int8" => (Kind::Number, Some(HiveType::BigInt), Some(0)),
        "oid" => (Kind::Other, Some(HiveType::BigInt), Some(0)),
        "float4" => (Kind::Floating, Some(HiveType::Float), None),
        "float8" => (Kind::Floating, Some(HiveType::Double), None),
        "numeric" => match modifier.map(|bits| bits.saturating_sub(4)).map(|bits| (bits >> 16, bits & 0x7ff))
        {
            // A negative scale.
            Some((_, 0x400..)) => (Kind::Other, None, Some(0)),
            limits => {
                let (precision, scale) = limits.unzip();
                (Kind::Number, Some(decimal(precision, scale)), scale)
            }
        },
        "text" | "varchar" | "bpchar" => (Kind::Text, Some(HiveType::String), None),
        "bytea" => (Kind::Other, Some(HiveType::Binary), None),
        "date" => (Kind::Date, Some(HiveType::Date), None),
        "timestamp" => (Kind::WallClock, Some(HiveType::Timestamp), modifier),
        "timestamptz" => (Kind::Instant, Some(HiveType::Timestamp), modifier),
        "time" | "timetz" => (Kind::Other, Some(HiveType::String), modifier),
        other => (Kind::Other, TEXT_LIKE.contains(&other).then_some(HiveType::String), None),
    };
    let sql = Dialect::Postgres.name(name);
    RemoteColumn {
        name: name.to_owned(),
        // The cast takes off the padding, which is no part of the value there but would be here.
        selection: if facts.text(0) == "bpchar" { format!("{sql}::text") } else { sql.clone() },
        sql,
        type_name: facts.text(2).to_owned(),
        kind,
        natural,
        fraction,
        leads_primary_key: is_table && facts.text(4) == "t",
    }
}

//! Avro container files. Each is decoded with its own schema and then matched to the table by name.

mod container;
mod decode;
mod encode;
mod reader;
mod schema;
mod writer;

use skep_sql::HiveType;

pub(crate) use self::reader::{columns, read};
use self::schema::Field;
pub(crate) use self::writer::AvroEncoder;
use crate::conform::{assemble, contains};
use crate::error::FormatError;
use crate::format::AvroFormat;

/// The header key under which Hive notes the zone that it converted timestamps from.
const WRITER_ZONE: &str = "writer.time.zone";

/// The columns of a table that is declared by an Avro schema.
pub fn avro_columns(schema: &str) -> Result<Vec<(String, HiveType)>, FormatError> {
    Ok(hive_columns(&schema::parse(schema.as_bytes()).map_err(FormatError::AvroSchema)?))
}

fn hive_columns(fields: &[Field]) -> Vec<(String, HiveType)> {
    fields.iter().map(|field| (field.name.clone(), field.node.hive_type())).collect()
}

/// The fields of the table's own schema, if it has one.
fn table_fields(format: &AvroFormat) -> Result<Option<Vec<Field>>, FormatError> {
    format
        .schema
        .as_ref()
        .map(|json| schema::parse(json.as_bytes()))
        .transpose()
        .map_err(FormatError::AvroSchema)
}

/// Why Avro cannot hold this column.
pub(crate) fn objection(name: &str, hive: &HiveType) -> Option<String> {
    let is_name = |name: &str| {
        !name.starts_with(|c: char| c.is_numeric()) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    let has_bad_member =
        |hive: &HiveType| assemble::members(hive).iter().any(|member| !is_name(&member.name));
    let has_other_keys = |hive: &HiveType| matches!(hive, HiveType::Map(key, _) if !matches!(**key, HiveType::String | HiveType::Varchar(_) | HiveType::Char(_)));
    if !is_name(name) || contains(hive, &has_bad_member) {
        return Some("Avro's names have only letters, digits and underscores".to_owned());
    }
    contains(hive, &has_other_keys).then(|| "the keys of an Avro map must be strings".to_owned())
}

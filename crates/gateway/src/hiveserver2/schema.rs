//! The columns of a result, as GetResultSetMetadata describes them.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use skep_engine::Outcome;
use skep_functions::types;
use skep_sql::HiveType;
use skep_thrift::hiveserver2::{
    ColumnDescription, ColumnType, PrimitiveType, Qualifier, Qualifiers, ResultSchema, TypeEntry, TypeId,
};

/// A command without rows still has Spark's one empty column, because clients fetch regardless.
pub(super) fn of(outcome: Outcome) -> SchemaRef {
    static NO_ROWS: LazyLock<SchemaRef> =
        LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("Result", DataType::Utf8View, true)])));
    outcome.schema.filter(|schema| !schema.fields().is_empty()).unwrap_or_else(|| Arc::clone(&NO_ROWS))
}

pub(super) fn describe(schema: &Schema) -> ResultSchema {
    let columns = schema.fields().iter().zip(0..).map(|(field, position)| ColumnDescription {
        name: field.name().clone().into(),
        column_type: ColumnType { entries: vec![TypeEntry::Primitive(primitive(&types::from_field(field)))] },
        position,
        comment: Some("".into()),
    });
    ResultSchema { columns: columns.collect() }
}

fn primitive(hive_type: &HiveType) -> PrimitiveType {
    let numbers = match *hive_type {
        HiveType::Decimal { precision, scale } => {
            vec![("precision", precision.into()), ("scale", scale.into())]
        }
        HiveType::Varchar(length) | HiveType::Char(length) => {
            vec![("characterMaximumLength", length.cast_signed())]
        }
        _ => Vec::new(),
    };
    let qualifiers = (!numbers.is_empty()).then(|| Qualifiers {
        by_name: numbers.into_iter().map(|(name, number)| (name.into(), Qualifier::Number(number))).collect(),
    });
    PrimitiveType { id: type_id(hive_type), qualifiers }
}

fn type_id(hive_type: &HiveType) -> TypeId {
    match hive_type {
        HiveType::Void => TypeId::VOID_TYPE,
        HiveType::Boolean => TypeId::BOOLEAN_TYPE,
        HiveType::TinyInt => TypeId::TINYINT_TYPE,
        HiveType::SmallInt => TypeId::SMALLINT_TYPE,
        HiveType::Int => TypeId::INT_TYPE,
        HiveType::BigInt => TypeId::BIGINT_TYPE,
        HiveType::Float => TypeId::FLOAT_TYPE,
        HiveType::Double => TypeId::DOUBLE_TYPE,
        HiveType::Decimal { .. } => TypeId::DECIMAL_TYPE,
        HiveType::String => TypeId::STRING_TYPE,
        HiveType::Varchar(_) => TypeId::VARCHAR_TYPE,
        HiveType::Char(_) => TypeId::CHAR_TYPE,
        HiveType::Binary => TypeId::BINARY_TYPE,
        HiveType::Date => TypeId::DATE_TYPE,
        HiveType::Timestamp => TypeId::TIMESTAMP_TYPE,
        HiveType::IntervalYearMonth => TypeId::YEAR_MONTH_TYPE,
        HiveType::IntervalDayTime => TypeId::DAY_TIME_TYPE,
        HiveType::Array(_) => TypeId::ARRAY_TYPE,
        HiveType::Map(..) => TypeId::MAP_TYPE,
        // JDBC cannot read a column of the union's own type id, and the values look like structs.
        HiveType::Struct(_) | HiveType::Union(_) => TypeId::STRUCT_TYPE,
    }
}

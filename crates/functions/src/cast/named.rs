//! Casts written as functions, such as `int(x)`, and `typeof`.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, lit, when};

use super::CastFunction;
use crate::interval::Fields;
use crate::types::{self, STRING, TIMESTAMP};
use crate::udf::Param::Any;
use crate::udf::{Function, arguments};

macro_rules! cast_to {
    ($name:literal, $to:expr) => {
        Function::new($name, concat!("The value cast to ", $name, "."))
            .becomes(&[Any], |args, schema| cast_only(args, &$to, schema))
    };
}

pub(crate) fn functions() -> Vec<Function> {
    vec![
        cast_to!("boolean", DataType::Boolean),
        cast_to!("tinyint", DataType::Int8),
        cast_to!("smallint", DataType::Int16),
        cast_to!("int", DataType::Int32),
        cast_to!("bigint", DataType::Int64),
        cast_to!("float", DataType::Float32),
        cast_to!("double", DataType::Float64),
        cast_to!("decimal", DataType::Decimal128(10, 0)),
        cast_to!("string", STRING),
        cast_to!("binary", DataType::Binary),
        cast_to!("date", DataType::Date32),
        cast_to!("timestamp", TIMESTAMP),
        Function::new("typeof", "The name of the value's type.").becomes(&[Any], type_of),
    ]
}

fn cast_only(args: Vec<Expr>, to: &DataType, schema: &DFSchema) -> Result<Expr> {
    let [value] = arguments(args)?;
    CastFunction::Cast.written(value, to, schema)
}

fn type_of(args: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    let [value] = arguments(args)?;
    let name = match Fields::of(&value, schema)? {
        Some(fields) => format!("interval {fields}").to_lowercase(),
        None => types::from_arrow(&value.get_type(schema)?).to_string(),
    };
    let name = lit(ScalarValue::Utf8View(Some(name)));
    // An aggregate has to stay, because it makes one row of many.
    if value.exists(|node| Ok(matches!(node, Expr::AggregateFunction(_))))? {
        return when(value.is_null(), name.clone()).otherwise(name);
    }
    Ok(name)
}

//! Signs and absolute values.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;

use super::Overflow;
use super::temporal::{counts, from_counts};
use crate::interval::result_metadata;
use crate::udf::Param::{Interval, Number};
use crate::udf::Returns::Like;
use crate::udf::{Call, Function, arguments};

pub(super) fn functions() -> Vec<Function> {
    let negative = |call: &Call| change_sign(call, false);
    let absolute = |call: &Call| change_sign(call, true);
    vec![
        Function::new("negative", "The value with its sign reversed: the operator -.")
            .takes(&[Number], Like(0), negative)
            .takes(&[Interval], Like(0), negative)
            .with_metadata(result_metadata),
        Function::new("positive", "The value itself: the operator +.")
            .becomes(&[Number], unchanged)
            .becomes(&[Interval], unchanged),
        Function::new("abs", "The value without its sign.")
            .takes(&[Number], Like(0), absolute)
            .takes(&[Interval], Like(0), absolute)
            .with_metadata(result_metadata),
    ]
}

fn unchanged(args: Vec<Expr>, _: &DFSchema) -> Result<Expr> {
    arguments(args).map(|[operand]| operand)
}

/// Reverses the sign of every value, or only of the negative ones.
fn change_sign(call: &Call, only_negative: bool) -> Result<ArrayRef> {
    let (values, data_type) = (call.array(0)?, call.return_type());
    let float = |value: f64| if only_negative || value.is_nan() { value.abs() } else { -value };
    Ok(match data_type {
        DataType::Float32 => Arc::new(
            values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| float(value.into()) as f32),
        ),
        DataType::Float64 => Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(float)),
        DataType::Decimal128(..) => {
            let change =
                |value: i128| if only_negative { value.wrapping_abs() } else { value.wrapping_neg() };
            let changed = values.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(change);
            Arc::new(changed.with_data_type(data_type.clone()))
        }
        _ => {
            let least = i64::MIN >> (64 - 8 * data_type.primitive_width().unwrap_or(8));
            let changed = counts(&values)?.unary_opt(|value| match value {
                _ if value == least => Overflow::Error.of(call, format_args!("-({value})")),
                _ => Some(if only_negative { value.abs() } else { -value }),
            });
            from_counts(changed, data_type)?
        }
    })
}

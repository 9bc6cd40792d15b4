//! Literals, with the types that Spark gives them.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, lit};
use skep_functions::decimal::MAX_PRECISION;
use skep_functions::interval::Fields;
use skep_functions::{Zone, cast, cast_expr, types};
use skep_sql::query::{IntervalUnit, hive_type};
use sqlparser::ast::{self, Spanned, Value, ValueWithSpan};
use sqlparser::tokenizer::Span;

use super::parameter::index_of_value;
use crate::binder::Binder;
use crate::scope::Scope;
use crate::{PlanError, Result};

impl Binder<'_> {
    pub(super) fn value(&mut self, ValueWithSpan { value, span }: &ValueWithSpan) -> Result<Expr> {
        Ok(match value {
            Value::Number(digits, _) => number(digits, *span)?,
            Value::SingleQuotedString(text) => lit(string(text)),
            Value::Boolean(truth) => lit(*truth),
            Value::Null => lit(ScalarValue::Null),
            Value::HexStringLiteral(digits) => match hex::decode("0".repeat(digits.len() % 2) + digits) {
                Ok(bytes) => lit(ScalarValue::Binary(Some(bytes))),
                Err(_) => return Err(PlanError::invalid(format!("{value} is not hexadecimal"), *span)),
            },
            _ => match index_of_value(value) {
                Some(index) => self.parameter(index, None)?,
                None => return Err(PlanError::unsupported(format!("The literal {value}"), *span)),
            },
        })
    }

    /// `DATE '..'` or `TIMESTAMP '..'`. Unlike a cast, it is an error if the text does not parse.
    pub(super) fn typed_literal(&mut self, typed: &ast::TypedString) -> Result<Expr> {
        let data_type = hive_type(&typed.data_type)?;
        let text = string(&typed.value.clone().into_string().unwrap_or_default());
        match cast::cast_value(&text, &types::to_arrow(&data_type), Zone::of(self.state.config_options())?)? {
            value if value.is_null() => {
                Err(PlanError::invalid(format!("'{text}' is not a {data_type}"), typed.value.span))
            }
            value => Ok(lit(value)),
        }
    }

    /// The value of `expr`, which `what` requires to be a constant whole number. It is `None` only
    /// while a statement with parameters is being described.
    pub fn integer(&mut self, expr: &ast::Expr, what: &str) -> Result<Option<i64>> {
        let schema = DFSchema::empty();
        let bound = self.expr_like(expr, &DataType::Int32, &Scope::empty(&schema))?;
        let value = self.constant(bound)?.filter(|value| value.data_type().is_integer());
        match value
            .map(|value| self.constant(cast_expr(lit(value), &DataType::Int64, &schema)?))
            .transpose()?
            .flatten()
        {
            Some(ScalarValue::Int64(Some(number))) => Ok(Some(number)),
            _ if self.lacks_parameters() => Ok(None),
            _ => Err(PlanError::invalid(format!("{what} takes a constant whole number"), expr.span())),
        }
    }

    /// As [`Self::integer`], for a number that cannot be negative.
    pub fn count(&mut self, expr: &ast::Expr, what: &str) -> Result<Option<usize>> {
        let negative = |_| PlanError::invalid(format!("{what} cannot be negative"), expr.span());
        self.integer(expr, what)?.map(|number| usize::try_from(number).map_err(negative)).transpose()
    }
}

fn string(text: &str) -> ScalarValue {
    ScalarValue::Utf8View(Some(text.to_owned()))
}

/// The value of `expr` if it is written as digits, as a position in a select list is.
pub(crate) fn whole_number(expr: &ast::Expr) -> Option<i32> {
    match expr {
        ast::Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => digits.parse().ok(),
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr }
            if matches!(**expr, ast::Expr::Value(_)) =>
        {
            whole_number(expr).map(|number| -number)
        }
        _ => None,
    }
}

pub(super) fn number(text: &str, span: Span) -> Result<Expr> {
    number_value(text)
        .map(lit)
        .ok_or_else(|| PlanError::invalid(format!("{text} does not fit its type"), span))
}

pub(super) fn number_value(text: &str) -> Option<ScalarValue> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let double = || digits.parse().ok().filter(|value: &f64| value.is_finite()).map(ScalarValue::from);
    match text[digits.len()..].to_ascii_lowercase().as_str() {
        "y" => digits.parse::<i8>().ok().map(ScalarValue::from),
        "s" => digits.parse::<i16>().ok().map(ScalarValue::from),
        "l" => digits.parse::<i64>().ok().map(ScalarValue::from),
        "f" => digits.parse().ok().filter(|value: &f32| value.is_finite()).map(ScalarValue::from),
        "d" => double(),
        "bd" => decimal(digits),
        _ if digits.contains(['e', 'E']) => double(),
        _ => {
            let int = digits.parse::<i32>().map(ScalarValue::from);
            int.or_else(|_| digits.parse::<i64>().map(ScalarValue::from)).ok().or_else(|| decimal(digits))
        }
    }
}

/// The narrowest DECIMAL that has all the digits written.
fn decimal(text: &str) -> Option<ScalarValue> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    let shift = 10_i128.checked_pow(scale.min(0).unsigned_abs())?;
    let unscaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(shift)?;
    let scale = scale.max(0).unsigned_abs();
    let precision = scale.max(unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) + 1);
    (precision <= u32::from(MAX_PRECISION)).then_some(ScalarValue::Decimal128(
        Some(unscaled),
        precision as u8,
        scale as i8,
    ))
}

/// An interval's length in months or microseconds, and its largest and smallest unit.
pub(super) fn interval_parts(interval: &ast::Interval) -> Option<(i64, Fields)> {
    let unit = |field: &Option<_>| IntervalUnit::of(field.as_ref()?);
    let fields = Fields { first: unit(&interval.leading_field)?, last: unit(&interval.last_field)? };
    Some((interval.value.to_string().parse().ok()?, fields))
}

pub(super) fn interval(interval: &ast::Interval) -> Result<Expr> {
    let literal = interval_parts(interval).and_then(|(length, fields)| fields.literal(length));
    literal.ok_or_else(|| PlanError::invalid("The interval is too long", interval.value.span()))
}

pub(super) fn escape_character(escape: &ValueWithSpan) -> Result<char> {
    let character = escape.clone().into_string().and_then(|text| text.parse().ok());
    character.ok_or_else(|| PlanError::invalid("ESCAPE takes one character", escape.span))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_gets_the_narrowest_type_of_its_kind() {
        for (text, value) in [
            ("-2147483648", ScalarValue::from(i32::MIN)),
            ("2147483648", ScalarValue::from(2_147_483_648_i64)),
            ("9223372036854775808", ScalarValue::Decimal128(Some(1 << 63), 19, 0)),
            ("-.050", ScalarValue::Decimal128(Some(-50), 3, 3)),
            ("1e3BD", ScalarValue::Decimal128(Some(1000), 4, 0)),
            ("1e3", ScalarValue::from(1000.0)),
            ("-128y", ScalarValue::from(i8::MIN)),
        ] {
            assert_eq!(number_value(text), Some(value), "{text}");
        }
    }

    #[test]
    fn a_number_that_does_not_fit_is_refused() {
        for text in ["128Y", "1.5L", "1e999", "1e39F", "1e-2147483648BD", &"9".repeat(39)] {
            assert_eq!(number_value(text), None, "{text}");
        }
    }
}

//! The share of rows that pass a condition.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};

use super::{Estimate, UNKNOWN_SELECTIVITY};

/// For a match with one value or pattern, in a column whose values were never counted.
const MATCH_SELECTIVITY: f64 = 0.05;

pub(crate) fn selectivity(condition: &PhysicalExprRef, input: &Estimate) -> f64 {
    // The two ends of a BETWEEN are not independent, so bounds are gathered by expression first.
    let mut windows: HashMap<&PhysicalExprRef, (f64, f64)> = HashMap::new();
    let mut share = 1.0;
    for part in split_conjunction(condition) {
        match bound(part, input) {
            Some((expr, (from, to))) => {
                let window = windows.entry(expr).or_insert((0.0, 1.0));
                *window = (window.0.max(from), window.1.min(to));
            }
            None => share *= single(part, input),
        }
    }
    let mut widths: Vec<f64> =
        windows.iter().map(|(expr, (from, to))| (to - from).max(1.0 / input.values(expr).domain())).collect();
    // Rounding depends on the order of the product, and plans should not.
    widths.sort_by(f64::total_cmp);
    share * widths.iter().product::<f64>()
}

/// For `expr < constant` and the like: the part of the expression's range that passes, on a scale of 0 to 1.
fn bound<'a>(condition: &'a PhysicalExprRef, input: &Estimate) -> Option<(&'a PhysicalExprRef, (f64, f64))> {
    let comparison = condition.downcast_ref::<BinaryExpr>()?;
    let constant = number(comparison.right().downcast_ref::<Literal>()?.value())?;
    let (min, max) = input.values(comparison.left()).range.filter(|(min, max)| min < max)?;
    let at = ((constant - min) / (max - min)).clamp(0.0, 1.0);
    match comparison.op() {
        Operator::Lt | Operator::LtEq => Some((comparison.left(), (0.0, at))),
        Operator::Gt | Operator::GtEq => Some((comparison.left(), (at, 1.0))),
        _ => None,
    }
}

fn single(condition: &PhysicalExprRef, input: &Estimate) -> f64 {
    let one_value = |expr| input.values(expr).distinct.map_or(MATCH_SELECTIVITY, |count| 1.0 / count);
    let unless =
        |negated: bool, share: f64| if negated { (1.0 - share).max(MATCH_SELECTIVITY) } else { share };
    if let Some(binary) = condition.downcast_ref::<BinaryExpr>() {
        let (left, right) = (binary.left(), binary.right());
        match binary.op() {
            Operator::Or => 1.0 - (1.0 - selectivity(left, input)) * (1.0 - selectivity(right, input)),
            op @ (Operator::Eq | Operator::NotEq) => unless(*op == Operator::NotEq, one_value(left)),
            _ => UNKNOWN_SELECTIVITY,
        }
    } else if let Some(list) = condition.downcast_ref::<InListExpr>() {
        unless(list.negated(), (list.len() as f64 * one_value(list.expr())).min(1.0))
    } else if let Some(like) = condition.downcast_ref::<LikeExpr>() {
        unless(like.negated(), one_value(like.expr()).max(MATCH_SELECTIVITY))
    } else if let Some(not) = condition.downcast_ref::<NotExpr>() {
        unless(true, selectivity(not.arg(), input))
    } else if condition.is::<IsNullExpr>() || condition.is::<IsNotNullExpr>() {
        unless(condition.is::<IsNotNullExpr>(), MATCH_SELECTIVITY)
    } else {
        UNKNOWN_SELECTIVITY
    }
}

/// A value's place on a number line, if its type has one.
pub(super) fn number(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Date32(days) => days.map(f64::from),
        ScalarValue::TimestampMicrosecond(micros, _) => micros.map(|micros| micros as f64),
        value if value.data_type().is_numeric() => match value.cast_to(&DataType::Float64).ok()? {
            ScalarValue::Float64(number) => number.filter(|number| number.is_finite()),
            _ => None,
        },
        _ => None,
    }
}

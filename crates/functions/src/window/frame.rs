//! The offsets of a RANGE frame, which must have a type that can be added to the window's sort key.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{ExprSchemable, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits};

use crate::cast::cast_value;
use crate::types::{self, MICROS_PER_DAY};
use crate::zone::Zone;

pub(super) fn coerce(frame: WindowFrame, order_by: &[SortExpr], schema: &DFSchema) -> Result<WindowFrame> {
    let (WindowFrameUnits::Range, Some(first_key)) = (frame.units, order_by.first()) else {
        return Ok(frame);
    };
    let key = first_key.expr.get_type(schema)?;
    let has_offset =
        |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    if !has_offset(&frame.start_bound) && !has_offset(&frame.end_bound) {
        // DataFusion has no RANGE over these keys. Without offsets, GROUPS means the same.
        let is_groups = matches!(
            key,
            DataType::Binary | DataType::Struct(_) | DataType::Duration(_) | DataType::Interval(_)
        );
        return Ok(if is_groups {
            WindowFrame::new_bounds(WindowFrameUnits::Groups, frame.start_bound, frame.end_bound)
        } else {
            frame
        });
    }
    if order_by.len() > 1 {
        return plan_err!("A RANGE frame with an offset needs exactly one ORDER BY key; ROWS takes several");
    }
    let convert = |bound| match bound {
        WindowFrameBound::Preceding(value) => offset(value, &key).map(WindowFrameBound::Preceding),
        WindowFrameBound::Following(value) => offset(value, &key).map(WindowFrameBound::Following),
        WindowFrameBound::CurrentRow => Ok(bound),
    };
    Ok(WindowFrame::new_bounds(frame.units, convert(frame.start_bound)?, convert(frame.end_bound)?))
}

fn offset(value: ScalarValue, key: &DataType) -> Result<ScalarValue> {
    let interval = |months, days, nanos| {
        ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, days, nanos)))
    };
    let is_time = matches!(key, DataType::Date32 | DataType::Timestamp(..));
    let converted = match value {
        ref unbounded if unbounded.is_null() => return Ok(value),
        ScalarValue::IntervalMonthDayNano(_) if is_time => Some(value.clone()),
        ScalarValue::IntervalYearMonth(Some(months)) if is_time => Some(interval(months, 0, 0)),
        ScalarValue::DurationMicrosecond(Some(micros)) if is_time => {
            Some(interval(0, (micros / MICROS_PER_DAY) as i32, micros % MICROS_PER_DAY * 1000))
        }
        _ if *key == DataType::Date32 && value.data_type().is_integer() => {
            match value.cast_to(&DataType::Int32)? {
                ScalarValue::Int32(days) => days.map(|days| interval(0, days, 0)),
                _ => None,
            }
        }
        _ if key.is_numeric() && value.data_type().is_numeric() => Some(cast_value(&value, key, Zone::UTC)?),
        _ => None,
    };
    converted.filter(|offset| !offset.is_null()).ok_or_else(|| {
        plan_datafusion_err!(
            "[DATATYPE_MISMATCH] The offset {value} of a RANGE frame does not suit an ORDER BY key of type {}",
            types::sql_name(key)
        )
    })
}

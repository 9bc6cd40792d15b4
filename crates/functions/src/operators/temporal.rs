//! Arithmetic on dates, timestamps and intervals.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, IntervalYearMonthType};
use chrono::{Months, NaiveDate};
use datafusion::common::Result;

use super::{Op, Overflow};
use crate::types::{MICROS_PER_DAY, YEAR_MONTH};
use crate::udf::Call;
use crate::zone::Zone;

pub(super) fn evaluate(op: Op, overflow: Overflow, call: &Call) -> Result<ArrayRef> {
    let (left_type, right_type, result_type) = (call.data_type(0)?, call.data_type(1)?, call.return_type());
    let lefts = counts(&call.array(0)?)?;
    let short = matches!(result_type, DataType::Date32 | DataType::Interval(_));
    let in_range = |result: Option<i64>| {
        let result = result.filter(|result| !short || i32::try_from(*result).is_ok());
        result.or_else(|| overflow.of(call, format_args!("The result of {op}")))
    };
    if *right_type == DataType::Float64 {
        let factors = call.doubles(1)?;
        let scaled = lefts.iter().enumerate().map(|(row, left)| {
            let (left, factor) = (left? as f64, factors.get(row)?);
            let result =
                if op == Op::Multiply { left * factor } else { (factor != 0.0).then(|| left / factor)? };
            in_range(num_traits::cast(result.round()))
        });
        return from_counts(scaled.collect(), result_type);
    }
    let rights = counts(&call.array(1)?)?;
    let pairs = lefts.iter().zip(&rights).map(|(left, right)| left.zip(right));
    let zone = call.zone()?;
    let compute = |left: i64, right: i64| {
        let step = if op == Op::Subtract { right.checked_neg()? } else { right };
        match (left_type, right_type) {
            _ if op == Op::Div => left.checked_div(right),
            (DataType::Date32, DataType::Date32) => (left + step).checked_mul(MICROS_PER_DAY),
            (DataType::Date32, DataType::Interval(_)) => add_months(left, step),
            (DataType::Timestamp(..), DataType::Interval(_)) => {
                let midnight =
                    add_months(left.div_euclid(MICROS_PER_DAY), step)?.checked_mul(MICROS_PER_DAY)?;
                midnight.checked_add(left.rem_euclid(MICROS_PER_DAY))
            }
            (DataType::Timestamp(..), DataType::Duration(_)) => add_duration(left, step, zone),
            _ => left.checked_add(step),
        }
    };
    let results = pairs.map(|pair| {
        let (left, right) = pair.filter(|(_, right)| op != Op::Div || *right != 0)?;
        in_range(compute(left, right))
    });
    from_counts(results.collect(), result_type)
}

/// The days, months or microseconds that an array stores.
pub(crate) fn counts(array: &ArrayRef) -> Result<Int64Array> {
    Ok(match array.as_primitive_opt::<IntervalYearMonthType>() {
        Some(months) => months.unary(i64::from),
        None => cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
    })
}

pub(crate) fn from_counts(counts: Int64Array, to: &DataType) -> Result<ArrayRef> {
    if *to == YEAR_MONTH {
        return Ok(Arc::new(counts.unary_opt::<_, IntervalYearMonthType>(|months| months.try_into().ok())));
    }
    Ok(cast(&counts, to)?)
}

/// A day that the new month lacks becomes its last.
fn add_months(days: i64, months: i64) -> Option<i64> {
    let date = NaiveDate::from_epoch_days(days.try_into().ok()?)?;
    let span = Months::new(months.unsigned_abs().try_into().ok()?);
    let moved = if months < 0 { date.checked_sub_months(span) } else { date.checked_add_months(span) };
    Some(moved?.to_epoch_days().into())
}

/// Days keep the time on the clock, and the rest is time that passes, even when the clocks change.
fn add_duration(clock: i64, micros: i64, zone: Zone) -> Option<i64> {
    let rest = micros % MICROS_PER_DAY;
    Some(zone.to_local(zone.to_utc(clock.checked_add(micros - rest)?).checked_add(rest)?))
}

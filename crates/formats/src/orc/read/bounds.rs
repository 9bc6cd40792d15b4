//! The least and greatest value of a column, from those of its statistics that can be believed.

use datafusion::common::ScalarValue;
use skep_functions::cast::parse;
use skep_functions::types::{self, MICROS_PER_DAY};
use skep_sql::HiveType;

use super::tail::Tail;
use crate::conform::GREGORIAN_START;
use crate::orc::proto::ColumnStatistics;

/// The versions of Java's writer that fixed the extremes of strings, of timestamps, and of the
/// short decimals that the one before it had broken.
const STRINGS_FIXED: u32 = 1;
const TIMESTAMPS_FIXED: u32 = 6;
const DECIMALS_FIXED: u32 = 7;

/// Bounds in the table's type `declared`, for a column that the file holds as `stored`.
pub(super) fn bounds(
    tail: &Tail,
    statistics: &ColumnStatistics,
    stored: &HiveType,
    declared: &HiveType,
) -> Option<(ScalarValue, ScalarValue)> {
    use HiveType::*;
    let version = tail.java_version.unwrap_or(u32::MAX);
    let both = |bound: &dyn Fn(bool) -> Option<ScalarValue>| Some((bound(false)?, bound(true)?));
    match (stored, declared) {
        _ if statistics.number_of_values() == 0 => None,
        (TinyInt | SmallInt | Int | BigInt, TinyInt | SmallInt | Int | BigInt) => both(&|upper| {
            let integers = statistics.integers.as_ref()?;
            let value = if upper { integers.maximum } else { integers.minimum };
            ScalarValue::from(value?).cast_to(&types::to_arrow(declared)).ok()
        }),
        (Float, Float) | (Float | Double, Double) => both(&|upper| {
            // The sum is the only sign of a NaN, which SQL orders above every number.
            let doubles =
                statistics.doubles.as_ref().filter(|doubles| doubles.sum.is_some_and(|sum| !sum.is_nan()))?;
            // Either zero may be recorded for both, so the bounds take in both.
            let value = if upper { doubles.maximum? + 0.0 } else { -(0.0 - doubles.minimum?) };
            Some(if *declared == Float { (value as f32).into() } else { value.into() })
        }),
        (String | Varchar(_), String | Varchar(_)) if version >= STRINGS_FIXED => both(&|upper| {
            let strings = statistics.strings.as_ref()?;
            let text =
                str::from_utf8(if upper { &strings.maximum } else { &strings.minimum }.as_ref()?).ok()?;
            // A writer's own replacement of bad bytes leaves the order unknown.
            (!text.contains(char::REPLACEMENT_CHARACTER))
                .then(|| ScalarValue::Utf8View(Some(text.to_owned())))
        }),
        (&Decimal { precision: digits, .. }, &Decimal { precision, scale })
            if version != DECIMALS_FIXED - 1 || digits > 18 =>
        {
            both(&|upper| {
                let decimals = statistics.decimals.as_ref()?;
                let value = parse::decimal(
                    if upper { &decimals.maximum } else { &decimals.minimum }.as_ref()?,
                    precision,
                    scale as i8,
                )?;
                Some(ScalarValue::Decimal128(Some(value), precision, scale as i8))
            })
        }
        (Date, Date) => both(&|upper| {
            let dates = statistics.dates.as_ref()?;
            let day = i32::try_from(if upper { dates.maximum } else { dates.minimum }?).ok()?;
            (day >= GREGORIAN_START).then_some(ScalarValue::Date32(Some(day)))
        }),
        (Timestamp, Timestamp) if version >= TIMESTAMPS_FIXED => both(&|upper| {
            // Writers round to milliseconds in different ways, so each bound gives way by a second.
            let times = statistics.timestamps.as_ref()?;
            let millis = if upper {
                times.maximum_utc?.checked_add(1000)
            } else {
                times.minimum_utc?.checked_sub(1000)
            };
            let micros = millis?
                .checked_mul(1000)
                .filter(|micros| *micros >= i64::from(GREGORIAN_START) * MICROS_PER_DAY)?;
            Some(ScalarValue::TimestampMicrosecond(Some(micros), None))
        }),
        _ => None,
    }
}

/// True if the table reads exactly the stored values, so that NULLs can be counted from statistics.
pub(super) fn keeps_values(stored: &HiveType, declared: &HiveType) -> bool {
    types::to_arrow(stored) == types::to_arrow(declared)
}

//! Dates, timestamps and intervals made from their parts.

use arrow::datatypes::{DurationMicrosecondType, IntervalYearMonthType};
use chrono::NaiveDate;

use super::epoch::{microseconds, zones};
use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE, dates, timestamp_at, timestamps};
use crate::scalar::prelude::*;
use crate::types::{DAY_TIME, MICROS_PER_DAY, TIMESTAMP, YEAR_MONTH};

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("make_date", "The date of a year, month and day; NULL if there is none.").takes(
            &[Int, Int, Int],
            Date32,
            |call| dates(call, date_from_parts(call)?),
        ),
        Function::new(
            "make_timestamp",
            "The timestamp of a year, month, day, hour, minute, second and time zone.",
        )
        .alias("try_make_timestamp")
        .alias("make_timestamp_ltz")
        .alias("make_timestamp_ntz")
        .takes(&[Int, Int, Int, Int, Int, Number], TIMESTAMP, make_timestamp)
        .takes(&[Int, Int, Int, Int, Int, Number, Text], TIMESTAMP, make_timestamp),
        Function::new("make_ym_interval", "The interval of some years and months.")
            .takes(&[], YEAR_MONTH, make_year_month)
            .optional(Int, 0)
            .optional(Int, 0),
        Function::new("make_dt_interval", "The interval of some days, hours, minutes and seconds.")
            .takes(&[], DAY_TIME, make_day_time)
            .optional(Int, 0)
            .optional(Int, 0)
            .optional(Int, 0)
            .optional(Double, 0),
    ]
}

fn date_from_parts(call: &Call) -> Result<impl Fn(usize) -> Option<NaiveDate>> {
    let (years, months, days) = (call.ints(0)?, call.ints(1)?, call.ints(2)?);
    Ok(move |row| NaiveDate::from_ymd_opt(years.get(row)?, months.get(row)? as u32, days.get(row)? as u32))
}

fn make_timestamp(call: &Call) -> Result<ArrayRef> {
    let (date, hours, minutes, seconds) =
        (date_from_parts(call)?, call.ints(3)?, call.ints(4)?, microseconds(call, 5)?);
    let (session, mut zones) = (call.zone()?, (call.arity() > 6).then(|| zones(call, 6)).transpose()?);
    timestamps(call, |row| {
        let hour = hours.get(row).filter(|hour| (0..24).contains(hour))?;
        let minute = minutes.get(row).filter(|minute| (0..60).contains(minute))?;
        // Second 60 is the start of the next minute.
        let second = seconds(row).filter(|micros| (0..=MICROS_PER_MINUTE).contains(micros))?;
        let time = i64::from(hour) * MICROS_PER_HOUR + i64::from(minute) * MICROS_PER_MINUTE + second;
        let local = timestamp_at(date(row)?, time)?;
        zones.as_mut().map_or(Some(local), |zones| Some(session.to_local(zones.get(row)?.to_utc(local))))
    })
}

fn make_year_month(call: &Call) -> Result<ArrayRef> {
    let (years, months) = (call.ints(0)?, call.ints(1)?);
    call.primitive::<IntervalYearMonthType>(|row| {
        let total = i64::from(years.get(row)?) * 12 + i64::from(months.get(row)?);
        total.try_into().ok().or_else(|| call.fail("the interval is too long"))
    })
}

fn make_day_time(call: &Call) -> Result<ArrayRef> {
    let parts = [
        (call.ints(0)?, MICROS_PER_DAY),
        (call.ints(1)?, MICROS_PER_HOUR),
        (call.ints(2)?, MICROS_PER_MINUTE),
    ];
    let seconds = microseconds(call, 3)?;
    call.primitive::<DurationMicrosecondType>(|row| {
        let total = parts.iter().try_fold(i128::from(seconds(row)?), |total, (counts, unit)| {
            Some(total + i128::from(counts.get(row)?) * i128::from(*unit))
        })?;
        total.try_into().ok().or_else(|| call.fail("the interval is too long"))
    })
}

//! The start of the year, month, week or shorter period that holds a time.

use chrono::{Datelike, NaiveDate, Weekday};

use super::{
    MICROS_PER_HOUR, MICROS_PER_MINUTE, calendar, dates, day_of, keywords, timestamp_at, timestamps,
};
use crate::scalar::math;
use crate::scalar::prelude::*;
use crate::types::{MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMP};

pub fn functions() -> Vec<Function> {
    let trunc = Function::new(
        "trunc",
        "The first day of a date's 'YEAR', 'QUARTER', 'MM' or 'WEEK'; or a number cut.",
    );
    vec![
        math::trunc(trunc.takes(&[Date, Text], Date32, trunc_date)),
        Function::new(
            "date_trunc",
            "The start of a timestamp's period, named first: 'YEAR' to 'MICROSECOND'.",
        )
        .takes(&[Text, Timestamp], TIMESTAMP, trunc_timestamp),
    ]
}

#[derive(Clone, Copy)]
enum Period {
    Months(u32),
    Week,
    Micros(i64),
}

const PERIODS: &[(&str, Period)] = &[
    ("year yyyy yy", Period::Months(12)),
    ("quarter q", Period::Months(3)),
    ("month mm mon", Period::Months(1)),
    ("week", Period::Week),
    ("day dd", Period::Micros(MICROS_PER_DAY)),
    ("hour", Period::Micros(MICROS_PER_HOUR)),
    ("minute", Period::Micros(MICROS_PER_MINUTE)),
    ("second", Period::Micros(MICROS_PER_SECOND)),
    ("millisecond", Period::Micros(1000)),
    ("microsecond", Period::Micros(1)),
];

impl Period {
    /// `None` for a period of a day or less.
    fn first_day(self, days: i32) -> Option<NaiveDate> {
        let date = calendar(days)?;
        match self {
            Self::Months(count) => {
                NaiveDate::from_ymd_opt(date.year(), date.month() - date.month0() % count, 1)
            }
            Self::Week => date.week(Weekday::Mon).checked_first_day(),
            Self::Micros(_) => None,
        }
    }
}

fn trunc_date(call: &Call) -> Result<ArrayRef> {
    let (days, period) = (call.dates(0)?, keywords(call, 1, PERIODS)?);
    dates(call, |row| period(row)?.first_day(days.get(row)?))
}

fn trunc_timestamp(call: &Call) -> Result<ArrayRef> {
    let (period, times) = (keywords(call, 0, PERIODS)?, call.timestamps(1)?);
    timestamps(call, |row| match (period(row)?, times.get(row)?) {
        (Period::Micros(length), time) => time.checked_sub(time.rem_euclid(length)),
        (period, time) => timestamp_at(period.first_day(day_of(time))?, 0),
    })
}

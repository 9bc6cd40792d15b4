//! The parts of a date, timestamp or interval.

use arrow::array::{DurationMicrosecondArray, IntervalYearMonthArray};
use arrow::datatypes::Decimal128Type;
use chrono::{Datelike, NaiveDate};
use datafusion::common::plan_datafusion_err;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::interval_arithmetic::Interval as Bounds;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;

use super::pattern::{MONTHS, WEEKDAYS};
use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE, calendar, keyword, time_of, timestamp_at};
use crate::cast::parse;
use crate::scalar::prelude::*;
use crate::types::{DAY_TIME, MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMP, YEAR_MONTH};
use crate::udf::Kernel;
use crate::zone::Zone;

pub fn functions() -> Vec<Function> {
    let of_date =
        |name, description, kernel: Kernel| Function::new(name, description).takes(&[Date], Int32, kernel);
    let of_time = |name, description, kernel| {
        Function::new(name, description).takes(&[Timestamp], Int32, kernel).takes(&[Text], Int32, kernel)
    };
    vec![
        of_date("year", "The year of a date.", |call| extract(call, 0, Part::Year))
            .with_preimage(days_of_year),
        of_date("quarter", "The quarter of a date, 1 to 4.", |call| extract(call, 0, Part::Quarter)),
        of_date("month", "The month of a date, 1 to 12.", |call| extract(call, 0, Part::Month)),
        of_date("day", "The day of the month.", |call| extract(call, 0, Part::Day)).alias("dayofmonth"),
        of_date("dayofyear", "The day of the year.", |call| extract(call, 0, Part::DayOfYear)),
        of_date("dayofweek", "The day of the week, from 1 for Sunday.", |call| {
            extract(call, 0, Part::DayOfWeek)
        }),
        of_date("weekday", "The day of the week, from 0 for Monday.", |call| extract(call, 0, Part::Weekday)),
        of_date("weekofyear", "The ISO week number.", |call| extract(call, 0, Part::Week)),
        of_time("hour", "The hour of a timestamp.", |call| extract(call, 0, Part::Hour)),
        of_time("minute", "The minute of a timestamp.", |call| extract(call, 0, Part::Minute)),
        of_time("second", "The whole second of a timestamp.", |call| extract(call, 0, Part::WholeSecond)),
        Function::new("dayname", "The weekday in three letters.").takes(&[Date], Utf8View, |call| {
            abbreviate(call, |date| WEEKDAYS[date.weekday().num_days_from_monday() as usize])
        }),
        Function::new("monthname", "The month in three letters.")
            .takes(&[Date], Utf8View, |call| abbreviate(call, |date| MONTHS[date.month0() as usize])),
        Function::new("date_part", "The named part of a date, timestamp or interval, as EXTRACT gives it.")
            .alias("datepart")
            .alias("extract")
            .takes(&[Text, Timestamp], Computed(part_type), date_part)
            .takes(&[Text, Date], Computed(part_type), date_part)
            .takes(&[Text, Interval], Computed(part_type), date_part)
            .with_preimage(|args, year, context| match args {
                [Expr::Literal(name, _), rest @ ..]
                    if name.try_as_str().flatten().and_then(|name| keyword(name, PARTS))
                        == Some(Part::Year) =>
                {
                    days_of_year(rest, year, context)
                }
                _ => Ok(PreimageResult::None),
            }),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Year,
    YearOfWeek,
    Quarter,
    Month,
    Week,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    Weekday,
    DayOfYear,
    Hour,
    Minute,
    WholeSecond,
    /// With its fraction.
    Second,
}

const PARTS: &[(&str, Part)] = &[
    ("year y years yr yrs", Part::Year),
    ("yearofweek", Part::YearOfWeek),
    ("quarter qtr", Part::Quarter),
    ("month mon mons months", Part::Month),
    ("week w weeks", Part::Week),
    ("day d days", Part::Day),
    ("dayofweek dow", Part::DayOfWeek),
    ("dayofweek_iso dow_iso", Part::IsoDayOfWeek),
    ("doy", Part::DayOfYear),
    ("hour h hours hr hrs", Part::Hour),
    ("minute m min mins minutes", Part::Minute),
    ("second s sec seconds secs", Part::Second),
];

fn part_type(arguments: &Arguments) -> Result<DataType> {
    if arguments.literal(0).is_some_and(ScalarValue::is_null) {
        return Ok(Float64);
    }
    let (name, source) = (arguments.text(0)?, arguments.data_type(1)?);
    let part = keyword(name, PARTS).ok_or_else(|| {
        let names: Vec<_> = PARTS.iter().filter_map(|(spellings, _)| spellings.split(' ').next()).collect();
        plan_datafusion_err!("'{name}' is not a part of a date; use {}", names.join(", "))
    })?;
    Ok(match (source, part) {
        (Date32 | &TIMESTAMP | &DAY_TIME, Part::Second) => DataType::Decimal128(8, 6),
        (Date32 | &TIMESTAMP, _) | (&YEAR_MONTH, Part::Year) | (&DAY_TIME, Part::Day) => Int32,
        (&YEAR_MONTH, Part::Month) | (&DAY_TIME, Part::Hour | Part::Minute) => DataType::Int8,
        _ => return plan_err!("this interval has no part '{name}'"),
    })
}

fn date_part(call: &Call) -> Result<ArrayRef> {
    match call.texts(0)?.constant().and_then(|name| keyword(name, PARTS)) {
        None => Ok(arrow::array::new_null_array(call.return_type(), call.rows())),
        Some(part) => call.cast(&extract(call, 1, part)?, call.return_type()),
    }
}

fn extract(call: &Call, index: usize, part: Part) -> Result<ArrayRef> {
    let of_clock = |time: &dyn Fn(usize) -> Option<i64>| {
        let (unit, modulus) = match part {
            Part::Second => {
                return call.primitive::<Decimal128Type>(|row| Some((time(row)? % MICROS_PER_MINUTE).into()));
            }
            Part::WholeSecond => (MICROS_PER_SECOND, 60),
            Part::Minute => (MICROS_PER_MINUTE, 60),
            Part::Hour => (MICROS_PER_HOUR, 24),
            _ => (MICROS_PER_DAY, i32::MAX),
        };
        call.primitive::<Int32Type>(|row| Some((time(row)? / unit) as i32 % modulus))
    };
    let is_clock = matches!(part, Part::Hour | Part::Minute | Part::WholeSecond | Part::Second);
    match *call.data_type(index)? {
        YEAR_MONTH => {
            let months = call.column::<IntervalYearMonthArray>(index)?;
            call.primitive::<Int32Type>(|row| {
                months.get(row).map(|n| if part == Part::Year { n / 12 } else { n % 12 })
            })
        }
        DAY_TIME => {
            let lengths = call.column::<DurationMicrosecondArray>(index)?;
            of_clock(&|row| {
                lengths.get(row).map(|micros| if is_clock { micros % MICROS_PER_DAY } else { micros })
            })
        }
        TIMESTAMP if is_clock => {
            let timestamps = call.timestamps(index)?;
            of_clock(&|row| timestamps.get(row).map(time_of))
        }
        Utf8View => {
            let (texts, zone) = (call.texts(index)?, call.zone()?);
            of_clock(&|row| texts.get(row).and_then(|text| time_in(text, zone)))
        }
        _ if is_clock => {
            let dates = call.dates(index)?;
            of_clock(&|row| dates.get(row).map(|_| 0))
        }
        _ => Ok(of_calendar(&call.cast(&call.array(index)?, &Date32)?, part)),
    }
}

/// The time of day in the text of a timestamp, or of a time alone.
fn time_in(text: &str, zone: Zone) -> Option<i64> {
    let alone = || text.contains(':').then(|| format!("1970-01-01 {}", text.trim().trim_start_matches('T')));
    parse::timestamp(text.as_bytes(), zone)
        .or_else(|| parse::timestamp(alone()?.as_bytes(), zone))
        .map(time_of)
}

fn of_calendar(dates: &ArrayRef, part: Part) -> ArrayRef {
    fn each(dates: &ArrayRef, part: impl Fn(NaiveDate) -> i32) -> ArrayRef {
        let dates = dates.as_primitive::<arrow::datatypes::Date32Type>();
        let (first, last) =
            dates.values().iter().fold((i32::MAX, i32::MIN), |(a, b), day| (a.min(*day), b.max(*day)));
        // Most batches have far fewer days than rows, and then each day is worked out once.
        let is_narrow = (last.abs_diff(first) as usize) < dates.len() / 2;
        let table = || {
            let (first, last) = (calendar(first)?, calendar(last)?);
            let days = std::iter::successors(Some(first), |day| day.succ_opt().filter(|_| *day < last));
            Some(Vec::from_iter(days.map(&part)))
        };
        Arc::new(match is_narrow.then(table).flatten() {
            Some(table) => dates.unary::<_, Int32Type>(|days| table[days.abs_diff(first) as usize]),
            None => dates.unary_opt::<_, Int32Type>(|days| calendar(days).map(&part)),
        })
    }
    match part {
        Part::Year => each(dates, |date| date.year()),
        Part::YearOfWeek => each(dates, |date| date.iso_week().year()),
        Part::Quarter => each(dates, |date| date.quarter() as i32),
        Part::Month => each(dates, |date| date.month() as i32),
        Part::Week => each(dates, |date| date.iso_week().week() as i32),
        Part::DayOfWeek => each(dates, |date| date.weekday().number_from_sunday() as i32),
        Part::IsoDayOfWeek => each(dates, |date| date.weekday().number_from_monday() as i32),
        Part::Weekday => each(dates, |date| date.weekday().num_days_from_monday() as i32),
        Part::DayOfYear => each(dates, |date| date.ordinal() as i32),
        _ => each(dates, |date| date.day() as i32),
    }
}

fn abbreviate(call: &Call, name: fn(NaiveDate) -> &'static str) -> Result<ArrayRef> {
    let dates = call.dates(0)?;
    call.text(&mut |row, out| name(calendar(dates.get(row)?)?).get(..3).map(|name| out.push_str(name)))
}

/// Turns `year(day) = 2024` into a range of `day`, on which files and partitions can be pruned.
fn days_of_year(args: &[Expr], year: &Expr, context: &SimplifyContext) -> Result<PreimageResult> {
    let ([source], Expr::Literal(ScalarValue::Int32(Some(year)), _)) = (args, year) else {
        return Ok(PreimageResult::None);
    };
    let data_type = context.get_data_type(source)?;
    let start = |year: i32| {
        let day = NaiveDate::from_yo_opt(year, 1)?;
        match data_type {
            Date32 => Some(ScalarValue::Date32(Some(day.to_epoch_days()))),
            TIMESTAMP => Some(ScalarValue::TimestampMicrosecond(Some(timestamp_at(day, 0)?), None)),
            _ => None,
        }
    };
    Ok(match start(*year).zip(start(year.saturating_add(1))) {
        Some((from, to)) => {
            PreimageResult::Range { expr: source.clone(), interval: Box::new(Bounds::try_new(from, to)?) }
        }
        None => PreimageResult::None,
    })
}

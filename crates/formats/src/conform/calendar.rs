//! Dates before October 1582, which older writers count in the Julian calendar.

use chrono::{Datelike, NaiveDate};
use skep_functions::types::MICROS_PER_DAY;

/// 15 October 1582, the first day on which the calendars agree.
pub(crate) const GREGORIAN_START: i32 = -141_427;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Calendar {
    /// Gregorian throughout, as in SQL.
    Proleptic,
    /// Julian until 1582, as in `java.util.Date`.
    Hybrid,
}

impl Calendar {
    /// The calendar of a Parquet or Avro file, from the notes of its writer.
    pub fn of_file<'a>(note: impl Fn(&str) -> Option<&'a str>, otherwise: Self) -> Self {
        let hybrid = match (
            note("org.apache.spark.version"),
            note("writer.date.proleptic").or(note("writer.proleptic")),
        ) {
            (Some(spark), _) => {
                spark.starts_with("1.")
                    || spark.starts_with("2.")
                    || note("org.apache.spark.legacyDateTime").is_some()
            }
            (None, Some(proleptic)) => proleptic == "false",
            (None, None) => return otherwise,
        };
        if hybrid { Self::Hybrid } else { Self::Proleptic }
    }
}

/// The day that has, in the Gregorian calendar, the date that `day` has in the hybrid one.
pub(crate) fn rebase_day(day: i32) -> i32 {
    if day >= GREGORIAN_START {
        return day;
    }
    // Days since 1 March of the Julian year 0, so that a leap day ends its year.
    let since_march = i64::from(day) + 719_470;
    let year = (4 * since_march + 3).div_euclid(1461);
    let day_of_year = since_march - (1461 * year).div_euclid(4);
    let march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    march.map_or(day, |march| march.to_epoch_days() + day_of_year as i32)
}

/// The reverse of [`rebase_day`]. The ten days that 1582 skipped become the day after them.
pub(crate) fn to_hybrid_day(day: i32) -> i32 {
    let Some(date) = NaiveDate::from_epoch_days(day).filter(|_| day < GREGORIAN_START) else { return day };
    let year = date.year() - i32::from(date.month() < 3);
    let day_of_year = NaiveDate::from_ymd_opt(year, 3, 1).map_or(0, |march| day - march.to_epoch_days());
    ((1461 * year).div_euclid(4) + day_of_year - 719_470).min(GREGORIAN_START)
}

/// Moves a time to the day that `rebase` gives for its own.
#[inline]
pub(crate) fn rebase_micros(micros: i64, rebase: fn(i32) -> i32) -> i64 {
    match i32::try_from(micros.div_euclid(MICROS_PER_DAY)) {
        Ok(day) if day < GREGORIAN_START => {
            micros.saturating_add(i64::from(rebase(day) - day) * MICROS_PER_DAY)
        }
        _ => micros,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn julian_days_keep_their_dates() {
        let day = |year, month, day| NaiveDate::from_ymd_opt(year, month, day).unwrap().to_epoch_days();
        assert_eq!(rebase_day(GREGORIAN_START), day(1582, 10, 15));
        assert_eq!(rebase_day(GREGORIAN_START - 1), day(1582, 10, 4));
        assert_eq!(rebase_day(-719_164), day(1, 1, 1));
        assert_eq!(to_hybrid_day(day(1, 1, 1)), -719_164);
        assert_eq!(to_hybrid_day(day(1582, 10, 4)), GREGORIAN_START - 1);
        assert_eq!(rebase_day(-354_280), day(1000, 1, 1));
    }
}

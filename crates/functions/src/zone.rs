//! Time zones under the names that Java gives them, and the move between an instant and a wall clock.

use chrono::{DateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, plan_datafusion_err};

use crate::types::MICROS_PER_SECOND;

/// Java's three-letter identifiers that the time zone database lacks.
const SHORT_IDS: [(&str, &str); 25] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// A time zone. Times are microseconds since 1970 and offsets are seconds east of Greenwich.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Fixed(i32),
    Region(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// The session's zone: UTC unless one is set.
    pub fn of(config: &ConfigOptions) -> Result<Self> {
        config.execution.time_zone.as_deref().map_or(Ok(Self::UTC), |id| {
            Self::parse(id).ok_or_else(|| {
                plan_datafusion_err!("Unknown time zone '{id}'; use a region such as Europe/Paris, or +01:00")
            })
        })
    }

    /// Reads `Asia/Tokyo`, `PST`, `Z`, `+08:00`, `-0530` or `GMT+8`.
    pub fn parse(id: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| id.strip_prefix(prefix)).unwrap_or(id);
        if matches!(id, "Z" | "UTC" | "GMT" | "UT") {
            return Some(Self::UTC);
        }
        if let Some(digits) = offset.strip_prefix('+') {
            return parse_offset(digits).map(Self::Fixed);
        }
        if let Some(digits) = offset.strip_prefix('-') {
            return parse_offset(digits).map(|seconds| Self::Fixed(-seconds));
        }
        let region = SHORT_IDS.iter().find(|(short, _)| *short == id).map_or(id, |(_, region)| region);
        region.parse().ok().map(Self::Region)
    }

    /// The offset in force at an instant.
    pub fn offset_at(self, instant: i64) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => DateTime::from_timestamp_micros(instant)
                .map_or(0, |time| region.offset_from_utc_datetime(&time.naive_utc()).fix().local_minus_utc()),
        }
    }

    /// What this zone's clocks show at an instant.
    pub fn to_local(self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.offset_at(instant)) * MICROS_PER_SECOND)
    }

    /// The instant at which this zone's clocks show `local`. Like Java, it reads a time that a change
    /// of the clocks repeats or skips with the offset from before the change.
    pub fn to_utc(self, local: i64) -> i64 {
        let offset = match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => offset_of_wall_clock(region, local).unwrap_or(0),
        };
        local.saturating_sub(i64::from(offset) * MICROS_PER_SECOND)
    }
}

fn offset_of_wall_clock(region: Tz, local: i64) -> Option<i32> {
    let clock = DateTime::from_timestamp_micros(local)?.naive_utc();
    let offset = match region.offset_from_local_datetime(&clock).earliest() {
        Some(offset) => offset,
        None => region.offset_from_utc_datetime(&clock.checked_sub_signed(TimeDelta::days(1))?),
    };
    Some(offset.fix().local_minus_utc())
}

/// Seconds in `h`, `hh`, `hhmm`, `hhmmss`, `h:m` or `hh:mm:ss`.
fn parse_offset(text: &str) -> Option<i32> {
    if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let parts: Vec<&str> = match text.len() {
        4 if !text.contains(':') => vec![&text[..2], &text[2..]],
        6 if !text.contains(':') => vec![&text[..2], &text[2..4], &text[4..]],
        _ => text.split(':').collect(),
    };
    if parts.len() > 3 {
        return None;
    }
    let mut seconds = 0;
    for (part, unit) in parts.iter().zip([3600, 60, 1]) {
        seconds += part.parse::<i32>().ok().filter(|value| part.len() <= 2 && *value < 60)? * unit;
    }
    (seconds <= 18 * 3600).then_some(seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_java_identifiers() {
        for (id, seconds) in [("Z", 0), ("GMT+8", 28_800), ("-0530", -19_800), ("UTC+5:45", 20_700)] {
            assert_eq!(Zone::parse(id), Some(Zone::Fixed(seconds)), "{id}");
        }
        assert_eq!(Zone::parse("PST"), Zone::parse("America/Los_Angeles"));
        for id in ["", "+19", "+1:60", "Mars/Olympus", "+"] {
            assert_eq!(Zone::parse(id), None, "{id}");
        }
    }

    #[test]
    fn skipped_and_repeated_times_take_the_earlier_offset() {
        let paris = Zone::parse("Europe/Paris").unwrap();
        let micros = |text: &str| crate::cast::parse::timestamp(text.as_bytes(), Zone::UTC).unwrap();
        assert_eq!(paris.to_utc(micros("2024-03-31 02:30:00")), micros("2024-03-31 01:30:00"));
        assert_eq!(paris.to_utc(micros("2024-10-27 02:30:00")), micros("2024-10-27 00:30:00"));
    }
}

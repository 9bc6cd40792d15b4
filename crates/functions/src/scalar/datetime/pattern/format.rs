//! Writing a time by a pattern.

use chrono::{DateTime, TimeZone};
use chrono_tz::OffsetName;

use super::{DatePattern, Field, Item, ZoneStyle};
use crate::scalar::datetime::{calendar, day_of, time_of};
use crate::zone::Zone;

impl DatePattern {
    /// Appends the wall clock `local` of `zone`. `instant` tells apart the times that the clocks repeat.
    pub fn format(&self, local: i64, zone: Zone, instant: Option<i64>, out: &mut String) -> Option<()> {
        let (date, time) = (calendar(day_of(local))?, time_of(local));
        for item in &self.items {
            match *item {
                Item::Literal(character) => out.push(character),
                Item::Number(field @ (Field::Year | Field::WeekYear), 2) => {
                    push_padded(out, field.of(date, time) % 100, 2)
                }
                Item::Number(field, width) => push_padded(out, field.of(date, time), width),
                Item::Name { field, names, first, short } => {
                    let name = *names.get((field.of(date, time) - first) as usize)?;
                    out.push_str(name.get(..3).filter(|_| short).unwrap_or(name));
                }
                Item::Zone(style) => {
                    push_zone(out, style, zone, instant.unwrap_or_else(|| zone.to_utc(local)))?
                }
            }
        }
        Some(())
    }
}

#[inline]
fn push_padded(out: &mut String, value: i32, width: usize) {
    if width == 2 && (0..100).contains(&value) {
        out.push(char::from(b'0' + value as u8 / 10));
        return out.push(char::from(b'0' + value as u8 % 10));
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

fn push_zone(out: &mut String, style: ZoneStyle, zone: Zone, instant: i64) -> Option<()> {
    let minutes = zone.offset_at(instant) / 60;
    let region = match zone {
        Zone::Region(region) => {
            Some(region.offset_from_utc_datetime(&DateTime::from_timestamp_micros(instant)?.naive_utc()))
        }
        Zone::Fixed(_) => None,
    };
    let name = match (style, region.as_ref().and_then(OffsetName::abbreviation)) {
        (ZoneStyle::Name, Some(name)) => name,
        (ZoneStyle::Name, None) if minutes == 0 => "UTC",
        (ZoneStyle::Iso(_), _) if minutes == 0 => "Z",
        _ => {
            out.push_str(if style == ZoneStyle::Name { "GMT" } else { "" });
            out.push(if minutes < 0 { '-' } else { '+' });
            push_padded(out, minutes.abs() / 60, 2);
            if style != ZoneStyle::Iso(1) {
                out.push_str(if matches!(style, ZoneStyle::Name | ZoneStyle::Iso(3)) { ":" } else { "" });
                push_padded(out, minutes.abs() % 60, 2);
            }
            ""
        }
    };
    out.push_str(name);
    Some(())
}

//! Dates and timestamps as text files spell them.

use skep_functions::Zone;
use skep_functions::cast::parse;
use skep_functions::text::{push_date, push_timestamp};

use crate::format::{Csv, CsvDialect, Json, Rows, TextFormat};

/// `2024-1-5` is the shortest whole date. A cast also takes `2024`, and the SerDes do not.
const SHORTEST_DATE: usize = 8;

#[derive(Clone)]
pub(crate) struct TimeForms {
    pub zone: Zone,
    /// A number is milliseconds since 1970.
    millis: bool,
    /// Timestamps are written as ISO 8601, with the zone's offset.
    iso: bool,
}

impl TimeForms {
    pub fn new(format: &TextFormat, zone: Zone) -> Result<Self, String> {
        if format.date_pattern.is_some()
            || format.timestamp_patterns.iter().any(|pattern| pattern != "millis")
        {
            return Err("only 'millis' is supported".to_owned());
        }
        let iso = matches!(
            format.rows,
            Rows::Json(Json { spark: true, .. }) | Rows::Csv(Csv { dialect: CsvDialect::Spark { .. }, .. })
        );
        Ok(Self { zone, millis: !format.timestamp_patterns.is_empty(), iso })
    }

    #[inline]
    pub fn date(&self, text: &[u8]) -> Option<i32> {
        parse::date(text).filter(|_| text.len() >= SHORTEST_DATE)
    }

    #[inline]
    pub fn timestamp(&self, text: &[u8]) -> Option<i64> {
        let number = self.millis.then(|| parse::integer(text)?.checked_mul(1000)).flatten();
        number
            .map(|instant| self.zone.to_local(instant))
            .or_else(|| parse::timestamp(text, self.zone).filter(|_| text.len() >= SHORTEST_DATE))
    }

    pub fn push_date(&self, output: &mut Vec<u8>, days: i32) {
        push_date(output, days);
    }

    pub fn push_timestamp(&self, output: &mut Vec<u8>, local: i64) {
        let start = output.len();
        push_timestamp(output, local);
        if !self.iso {
            return;
        }
        output[start..].iter_mut().filter(|byte| **byte == b' ').for_each(|byte| *byte = b'T');
        let fraction = output[start..].iter().rev().position(|byte| *byte == b'.');
        output.extend(fraction.map_or(&b".000"[..], |digits| &b"000"[digits.min(3)..]));
        // An offset with seconds, as before 1900, has no spelling here; the reader's own zone stands in.
        match self.zone.offset_at(self.zone.to_utc(local)) {
            0 => output.push(b'Z'),
            seconds if seconds % 60 == 0 => {
                let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
                output.extend(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60).bytes());
            }
            _ => {}
        }
    }
}

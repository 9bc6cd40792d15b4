//! Dates and timestamps as text files spell them.

use std::sync::Arc;

use skep_functions::cast::parse;
use skep_functions::text::{push_date, push_timestamp};
use skep_functions::types::MICROS_PER_DAY;
use skep_functions::{DatePattern, Zone};

use crate::format::{Csv, CsvDialect, Json, Rows, TextFormat};

/// `2024-1-5` is the shortest whole date. A cast also takes `2024`, and the SerDes do not.
const SHORTEST_DATE: usize = 8;
/// In `timestamp.formats`, this stands for a number of milliseconds since 1970.
const MILLIS: &str = "millis";

#[derive(Clone)]
pub(crate) struct TimeForms {
    pub zone: Zone,
    millis: bool,
    timestamp_patterns: Arc<[DatePattern]>,
    date_pattern: Option<Arc<DatePattern>>,
    /// Spark's sources write by the pattern, or else ISO 8601. Hive's SerDes write one form always.
    spark: bool,
}

impl TimeForms {
    pub fn new(format: &TextFormat, zone: Zone) -> Result<Self, String> {
        let compile =
            |pattern: &String| DatePattern::compile(pattern).map_err(|error| error.message().into_owned());
        let (millis, patterns): (Vec<_>, Vec<_>) =
            format.timestamp_patterns.iter().partition(|pattern| *pattern == MILLIS);
        Ok(Self {
            zone,
            millis: !millis.is_empty(),
            timestamp_patterns: patterns.into_iter().map(compile).collect::<Result<_, _>>()?,
            date_pattern: format.date_pattern.as_ref().map(compile).transpose()?.map(Arc::new),
            spark: matches!(
                format.rows,
                Rows::Json(Json { spark: true, .. })
                    | Rows::Csv(Csv { dialect: CsvDialect::Spark { .. }, .. })
            ),
        })
    }

    #[inline]
    pub fn date(&self, text: &[u8]) -> Option<i32> {
        match &self.date_pattern {
            Some(pattern) => {
                pattern.parse(str::from_utf8(text).ok()?)?.0.div_euclid(MICROS_PER_DAY).try_into().ok()
            }
            None => parse::date(text).filter(|_| text.len() >= SHORTEST_DATE),
        }
    }

    #[inline]
    pub fn timestamp(&self, text: &[u8]) -> Option<i64> {
        let by_number = || Some(self.zone.to_local(parse::integer(text)?.checked_mul(1000)?));
        let by_pattern = |pattern: &DatePattern| pattern.parse_in(str::from_utf8(text).ok()?, self.zone);
        (self.millis.then(by_number).flatten())
            .or_else(|| self.timestamp_patterns.iter().find_map(by_pattern))
            .or_else(|| parse::timestamp(text, self.zone).filter(|_| text.len() >= SHORTEST_DATE))
    }

    pub fn push_date(&self, output: &mut Vec<u8>, days: i32) {
        let midnight = i64::from(days).saturating_mul(MICROS_PER_DAY);
        if self.push_by_pattern(output, self.date_pattern.as_deref(), midnight).is_none() {
            push_date(output, days);
        }
    }

    pub fn push_timestamp(&self, output: &mut Vec<u8>, local: i64) {
        if !self.spark {
            push_timestamp(output, local);
        } else if self.push_by_pattern(output, self.timestamp_patterns.first(), local).is_none() {
            self.push_iso(output, local);
        }
    }

    fn push_by_pattern(&self, output: &mut Vec<u8>, pattern: Option<&DatePattern>, local: i64) -> Option<()> {
        let mut text = String::new();
        pattern?.format(local, self.zone, None, &mut text).map(|()| output.extend(text.bytes()))
    }

    /// `2024-01-05T01:02:03.500+01:00`, with more digits if the fraction needs them.
    fn push_iso(&self, output: &mut Vec<u8>, local: i64) {
        let start = output.len();
        push_timestamp(output, local);
        output[start..].iter_mut().filter(|byte| **byte == b' ').for_each(|byte| *byte = b'T');
        let fraction = output[start..].iter().rev().position(|byte| *byte == b'.');
        output.extend(fraction.map_or(&b".000"[..], |digits| &b"000"[digits.min(3)..]));
        // An offset with seconds, as before 1900, has no spelling here; the reader's own zone stands in.
        match self.zone.offset_at(self.zone.to_utc(local)) {
            0 => output.push(b'Z'),
            seconds if seconds % 60 == 0 => output.extend(crate::conform::offset_text(seconds).bytes()),
            _ => {}
        }
    }
}

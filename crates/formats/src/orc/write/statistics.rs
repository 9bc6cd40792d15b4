//! The statistics of a column over a group of rows, a stripe or the file.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::{max, min};
use datafusion::arrow::datatypes::Decimal128Type;
use skep_functions::text::push_decimal;
use skep_sql::HiveType;

use crate::orc::proto::{
    BucketStatistics, ColumnStatistics, DoubleStatistics, IntegerStatistics, StringStatistics,
    TimestampStatistics,
};

#[derive(Debug, Clone, Default)]
pub(super) struct Summary {
    pub values: u64,
    pub has_null: bool,
    pub extremes: Extremes,
}

#[derive(Debug, Clone, Default)]
pub(super) enum Extremes {
    #[default]
    None,
    TrueCount(u64),
    /// Also dates, timestamps and unscaled decimals.
    Integers(i128, i128),
    Doubles {
        least: f64,
        greatest: f64,
        sum: f64,
    },
    Strings(Vec<u8>, Vec<u8>),
}

impl Extremes {
    pub fn of_integers(values: &[i64]) -> Self {
        let extremes = values.iter().min().zip(values.iter().max());
        extremes.map_or(Self::None, |(least, greatest)| Self::Integers((*least).into(), (*greatest).into()))
    }

    pub fn of_decimals(values: &ArrayRef) -> Self {
        let values = values.as_primitive::<Decimal128Type>();
        min(values).zip(max(values)).map_or(Self::None, |(least, greatest)| Self::Integers(least, greatest))
    }

    /// A NaN shows only in the sum, where readers look for it.
    pub fn of_doubles(values: impl ExactSizeIterator<Item = f64>) -> Self {
        if values.len() == 0 {
            return Self::None;
        }
        let start = (f64::NAN, f64::NAN, 0.0);
        let (least, greatest, sum) = values.fold(start, |(least, greatest, sum), value| {
            (value.min(least), value.max(greatest), sum + value)
        });
        Self::Doubles { least, greatest, sum }
    }

    pub fn of_strings(values: &ArrayRef) -> Self {
        use datafusion::arrow::compute::{max_string_view, min_string_view};
        let values = values.as_string_view();
        let extremes =
            (!values.is_empty()).then(|| min_string_view(values).zip(max_string_view(values))).flatten();
        extremes.map_or(Self::None, |(least, greatest)| Self::Strings(least.into(), greatest.into()))
    }
}

impl Summary {
    pub fn merge(&mut self, other: &Self) {
        use Extremes::*;
        self.values += other.values;
        self.has_null |= other.has_null;
        self.extremes = match (std::mem::take(&mut self.extremes), other.extremes.clone()) {
            (TrueCount(ours), TrueCount(theirs)) => TrueCount(ours + theirs),
            (Integers(least, greatest), Integers(low, high)) => Integers(least.min(low), greatest.max(high)),
            (Strings(least, greatest), Strings(low, high)) => Strings(least.min(low), greatest.max(high)),
            (Doubles { least, greatest, sum }, Doubles { least: low, greatest: high, sum: more }) => {
                Doubles { least: least.min(low), greatest: greatest.max(high), sum: sum + more }
            }
            (None, only) | (only, _) => only,
        };
    }

    pub fn to_proto(&self, hive: &HiveType) -> ColumnStatistics {
        let mut proto = ColumnStatistics {
            number_of_values: Some(self.values),
            has_null: Some(self.has_null),
            ..Default::default()
        };
        match (&self.extremes, hive) {
            (Extremes::None, _) => {}
            (Extremes::TrueCount(count), _) => {
                proto.booleans = Some(BucketStatistics { true_count: vec![*count] })
            }
            (&Extremes::Integers(least, greatest), &HiveType::Decimal { scale, .. }) => {
                let text = |value| {
                    let mut text = Vec::new();
                    push_decimal(&mut text, value, scale as i8);
                    Some(text)
                };
                proto.decimals = Some(StringStatistics { minimum: text(least), maximum: text(greatest) });
            }
            (&Extremes::Integers(least, greatest), HiveType::Timestamp) => {
                let [minimum_utc, maximum_utc] =
                    [least, greatest].map(|micros| Some(micros.div_euclid(1000) as i64));
                proto.timestamps = Some(TimestampStatistics { minimum_utc, maximum_utc });
            }
            (&Extremes::Integers(least, greatest), _) => {
                let slot = if *hive == HiveType::Date { &mut proto.dates } else { &mut proto.integers };
                *slot =
                    Some(IntegerStatistics { minimum: Some(least as i64), maximum: Some(greatest as i64) });
            }
            (&Extremes::Doubles { least, greatest, sum }, _) => {
                proto.doubles =
                    Some(DoubleStatistics { minimum: Some(least), maximum: Some(greatest), sum: Some(sum) });
            }
            (Extremes::Strings(least, greatest), _) => {
                proto.strings =
                    Some(StringStatistics { minimum: Some(least.clone()), maximum: Some(greatest.clone()) });
            }
        }
        proto
    }
}

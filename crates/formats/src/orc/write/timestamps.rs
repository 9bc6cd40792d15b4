//! Timestamps, and the zone that a stripe says they were written in.
//!
//! Readers keep the wall clock of that zone, so any will do, and UTC is the first choice. But the
//! encoding cannot hold most fractions of the last second before the instant zero. A stripe with such
//! a time names a zone in which that second falls elsewhere.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::TimestampMicrosecondType;
use skep_functions::types::MICROS_PER_SECOND;

use crate::conform::assemble::leaves;
use crate::error::{Fault, FileResult};
use crate::orc::TIMESTAMP_BASE;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct StripeZone {
    hours_east: i64,
}

impl StripeZone {
    /// This zone if it can hold all the timestamps in `rows`, or else another that can.
    pub fn or_another_for(self, rows: &ArrayRef) -> FileResult<Self> {
        let leaves = leaves(rows);
        let holds_all = |zone: &Self| {
            let second = zone.hours_east * 3600 * MICROS_PER_SECOND;
            let lost = second - MICROS_PER_SECOND + 1000..second;
            let mut columns =
                leaves.iter().filter_map(|leaf| leaf.as_primitive_opt::<TimestampMicrosecondType>());
            columns.all(|column| !column.values().iter().any(|micros| lost.contains(micros)))
        };
        let mut zones = [self].into_iter().chain((0..=12).map(|hours| Self { hours_east: -hours }));
        zones
            .find(holds_all)
            .ok_or_else(|| Fault::content("its timestamps around 1970-01-01 cannot be encoded"))
    }

    pub fn name(self) -> String {
        // These names have the sign of POSIX, which is the opposite of the usual one.
        if self.hours_east == 0 { "UTC".to_owned() } else { format!("Etc/GMT{:+}", -self.hours_east) }
    }

    /// The seconds since ORC's base, and the nanoseconds with their trailing zeros counted in three bits.
    pub fn split(self, micros: i64) -> (i64, i64) {
        let (seconds, mut fraction) =
            (micros.div_euclid(MICROS_PER_SECOND), micros.rem_euclid(MICROS_PER_SECOND));
        // Readers take a second off an instant before zero that has a millisecond or more.
        let seconds = seconds + i64::from(seconds < self.hours_east * 3600 && fraction >= 1000);
        let mut zeros = if fraction == 0 { 0 } else { 2 };
        while fraction != 0 && fraction % 10 == 0 {
            (fraction, zeros) = (fraction / 10, zeros + 1);
        }
        (seconds - TIMESTAMP_BASE, fraction << 3 | zeros)
    }
}

//! Counts since 1970, and moves between time zones.

use arrow::datatypes::Decimal128Type;
use datafusion::common::exec_datafusion_err;

use super::{calendar, dates, timestamps};
use crate::scalar::prelude::*;
use crate::types::{MICROS_PER_SECOND, TIMESTAMP};
use crate::udf::{Cache, Compiled, Kernel};
use crate::zone::Zone;

pub fn functions() -> Vec<Function> {
    let count = |name, description, kernel: Kernel| {
        Function::new(name, description).takes(&[Timestamp], Int64, kernel)
    };
    vec![
        count("unix_seconds", "The whole seconds since 1970 in UTC.", |call| {
            count_units(call, MICROS_PER_SECOND)
        }),
        count("unix_millis", "The whole milliseconds since 1970 in UTC.", |call| count_units(call, 1000))
            .alias("to_epoch_milli"),
        count("unix_micros", "The microseconds since 1970 in UTC.", |call| count_units(call, 1)),
        Function::new("timestamp_seconds", "The timestamp some seconds after 1970 in UTC.").takes(
            &[Number],
            TIMESTAMP,
            |call| from_instants(call, &microseconds(call, 0)?),
        ),
        Function::new("timestamp_millis", "The timestamp some milliseconds after 1970 in UTC.").takes(
            &[Long],
            TIMESTAMP,
            |call| from_units(call, 1000),
        ),
        Function::new("timestamp_micros", "The timestamp some microseconds after 1970 in UTC.").takes(
            &[Long],
            TIMESTAMP,
            |call| from_units(call, 1),
        ),
        Function::new("unix_date", "The days since 1970.").takes(&[Date], Int32, |call| {
            let days = call.dates(0)?;
            call.primitive::<Int32Type>(|row| days.get(row))
        }),
        Function::new("date_from_unix_date", "The date some days after 1970.").takes(
            &[Int],
            Date32,
            |call| {
                let days = call.ints(0)?;
                dates(call, |row| calendar(days.get(row)?))
            },
        ),
        Function::new("from_utc_timestamp", "What a zone's clocks show when UTC's show a timestamp.")
            .takes(&[Timestamp, Text], TIMESTAMP, |call| shift(call, Zone::to_local))
            .takes(&[Number, Text], TIMESTAMP, |call| shift(call, Zone::to_local)),
        Function::new("to_utc_timestamp", "What UTC's clocks show when a zone's show a timestamp.")
            .takes(&[Timestamp, Text], TIMESTAMP, |call| shift(call, Zone::to_utc))
            .takes(&[Number, Text], TIMESTAMP, |call| shift(call, Zone::to_utc)),
        Function::new(
            "convert_timezone",
            "A timestamp moved from one zone, by default the session's, to another.",
        )
        .takes(&[Text, Timestamp], TIMESTAMP, convert_timezone)
        .takes(&[Text, Text, Timestamp], TIMESTAMP, convert_timezone),
    ]
}

thread_local!(static ZONES: Cache<Zone> = Cache::default());

pub(super) fn zones(call: &Call, index: usize) -> Result<Compiled<'_, Zone>> {
    Ok(Compiled::new(call, call.texts(index)?, &ZONES, |id| {
        Zone::parse(id)
            .ok_or_else(|| exec_datafusion_err!("'{id}' is not a time zone; try Europe/Paris or +01:00"))
    }))
}

/// Reads a number of seconds as microseconds.
pub(super) fn microseconds(call: &Call, index: usize) -> Result<impl Fn(usize) -> Option<i64>> {
    let micros = call
        .cast(&call.array(index)?, &DataType::Decimal128(20, 6))?
        .as_primitive::<Decimal128Type>()
        .clone();
    Ok(move |row| micros.is_valid(row).then(|| micros.value(row).try_into().ok())?)
}

fn count_units(call: &Call, unit: i64) -> Result<ArrayRef> {
    let (times, zone) = (call.timestamps(0)?, call.zone()?);
    call.primitive::<Int64Type>(|row| Some(zone.to_utc(times.get(row)?).div_euclid(unit)))
}

fn from_instants(call: &Call, instant: &dyn Fn(usize) -> Option<i64>) -> Result<ArrayRef> {
    let zone = call.zone()?;
    timestamps(call, |row| Some(zone.to_local(instant(row)?)))
}

fn from_units(call: &Call, unit: i64) -> Result<ArrayRef> {
    let counts = call.longs(0)?;
    from_instants(call, &|row| counts.get(row)?.checked_mul(unit))
}

fn shift(call: &Call, convert: fn(Zone, i64) -> i64) -> Result<ArrayRef> {
    let mut zones = zones(call, 1)?;
    let mut shift = |time: &dyn Fn(usize) -> Option<i64>| {
        timestamps(call, |row| time(row).and_then(|time| Some(convert(*zones.get(row)?, time))))
    };
    if let Ok(times) = call.timestamps(0) {
        return shift(&|row| times.get(row));
    }
    // Hive takes an integer for milliseconds since 1970 and any other number for seconds.
    if call.data_type(0)?.is_integer() {
        let millis = call.cast(&call.array(0)?, &Int64)?;
        let millis = millis.as_primitive::<Int64Type>();
        return shift(&|row| millis.is_valid(row).then(|| millis.value(row).checked_mul(1000))?);
    }
    shift(&microseconds(call, 0)?)
}

fn convert_timezone(call: &Call) -> Result<ArrayRef> {
    let (session, mut sources) = (call.zone()?, (call.arity() > 2).then(|| zones(call, 0)).transpose()?);
    let (mut targets, times) = (zones(call, call.arity() - 2)?, call.timestamps(call.arity() - 1)?);
    timestamps(call, |row| {
        let source = sources.as_mut().map_or(Some(session), |sources| sources.get(row).copied())?;
        Some(targets.get(row)?.to_local(source.to_utc(times.get(row)?)))
    })
}

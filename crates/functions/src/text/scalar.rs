//! The text of single values, appended to a buffer.

use std::io::Write;

use chrono::{Datelike, NaiveDate};

use crate::types::{MICROS_PER_DAY, MICROS_PER_SECOND};

pub fn push_integer(out: &mut Vec<u8>, value: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// As Java prints a double: `100.0`, `1.0E7`, `NaN`, `-Infinity`.
pub fn push_double(out: &mut Vec<u8>, value: f64) {
    push_shortest(out, value, ryu::Buffer::new().format(value));
}

/// As Java prints a float.
pub fn push_float(out: &mut Vec<u8>, value: f32) {
    push_shortest(out, value.into(), ryu::Buffer::new().format(value));
}

/// Lays out the shortest digits that identify `value` in Java's notation.
fn push_shortest(out: &mut Vec<u8>, value: f64, shortest: &str) {
    if value.is_infinite() {
        return out.extend_from_slice(if value < 0.0 { b"-Infinity" } else { b"Infinity" });
    }
    if value.is_nan() || value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        return out.extend_from_slice(shortest.as_bytes());
    }
    if value < 0.0 {
        out.push(b'-');
    }
    let unsigned = shortest.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let whole_digits = mantissa.find('.').unwrap_or(mantissa.len());
    let digits = || mantissa.bytes().filter(|byte| *byte != b'.');
    let leading_zeros = digits().take_while(|digit| *digit == b'0').count();
    let start = out.len();
    out.extend(digits().skip(leading_zeros));
    trim_zeros(out, start + 1);
    if out.len() == start + 1 {
        out.push(b'0');
    }
    out.insert(start + 1, b'.');
    out.push(b'E');
    push_integer(out, exponent.parse::<i64>().unwrap_or(0) + whole_digits as i64 - leading_zeros as i64 - 1);
}

/// With its full scale and no exponent: `1.50`, `0.0000000010`.
pub fn push_decimal(out: &mut Vec<u8>, value: i128, scale: i8) {
    if value < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        out.extend_from_slice(digits.as_bytes());
        return out.resize(out.len() + if value == 0 { 0 } else { places }, b'0');
    }
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(places));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.push(b'.');
    out.resize(out.len() + places - fraction.len(), b'0');
    out.extend_from_slice(fraction);
}

/// As Java's `BigDecimal` prints itself, which takes an exponent below a millionth: `1.0E-9`.
pub(super) fn push_java_decimal(out: &mut Vec<u8>, value: i128, scale: i8) {
    let places = crate::decimal::digits(value) as i8 - 1;
    let exponent = i64::from(places) - i64::from(scale);
    if exponent >= -6 {
        return push_decimal(out, value, scale);
    }
    push_decimal(out, value, places);
    out.push(b'E');
    push_integer(out, exponent);
}

/// `2020-01-02`, from days since 1970.
pub fn push_date(out: &mut Vec<u8>, days: i32) {
    let limit = if days < 0 { NaiveDate::MIN } else { NaiveDate::MAX };
    let date = NaiveDate::from_epoch_days(days).unwrap_or(limit);
    match date.year() {
        ..0 => out.push(b'-'),
        10_000.. => out.push(b'+'),
        _ => {}
    }
    push_padded(out, date.year().unsigned_abs().into(), 4);
    push_pair(out, b'-', date.month().into());
    push_pair(out, b'-', date.day().into());
}

/// `2020-01-02 03:04:05.12`, from microseconds since 1970.
pub fn push_timestamp(out: &mut Vec<u8>, micros: i64) {
    push_date(out, micros.div_euclid(MICROS_PER_DAY) as i32);
    let time = micros.rem_euclid(MICROS_PER_DAY).unsigned_abs();
    push_clock(out, time);
    push_fraction(out, time);
}

/// `1-6` for a year and a half.
pub(super) fn push_year_month(out: &mut Vec<u8>, months: i32) {
    let (sign, months) = (if months < 0 { "-" } else { "" }, months.unsigned_abs());
    // Writing to a vector cannot fail.
    let _ = write!(out, "{sign}{}-{}", months / 12, months % 12);
}

/// `1 02:03:04.5`, or with `nanoseconds`, `1 02:03:04.500000000`.
pub(super) fn push_day_time(out: &mut Vec<u8>, micros: i64, nanoseconds: bool) {
    if micros < 0 {
        out.push(b'-');
    }
    let (micros, day) = (micros.unsigned_abs(), MICROS_PER_DAY.unsigned_abs());
    push_padded(out, micros / day, 1);
    push_clock(out, micros % day);
    if nanoseconds {
        out.push(b'.');
        push_padded(out, micros % MICROS_PER_SECOND.unsigned_abs() * 1000, 9);
    } else {
        push_fraction(out, micros);
    }
}

fn push_clock(out: &mut Vec<u8>, micros_of_day: u64) {
    let seconds = micros_of_day / MICROS_PER_SECOND.unsigned_abs();
    push_pair(out, b' ', seconds / 3600);
    push_pair(out, b':', seconds / 60 % 60);
    push_pair(out, b':', seconds % 60);
}

fn push_fraction(out: &mut Vec<u8>, micros: u64) {
    let fraction = micros % MICROS_PER_SECOND.unsigned_abs();
    if fraction != 0 {
        out.push(b'.');
        push_padded(out, fraction, 6);
        trim_zeros(out, 0);
    }
}

fn push_pair(out: &mut Vec<u8>, separator: u8, value: u64) {
    out.extend_from_slice(&[separator, b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]);
}

fn push_padded(out: &mut Vec<u8>, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

fn trim_zeros(out: &mut Vec<u8>, keep: usize) {
    while out.len() > keep && out.last() == Some(&b'0') {
        out.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(push: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        push(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn doubles_print_as_in_java() {
        for expected in ["1.0E7", "9999999.0", "1.0E-4", "-1.25E-4", "0.001", "1.5E20", "-0.0", "1.2345678E7"]
        {
            assert_eq!(text(|out| push_double(out, expected.parse().unwrap())), expected);
        }
        assert_eq!(text(|out| push_double(out, f64::NEG_INFINITY)), "-Infinity");
        assert_eq!(text(|out| push_float(out, 1.1e10)), "1.1E10");
    }

    #[test]
    fn decimals_keep_their_scale() {
        assert_eq!(text(|out| push_decimal(out, -5, 2)), "-0.05");
        assert_eq!(text(|out| push_decimal(out, 10, 10)), "0.0000000010");
        assert_eq!(text(|out| push_java_decimal(out, 10, 10)), "1.0E-9");
    }

    #[test]
    fn timestamps_drop_trailing_zeros() {
        assert_eq!(text(|out| push_timestamp(out, -880_000)), "1969-12-31 23:59:59.12");
        assert_eq!(text(|out| push_timestamp(out, 10_000_000)), "1970-01-01 00:00:10");
    }
}

//! Rounding to a number of decimal places.

use arrow::datatypes::{Decimal128Type, Float32Type};

use crate::decimal::{MAX_PRECISION, fits, pow10};
use crate::scalar::prelude::*;
use crate::udf::Kernel;

pub fn functions() -> Vec<Function> {
    let nearest = |name, description, kernel| {
        Function::new(name, description).takes(&[Number], Computed(rounded_type), kernel).optional(Int, 0)
    };
    let directed = |name, description, whole: Kernel, to_places: Kernel| {
        Function::new(name, description).takes(&[Number], Computed(whole_type), whole).takes(
            &[Number, Int],
            Computed(places_type),
            to_places,
        )
    };
    vec![
        nearest("round", "A number rounded to some decimal places, halves away from zero.", |call| {
            round(call, Rounding::HalfUp)
        }),
        nearest("bround", "A number rounded to some decimal places, halves to the even digit.", |call| {
            round(call, Rounding::HalfEven)
        }),
        directed(
            "floor",
            "A number rounded down, to a whole number or to some decimal places.",
            |call| whole(call, Rounding::Floor, f64::floor),
            |call| round_as_decimal(call, Rounding::Floor),
        ),
        directed(
            "ceil",
            "A number rounded up, to a whole number or to some decimal places.",
            |call| whole(call, Rounding::Ceiling, f64::ceil),
            |call| round_as_decimal(call, Rounding::Ceiling),
        )
        .alias("ceiling"),
    ]
}

/// Adds Hive's form for numbers to the `trunc` of dates.
pub fn trunc(function: Function) -> Function {
    function.takes(&[Number], Computed(rounded_type), |call| round(call, Rounding::Down)).optional(Int, 0)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
    Down,
}

impl Rounding {
    /// Drops the last `digits` digits of `value`.
    #[inline]
    pub fn shorten(self, value: i128, digits: u32) -> i128 {
        let unit = pow10(digits);
        // The hardware divides 64 bits; 128 take a library call.
        let quotient = match (i64::try_from(value), i64::try_from(unit)) {
            (Ok(value), Ok(unit)) => i128::from(value / unit),
            _ => value / unit,
        };
        let remainder = (value - quotient * unit).abs();
        let away = match self {
            _ if remainder == 0 => false,
            Self::Floor => value < 0,
            Self::Ceiling => value > 0,
            _ if digits > MAX_PRECISION.into() => false,
            Self::HalfUp => remainder >= unit - remainder,
            Self::HalfEven => {
                remainder > unit - remainder || (remainder == unit - remainder && quotient % 2 != 0)
            }
            Self::Down => false,
        };
        if away { quotient + value.signum() } else { quotient }
    }

    /// Rounds a decimal to `places`. The result's scale is `places`, kept between 0 and `scale`.
    #[inline]
    fn decimal(self, value: i128, scale: i8, places: i32) -> Option<i128> {
        let dropped = (i64::from(scale) - i64::from(places)).clamp(0, 100) as u32;
        self.shorten(value, dropped).checked_mul(pow10(places.min(0).unsigned_abs()))
    }

    /// Rounds the shortest decimal digits of a double, as Java does: 2.675 rounds to 2.68, though the
    /// double is a little less.
    #[inline]
    fn double(self, value: f64, places: i32) -> f64 {
        if let Ok(places @ 0..=15) = u32::try_from(places) {
            let unit = pow10(places) as i64 as f64;
            let scaled = value * unit;
            let past = (scaled - scaled as i64 as f64).abs();
            // Away from a tie, the error of the multiplication cannot change the outcome.
            if matches!(self, Self::HalfUp | Self::HalfEven)
                && scaled.abs() < 1e12
                && (past - 0.5).abs() > 1e-3
            {
                return (scaled + 0.5f64.copysign(scaled)) as i64 as f64 / unit;
            }
        }
        if value.is_finite() { self.by_digits(value, places).unwrap_or(value) } else { value }
    }

    /// `None` if there is nothing to round.
    fn by_digits(self, value: f64, places: i32) -> Option<f64> {
        let (digits, scale) = shortest_digits(value)?;
        let dropped = u32::try_from(i64::from(scale) - i64::from(places)).ok()?;
        let kept = self.shorten(digits, dropped);
        match i8::try_from(places) {
            Ok(places @ 0..) => Some(crate::decimal::to_double(kept, places)),
            _ => format!("{kept}e{}", -i64::from(places)).parse().ok(),
        }
    }
}

/// The fewest digits that identify a finite double, and how many of them follow the point.
pub(in crate::scalar) fn shortest_digits(value: f64) -> Option<(i128, i32)> {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format_finite(value.abs());
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let digits =
        mantissa.bytes().filter(u8::is_ascii_digit).fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
    let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    Some((if value < 0.0 { -digits } else { digits }, places - exponent.parse::<i32>().ok()?))
}

/// One more whole digit than the argument has, for the carry.
fn decimal_type(precision: u8, scale: i8, places: i32) -> DataType {
    let whole_digits = i64::from(precision) - i64::from(scale) + 1;
    let new_scale = places.clamp(0, scale.max(0).into());
    let precision = (whole_digits + i64::from(new_scale)).max(1 - i64::from(places));
    DataType::Decimal128(precision.min(MAX_PRECISION.into()) as u8, new_scale as i8)
}

fn rounded_type(arguments: &Arguments) -> Result<DataType> {
    Ok(match *arguments.data_type(0)? {
        DataType::Decimal128(precision, scale) => {
            decimal_type(precision, scale, arguments.integer(1)?.unwrap_or(0))
        }
        ref other => other.clone(),
    })
}

fn whole_type(arguments: &Arguments) -> Result<DataType> {
    Ok(match *arguments.data_type(0)? {
        DataType::Decimal128(precision, 0) => DataType::Decimal128(precision, 0),
        DataType::Decimal128(precision, scale) => decimal_type(precision, scale, 0),
        _ => Int64,
    })
}

/// The precision and scale of the decimal type that Spark takes a number to be.
fn as_decimal(data_type: &DataType) -> (u8, i8) {
    match *data_type {
        DataType::Decimal128(precision, scale) => (precision, scale),
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        Int32 => (10, 0),
        DataType::Float32 => (14, 7),
        Float64 => (30, 15),
        _ => (20, 0),
    }
}

fn places_type(arguments: &Arguments) -> Result<DataType> {
    let (precision, scale) = as_decimal(arguments.data_type(0)?);
    Ok(decimal_type(precision, scale, arguments.integer(1)?.unwrap_or(0)))
}

fn round(call: &Call, rounding: Rounding) -> Result<ArrayRef> {
    let places = call.ints(1)?;
    match call.data_type(0)? {
        Float64 => {
            let values = call.doubles(0)?;
            call.primitive::<Float64Type>(|row| Some(rounding.double(values.get(row)?, places.get(row)?)))
        }
        DataType::Float32 => {
            let values = call.column::<arrow::array::Float32Array>(0)?;
            call.primitive::<Float32Type>(|row| {
                Some(rounding.double(values.get(row)?.into(), places.get(row)?) as f32)
            })
        }
        DataType::Decimal128(..) => round_as_decimal(call, rounding),
        _ if places.constant().is_some_and(|places| places >= 0) => call.array(0),
        integer => {
            let values = call.cast(&call.array(0)?, &Int64)?;
            let values = values.as_primitive::<Int64Type>();
            let unused_bits = 128 - 8 * integer.primitive_width().unwrap_or(8);
            let rounded = call.primitive::<Int64Type>(|row| {
                let value = values.is_valid(row).then(|| values.value(row))?;
                match rounding.decimal(value.into(), 0, places.get(row)?) {
                    Some(rounded) if rounded << unused_bits >> unused_bits == rounded => Some(rounded as i64),
                    _ => call
                        .fail(format_args!("integer overflow on rounding {value}; cast it to a wider type")),
                }
            })?;
            call.cast(&rounded, integer)
        }
    }
}

fn round_as_decimal(call: &Call, rounding: Rounding) -> Result<ArrayRef> {
    let places = if call.arity() > 1 { call.ints(1)?.get(0) } else { Some(0) };
    let ((precision, scale), (result_precision, _)) =
        (as_decimal(call.data_type(0)?), as_decimal(call.return_type()));
    let values = call.cast(&call.array(0)?, &DataType::Decimal128(precision, scale))?;
    let values = values.as_primitive::<Decimal128Type>();
    call.primitive::<Decimal128Type>(|row| {
        let value = values.is_valid(row).then(|| values.value(row))?;
        rounding.decimal(value, scale, places?).filter(|rounded| fits(*rounded, result_precision))
    })
}

fn whole(call: &Call, rounding: Rounding, double: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    match call.data_type(0)? {
        DataType::Decimal128(..) => round_as_decimal(call, rounding),
        integer if integer.is_integer() => call.cast(&call.array(0)?, &Int64),
        _ => {
            let values = call.cast(&call.array(0)?, &Float64)?;
            Ok(Arc::new(
                values.as_primitive::<Float64Type>().unary::<_, Int64Type>(|value| double(value) as i64),
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcut_for_doubles_agrees_with_their_digits() {
        for thousandths in -20_000..20_000 {
            let value = f64::from(thousandths) / 1000.0;
            for rounding in [Rounding::HalfUp, Rounding::HalfEven] {
                assert_eq!(
                    rounding.double(value, 2),
                    rounding.by_digits(value, 2).unwrap_or(value),
                    "{value}"
                );
            }
        }
    }
}

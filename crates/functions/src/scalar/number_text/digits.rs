//! Any number as decimal digits, which every format then rounds and lays out.

use arrow::datatypes::Decimal128Type;

use crate::scalar::math::{Rounding, shortest_digits};
use crate::scalar::prelude::*;

#[derive(Clone, Copy)]
pub enum Numeral {
    Finite(Digits),
    /// NaN or an infinity.
    Special(f64),
}

/// The number `magnitude / 10^scale`, with a sign that zero has too.
#[derive(Clone, Copy)]
pub struct Digits {
    pub negative: bool,
    pub magnitude: i128,
    pub scale: i32,
    /// The double that these are the shortest digits of.
    pub double: Option<f64>,
}

/// Reads a numeric argument.
pub fn numerals(call: &Call, index: usize) -> Result<Box<dyn Fn(usize) -> Option<Numeral>>> {
    let values = call.array(index)?;
    let scale = match *values.data_type() {
        DataType::Decimal128(_, scale) => scale,
        ref other if other.is_integer() => 0,
        _ => {
            let doubles = call.cast(&values, &Float64)?.as_primitive::<Float64Type>().clone();
            return Ok(Box::new(move |row| {
                let value = doubles.is_valid(row).then(|| doubles.value(row))?;
                if !value.is_finite() {
                    return Some(Numeral::Special(value));
                }
                let (magnitude, scale) = shortest_digits(value.abs())?;
                Some(Numeral::Finite(Digits {
                    negative: value.is_sign_negative(),
                    magnitude,
                    scale,
                    double: Some(value),
                }))
            }));
        }
    };
    let decimals =
        call.cast(&values, &DataType::Decimal128(38, scale))?.as_primitive::<Decimal128Type>().clone();
    Ok(Box::new(move |row| {
        let value = decimals.is_valid(row).then(|| decimals.value(row))?;
        Some(Numeral::Finite(Digits {
            negative: value < 0,
            magnitude: value.abs(),
            scale: scale.into(),
            double: None,
        }))
    }))
}

impl Digits {
    pub fn rounded(self, places: usize, rounding: Rounding) -> Self {
        match u32::try_from(i64::from(self.scale) - places as i64) {
            Ok(dropped) => {
                Self { magnitude: rounding.shorten(self.magnitude, dropped), scale: places as i32, ..self }
            }
            Err(_) => self,
        }
    }

    /// Times a power of ten.
    pub fn shifted(self, exponent: i32) -> Self {
        Self { scale: self.scale - exponent, double: None, ..self }
    }

    /// The power of ten of the first digit.
    pub fn exponent(self) -> i32 {
        self.magnitude.checked_ilog10().map_or(0, |log| log as i32 - self.scale)
    }

    /// Rounded to `whole` digits before the point and `places` after it, with the exponent that is left.
    pub fn scientific(self, whole: i32, places: usize, rounding: Rounding) -> (Self, i32) {
        let exponent = self.exponent() - whole + 1;
        let mantissa = self.shifted(-exponent).rounded(places, rounding);
        let carry = i32::from(mantissa.magnitude != 0 && mantissa.exponent() >= whole);
        (
            mantissa.shifted(-carry).rounded(places, rounding),
            if self.magnitude == 0 { 0 } else { exponent + carry },
        )
    }

    /// The digits after the point, without zeros at the end.
    pub fn places(self) -> usize {
        let zeros = std::iter::successors(Some(self.magnitude), |rest| Some(rest / 10));
        let zeros = zeros.take(self.scale.max(0) as usize).take_while(|rest| rest % 10 == 0).count();
        self.scale.max(0) as usize - zeros
    }

    /// The digits before the point; none if the number is below 1.
    pub fn whole_digits(self) -> usize {
        if self.magnitude == 0 { 0 } else { (self.exponent() + 1).max(0) as usize }
    }

    /// Appends at least `whole` digits, with a comma between groups of `group`, and exactly `places` more.
    pub fn push(self, out: &mut String, whole: usize, group: Option<usize>, places: usize) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.magnitude).as_bytes();
        let digit = |power: i64| {
            let from_end = usize::try_from(power + i64::from(self.scale)).ok();
            from_end
                .and_then(|from_end| digits.iter().nth_back(from_end))
                .map_or('0', |digit| char::from(*digit))
        };
        for power in (0..self.whole_digits().max(whole)).rev() {
            out.push(digit(power as i64));
            out.extend(group.filter(|group| power > 0 && power.is_multiple_of(*group)).map(|_| ','));
        }
        out.extend((places > 0).then_some('.'));
        out.extend((1..=places as i64).map(|place| digit(-place)));
    }
}

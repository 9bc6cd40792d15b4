//! Arithmetic on the unscaled integers behind DECIMAL values.

pub const MAX_PRECISION: u8 = 38;

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Ten to the power of `exponent`, saturating above 38.
#[inline]
pub fn pow10(exponent: u32) -> i128 {
    POWERS_OF_TEN.get(exponent as usize).copied().unwrap_or(i128::MAX)
}

/// `value` times ten to the power of `exponent`, which is at most 38. `None` on overflow.
#[inline]
pub fn scale_up(value: i128, exponent: u32) -> Option<i128> {
    // One instruction multiplies two halves, and needs no check.
    match (i64::try_from(value), i64::try_from(pow10(exponent))) {
        (Ok(value), Ok(factor)) => Some(i128::from(value) * i128::from(factor)),
        _ => value.checked_mul(pow10(exponent)),
    }
}

/// Whether `value` has at most `precision` digits.
#[inline]
pub fn fits(value: i128, precision: u8) -> bool {
    value.unsigned_abs() < pow10(precision.into()).unsigned_abs()
}

/// The quotient rounded half away from zero, or `None` for a zero divisor.
#[inline]
pub fn divide_half_up(dividend: i128, divisor: i128) -> Option<i128> {
    let (top, bottom) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    // The hardware divides 64 bits; 128 take a library call.
    let (quotient, remainder) = match (u64::try_from(top), u64::try_from(bottom)) {
        (Ok(top), Ok(bottom)) => (u128::from(top.checked_div(bottom)?), u128::from(top % bottom)),
        _ => {
            let quotient = top.checked_div(bottom)?;
            (quotient, top - quotient * bottom)
        }
    };
    let rounded = i128::try_from(quotient + u128::from(remainder >= bottom - remainder)).ok()?;
    Some(if (dividend < 0) == (divisor < 0) { rounded } else { -rounded })
}

/// Moves `value` from one scale to another, rounding half away from zero. `None` on overflow.
#[inline]
pub fn rescale(value: i128, from: i8, to: i8) -> Option<i128> {
    let shift = i32::from(to) - i32::from(from);
    match shift {
        0 => Some(value),
        1..=38 => scale_up(value, shift.unsigned_abs()),
        39.. => (value == 0).then_some(0),
        -38..0 => divide_half_up(value, pow10(shift.unsigned_abs())),
        _ => Some(0),
    }
}

/// The double nearest to a decimal.
#[inline]
pub fn to_double(value: i128, scale: i8) -> f64 {
    // Both operands are exact doubles here, so the one rounding of the division gives the nearest.
    if value.unsigned_abs() < 1 << 53 && (0..=18).contains(&scale) {
        return value as i64 as f64 / pow10(scale.unsigned_abs().into()) as i64 as f64;
    }
    format!("{value}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN)
}

/// The number of digits in `value`; zero has one.
pub fn digits(value: i128) -> u8 {
    value.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_round_away_from_zero() {
        assert_eq!(rescale(125, 2, 1), Some(13));
        assert_eq!(rescale(-125, 2, 1), Some(-13));
        assert_eq!(rescale(124, 2, 1), Some(12));
        assert_eq!(rescale(pow10(38) - 1, 38, 0), Some(1));
        assert_eq!(rescale(pow10(37), 0, 2), None);
        assert_eq!(divide_half_up(1, 0), None);
    }
}

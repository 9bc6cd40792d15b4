//! Arithmetic on decimals.
//!
//! Where the result's type has room for every result, the kernel is a bare loop. Otherwise a row is
//! computed in 128 bits with checks, and in 256 only if that overflows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, i256};
use datafusion::common::{Result, internal_datafusion_err};

use super::operands::Operands;
use super::typing::exact_places;
use super::{Op, Overflow};
use crate::coercion::places;
use crate::decimal::{MAX_PRECISION, divide_half_up, fits, pow10, scale_up};
use crate::udf::Call;

/// Every number of this many digits is an `i64`.
const DIGITS_OF_I64: u8 = 18;

/// The powers of ten that one operation applies to its operands and takes off its result.
#[derive(Clone, Copy)]
struct Shifts {
    left: u32,
    right: u32,
    result: u32,
}

impl Shifts {
    fn new(op: Op, left: u8, right: u8, result: u8) -> Self {
        let (left, right, result) = (u32::from(left), u32::from(right), u32::from(result));
        let common = left.max(right);
        match op {
            Op::Multiply => Self { left: 0, right: 0, result: left + right - result },
            Op::Divide => Self { left: result + right - left, right: 0, result: 0 },
            Op::Div => Self { left: common - left, right: common - right, result: 0 },
            _ => Self { left: common - left, right: common - right, result: common - result },
        }
    }
}

pub(super) fn evaluate(op: Op, overflow: Overflow, call: &Call) -> Result<ArrayRef> {
    let (lefts, rights) = (call.column::<Decimal128Array>(0)?, call.column::<Decimal128Array>(1)?);
    let places_of =
        |of: &DataType| places(of).ok_or_else(|| internal_datafusion_err!("{of} is not a decimal"));
    let (left, right) = (places_of(lefts.array().data_type())?, places_of(rights.array().data_type())?);
    let (whole, scale) = places_of(call.return_type())?;
    let shifts = Shifts::new(op, left.1, right.1, scale);
    if let Some(result) = unchecked(op, &Operands::of(call)?, left, right, shifts) {
        return Ok(Arc::new(result.with_data_type(call.return_type().clone())));
    }
    let compute =
        |left, right| in_128_bits(op, left, right, shifts).or_else(|| in_256_bits(op, left, right, shifts));
    let divides = !matches!(op, Op::Add | Op::Subtract | Op::Multiply);
    let pair = |row| Some((lefts.get(row)?, rights.get(row).filter(|right| !divides || *right != 0)?));
    if op == Op::Div {
        return call.primitive::<Int64Type>(|row| {
            let (left, right) = pair(row)?;
            let quotient = compute(left, right).and_then(|quotient| quotient.try_into().ok());
            quotient.or_else(|| overflow.of(call, format_args!("The result of {op}")))
        });
    }
    call.primitive::<Decimal128Type>(|row| {
        let (left, right) = pair(row)?;
        compute(left, right).filter(|result| fits(*result, whole + scale))
    })
}

/// The result of an operation that needs no rounding and cannot overflow, if this is one.
fn unchecked(
    op: Op,
    operands: &Operands<Decimal128Type>,
    left: (u8, u8),
    right: (u8, u8),
    shifts: Shifts,
) -> Option<Decimal128Array> {
    let (whole, scale) = exact_places(op, left, right);
    let has_room = whole + scale <= MAX_PRECISION;
    let short_product = |left: i128, right: i128| i128::from(left as i64) * i128::from(right as i64);
    match op {
        Op::Add | Op::Subtract if has_room => {
            let (lefts, rights) =
                (shifted(operands.left, shifts.left), shifted(operands.right, shifts.right));
            let aligned = Operands::<Decimal128Type> {
                left: lefts.as_deref().unwrap_or(operands.left),
                right: rights.as_deref().unwrap_or(operands.right),
                nulls: operands.nulls.clone(),
            };
            Some(if op == Op::Add {
                aligned.map(i128::wrapping_add)
            } else {
                aligned.map(i128::wrapping_sub)
            })
        }
        Op::Multiply if (left.0 + left.1).max(right.0 + right.1) <= DIGITS_OF_I64 => {
            Some(operands.map(short_product))
        }
        Op::Multiply if has_room => Some(operands.map(i128::wrapping_mul)),
        // Wide types mostly hold short values, and the product of two of those has under 38 digits.
        Op::Multiply if shifts.result == 0 => operands.try_map(|left, right| {
            (short_product(left, right), (left != (left as i64).into()) | (right != (right as i64).into()))
        }),
        _ => None,
    }
}

fn shifted(values: &[i128], shift: u32) -> Option<Vec<i128>> {
    let factor = pow10(shift);
    (shift > 0).then(|| values.iter().map(|value| value.wrapping_mul(factor)).collect())
}

#[inline(always)]
fn in_128_bits(op: Op, left: i128, right: i128, shifts: Shifts) -> Option<i128> {
    if shifts.left.max(shifts.result) > MAX_PRECISION.into() {
        return None;
    }
    let (left, right) = (scale_up(left, shifts.left)?, scale_up(right, shifts.right)?);
    let exact = match op {
        Op::Add => left.checked_add(right)?,
        Op::Subtract => left.checked_sub(right)?,
        Op::Multiply => left.checked_mul(right)?,
        Op::Divide => divide_half_up(left, right)?,
        Op::Div => left.checked_div(right)?,
        Op::Pmod if right > 0 => left.checked_rem_euclid(right)?,
        Op::Mod | Op::Pmod => left.checked_rem(right)?,
    };
    if shifts.result == 0 { Some(exact) } else { divide_half_up(exact, pow10(shifts.result)) }
}

#[cold]
fn in_256_bits(op: Op, left: i128, right: i128, shifts: Shifts) -> Option<i128> {
    let power = |exponent| i256::from_i128(10).checked_pow(exponent);
    let left = i256::from_i128(left).checked_mul(power(shifts.left)?)?;
    let right = i256::from_i128(right).checked_mul(power(shifts.right)?)?;
    let exact = match op {
        Op::Add => left.checked_add(right)?,
        Op::Subtract => left.checked_sub(right)?,
        Op::Multiply => left.checked_mul(right)?,
        Op::Divide => wide_divide_half_up(left, right)?,
        Op::Div => left.checked_div(right)?,
        Op::Pmod if right.is_positive() => left.checked_rem(right)?.checked_add(right)?.checked_rem(right)?,
        Op::Mod | Op::Pmod => left.checked_rem(right)?,
    };
    wide_divide_half_up(exact, power(shifts.result)?)?.to_i128()
}

fn wide_divide_half_up(dividend: i256, divisor: i256) -> Option<i256> {
    let (quotient, remainder) =
        (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?.wrapping_abs());
    if remainder < divisor.wrapping_abs().wrapping_sub(remainder) {
        return Some(quotient);
    }
    quotient.checked_add(if dividend.is_negative() == divisor.is_negative() {
        i256::ONE
    } else {
        i256::MINUS_ONE
    })
}

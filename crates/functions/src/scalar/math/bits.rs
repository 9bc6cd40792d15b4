//! Integers as bits, and as digits in other bases.

use arrow::datatypes::Int8Type;

use crate::scalar::prelude::*;
use crate::udf::Kernel;

pub fn functions() -> Vec<Function> {
    let shift = |name, description, kernel: Kernel| {
        Function::new(name, description).takes(&[Integral, Int], Computed(shifted_type), kernel)
    };
    vec![
        shift("shiftleft", "An integer's bits moved left.", |call| {
            shift_bits(call, i32::wrapping_shl, i64::wrapping_shl)
        }),
        shift("shiftright", "An integer's bits moved right, keeping its sign.", |call| {
            shift_bits(call, i32::wrapping_shr, i64::wrapping_shr)
        }),
        shift("shiftrightunsigned", "An integer's bits moved right, with zeros coming in.", |call| {
            shift_bits(
                call,
                |x, by| (x as u32).wrapping_shr(by) as i32,
                |x, by| (x as u64).wrapping_shr(by) as i64,
            )
        }),
        Function::new("bit_count", "How many of an integer's 64 bits are set.")
            .takes(&[Long], Int32, |call| {
                let values = call.longs(0)?;
                call.primitive::<Int32Type>(|row| Some(values.get(row)?.count_ones() as i32))
            })
            .takes(&[Bool], Int32, |call| call.cast(&call.array(0)?, &Int32)),
        Function::new("bit_get", "The bit at a position, counted from 0 at the right.")
            .alias("getbit")
            .takes(&[Long, Int], DataType::Int8, bit_get),
        Function::new("bin", "An integer in binary digits.").takes(&[Long], Utf8View, |call| {
            let values = call.longs(0)?;
            call.text(&mut |row, out| values.get(row).map(|value| push_radix(out, value as u64, 2)))
        }),
        Function::new(
            "conv",
            "A 64-bit number from one base to another; signed if the new base is negative.",
        )
        .takes(&[Text, Int, Int], Utf8View, conv),
    ]
}

fn shifted_type(arguments: &Arguments) -> Result<DataType> {
    Ok(if arguments.data_type(0)? == &Int64 { Int64 } else { Int32 })
}

fn shift_bits(call: &Call, narrow: fn(i32, u32) -> i32, wide: fn(i64, u32) -> i64) -> Result<ArrayRef> {
    let (values, distances) = (call.cast(&call.array(0)?, call.return_type())?, call.ints(1)?);
    let distance = |row| distances.get(row).filter(|_| values.is_valid(row)).map(|distance| distance as u32);
    match values.as_primitive_opt::<Int64Type>() {
        Some(values) => call.primitive::<Int64Type>(|row| Some(wide(values.value(row), distance(row)?))),
        None => {
            let values = values.as_primitive::<Int32Type>();
            call.primitive::<Int32Type>(|row| Some(narrow(values.value(row), distance(row)?)))
        }
    }
}

fn bit_get(call: &Call) -> Result<ArrayRef> {
    let (values, positions) = (call.longs(0)?, call.ints(1)?);
    call.primitive::<Int8Type>(|row| match (values.get(row)?, positions.get(row)?) {
        (value, position @ 0..64) => Some((value >> position & 1) as i8),
        (_, position) => call.fail(format_args!("there is no bit {position}; use 0 to 63")),
    })
}

/// Appends the digits of `value` in a base from 2 to 36.
pub fn push_radix(out: &mut String, mut value: u64, radix: u32) {
    let (mut digits, mut count) = (['0'; 64], 0);
    for digit in &mut digits {
        *digit = char::from_digit((value % u64::from(radix)) as u32, radix).unwrap_or('0');
        (value, count) = (value / u64::from(radix), count + 1);
        if value == 0 {
            break;
        }
    }
    out.extend(digits.iter().take(count).rev().map(char::to_ascii_uppercase));
}

fn conv(call: &Call) -> Result<ArrayRef> {
    let (texts, from, to) = (call.texts(0)?, call.ints(1)?, call.ints(2)?);
    call.text(&mut |row, out| {
        let (text, from, to) =
            (texts.get(row)?.trim_matches(' '), u32::try_from(from.get(row)?).ok()?, to.get(row)?);
        if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.unsigned_abs()) {
            return None;
        }
        let (negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
        // Reading stops at the first character that is not a digit, and too many digits saturate.
        let digits = digits.chars().map_while(|digit| digit.to_digit(from));
        let value =
            digits.fold(0u64, |value, digit| value.saturating_mul(from.into()).saturating_add(digit.into()));
        let sign_bit = (value as i64) < 0;
        let value = match (to < 0, negative) {
            (true, _) => (value as i64).unsigned_abs(),
            (false, true) if sign_bit => u64::MAX,
            (false, true) => value.wrapping_neg(),
            (false, false) => value,
        };
        out.extend((to < 0 && (negative || sign_bit)).then_some('-'));
        push_radix(out, value, to.unsigned_abs());
        Some(())
    })
}

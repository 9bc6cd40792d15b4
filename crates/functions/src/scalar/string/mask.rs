//! Hiding letters and digits.

use std::ops::Range;

use ring::digest::{SHA256, digest};

use super::{LOWER_HEX, at_least_zero, char_count, push_hex};
use crate::scalar::prelude::*;
use crate::udf::Kernel;

pub fn functions() -> Vec<Function> {
    let with_masks = |function: Function| {
        function.optional(Text, "X").optional(Text, "x").optional(Text, "n").optional(Text, ScalarValue::Null)
    };
    // Hive masks each digit of an integer with a 1.
    let partial = |name, description, text: Kernel, integer: Kernel| {
        with_masks(Function::new(name, description).takes(&[Text], Utf8View, text).optional(Int, 4))
            .takes(&[Integral], Like(0), integer)
            .optional(Int, 4)
    };
    vec![
        with_masks(
            Function::new(
                "mask",
                "Replaces capitals, small letters, digits and other characters: by X, x and n.",
            )
            .takes(&[Text], Utf8View, |call| mask(call, Part::All)),
        )
        .takes(&[Integral], Like(0), |call| mask_integer(call, Part::All)),
        partial(
            "mask_first_n",
            "Masks the first characters.",
            |call| mask(call, Part::First),
            |call| mask_integer(call, Part::First),
        ),
        partial(
            "mask_last_n",
            "Masks the last characters.",
            |call| mask(call, Part::Last),
            |call| mask_integer(call, Part::Last),
        ),
        partial(
            "mask_show_first_n",
            "Masks all but the first characters.",
            |call| mask(call, Part::AfterFirst),
            |call| mask_integer(call, Part::AfterFirst),
        ),
        partial(
            "mask_show_last_n",
            "Masks all but the last characters.",
            |call| mask(call, Part::BeforeLast),
            |call| mask_integer(call, Part::BeforeLast),
        ),
        Function::new("mask_hash", "The SHA-256 of a string, in hexadecimal; NULL for other types.").takes(
            &[Any],
            Utf8View,
            mask_hash,
        ),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    All,
    First,
    Last,
    AfterFirst,
    BeforeLast,
}

impl Part {
    fn hidden(self, length: usize, count: i32) -> Range<usize> {
        let count = at_least_zero(count).min(length);
        match self {
            Self::All => 0..length,
            Self::First => 0..count,
            Self::Last => length - count..length,
            Self::AfterFirst => count..length,
            Self::BeforeLast => 0..length - count,
        }
    }

    fn counts(self, call: &Call) -> Result<impl Fn(usize) -> Option<i32>> {
        let counts = (self != Self::All).then(|| call.ints(1)).transpose()?;
        Ok(move |row| counts.map_or(Some(0), |counts| counts.get(row)))
    }
}

fn mask(call: &Call, part: Part) -> Result<ArrayRef> {
    let (texts, counts, first) = (call.texts(0)?, part.counts(call)?, call.arity() - 4);
    let masks = [call.texts(first)?, call.texts(first + 1)?, call.texts(first + 2)?, call.texts(first + 3)?];
    call.text(&mut |row, out| {
        let text = texts.get(row)?;
        let hidden = part.hidden(char_count(text), counts(row)?);
        // Spark keeps a class of characters whose mask is NULL, and Hive one whose mask is -1.
        let [upper, lower, digit, other] = masks
            .map(|masks| masks.get(row).filter(|mask| *mask != "-1").and_then(|mask| mask.chars().next()));
        out.extend(text.chars().enumerate().map(|(index, character)| {
            let mask = match character {
                _ if !hidden.contains(&index) => None,
                _ if character.is_uppercase() => upper,
                _ if character.is_lowercase() => lower,
                _ if character.is_numeric() => digit,
                _ => other,
            };
            mask.unwrap_or(character)
        }));
        Some(())
    })
}

fn mask_integer(call: &Call, part: Part) -> Result<ArrayRef> {
    let (values, counts) = (call.cast(&call.array(0)?, &Int64)?, part.counts(call)?);
    let values = values.as_primitive::<Int64Type>();
    let masked = call.primitive::<Int64Type>(|row| {
        let value = values.is_valid(row).then(|| values.value(row))?;
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(value.unsigned_abs());
        let hidden = part.hidden(digits.len(), counts(row)?);
        digits.bytes().enumerate().try_fold(0i64, |masked, (index, digit)| {
            let digit = if hidden.contains(&index) { 1 } else { i64::from(digit - b'0') };
            masked.checked_mul(10)?.checked_add(if value < 0 { -digit } else { digit })
        })
    })?;
    call.cast(&masked, call.return_type())
}

fn mask_hash(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0).ok();
    call.text(&mut |row, out| {
        texts?.get(row).map(|text| push_hex(out, digest(&SHA256, text.as_bytes()).as_ref(), LOWER_HEX))
    })
}

//! Measuring strings, and finding one in another.

use super::{char_count, split_at_char};
use crate::scalar::prelude::*;

pub fn functions() -> Vec<Function> {
    let test =
        |name, description, kernel| Function::new(name, description).takes(&[Text, Text], Boolean, kernel);
    vec![
        Function::new("length", "The number of characters in a string, or of bytes in a binary value.")
            .alias("len")
            .alias("char_length")
            .alias("character_length")
            .takes(&[Text], Int32, |call| measure(call, char_count))
            .takes(&[Bytes], Int32, |call| measure_bytes(call, 1)),
        Function::new("octet_length", "The number of bytes in a string or binary value.")
            .takes(&[Text], Int32, |call| measure(call, str::len))
            .takes(&[Bytes], Int32, |call| measure_bytes(call, 1)),
        Function::new("bit_length", "The number of bits in a string or binary value.")
            .takes(&[Text], Int32, |call| measure(call, |text| text.len() * 8))
            .takes(&[Bytes], Int32, |call| measure_bytes(call, 8)),
        Function::new(
            "instr",
            "Where the second string occurs in the first, from a position, for the nth time.",
        )
        .takes(&[Text, Text], Int32, instr)
        .optional(Int, 1)
        .optional(Int, 1),
        Function::new(
            "locate",
            "Where the first string occurs in the second, from a position; 0 if nowhere.",
        )
        .alias("position")
        .takes(&[Text, Text], Int32, locate)
        .optional(Int, 1),
        Function::new("find_in_set", "The place of a string in a comma-separated list, or 0.").takes(
            &[Text, Text],
            Int32,
            find_in_set,
        ),
        Function::new("field", "The place of the first argument among the others, or 0.")
            .takes(&[Item, Item], Int32, field)
            .repeating(Item),
        test("startswith", "Whether the first string begins with the second.", |call| {
            holds(call, |text, part| text.starts_with(part))
        }),
        test("endswith", "Whether the first string ends with the second.", |call| {
            holds(call, |text, part| text.ends_with(part))
        }),
        test("contains", "Whether the first string contains the second.", |call| {
            holds(call, |text, part| text.contains(part))
        }),
    ]
}

/// The byte offsets at which `part` begins, overlapping occurrences included.
pub(super) fn occurrences<'a>(text: &'a str, part: &'a str) -> impl DoubleEndedIterator<Item = usize> + 'a {
    let (text, part) = (text.as_bytes(), part.as_bytes());
    memchr::memchr_iter(part.first().copied().unwrap_or_default(), text)
        .filter(move |offset| text.get(*offset..).is_some_and(|rest| rest.starts_with(part)))
}

fn measure(call: &Call, size: impl Fn(&str) -> usize) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.primitive::<Int32Type>(|row| size(texts.get(row)?).try_into().ok())
}

fn measure_bytes(call: &Call, per_byte: usize) -> Result<ArrayRef> {
    let values = call.bytes(0)?;
    call.primitive::<Int32Type>(|row| (values.get(row)?.len() * per_byte).try_into().ok())
}

fn holds(call: &Call, test: fn(&str, &str) -> bool) -> Result<ArrayRef> {
    let (texts, parts) = (call.texts(0)?, call.texts(1)?);
    call.boolean(|row| Some(test(texts.get(row)?, parts.get(row)?)))
}

/// The position of the occurrence after `skipped` others, searching backwards if `start` is negative.
fn position(text: &str, part: &str, start: i32, skipped: usize) -> i32 {
    let distance = start.unsigned_abs() as usize;
    let offset = match start {
        0 => None,
        _ if part.is_empty() => Some(0),
        1.. => {
            let (before, rest) = split_at_char(text, distance - 1);
            occurrences(rest, part).nth(skipped).map(|offset| before.len() + offset)
        }
        _ => char_count(text).checked_sub(distance).and_then(|last| {
            let last = split_at_char(text, last).0.len();
            occurrences(text, part).filter(|offset| *offset <= last).nth_back(skipped)
        }),
    };
    offset.and_then(|offset| text.get(..offset)).map_or(0, |before| char_count(before) as i32 + 1)
}

fn instr(call: &Call) -> Result<ArrayRef> {
    let (texts, parts, starts, numbers) = (call.texts(0)?, call.texts(1)?, call.ints(2)?, call.ints(3)?);
    call.primitive::<Int32Type>(|row| match numbers.get(row)? {
        number @ 1.. => {
            Some(position(texts.get(row)?, parts.get(row)?, starts.get(row)?, number as usize - 1))
        }
        _ => call.fail("occurrences are numbered from 1"),
    })
}

fn locate(call: &Call) -> Result<ArrayRef> {
    let (parts, texts, starts) = (call.texts(0)?, call.texts(1)?, call.ints(2)?);
    call.primitive::<Int32Type>(|row| match starts.get(row) {
        Some(start) => Some(position(texts.get(row)?, parts.get(row)?, start.max(0), 0)),
        None => Some(0),
    })
}

fn find_in_set(call: &Call) -> Result<ArrayRef> {
    let (wanted, sets) = (call.texts(0)?, call.texts(1)?);
    call.primitive::<Int32Type>(|row| {
        let wanted = wanted.get(row)?;
        Some(
            sets.get(row)?.split(',').position(|member| member == wanted).map_or(0, |index| index as i32 + 1),
        )
    })
}

fn field(call: &Call) -> Result<ArrayRef> {
    let wanted = call.any(0)?;
    let mut candidates = Vec::new();
    for index in 1..call.arity() {
        let candidate = call.any(index)?;
        candidates.push((
            candidate,
            arrow::array::make_comparator(wanted.array(), candidate.array(), Default::default())?,
        ));
    }
    call.primitive::<Int32Type>(|row| {
        let found = candidates.iter().position(|(candidate, compare)| {
            wanted
                .position(row)
                .zip(candidate.position(row))
                .is_some_and(|(left, right)| compare(left, right).is_eq())
        });
        Some(found.map_or(0, |index| index as i32 + 1))
    })
}

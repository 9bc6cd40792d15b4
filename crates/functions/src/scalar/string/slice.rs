//! Functions whose result is a part of their argument, and shares its memory.

use super::{at_least_zero, char_count, split_at_char};
use crate::scalar::prelude::*;

pub fn functions() -> Vec<Function> {
    let trimming = |name, description, spaces, characters| {
        Function::new(name, description).takes(&[Text], Utf8View, spaces).takes(
            &[Text, Text],
            Utf8View,
            characters,
        )
    };
    vec![
        Function::new("substr", "The part from a position (from the end if negative), up to a length.")
            .alias("substring")
            .alias("mid")
            .takes(&[Text, Int], Utf8View, substr)
            .optional(Int, i32::MAX)
            .takes(&[Bytes, Int], Binary, substr_bytes)
            .optional(Int, i32::MAX),
        Function::new("left", "The first characters of a string.").takes(&[Text, Int], Utf8View, left),
        Function::new("right", "The last characters of a string.").takes(&[Text, Int], Utf8View, right),
        trimming(
            "trim",
            "Removes spaces, or the characters of the first argument, from both ends.",
            |call| trim_spaces(call, Ends::Both),
            |call| trim_characters(call, 1, 0, Ends::Both),
        ),
        trimming(
            "ltrim",
            "Removes spaces, or the characters of the first argument, from the start.",
            |call| trim_spaces(call, Ends::Start),
            |call| trim_characters(call, 1, 0, Ends::Start),
        ),
        trimming(
            "rtrim",
            "Removes spaces, or the characters of the first argument, from the end.",
            |call| trim_spaces(call, Ends::End),
            |call| trim_characters(call, 1, 0, Ends::End),
        ),
        trimming(
            "btrim",
            "Removes spaces, or the characters of the second argument, from both ends.",
            |call| trim_spaces(call, Ends::Both),
            |call| trim_characters(call, 0, 1, Ends::Both),
        ),
        Function::new("substring_index", "What precedes the nth delimiter, or follows the nth from the end.")
            .takes(&[Text, Text, Int], Utf8View, substring_index),
        Function::new("split_part", "The nth part between delimiters, counted from the end if negative.")
            .takes(&[Text, Text, Int], Utf8View, split_part),
    ]
}

/// How many units `substr` skips and how many it keeps. A start before the beginning uses up length.
#[inline]
fn window(position: i32, length: i32, total: impl FnOnce() -> usize) -> (usize, usize) {
    let start = match position {
        0.. => i64::from(position.max(1)) - 1,
        _ => total() as i64 + i64::from(position),
    };
    (start.max(0) as usize, (i64::from(length) + start.min(0)).max(0) as usize)
}

#[inline]
pub(super) fn substring(text: &str, position: i32, length: i32) -> &str {
    let (skip, keep) = window(position, length, || char_count(text));
    split_at_char(split_at_char(text, skip).1, keep).0
}

pub(super) fn subsequence(bytes: &[u8], position: i32, length: i32) -> &[u8] {
    let (skip, keep) = window(position, length, || bytes.len());
    let rest = bytes.get(skip..).unwrap_or_default();
    rest.get(..keep).unwrap_or(rest)
}

fn substr(call: &Call) -> Result<ArrayRef> {
    let (positions, lengths) = (call.ints(1)?, call.ints(2)?);
    call.slices(call.texts(0)?, |row, text| Some(substring(text, positions.get(row)?, lengths.get(row)?)))
}

fn substr_bytes(call: &Call) -> Result<ArrayRef> {
    let (values, positions, lengths) = (call.bytes(0)?, call.ints(1)?, call.ints(2)?);
    call.binary(&mut |row, out| {
        out.extend_from_slice(subsequence(values.get(row)?, positions.get(row)?, lengths.get(row)?));
        Some(())
    })
}

fn left(call: &Call) -> Result<ArrayRef> {
    let lengths = call.ints(1)?;
    call.slices(call.texts(0)?, |row, text| Some(split_at_char(text, at_least_zero(lengths.get(row)?)).0))
}

fn right(call: &Call) -> Result<ArrayRef> {
    let lengths = call.ints(1)?;
    call.slices(call.texts(0)?, |row, text| {
        Some(split_at_char(text, char_count(text).saturating_sub(at_least_zero(lengths.get(row)?))).1)
    })
}

#[derive(Clone, Copy)]
enum Ends {
    Start,
    End,
    Both,
}

impl Ends {
    #[inline]
    fn trim(self, text: &str, unwanted: impl Fn(char) -> bool) -> &str {
        match self {
            Self::Start => text.trim_start_matches(unwanted),
            Self::End => text.trim_end_matches(unwanted),
            Self::Both => text.trim_matches(unwanted),
        }
    }
}

fn trim_spaces(call: &Call, ends: Ends) -> Result<ArrayRef> {
    call.slices(call.texts(0)?, |_, text| Some(ends.trim(text, |character| character == ' ')))
}

fn trim_characters(call: &Call, text: usize, characters: usize, ends: Ends) -> Result<ArrayRef> {
    let sets = call.texts(characters)?;
    call.slices(call.texts(text)?, |row, text| {
        let set = sets.get(row)?;
        Some(ends.trim(text, |character| set.contains(character)))
    })
}

fn substring_index(call: &Call) -> Result<ArrayRef> {
    let (delimiters, counts) = (call.texts(1)?, call.ints(2)?);
    call.slices(call.texts(0)?, |row, text| {
        let (delimiter, count) = (delimiters.get(row)?, counts.get(row)?);
        if count == 0 || delimiter.is_empty() {
            return Some("");
        }
        let mut found = super::search::occurrences(text, delimiter);
        let nth = count.unsigned_abs() as usize - 1;
        match count {
            1.. => text.get(..found.nth(nth).unwrap_or(text.len())),
            _ => text.get(found.nth_back(nth).map_or(0, |offset| offset + delimiter.len())..),
        }
    })
}

fn split_part(call: &Call) -> Result<ArrayRef> {
    let (delimiters, numbers) = (call.texts(1)?, call.ints(2)?);
    call.slices(call.texts(0)?, |row, text| {
        let (delimiter, number) = (delimiters.get(row)?, numbers.get(row)?);
        let Some(nth) = (number.unsigned_abs() as usize).checked_sub(1) else {
            return call.fail("parts are numbered from 1, or from -1 at the end");
        };
        let part = match (delimiter.as_bytes(), number) {
            ([], _) => (nth == 0).then_some(text),
            ([byte], 1..) => text.split(char::from(*byte)).nth(nth),
            (_, 1..) => text.split(delimiter).nth(nth),
            _ => text.split(delimiter).nth(text.matches(delimiter).count().wrapping_sub(nth)),
        };
        Some(part.unwrap_or(""))
    })
}

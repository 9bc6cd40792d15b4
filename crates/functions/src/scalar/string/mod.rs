//! Functions on strings. Positions and lengths count characters, from 1.

mod case;
mod choice;
mod compose;
mod encoding;
mod mask;
mod search;
mod similarity;
mod slice;

pub(super) use compose::append;
pub(super) use encoding::{LOWER_HEX, push_hex};

use crate::udf::Function;

pub fn functions() -> Vec<Function> {
    [
        case::functions(),
        compose::functions(),
        encoding::functions(),
        mask::functions(),
        search::functions(),
        similarity::functions(),
        slice::functions(),
    ]
    .concat()
}

#[inline]
fn char_count(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

/// Splits after `count` characters, or at the end if there are fewer.
#[inline]
pub(super) fn split_at_char(text: &str, count: usize) -> (&str, &str) {
    text.split_at(match text.as_bytes().get(..count) {
        None => text.len(),
        Some(head) if head.is_ascii() => count,
        Some(_) => text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset),
    })
}

/// A length or count from SQL, where a negative one means none.
#[inline]
fn at_least_zero(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0)
}

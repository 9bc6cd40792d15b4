//! Functions that take a Java regular expression.

mod margins;
mod pattern;
mod property;
mod replacement;
mod translate;

use std::ops::ControlFlow::{self, Break, Continue};

use pattern::Groups;
pub use pattern::JavaRegex;
use replacement::Piece;

use super::collection::{Lengths, checked_map, list_array};
use super::prelude::*;
use super::string::{append, split_at_char};
use crate::types::{list_of, map_of};
use crate::udf::{Cache, Compiled, Slices};

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("rlike", "Whether a regular expression matches anywhere in a string.")
            .alias("regexp")
            .alias("regexp_like")
            .takes(&[Text, Text], Boolean, rlike),
        Function::new("regexp_extract", "A group, by default 1, of the first match; empty if there is none.")
            .takes(&[Text, Text], Utf8View, extract)
            .optional(Int, 1),
        Function::new("regexp_extract_all", "A group, by default 1, of every match.")
            .takes(&[Text, Text], list_of(Utf8View), extract_all)
            .optional(Int, 1),
        Function::new(
            "regexp_replace",
            "A string with every match, from a position, replaced; $1 is a group.",
        )
        .takes(&[Text, Text, Text], Utf8View, replace)
        .optional(Int, 1),
        Function::new("regexp_count", "The number of matches.").takes(&[Text, Text], Int32, count),
        Function::new("regexp_instr", "The position of the first match, or 0.")
            .takes(&[Text, Text], Int32, position)
            .optional(Int, 0),
        Function::new("regexp_substr", "The first match, or NULL.").takes(
            &[Text, Text],
            Utf8View,
            first_match,
        ),
        Function::new(
            "split",
            "The parts between the matches of a regular expression, up to a number of parts.",
        )
        .takes(&[Text, Text], list_of(Utf8View), split)
        .optional(Int, -1),
        Function::new(
            "str_to_map",
            "A map from entries that one regular expression separates and another splits.",
        )
        .takes(&[Text], map_of(Utf8View, Utf8View), str_to_map)
        .optional(Text, ",")
        .optional(Text, ":"),
    ]
}

thread_local!(static PATTERNS: Cache<JavaRegex> = Cache::default());

fn patterns(call: &Call, index: usize) -> Result<Compiled<'_, JavaRegex>> {
    Ok(Compiled::new(call, call.texts(index)?, &PATTERNS, JavaRegex::compile))
}

fn proceed(outcome: Option<()>) -> ControlFlow<()> {
    outcome.map_or(Break(()), Continue)
}

fn rlike(call: &Call) -> Result<ArrayRef> {
    let (texts, mut patterns) = (call.texts(0)?, patterns(call, 1)?);
    call.boolean(|row| texts.get(row).and_then(|text| call.check(patterns.get(row)?.is_match(text))))
}

/// A group that took no part in the match is empty.
fn group<'a>(call: &Call, text: &'a str, groups: &Groups, number: i32) -> Option<&'a str> {
    match groups.get(number as usize) {
        Some(range) => text.get(range.clone().unwrap_or_default()),
        None => call.fail(format_args!(
            "there is no group {number}; the pattern has {}, and 0 is the whole match",
            groups.len() - 1
        )),
    }
}

fn extract(call: &Call) -> Result<ArrayRef> {
    let (mut patterns, numbers) = (patterns(call, 1)?, call.ints(2)?);
    call.slices(call.texts(0)?, |row, text| {
        let (number, mut found) = (numbers.get(row)?, Some(""));
        call.check(patterns.get(row)?.each_match(text, number != 0, |_, groups| {
            found = group(call, text, groups, number);
            Break(())
        }))?;
        found
    })
}

/// Arrays of parts of the first argument, which `cut` appends for each row.
fn lists_of_parts(
    call: &Call,
    cut: &mut dyn FnMut(usize, &str, &mut Slices) -> Option<()>,
) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let (mut lengths, mut parts) = (Lengths::new(call.rows()), Slices::new(texts, call.rows()));
    for row in 0..call.rows() {
        let present =
            texts.get(row).filter(|_| !call.has_failed()).and_then(|text| cut(row, text, &mut parts));
        lengths.end_row(parts.count(), present.is_some())?;
    }
    list_array(lengths.finish(), parts.finish())
}

fn extract_all(call: &Call) -> Result<ArrayRef> {
    let (mut patterns, numbers) = (patterns(call, 1)?, call.ints(2)?);
    lists_of_parts(call, &mut |row, text, parts| {
        let number = numbers.get(row)?;
        call.check(patterns.get(row)?.each_match(text, number != 0, |_, groups| {
            let part = group(call, text, groups, number).map(|part| parts.push(row, Some(part)));
            proceed(part.and(call.allow_elements(parts.count())))
        }))
    })
}

fn replace(call: &Call) -> Result<ArrayRef> {
    let (texts, mut patterns, replacements, starts) =
        (call.texts(0)?, patterns(call, 1)?, call.texts(2)?, call.ints(3)?);
    let (varies, mut parsed) = (!(call.texts(1)?.is_constant() && replacements.is_constant()), None);
    call.text(&mut |row, out| {
        let (text, pattern, replacement) = (texts.get(row)?, patterns.get(row)?, replacements.get(row)?);
        let Some(skipped) = usize::try_from(starts.get(row)?).ok().and_then(|start| start.checked_sub(1))
        else {
            return call.fail("positions are counted from 1");
        };
        if varies || parsed.is_none() {
            parsed = Some(replacement::parse(replacement, pattern));
        }
        let (before, text) = split_at_char(text, skipped);
        out.push_str(before);
        if skipped > 0 && text.is_empty() {
            return Some(());
        }
        // As in Java, a malformed replacement is an error only where it would be used.
        let Some(Ok(pieces)) = &parsed else {
            return if call.check(pattern.is_match(text))? {
                call.check(parsed.take()?).map(drop)
            } else {
                append(call, out, text)
            };
        };
        let mut copied = 0;
        call.check(pattern.each_match(text, pieces.len() > 1, |found, groups| {
            out.push_str(&text[copied..found.start]);
            copied = found.end;
            proceed(pieces.iter().try_for_each(|piece| match *piece {
                Piece::Text(literal) => append(call, out, literal),
                Piece::Group(number) => append(call, out, group(call, text, groups, number as i32)?),
            }))
        }))?;
        append(call, out, &text[copied..])
    })
}

fn count(call: &Call) -> Result<ArrayRef> {
    let (texts, mut patterns) = (call.texts(0)?, patterns(call, 1)?);
    call.primitive::<Int32Type>(|row| {
        let (text, mut count) = (texts.get(row)?, 0);
        call.check(patterns.get(row)?.each_match(text, false, |_, _| {
            count += 1;
            Continue(())
        }))?;
        Some(count)
    })
}

/// What precedes the first match, and the match.
fn first<'a>(call: &Call, pattern: &JavaRegex, text: &'a str) -> Option<(&'a str, &'a str)> {
    let mut first = None;
    call.check(pattern.each_match(text, false, |found, _| {
        first = Some((&text[..found.start], &text[found]));
        Break(())
    }))?;
    first
}

fn position(call: &Call) -> Result<ArrayRef> {
    let (texts, mut patterns, numbers) = (call.texts(0)?, patterns(call, 1)?, call.ints(2)?);
    call.primitive::<Int32Type>(|row| {
        let text = numbers.get(row).and(texts.get(row))?;
        Some(first(call, patterns.get(row)?, text).map_or(0, |(before, _)| before.chars().count() as i32 + 1))
    })
}

fn first_match(call: &Call) -> Result<ArrayRef> {
    let mut patterns = patterns(call, 1)?;
    call.slices(call.texts(0)?, |row, text| {
        Some(first(call, patterns.get(row)?, text)?.1).filter(|found| !found.is_empty())
    })
}

/// Java's `split`, keeping empty parts at the end. A `limit` above zero is the most parts.
fn each_part<'a>(
    call: &Call,
    (pattern, text): (&JavaRegex, &'a str),
    limit: i32,
    mut visit: impl FnMut(&'a str) -> Option<()>,
) -> Option<()> {
    let (mut start, mut parts) = (0, 1);
    call.check(pattern.each_match(text, false, |found, _| {
        if parts == limit {
            return Break(());
        }
        if found.end > 0 {
            proceed(visit(&text[start..found.start]))?;
            (start, parts) = (found.end, parts + 1);
        }
        Continue(())
    }))?;
    visit(&text[start..])
}

fn split(call: &Call) -> Result<ArrayRef> {
    let (sources, mut patterns, limits) = (call.texts(1)?, patterns(call, 1)?, call.ints(2)?);
    lists_of_parts(call, &mut |row, text, parts| {
        let mut limit = limits.get(row)?;
        // The empty pattern gives the characters, and no empty part after them.
        if sources.get(row)?.is_empty() {
            let characters = text.chars().count().max(1) as i32;
            limit = if limit > 0 { limit.min(characters) } else { characters };
        }
        each_part(call, (patterns.get(row)?, text), limit, |part| {
            parts.push(row, Some(part));
            call.allow_elements(parts.count())
        })
    })
}

fn str_to_map(call: &Call) -> Result<ArrayRef> {
    let (texts, mut between, mut within) = (call.texts(0)?, patterns(call, 1)?, patterns(call, 2)?);
    let (mut keys, mut values) = (Slices::new(texts, call.rows()), Slices::new(texts, call.rows()));
    let (mut lengths, mut entries) = (Lengths::new(call.rows()), Vec::new());
    for row in 0..call.rows() {
        let mut read = || {
            let (text, between, within) = (texts.get(row)?, between.get(row)?, within.get(row)?);
            // Both may be the same compiled pattern, which serves one search at a time.
            entries.clear();
            each_part(call, (between, text), -1, |entry| {
                call.allow_elements(keys.count() + entries.len()).map(|()| entries.push(entry))
            })?;
            entries.iter().try_for_each(|entry| {
                let (mut key, mut value) = (None, None);
                each_part(call, (within, entry), 2, |part| {
                    *(if key.is_none() { &mut key } else { &mut value }) = Some(part);
                    Some(())
                })?;
                keys.push(row, key);
                values.push(row, value);
                Some(())
            })
        };
        let present = read().is_some();
        lengths.end_row(keys.count(), present)?;
    }
    checked_map(lengths.finish(), keys.finish(), values.finish())
}

//! Building strings from others: joining, padding, repeating and replacing.

use arrow::array::{ListArray, StringViewArray};
use arrow::compute::interleave;

use super::search::occurrences;
use super::slice::{subsequence, substring};
use super::{at_least_zero, char_count, split_at_char};
use crate::scalar::collection;
use crate::scalar::prelude::*;
use crate::udf::{Column, Texts};

pub fn functions() -> Vec<Function> {
    let padding = |name, description, text, bytes| {
        Function::new(name, description)
            .takes(&[Text, Int], Utf8View, text)
            .optional(Text, " ")
            .takes(&[Bytes, Int], Binary, bytes)
            .optional(Bytes, "\0")
    };
    vec![
        Function::new("concat", "Strings, binary values or arrays joined end to end; NULL if any is NULL.")
            .takes(&[], Utf8View, concat)
            .repeating(Text)
            .takes(&[], Binary, concat_bytes)
            .repeating(Bytes)
            .takes(&[Items], Like(0), collection::concat)
            .repeating(Items),
        Function::new("concat_ws", "Strings and arrays of strings joined by a separator, leaving out NULLs.")
            .takes(&[Text], Utf8View, concat_ws)
            .repeating(TextOrList),
        padding(
            "lpad",
            "A string cut or filled on the left to a length.",
            |call| pad(call, Side::Left),
            |call| pad_bytes(call, Side::Left),
        ),
        padding(
            "rpad",
            "A string cut or filled on the right to a length.",
            |call| pad(call, Side::Right),
            |call| pad_bytes(call, Side::Right),
        ),
        Function::new("repeat", "A string repeated a number of times.").takes(&[Text, Int], Utf8View, repeat),
        Function::new("space", "A number of spaces.").takes(&[Int], Utf8View, space),
        Function::new("reverse", "The characters of a string or the elements of an array, last first.")
            .takes(&[Text], Utf8View, reverse)
            .takes(&[Bytes], Binary, reverse_bytes)
            .takes(&[List], Like(0), collection::reverse),
        Function::new(
            "replace",
            "A string with each occurrence of the second replaced by the third, or removed.",
        )
        .takes(&[Text, Text], Utf8View, replace)
        .optional(Text, ""),
        Function::new(
            "translate",
            "Replaces each character of the second string by its counterpart in the third.",
        )
        .takes(&[Text, Text, Text], Utf8View, translate),
        Function::new("overlay", "A string with a stretch, from a position, replaced by another string.")
            .takes(&[Text, Text, Int], Utf8View, overlay)
            .optional(Int, -1)
            .takes(&[Bytes, Bytes, Int], Binary, overlay_bytes)
            .optional(Int, -1),
        Function::new("elt", "The nth of the arguments that follow n.")
            .takes(&[Int, Text], Utf8View, elt)
            .repeating(Text)
            .takes(&[Int, Bytes], Binary, elt)
            .repeating(Bytes),
        Function::new("quote", "A string in single quotes, with a backslash before each of its own.").takes(
            &[Text],
            Utf8View,
            quote,
        ),
    ]
}

/// Appends to a result that may grow without limit.
#[inline]
pub(in crate::scalar) fn append(call: &Call, out: &mut String, text: &str) -> Option<()> {
    call.allow_bytes(out.len() + text.len())?;
    out.push_str(text);
    Some(())
}

fn concat(call: &Call) -> Result<ArrayRef> {
    let parts = (0..call.arity()).map(|index| call.texts(index)).collect::<Result<Vec<_>>>()?;
    call.text(&mut |row, out| parts.iter().try_for_each(|part| append(call, out, part.get(row)?)))
}

fn concat_bytes(call: &Call) -> Result<ArrayRef> {
    let parts = (0..call.arity()).map(|index| call.bytes(index)).collect::<Result<Vec<_>>>()?;
    call.binary(&mut |row, out| {
        parts.iter().try_for_each(|part| {
            out.extend_from_slice(part.get(row)?);
            call.allow_bytes(out.len())
        })
    })
}

fn concat_ws(call: &Call) -> Result<ArrayRef> {
    enum Part<'a> {
        One(Texts<'a>),
        Many(Column<'a, &'a ListArray>, &'a StringViewArray),
    }
    let part = |index| match call.data_type(index)? {
        Utf8View => call.texts(index).map(Part::One),
        _ => call.lists(index).map(|lists| Part::Many(lists, lists.array().values().as_string_view())),
    };
    let (separators, parts) = (call.texts(0)?, (1..call.arity()).map(part).collect::<Result<Vec<_>>>()?);
    call.text(&mut |row, out| {
        let (separator, mut lead) = (separators.get(row)?, "");
        let mut push = |text| {
            out.push_str(std::mem::replace(&mut lead, separator));
            append(call, out, text)
        };
        parts.iter().try_for_each(|part| match part {
            Part::One(texts) => texts.get(row).map_or(Some(()), &mut push),
            Part::Many(lists, texts) => {
                let present = lists.range(row).unwrap_or_default().filter(|index| texts.is_valid(*index));
                present.map(|index| texts.value(index)).try_for_each(&mut push)
            }
        })
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
}

fn pad(call: &Call, side: Side) -> Result<ArrayRef> {
    let (texts, lengths, fillers) = (call.texts(0)?, call.ints(1)?, call.texts(2)?);
    call.text(&mut |row, out| {
        let (length, filler) = (at_least_zero(lengths.get(row)?), fillers.get(row)?);
        let text = split_at_char(texts.get(row)?, length).0;
        let missing = if filler.is_empty() { 0 } else { length - char_count(text) };
        call.allow_bytes(missing)?;
        out.push_str(if side == Side::Right { text } else { "" });
        out.extend(filler.chars().cycle().take(missing));
        append(call, out, if side == Side::Left { text } else { "" })
    })
}

fn pad_bytes(call: &Call, side: Side) -> Result<ArrayRef> {
    let (values, lengths, fillers) = (call.bytes(0)?, call.ints(1)?, call.bytes(2)?);
    call.binary(&mut |row, out| {
        let (length, filler) = (lengths.get(row)?, fillers.get(row)?);
        let value = subsequence(values.get(row)?, 1, length);
        call.allow_bytes(at_least_zero(length))?;
        out.extend(filler.iter().cycle().take(at_least_zero(length) - value.len()));
        out.extend_from_slice(value);
        if side == Side::Right {
            out.rotate_right(value.len());
        }
        Some(())
    })
}

fn push_repeated(call: &Call, out: &mut String, text: &str, times: i32) -> Option<()> {
    let length = text.len().saturating_mul(at_least_zero(times));
    call.allow_bytes(length)?;
    out.push_str(if length > 0 { text } else { "" });
    while out.len() < length {
        out.extend_from_within(..out.len().min(length - out.len()));
    }
    Some(())
}

fn repeat(call: &Call) -> Result<ArrayRef> {
    let (texts, times) = (call.texts(0)?, call.ints(1)?);
    call.text(&mut |row, out| push_repeated(call, out, texts.get(row)?, times.get(row)?))
}

fn space(call: &Call) -> Result<ArrayRef> {
    let times = call.ints(0)?;
    call.text(&mut |row, out| push_repeated(call, out, " ", times.get(row)?))
}

fn reverse(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.text(&mut |row, out| texts.get(row).map(|text| out.extend(text.chars().rev())))
}

fn reverse_bytes(call: &Call) -> Result<ArrayRef> {
    let values = call.bytes(0)?;
    call.binary(&mut |row, out| values.get(row).map(|bytes| out.extend(bytes.iter().rev())))
}

fn replace(call: &Call) -> Result<ArrayRef> {
    let (texts, searches, replacements) = (call.texts(0)?, call.texts(1)?, call.texts(2)?);
    call.text(&mut |row, out| {
        let (text, search, replacement) = (texts.get(row)?, searches.get(row)?, replacements.get(row)?);
        let mut copied = 0;
        for offset in occurrences(text, search) {
            if offset >= copied && !search.is_empty() {
                out.push_str(text.get(copied..offset)?);
                append(call, out, replacement)?;
                copied = offset + search.len();
            }
        }
        append(call, out, text.get(copied..)?)
    })
}

/// What `translate` turns each character into; `None` removes it.
struct Translation<'a> {
    from_and_to: (&'a str, &'a str),
    ascii: [Option<char>; 128],
    others: Vec<(char, Option<char>)>,
}

impl<'a> Translation<'a> {
    fn new(from: &'a str, to: &'a str) -> Self {
        let mut others: Vec<_> =
            from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))).collect();
        // The sort is stable, so the first mention of a character is the one that stays.
        others.sort_by_key(|(from, _)| *from);
        others.dedup_by_key(|(from, _)| *from);
        let ascii = std::array::from_fn(|code| Self::look_up(&others, char::from(code as u8)));
        Self { from_and_to: (from, to), ascii, others }
    }

    fn look_up(pairs: &[(char, Option<char>)], character: char) -> Option<char> {
        pairs
            .binary_search_by_key(&character, |(from, _)| *from)
            .map_or(Some(character), |index| pairs[index].1)
    }

    fn apply(&self, character: char) -> Option<char> {
        self.ascii.get(character as usize).copied().unwrap_or_else(|| Self::look_up(&self.others, character))
    }
}

fn translate(call: &Call) -> Result<ArrayRef> {
    let (texts, from, to) = (call.texts(0)?, call.texts(1)?, call.texts(2)?);
    let mut translation = Translation::new("", "");
    call.text(&mut |row, out| {
        let (from, to) = (from.get(row)?, to.get(row)?);
        if translation.from_and_to != (from, to) {
            translation = Translation::new(from, to);
        }
        out.extend(texts.get(row)?.chars().filter_map(|character| translation.apply(character)));
        Some(())
    })
}

fn overlay(call: &Call) -> Result<ArrayRef> {
    let (texts, inserts, positions, lengths) = (call.texts(0)?, call.texts(1)?, call.ints(2)?, call.ints(3)?);
    call.text(&mut |row, out| {
        let (text, insert, position) = (texts.get(row)?, inserts.get(row)?, positions.get(row)?);
        let length =
            lengths.get(row).map(|length| if length < 0 { char_count(insert) as i32 } else { length })?;
        out.extend([substring(text, 1, position.saturating_sub(1)), insert]);
        append(call, out, substring(text, position.saturating_add(length), i32::MAX))
    })
}

fn overlay_bytes(call: &Call) -> Result<ArrayRef> {
    let (values, inserts, positions, lengths) =
        (call.bytes(0)?, call.bytes(1)?, call.ints(2)?, call.ints(3)?);
    call.binary(&mut |row, out| {
        let (value, insert, position) = (values.get(row)?, inserts.get(row)?, positions.get(row)?);
        let length = lengths.get(row).map(|length| if length < 0 { insert.len() as i32 } else { length })?;
        out.extend_from_slice(subsequence(value, 1, position.saturating_sub(1)));
        out.extend_from_slice(insert);
        out.extend_from_slice(subsequence(value, position.saturating_add(length), i32::MAX));
        call.allow_bytes(out.len())
    })
}

fn elt(call: &Call) -> Result<ArrayRef> {
    let numbers = call.ints(0)?;
    let mut choices = vec![arrow::array::new_null_array(call.return_type(), call.rows())];
    for index in 1..call.arity() {
        choices.push(call.array(index)?);
    }
    let choice =
        |row| numbers.get(row).map(at_least_zero).filter(|number| *number < choices.len()).unwrap_or(0);
    let picks: Vec<_> = (0..call.rows()).map(|row| (choice(row), row)).collect();
    Ok(interleave(&choices.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?)
}

fn quote(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.text(&mut |row, out| {
        out.push('\'');
        for character in texts.get(row)?.chars() {
            out.extend((character == '\'').then_some('\\'));
            out.push(character);
        }
        append(call, out, "'")
    })
}

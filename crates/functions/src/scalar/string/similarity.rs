//! Functions that treat a string as words or as a code: sound, edit distance, check digits, sentences.

use arrow::array::{ListBuilder, StringViewBuilder};

use crate::scalar::prelude::*;
use crate::types::list_of;

/// The most pairs of characters that `levenshtein` compares for one row, about a second's work.
const MAX_COMPARISONS: usize = 1 << 30;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("soundex", "The Soundex code of a name.").takes(&[Text], Utf8View, soundex),
        Function::new("levenshtein", "The edit distance between two strings; -1 if it exceeds a threshold.")
            .takes(&[Text, Text], Int32, levenshtein)
            .optional(Int, i32::MAX),
        Function::new("luhn_check", "Whether a string of digits passes the Luhn check.").takes(
            &[Text],
            Boolean,
            luhn_check,
        ),
        Function::new(
            "sentences",
            "The words of each sentence, by the same rules for every language and country.",
        )
        .takes(&[Text], list_of(list_of(Utf8View)), sentences)
        .optional(Text, "")
        .optional(Text, ""),
    ]
}

fn soundex(call: &Call) -> Result<ArrayRef> {
    /// For A to Z. A vowel (0) separates equal codes; H and W (a dash) do not.
    const CODES: &[u8; 26] = b"0123012-02245501262301-202";
    let code = |byte: u8| CODES.get(usize::from(byte.to_ascii_uppercase().wrapping_sub(b'A'))).copied();
    let texts = call.texts(0)?;
    call.text(&mut |row, out| {
        let text = texts.get(row)?;
        let Some(first) = text.bytes().next().filter(u8::is_ascii_alphabetic) else {
            out.push_str(text);
            return Some(());
        };
        out.push(char::from(first.to_ascii_uppercase()));
        let mut previous = code(first)?;
        for code in text.bytes().skip(1).map(|byte| code(byte).unwrap_or(b'0')).filter(|code| *code != b'-') {
            if code != b'0' && code != previous && out.len() < 4 {
                out.push(char::from(code));
            }
            previous = code;
        }
        out.extend(std::iter::repeat_n('0', 4 - out.len()));
        Some(())
    })
}

fn levenshtein(call: &Call) -> Result<ArrayRef> {
    let (lefts, rights, thresholds) = (call.texts(0)?, call.texts(1)?, call.ints(2)?);
    call.primitive::<Int32Type>(|row| {
        let (left, right, threshold) = (lefts.get(row)?, rights.get(row)?, thresholds.get(row)?);
        if left.len().saturating_mul(right.len()) > MAX_COMPARISONS {
            return call.fail("the strings are too long to compare");
        }
        Some(
            i32::try_from(strsim::levenshtein(left, right))
                .ok()
                .filter(|edits| *edits <= threshold)
                .unwrap_or(-1),
        )
    })
}

fn luhn_check(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.boolean(|row| {
        let text = texts.get(row)?;
        let sum = text.chars().rev().enumerate().try_fold(0, |sum, (index, digit)| {
            let weighted = digit.to_digit(10)? << (index % 2);
            Some((sum + weighted / 10 + weighted) % 10)
        });
        Some(!text.is_empty() && sum == Some(0))
    })
}

fn sentences(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let mut lists = ListBuilder::new(ListBuilder::new(StringViewBuilder::new()));
    for row in 0..call.rows() {
        let text = texts.get(row);
        let mut rest = text.unwrap_or_default();
        while !rest.is_empty() {
            let sentence;
            (sentence, rest) = rest.split_at(sentence_length(rest));
            lists.values().append_value(words(sentence).map(Some));
        }
        lists.append(text.is_some());
    }
    call.cast(&(Arc::new(lists.finish()) as ArrayRef), call.return_type())
}

/// A sentence ends at `!` or `?`, or at a full stop that a space and no small letter or digit follow.
fn sentence_length(text: &str) -> usize {
    let ends = |character| matches!(character, '.' | '!' | '?' | '。' | '！' | '？');
    for (offset, mark) in text.match_indices(ends) {
        let after = text[offset + mark.len()..].trim_start_matches(['"', '\'', ')', ']']);
        let next = after.trim_start();
        let goes_on =
            next.len() == after.len() || next.starts_with(|c: char| c.is_lowercase() || c.is_numeric());
        if !after.starts_with(ends) && (mark != "." || !goes_on) {
            return text.len() - next.len();
        }
    }
    text.len()
}

/// Runs of letters and digits, which one hyphen, apostrophe or the like may join.
fn words(sentence: &str) -> impl Iterator<Item = &str> {
    let mut rest = sentence;
    std::iter::from_fn(move || {
        rest = &rest[rest.find(char::is_alphanumeric)?..];
        let mut previous = ' ';
        let end = rest.char_indices().find(|&(offset, character)| {
            let next = rest[offset + character.len_utf8()..].chars().next().unwrap_or(' ');
            let letters = previous.is_alphabetic() && next.is_alphabetic() && "-_'’.".contains(character);
            let digits = previous.is_numeric() && next.is_numeric() && ".,'".contains(character);
            previous = character;
            !(character.is_alphanumeric() || letters || digits)
        });
        let word;
        (word, rest) = rest.split_at(end.map_or(rest.len(), |(offset, _)| offset));
        Some(word)
    })
}

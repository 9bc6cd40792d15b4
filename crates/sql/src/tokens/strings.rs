//! The escapes of a string literal.

/// The value of a literal whose text between its `quote`s is `raw`.
pub(super) fn unescape(raw: &str, quote: char) -> String {
    let mut value = String::with_capacity(raw.len());
    let mut rest = raw;
    while let Some(at) = rest.find(['\\', quote]) {
        value.push_str(&rest[..at]);
        let escape = &rest[at + 1..];
        // A doubled quote reads like a quote after a backslash.
        let (character, length) = numeric_escape(escape).unwrap_or_else(|| letter_escape(escape));
        value.push(character);
        rest = &escape[length..];
    }
    value + rest
}

fn letter_escape(escape: &str) -> (char, usize) {
    match escape.chars().next() {
        Some('0') => ('\0', 1),
        Some('b') => ('\u{8}', 1),
        Some('n') => ('\n', 1),
        Some('r') => ('\r', 1),
        Some('t') => ('\t', 1),
        Some('Z') => ('\u{1a}', 1),
        // The backslash stays, for LIKE to see.
        Some('%' | '_') | None => ('\\', 0),
        Some(other) => (other, other.len_utf8()),
    }
}

/// `\001`, `\u4e2d`, a surrogate pair of those, or `\U0001F41D`.
fn numeric_escape(escape: &str) -> Option<(char, usize)> {
    let number = |range, radix| {
        let digits = escape.get(range).filter(|digits: &&str| !digits.starts_with('+'))?;
        u32::from_str_radix(digits, radix).ok()
    };
    let (code, length) = match escape.as_bytes().first()? {
        b'0' | b'1' => (number(0..3, 8)?, 3),
        b'U' => (number(1..9, 16)?, 9),
        b'u' => match (number(1..5, 16)?, escape.get(5..7), number(7..11, 16)) {
            (high @ 0xD800..0xDC00, Some("\\u"), Some(low @ 0xDC00..0xE000)) => {
                (0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00), 11)
            }
            (code, ..) => (code, 5),
        },
        _ => return None,
    };
    Some((char::from_u32(code).unwrap_or('?'), length))
}

#[cfg(test)]
mod tests {
    use super::unescape;

    #[test]
    fn escapes_are_decoded_as_in_hive() {
        for (raw, value) in [
            (r"a\tb\\n\q\文", "a\tb\\nq文"),
            (r"\001\101\0\201", "\u{1}A\u{0}201"),
            (r"\u4e2d\ud83d\udc1d\U0001F41D\u12", "中🐝🐝u12"),
            (r"\%\_", r"\%\_"),
            (r#"it''s \' """#, "it's ' \"\""),
        ] {
            assert_eq!(unescape(raw, '\''), value);
        }
    }
}

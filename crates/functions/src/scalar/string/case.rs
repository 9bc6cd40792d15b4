//! Upper and lower case.

use crate::scalar::prelude::*;

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("upper", "A string in upper case.")
            .alias("ucase")
            .takes(&[Text], Utf8View, |call| convert(call, str::make_ascii_uppercase, str::to_uppercase)),
        Function::new("lower", "A string in lower case.")
            .alias("lcase")
            .takes(&[Text], Utf8View, |call| convert(call, str::make_ascii_lowercase, str::to_lowercase)),
        Function::new("initcap", "A string in lower case, with a capital at the start and after each space.")
            .takes(&[Text], Utf8View, initcap),
    ]
}

fn convert(call: &Call, ascii: fn(&mut str), unicode: fn(&str) -> String) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.text(&mut |row, out| {
        let text = texts.get(row)?;
        if text.is_ascii() || text.chars().all(|character| character.is_ascii() || is_caseless(character)) {
            out.push_str(text);
            ascii(out);
        } else {
            *out = unicode(text);
        }
        Some(())
    })
}

/// Chinese and Japanese text needs no look-up in Unicode's case tables.
fn is_caseless(character: char) -> bool {
    matches!(character, '\u{3000}'..='\u{9fff}')
}

fn initcap(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    call.text(&mut |row, out| {
        let mut starts_word = true;
        for character in texts.get(row)?.chars() {
            match (character.is_ascii(), starts_word) {
                (true, true) => out.push(character.to_ascii_uppercase()),
                (true, false) => out.push(character.to_ascii_lowercase()),
                (false, true) => {
                    // A letter whose capital is two letters, such as ß, keeps the second in lower case.
                    let mut capitals = character.to_uppercase();
                    out.extend(capitals.next());
                    out.extend(capitals.flat_map(char::to_lowercase));
                }
                (false, false) => out.extend(character.to_lowercase()),
            }
            starts_word = character == ' ';
        }
        Some(())
    })
}

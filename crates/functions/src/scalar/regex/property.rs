//! Java's names for `\p{..}`.

const ASCII_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl",
    "XDigit", "Space",
];

/// The Unicode blocks in common use; the `regex` crate knows scripts but not blocks.
const BLOCKS: [(&str, &str); 12] = [
    ("basiclatin", r"\x00-\x7F"),
    ("latin1supplement", r"\x{80}-\x{FF}"),
    ("combiningdiacriticalmarks", r"\x{300}-\x{36F}"),
    ("greek", r"\x{370}-\x{3FF}"),
    ("cyrillic", r"\x{400}-\x{4FF}"),
    ("arabic", r"\x{600}-\x{6FF}"),
    ("cjksymbolsandpunctuation", r"\x{3000}-\x{303F}"),
    ("hiragana", r"\x{3040}-\x{309F}"),
    ("katakana", r"\x{30A0}-\x{30FF}"),
    ("cjkunifiedideographs", r"\x{4E00}-\x{9FFF}"),
    ("hangulsyllables", r"\x{AC00}-\x{D7AF}"),
    ("emoticons", r"\x{1F600}-\x{1F64F}"),
];

/// What to put between brackets for a property. An unknown name is left for the crate to refuse.
pub fn members(name: &str) -> String {
    if ASCII_CLASSES.contains(&name) {
        return format!("[:{}:]", name.to_ascii_lowercase());
    }
    let block = ["In", "blk=", "block="].iter().find_map(|prefix| name.strip_prefix(prefix));
    let block = block.map(|block| block.replace([' ', '_', '-'], "").to_ascii_lowercase());
    if let Some((_, range)) = BLOCKS.iter().find(|(known, _)| block.as_deref() == Some(known)) {
        return (*range).to_owned();
    }
    match name.strip_prefix("Is").or(name.strip_prefix("java")).unwrap_or(name) {
        "LetterOrDigit" | "LD" => r"\p{L}\p{Nd}".to_owned(),
        "Alnum" => r"\p{Alphabetic}\p{Nd}".to_owned(),
        "Digit" => r"\p{Nd}".to_owned(),
        // Surrogates come only in pairs, which make one character.
        "Cs" => r"a&&b".to_owned(),
        other => format!(r"\p{{{}}}", other.replace(['}', ']', '\\'], "")),
    }
}

//! The replacement text of `regexp_replace`: `$1` and `${name}` are groups, and a backslash escapes.

use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::JavaRegex;

pub enum Piece<'a> {
    Text(&'a str),
    Group(usize),
}

pub fn parse<'a>(mut rest: &'a str, regex: &JavaRegex) -> Result<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    while let Some(special) = rest.find(['\\', '$']) {
        pieces.push(Piece::Text(&rest[..special]));
        let after = &rest[special + 1..];
        let (piece, length) = if rest[special..].starts_with('$') {
            let (group, length) = group(after, regex).ok_or_else(|| {
                exec_datafusion_err!(
                    r"a $ in the replacement names no group of the pattern; write \\$ for a dollar sign"
                )
            })?;
            (Piece::Group(group), length)
        } else if let Some(escaped) = after.chars().next() {
            (Piece::Text(&after[..escaped.len_utf8()]), escaped.len_utf8())
        } else {
            return exec_err!(r"the replacement ends in a backslash; write \\\\ for one");
        };
        pieces.push(piece);
        rest = &after[length..];
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

/// The group that `text` starts by naming, and the length of the name.
fn group(text: &str, regex: &JavaRegex) -> Option<(usize, usize)> {
    if let Some(named) = text.strip_prefix('{') {
        let (name, _) = named.split_once('}')?;
        return Some((regex.group_named(name)?, name.len() + 2));
    }
    // A further digit belongs to the number only if there is such a group.
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let numbers = (1..=digits).map_while(|length| Some((text[..length].parse().ok()?, length)));
    numbers.take_while(|(group, _)| *group <= regex.group_count()).last()
}

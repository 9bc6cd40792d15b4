//! `${name}` in the text of a statement.

use std::borrow::Cow;

use crate::error::{Result, SqlError};

/// Hive's `hive.variable.substitute.depth`.
const MAX_ROUNDS: usize = 40;
/// Variables that each name the next one twice double the text in every round.
const MAX_GROWTH: usize = 16 << 20;

/// Replaces each `${name}` with `lookup(name)`, inside quotes too, until none is left.
///
/// The name keeps a prefix such as `hivevar:`. As in Hive, a value may use other variables, a
/// name may be built from them, and a name that `lookup` does not know stays as it is.
pub fn substitute(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<Cow<'_, str>> {
    let limit = text.len() + MAX_GROWTH;
    let mut text = Cow::Borrowed(text);
    for _ in 0..MAX_ROUNDS {
        match substitute_once(&text, &lookup, limit)? {
            Some(replaced) => text = Cow::Owned(replaced),
            None => return Ok(text),
        }
    }
    Err(SqlError::EndlessSubstitution { limit: MAX_ROUNDS })
}

fn substitute_once(
    text: &str,
    lookup: &dyn Fn(&str) -> Option<String>,
    limit: usize,
) -> Result<Option<String>> {
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices("${") {
        let rest = &text[start + 2..];
        let (name, after) = rest.split_at(rest.find(['}', '$', ' ']).unwrap_or(rest.len()));
        if after.starts_with('}')
            && let Some(value) = lookup(name)
        {
            replaced.push_str(&text[copied..start]);
            replaced.push_str(&value);
            copied = start + name.len() + 3;
            if replaced.len() > limit {
                return Err(SqlError::SubstitutionTooLarge { limit });
            }
        }
    }
    Ok((copied > 0).then(|| replaced + &text[copied..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(name: &str) -> Option<String> {
        let value = match name {
            "hivevar:n" => "2",
            "day2" => "${hivevar:n}9",
            "loop" => "${loop}",
            "bomb" => "${bomb}${bomb}${bomb}${bomb} and some text to go with it",
            _ => return None,
        };
        Some(value.to_owned())
    }

    #[test]
    fn values_and_names_may_use_variables() {
        assert_eq!(substitute("'${day${hivevar:n}}' ${unset} ${", lookup).unwrap(), "'29' ${unset} ${");
    }

    #[test]
    fn runaway_variables_are_stopped() {
        assert!(matches!(substitute("${loop}", lookup), Err(SqlError::EndlessSubstitution { .. })));
        assert!(matches!(substitute("${bomb}", lookup), Err(SqlError::SubstitutionTooLarge { .. })));
    }
}

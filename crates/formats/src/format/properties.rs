//! Typed access to a table's SerDe and table properties.

use std::collections::HashMap;
use std::str::FromStr;

use crate::error::FormatError;

/// Names are compared without case, as Spark compares its options.
pub(super) struct Properties<'a>(HashMap<String, &'a str>);

impl<'a> Properties<'a> {
    pub fn new(properties: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(properties.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect())
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(&name.to_ascii_lowercase()).copied()
    }

    /// The value of the first of `names` that is set.
    pub fn first(&self, names: &[&str]) -> Option<&'a str> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, *value)))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, FormatError> {
        self.get(name)
            .map(|value| value.trim().parse().map_err(|_| self.refuse(name, "it must be a whole number")))
            .transpose()
    }

    /// A delimiter as Hive reads one: the number of a byte, or else the first character.
    pub fn byte(&self, names: &[&str]) -> Option<u8> {
        let value = self.first(names)?;
        value.parse::<i8>().ok().map(i8::cast_unsigned).or_else(|| Some(value.chars().next()? as u8))
    }

    /// A quote or escape character, where NUL or nothing means that there is none.
    pub fn ascii(&self, name: &str, default: u8) -> Result<Option<u8>, FormatError> {
        match self.get(name).map(str::as_bytes) {
            None => Ok(Some(default)),
            Some([] | [0]) => Ok(None),
            Some([first, ..]) if first.is_ascii() => Ok(Some(*first)),
            Some(_) => Err(self.refuse(name, "it must be an ASCII character")),
        }
    }

    /// Refuses `name` if it is set to anything but one of `values`.
    pub fn only(&self, name: &str, values: &[&str]) -> Result<(), FormatError> {
        match (self.get(name), values.first()) {
            (None, _) => Ok(()),
            (Some(value), _) if values.iter().any(|allowed| allowed.eq_ignore_ascii_case(value)) => Ok(()),
            (_, Some(usual)) => {
                Err(self.refuse(name, format!("only '{}' is supported", usual.escape_debug())))
            }
            (_, None) => Err(self.refuse(name, "it is not supported")),
        }
    }

    pub fn refuse(&self, name: &str, reason: impl Into<String>) -> FormatError {
        let value = self.get(name).unwrap_or_default().to_owned();
        FormatError::Property { name: name.to_owned(), value, reason: reason.into() }
    }
}

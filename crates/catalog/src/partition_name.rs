//! Partition names such as `day=2024-01-02/city=a%2Fb`, escaped as Hive escapes directory names.
//!
//! This is not URL encoding: `+`, spaces and characters outside ASCII stay as they are.

use std::fmt::Write;

/// The value that stands for NULL and for the empty string.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Joins keys and values into a name.
pub fn join<'a>(parts: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut name = String::new();
    for (key, value) in parts {
        if !name.is_empty() {
            name.push('/');
        }
        escape_into(key, &mut name);
        name.push('=');
        escape_into(if value.is_empty() { DEFAULT_PARTITION } else { value }, &mut name);
    }
    name
}

/// Splits one directory name into its key, in lower case, and its value.
pub fn split_segment(segment: &str) -> Option<(String, String)> {
    let (key, value) = segment.split_once('=')?;
    (!key.is_empty() && !value.is_empty()).then(|| (unescape(key).to_lowercase(), unescape(value)))
}

/// The values in a name, or `None` if it is not one.
pub fn values(name: &str) -> Option<Vec<String>> {
    name.split('/').map(|segment| Some(split_segment(segment)?.1)).collect()
}

fn escape_into(text: &str, out: &mut String) {
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            let _ = write!(out, "%{:02X}", u32::from(c));
        } else {
            out.push(c);
        }
    }
}

fn unescape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        let escape = after.split_at_checked(2).and_then(|(digits, tail)| {
            let code = u8::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
            Some((char::from(code), tail))
        });
        let (c, tail) = escape.unwrap_or(('%', after));
        out.push(c);
        rest = tail;
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_equal_hives_and_read_back() {
        for (value, name) in [
            ("a+b", "p=a+b"),
            ("a/b", "p=a%2Fb"),
            ("50%", "p=50%25"),
            ("2026-01-01 00:00", "p=2026-01-01 00%3A00"),
            ("k=v", "p=k%3Dv"),
            ("{x}\n", "p=%7Bx}%0A"),
            ("渡轮", "p=渡轮"),
        ] {
            assert_eq!(join([("p", value)]), name);
            assert_eq!(values(name).unwrap(), [value]);
        }
    }

    #[test]
    fn an_empty_value_is_the_default_partition() {
        assert_eq!(join([("a", "1"), ("b", "")]), "a=1/b=__HIVE_DEFAULT_PARTITION__");
    }

    #[test]
    fn a_stray_percent_sign_stays() {
        assert_eq!(values("p=5%/q=%zz%4/r=%渡%+1").unwrap(), ["5%", "%zz%4", "%渡%+1"]);
    }

    #[test]
    fn other_directories_are_not_names() {
        assert_eq!(values("p=1/HIVE_UNION_SUBDIR_1"), None);
        assert_eq!(values("p="), None);
    }
}

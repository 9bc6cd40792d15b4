//! Patterns for the names in listings. They ignore case.

use regex::{Regex, RegexBuilder};

#[derive(Debug)]
pub struct Pattern(Kind);

#[derive(Debug)]
enum Kind {
    Everything,
    /// What cannot be compiled matches nothing, as in Spark.
    AnyOf(Vec<Regex>),
}

impl Pattern {
    /// JDBC's form: `%` for any text, `_` for one character, and a backslash to escape them. As in Hive,
    /// `*` is any text too, and an absent or empty pattern matches everything.
    pub fn like(pattern: Option<&str>) -> Self {
        let Some(pattern) = pattern.filter(|pattern| !pattern.is_empty()) else {
            return Self(Kind::Everything);
        };
        let mut regex = String::new();
        let mut characters = pattern.chars();
        while let Some(c) = characters.next() {
            match c {
                '%' | '*' => regex.push_str(".*"),
                '_' => regex.push('.'),
                '\\' => regex.push_str(&regex::escape(&characters.next().unwrap_or(c).to_string())),
                _ => regex.push_str(&regex::escape(&c.to_string())),
            }
        }
        Self(Kind::AnyOf(compile(&regex).into_iter().collect()))
    }

    /// The form of SHOW .. LIKE: regular expressions between `|`, in which `*` is any text. So is `%`, as
    /// in Hive 4.
    pub(crate) fn show(pattern: Option<&str>) -> Self {
        let Some(pattern) = pattern else { return Self(Kind::Everything) };
        let alternatives = pattern.split('|').map(|part| part.trim().replace('%', "*").replace('*', ".*"));
        Self(Kind::AnyOf(alternatives.filter_map(|regex| compile(&regex)).collect()))
    }

    pub fn matches(&self, name: &str) -> bool {
        match &self.0 {
            Kind::Everything => true,
            Kind::AnyOf(regexes) => regexes.iter().any(|regex| regex.is_match(name)),
        }
    }
}

fn compile(regex: &str) -> Option<Regex> {
    RegexBuilder::new(&format!("^(?:{regex})$")).case_insensitive(true).build().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jdbc_patterns() {
        let matches = |pattern, name| Pattern::like(Some(pattern)).matches(name);
        assert!(matches("", "a") && matches("A_c%", "abc") && matches("a\\_c", "a_c") && matches("*", "a"));
        assert!(!matches("a\\_c", "abc") && !matches("a.c", "abc") && !matches("b", "abc"));
    }

    #[test]
    fn show_patterns() {
        let matches = |pattern, name| Pattern::show(Some(pattern)).matches(name);
        assert!(matches("x|A*", "abc") && matches("a.c", "abc") && matches("(|a%", "abc"));
        assert!(!matches("a_c", "abc") && !matches("b", "abc") && !matches("", "abc"));
    }
}

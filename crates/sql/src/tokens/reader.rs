//! Steps over tokens that go by spelling, since many of Hive's words are not sqlparser's keywords.

use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token};

use crate::types::{HiveType, MAX_TYPE_DEPTH, StructField};

pub(crate) type Parsed<T> = Result<T, ParserError>;

/// An error in sqlparser's form, for code that sqlparser calls.
pub(crate) fn error_at<T>(message: impl std::fmt::Display, location: Location) -> Parsed<T> {
    Err(ParserError::ParserError(format!("{message}{location}")))
}

/// Whether `token` is `word` without backticks, in any case.
pub(crate) fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

/// A `phrase` is words with spaces between them; each word may be alternatives, as in `"in|from"`.
pub(crate) trait Reader {
    fn location(&self) -> Location;
    fn sees(&self, phrase: &str) -> bool;
    fn sees_token(&self, token: &Token) -> bool;
    /// Moves past `phrase` if all of it comes next.
    fn accept(&mut self, phrase: &str) -> bool;
    fn require(&mut self, phrase: &str) -> Parsed<()>;
    /// The error for finding the next token where `expected` should be.
    fn unexpected<T>(&self, expected: &str) -> Parsed<T>;
    /// A name, in the case it was written in.
    fn word(&mut self, what: &str) -> Parsed<String>;
    /// A name, in lower case.
    fn name(&mut self, what: &str) -> Parsed<String>;
    fn optional_string(&mut self) -> Option<String>;
    fn string(&mut self) -> Parsed<String>;
    /// The string that follows `phrase`, if `phrase` comes next.
    fn string_after(&mut self, phrase: &str) -> Parsed<Option<String>>;
    fn integer(&mut self) -> Parsed<u32>;
    fn hive_type(&mut self) -> Parsed<HiveType>;
}

impl Reader for Parser<'_> {
    fn location(&self) -> Location {
        self.peek_token_ref().span.start
    }

    fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, words)| {
            let token = &self.peek_nth_token_ref(ahead).token;
            words.split('|').any(|word| is_word(token, word))
        })
    }

    fn sees_token(&self, token: &Token) -> bool {
        self.peek_token_ref().token == *token
    }

    fn accept(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            phrase.split(' ').for_each(|_| self.advance_token());
        }
        seen
    }

    fn require(&mut self, phrase: &str) -> Parsed<()> {
        for words in phrase.split(' ') {
            if !self.accept(words) {
                return self.unexpected(&words.replace('|', " or ").to_uppercase().replace(" OR ", " or "));
            }
        }
        Ok(())
    }

    fn unexpected<T>(&self, expected: &str) -> Parsed<T> {
        self.expected_ref(expected, self.peek_token_ref())
    }

    fn word(&mut self, what: &str) -> Parsed<String> {
        let word = match &self.peek_token_ref().token {
            Token::Word(word) if !word.value.is_empty() => word.value.clone(),
            _ => return self.unexpected(what),
        };
        self.advance_token();
        Ok(word)
    }

    fn name(&mut self, what: &str) -> Parsed<String> {
        Ok(self.word(what)?.to_lowercase())
    }

    fn optional_string(&mut self) -> Option<String> {
        let Token::SingleQuotedString(text) = &self.peek_token_ref().token else { return None };
        let text = text.clone();
        self.advance_token();
        Some(text)
    }

    fn string(&mut self) -> Parsed<String> {
        self.optional_string().map_or_else(|| self.unexpected("a quoted string"), Ok)
    }

    fn string_after(&mut self, phrase: &str) -> Parsed<Option<String>> {
        self.accept(phrase).then(|| self.string()).transpose()
    }

    fn integer(&mut self) -> Parsed<u32> {
        if let Token::Number(digits, _) = &self.peek_token_ref().token
            && let Ok(number) = digits.parse()
        {
            self.advance_token();
            return Ok(number);
        }
        self.unexpected("a whole number")
    }

    fn hive_type(&mut self) -> Parsed<HiveType> {
        nested_type(self, 0)
    }
}

fn nested_type(parser: &mut Parser, depth: usize) -> Parsed<HiveType> {
    let location = parser.location();
    if depth > MAX_TYPE_DEPTH {
        return error_at(format_args!("types nest at most {MAX_TYPE_DEPTH} deep"), location);
    }
    let inner = |parser: &mut Parser| nested_type(parser, depth + 1);
    let name = parser.name("a type")?;
    if !matches!(name.as_str(), "array" | "map" | "struct" | "uniontype") {
        return primitive_type(parser, &name, location);
    }
    if name == "struct" && parser.consume_token(&Token::Neq) {
        return Ok(HiveType::Struct(Vec::new()));
    }
    parser.expect_token(&Token::Lt)?;
    let nested = match name.as_str() {
        "array" => HiveType::Array(Box::new(inner(parser)?)),
        "map" => {
            let key = inner(parser)?;
            parser.expect_token(&Token::Comma)?;
            HiveType::Map(Box::new(key), Box::new(inner(parser)?))
        }
        "uniontype" => HiveType::Union(parser.parse_comma_separated(|parser| inner(parser))?),
        _ => HiveType::Struct(parser.parse_comma_separated(|parser| {
            let name = parser.word("a field name")?;
            let _optional = parser.consume_token(&Token::Colon);
            let data_type = inner(parser)?;
            // The metastore's type strings have no place for it, so Hive drops it too.
            parser.string_after("comment")?;
            Ok(StructField { name, data_type })
        })?),
    };
    parser.expect_token(&Token::Gt)?;
    Ok(nested)
}

fn primitive_type(parser: &mut Parser, name: &str, location: Location) -> Parsed<HiveType> {
    match name {
        "double" => _ = parser.accept("precision"),
        "timestamp" => _ = parser.accept("without time zone"),
        "interval" if parser.accept("year|month") => {
            parser.accept("to month");
            return Ok(HiveType::IntervalYearMonth);
        }
        "interval" => {
            parser.require("day|hour|minute|second")?;
            parser.accept("to hour|minute|second");
            return Ok(HiveType::IntervalDayTime);
        }
        _ => {}
    }
    let mut arguments = Vec::new();
    if parser.consume_token(&Token::LParen) {
        arguments = parser.parse_comma_separated(Reader::integer)?;
        parser.expect_token(&Token::RParen)?;
    }
    HiveType::primitive(name, &arguments).or_else(|reason| error_at(reason, location))
}

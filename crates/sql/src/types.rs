//! Hive's column types, and their spelling in the metastore.

use std::fmt;
use std::str::FromStr;

use crate::error::SqlError;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum HiveType {
    /// The type of a bare NULL.
    Void,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    Varchar(u32),
    Char(u32),
    Binary,
    Date,
    Timestamp,
    IntervalYearMonth,
    IntervalDayTime,
    Array(Box<HiveType>),
    Map(Box<HiveType>, Box<HiveType>),
    Struct(Vec<StructField>),
    Union(Vec<HiveType>),
}

/// A member of a STRUCT. Its name keeps the case it was declared in.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct StructField {
    pub name: String,
    pub data_type: HiveType,
}

const MAX_PRECISION: u32 = 38;
const MAX_VARCHAR_LENGTH: u32 = 65_535;
const MAX_CHAR_LENGTH: u32 = 255;
pub(crate) const MAX_TYPE_DEPTH: usize = 32;

impl HiveType {
    /// True for the types that hold other values.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_) | Self::Union(_))
    }

    /// The type with this lower-case name and the numbers that followed it in parentheses.
    pub(crate) fn primitive(name: &str, arguments: &[u32]) -> Result<Self, String> {
        Ok(match (name, arguments) {
            ("void", []) => Self::Void,
            ("boolean", []) => Self::Boolean,
            ("tinyint" | "byte", []) => Self::TinyInt,
            ("smallint" | "short", []) => Self::SmallInt,
            ("int" | "integer", []) => Self::Int,
            ("bigint" | "long", []) => Self::BigInt,
            ("float" | "real", []) => Self::Float,
            ("double", []) => Self::Double,
            ("decimal" | "dec" | "numeric", []) => Self::decimal(10, 0)?,
            ("decimal" | "dec" | "numeric", &[precision]) => Self::decimal(precision, 0)?,
            ("decimal" | "dec" | "numeric", &[precision, scale]) => Self::decimal(precision, scale)?,
            ("string", []) => Self::String,
            ("varchar", &[length @ 1..=MAX_VARCHAR_LENGTH]) => Self::Varchar(length),
            ("varchar", _) => return Err(format!("VARCHAR needs a length from 1 to {MAX_VARCHAR_LENGTH}")),
            ("char" | "character", &[length @ 1..=MAX_CHAR_LENGTH]) => Self::Char(length),
            ("char" | "character", _) => {
                return Err(format!("CHAR needs a length from 1 to {MAX_CHAR_LENGTH}"));
            }
            ("binary", []) => Self::Binary,
            ("date", []) => Self::Date,
            ("timestamp" | "timestamp_ntz" | "timestamp_ltz", []) => Self::Timestamp,
            ("interval_year_month", []) => Self::IntervalYearMonth,
            ("interval_day_time", []) => Self::IntervalDayTime,
            (_, []) => return Err(format!("there is no type {}", name.to_uppercase())),
            _ => {
                Self::primitive(name, &[])?;
                return Err(format!("too many numbers after {}", name.to_uppercase()));
            }
        })
    }

    fn decimal(precision: u32, scale: u32) -> Result<Self, String> {
        if !(1..=MAX_PRECISION).contains(&precision) {
            return Err(format!("the precision of a DECIMAL is from 1 to {MAX_PRECISION}, not {precision}"));
        }
        if scale > precision {
            return Err(format!("the scale of DECIMAL({precision},{scale}) exceeds its precision"));
        }
        Ok(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }
}

impl fmt::Display for HiveType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Boolean => f.write_str("boolean"),
            Self::TinyInt => f.write_str("tinyint"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Int => f.write_str("int"),
            Self::BigInt => f.write_str("bigint"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::String => f.write_str("string"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Binary => f.write_str("binary"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::IntervalYearMonth => f.write_str("interval_year_month"),
            Self::IntervalDayTime => f.write_str("interval_day_time"),
            Self::Array(element) => write!(f, "array<{element}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => write_members(f, "struct", fields),
            Self::Union(members) => write_members(f, "uniontype", members),
        }
    }
}

impl fmt::Display for StructField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() || self.name.contains([':', ',', '<', '>', '`', ' ']) {
            write!(f, "`{}`:{}", self.name.replace('`', "``"), self.data_type)
        } else {
            write!(f, "{}:{}", self.name, self.data_type)
        }
    }
}

fn write_members(f: &mut fmt::Formatter<'_>, name: &str, members: &[impl fmt::Display]) -> fmt::Result {
    write!(f, "{name}<")?;
    for (index, member) in members.iter().enumerate() {
        write!(f, "{}{member}", if index == 0 { "" } else { "," })?;
    }
    f.write_str(">")
}

/// Reads the metastore's spelling, where a member's name is whatever precedes its colon.
impl FromStr for HiveType {
    type Err = SqlError;

    fn from_str(text: &str) -> Result<Self, SqlError> {
        let mut reader = TypeReader { rest: text };
        let whole = reader.read(0).and_then(|parsed| match reader.rest.trim() {
            "" => Ok(parsed),
            rest => Err(format!("unexpected '{rest}'")),
        });
        whole.map_err(|reason| SqlError::InvalidType { text: text.to_owned(), reason })
    }
}

struct TypeReader<'a> {
    rest: &'a str,
}

impl<'a> TypeReader<'a> {
    fn read(&mut self, depth: usize) -> Result<HiveType, String> {
        if depth > MAX_TYPE_DEPTH {
            return Err(format!("types nest at most {MAX_TYPE_DEPTH} deep"));
        }
        let name = self.word().to_ascii_lowercase();
        let inner = |reader: &mut Self| reader.read(depth + 1);
        match name.as_str() {
            "" => Err("a type name is missing".to_owned()),
            "array" => match <[_; 1]>::try_from(self.list('<', '>', inner)?) {
                Ok([element]) => Ok(HiveType::Array(Box::new(element))),
                Err(_) => Err("ARRAY takes one type".to_owned()),
            },
            "map" => match <[_; 2]>::try_from(self.list('<', '>', inner)?) {
                Ok([key, value]) => Ok(HiveType::Map(Box::new(key), Box::new(value))),
                Err(_) => Err("MAP takes two types".to_owned()),
            },
            "uniontype" => self.list('<', '>', inner).map(HiveType::Union),
            "struct" => self
                .list('<', '>', |reader| {
                    Ok(StructField { name: reader.member_name()?, data_type: inner(reader)? })
                })
                .map(HiveType::Struct),
            _ if self.rest.trim_start().starts_with('(') => {
                let number =
                    |reader: &mut Self| reader.word().parse().map_err(|_| "expected a number".to_owned());
                HiveType::primitive(&name, &self.list('(', ')', number)?)
            }
            _ => HiveType::primitive(&name, &[]),
        }
    }

    fn list<T>(
        &mut self,
        open: char,
        close: char,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.accept(close) {
            if !items.is_empty() && !self.accept(',') {
                return Err(format!("expected ',' or '{close}'"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn member_name(&mut self) -> Result<String, String> {
        let mut name = String::new();
        if self.accept('`') {
            loop {
                let (part, rest) = self.rest.split_once('`').ok_or("a backtick is not closed")?;
                name.push_str(part);
                self.rest = rest.strip_prefix('`').unwrap_or(rest);
                if !rest.starts_with('`') {
                    break;
                }
                name.push('`');
            }
        } else {
            name.push_str(self.take_while(|c| !matches!(c, ':' | ',' | '<' | '>')).trim_end());
        }
        self.expect(':').map(|()| name)
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (taken, rest) = text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()));
        self.rest = rest;
        taken
    }

    fn accept(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        if self.accept(symbol) { Ok(()) } else { Err(format!("expected '{symbol}'")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metastore_spelling_round_trips() {
        for text in [
            "decimal(12,2)",
            "map<string,array<varchar(8)>>",
            "struct<Id:int,$ref:string,`a:``b`:struct<>>",
            "uniontype<int,char(3)>",
        ] {
            assert_eq!(text.parse::<HiveType>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn synonyms_and_spaces_are_normalised() {
        let parsed: HiveType = " MAP< Integer , NUMERIC >".parse().unwrap();
        assert_eq!(parsed.to_string(), "map<int,decimal(10,0)>");
    }

    #[test]
    fn malformed_types_are_refused() {
        let deep = "array<".repeat(10_000);
        for text in
            ["", "intt", "int(3)", "array<int", "map<int>", "decimal(39)", "decimal(2,3)", "varchar", &deep]
        {
            assert!(text.parse::<HiveType>().is_err(), "{text}");
        }
    }
}

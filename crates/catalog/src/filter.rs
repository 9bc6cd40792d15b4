//! Conditions on partition keys, limited to what a metastore can evaluate.

use std::cmp::Ordering;

use crate::{Column, DEFAULT_PARTITION};

/// A condition on partition keys, which are given by position.
///
/// There is no negation, so a comparison with NULL is simply false. A comparison whose value does not
/// suit the key's [`KeyKind`] keeps every partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PartitionFilter {
    Compare { key: usize, comparison: Comparison, value: KeyValue },
    In { key: usize, values: Vec<KeyValue> },
    IsNull { key: usize },
    And(Vec<PartitionFilter>),
    Or(Vec<PartitionFilter>),
}

impl PartitionFilter {
    /// Keeps every partition.
    pub const ALL: Self = Self::And(Vec::new());

    /// Whether the partition with these values is kept.
    pub fn keeps(&self, keys: &[Column], values: &[String]) -> bool {
        let compare = |key: usize, comparison: Comparison, wanted: &KeyValue| {
            let (Some(kind), Some(text)) = (keys.get(key).and_then(KeyKind::of), values.get(key)) else {
                return true;
            };
            kind != wanted.kind() || kind.parse(text).is_some_and(|value| comparison.holds(value.cmp(wanted)))
        };
        match self {
            Self::Compare { key, comparison, value } => compare(*key, *comparison, value),
            Self::In { key, values } => values.iter().any(|value| compare(*key, Comparison::Equal, value)),
            Self::IsNull { key } => {
                let kind = keys.get(*key).and_then(KeyKind::of);
                values.get(*key).zip(kind).is_none_or(|(text, kind)| kind.parse(text).is_none())
            }
            Self::And(all) => all.iter().all(|filter| filter.keeps(keys, values)),
            Self::Or(any) => any.iter().any(|filter| filter.keeps(keys, values)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::GreaterOrEqual => ordering.is_ge(),
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyValue {
    Text(String),
    Integer(i64),
    /// Days since 1970.
    Date(i32),
}

impl KeyValue {
    pub fn kind(&self) -> KeyKind {
        match self {
            Self::Text(_) => KeyKind::Text,
            Self::Integer(_) => KeyKind::Integer,
            Self::Date(_) => KeyKind::Date,
        }
    }
}

/// The types of key that a catalog can compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Text,
    Integer,
    Date,
}

impl KeyKind {
    pub fn of(key: &Column) -> Option<Self> {
        match key.data_type.split('(').next()? {
            "string" | "varchar" => Some(Self::Text),
            "tinyint" | "smallint" | "int" | "bigint" => Some(Self::Integer),
            "date" => Some(Self::Date),
            _ => None,
        }
    }

    /// Reads a partition value. The default partition, like text of another type, gives `None`.
    pub fn parse(self, text: &str) -> Option<KeyValue> {
        match self {
            _ if text == DEFAULT_PARTITION => None,
            Self::Text => Some(KeyValue::Text(text.to_owned())),
            Self::Integer => text.trim().parse().ok().map(KeyValue::Integer),
            Self::Date => {
                let days = text.trim().parse::<chrono::NaiveDate>().ok()?.to_epoch_days();
                Some(KeyValue::Date(days))
            }
        }
    }
}

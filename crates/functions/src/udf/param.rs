//! Parameter types, and the implicit casts that lead to each.

use std::fmt;

use arrow::datatypes::{DataType, Fields};

use crate::types::{DAY_TIME, TIMESTAMP, list_of, map_of, map_parts};

/// What a parameter accepts, and what the kernel then sees. Each also accepts an untyped NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Param {
    /// Any primitive value, as `Utf8View`.
    Text,
    /// A string or binary value, as `Binary`.
    Bytes,
    Bool,
    /// A number or string, as `Int32`.
    Int,
    /// A number or string, as `Int64`.
    Long,
    /// A number or string, as `Float64`.
    Double,
    /// An integer in its own width; other numbers and strings become `Int32`.
    Integral,
    /// A number in its own type; a string becomes `Float64`.
    Number,
    /// A date, timestamp or string, as `Date32`.
    Date,
    /// A date, timestamp or string, as a timestamp in microseconds.
    Timestamp,
    Interval,
    List,
    /// An array of primitive values, as an array of `Utf8View`.
    TextList,
    /// Either `Text` or `TextList`.
    TextOrList,
    Map,
    Struct,
    Any,
    /// A value, cast to the type `T` that all `Item`, `Items` and `Keyed` arguments have in common.
    Item,
    /// An array of `T`.
    Items,
    /// A map whose keys are `T`.
    Keyed,
}

impl Param {
    /// What this argument contributes to `T`.
    pub(super) fn item_type(self, given: &DataType) -> Option<&DataType> {
        match (self, given) {
            (Self::Item, _) => Some(given),
            (Self::Items, DataType::List(element)) => Some(element.data_type()),
            (Self::Keyed, _) => map_parts(given).map(|(key, _)| key),
            _ => None,
        }
    }

    /// The type that an argument is cast to, unless it is not accepted.
    pub fn target(self, given: &DataType, item: &DataType) -> Option<DataType> {
        use DataType as T;
        let numeric = given.is_numeric() || matches!(given, T::Null | T::Utf8View);
        let temporal = matches!(given, T::Null | T::Utf8View | T::Date32 | T::Timestamp(..));
        Some(match (self, given) {
            (Self::Text | Self::TextOrList, _) if !given.is_nested() => T::Utf8View,
            (Self::Bytes, T::Null | T::Utf8View | T::Binary) => T::Binary,
            (Self::Bool, T::Null | T::Boolean) => T::Boolean,
            (Self::Integral, _) if given.is_integer() => given.clone(),
            (Self::Number, _) if given.is_numeric() => given.clone(),
            (Self::Int | Self::Integral, _) if numeric => T::Int32,
            (Self::Long, _) if numeric => T::Int64,
            (Self::Double | Self::Number, _) if numeric => T::Float64,
            (Self::Date, _) if temporal => T::Date32,
            (Self::Timestamp, _) if temporal => TIMESTAMP,
            (Self::Interval, T::Interval(_) | T::Duration(_)) => given.clone(),
            (Self::Interval, T::Null) => DAY_TIME,
            (Self::List, T::List(_)) | (Self::Map, T::Map(..)) | (Self::Struct, T::Struct(_)) => {
                given.clone()
            }
            (Self::List, T::Null) => list_of(T::Null),
            (Self::TextList | Self::TextOrList, T::List(element)) if !element.data_type().is_nested() => {
                list_of(T::Utf8View)
            }
            (Self::TextList, T::Null) => list_of(T::Utf8View),
            (Self::Map, T::Null) => map_of(T::Null, T::Null),
            (Self::Struct, T::Null) => T::Struct(Fields::empty()),
            (Self::Any, _) => given.clone(),
            (Self::Item, _) => item.clone(),
            (Self::Items, T::Null | T::List(_)) => list_of(item.clone()),
            (Self::Keyed, T::Null) => map_of(item.clone(), T::Null),
            (Self::Keyed, _) => map_of(item.clone(), map_parts(given)?.1.clone()),
            _ => return None,
        })
    }

    /// Nothing for no cast, little for a widening, and most for a cast that may lose something.
    pub(super) fn distance(self, given: &DataType, target: &DataType) -> usize {
        match (self, given) {
            (_, DataType::Null) => 0,
            _ if given == target => 0,
            (Self::Int | Self::Long, _) if given.is_integer() => 1,
            (Self::Double, _) if given.is_numeric() => 1,
            (Self::Timestamp, DataType::Date32) | (Self::Date, DataType::Timestamp(..)) => 1,
            // Binary functions are for binary values: one string among them makes the call a string's.
            (Self::Bytes, _) => 1000,
            _ => 2,
        }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "STRING",
            Self::Bytes => "BINARY",
            Self::Bool => "BOOLEAN",
            Self::Int => "INT",
            Self::Long => "BIGINT",
            Self::Double => "DOUBLE",
            Self::Integral => "integer",
            Self::Number => "number",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
            Self::Interval => "INTERVAL",
            Self::List => "ARRAY",
            Self::TextList => "ARRAY<STRING>",
            Self::TextOrList => "STRING | ARRAY<STRING>",
            Self::Map => "MAP",
            Self::Struct => "STRUCT",
            Self::Any => "any",
            Self::Item => "T",
            Self::Items => "ARRAY<T>",
            Self::Keyed => "MAP<T, any>",
        })
    }
}

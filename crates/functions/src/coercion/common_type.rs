//! The one type that values of several types all become: in CASE, UNION, VALUES and arrays.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_datafusion_err};
use itertools::Itertools;

use crate::decimal::MAX_PRECISION;
use crate::types::{self, STRING, TIMESTAMP, integer_digits, list_of, map_of, map_parts, struct_of};

/// The narrowest canonical type that holds values of all these types, if there is one.
pub fn common_type(candidates: &[DataType]) -> Option<DataType> {
    let candidates = candidates.iter().map(types::canonical).collect_vec();
    // A string unites types that have nothing else in common, so it goes first.
    let first = if candidates.contains(&STRING) { STRING } else { DataType::Null };
    candidates.iter().try_fold(first, |common, next| wider(&common, next))
}

/// As [`common_type`], with an error that names `what` was to be united.
pub(crate) fn require_common_type(what: &str, candidates: &[DataType]) -> Result<DataType> {
    common_type(candidates).ok_or_else(|| {
        let names = candidates.iter().map(types::sql_name).unique().join(", ");
        plan_datafusion_err!("[DATATYPE_MISMATCH] {what} have no common type ({names}); add a CAST")
    })
}

fn wider(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8View, Boolean | Binary) | (Boolean | Binary, Utf8View) => return None,
        (Utf8View, other) | (other, Utf8View) if !other.is_nested() => STRING,
        (Date32, Timestamp(..)) | (Timestamp(..), Date32) => TIMESTAMP,
        (List(left), List(right)) => list_of(wider(left.data_type(), right.data_type())?),
        (Map(..), Map(..)) => {
            let (left, right) = (map_parts(left)?, map_parts(right)?);
            map_of(wider(left.0, right.0)?, wider(left.1, right.1)?)
        }
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let pairs = left.iter().zip(right);
            let fields =
                pairs.map(|(left, right)| Some((left.name(), wider(left.data_type(), right.data_type())?)));
            struct_of(fields.collect::<Option<Vec<_>>>()?)
        }
        _ if left.is_numeric() && right.is_numeric() => wider_number(left, right)?,
        _ => return None,
    })
}

fn wider_number(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (left, right) {
        (Float64, _) | (_, Float64) | (Float32, Decimal128(..)) | (Decimal128(..), Float32) => Float64,
        (Float32, _) | (_, Float32) => Float32,
        (Decimal128(..), _) | (_, Decimal128(..)) => {
            let ((left_whole, left_scale), (right_whole, right_scale)) = (places(left)?, places(right)?);
            // Where 38 digits do not hold both, those after the point give way.
            let whole = left_whole.max(right_whole);
            let scale = left_scale.max(right_scale).min(MAX_PRECISION - whole);
            Decimal128(whole + scale, scale as i8)
        }
        _ if left.primitive_width() < right.primitive_width() => right.clone(),
        _ => left.clone(),
    })
}

/// The digits before and after the point of an integer or decimal type.
pub(crate) fn places(data_type: &DataType) -> Option<(u8, u8)> {
    match *data_type {
        DataType::Decimal128(precision, scale) => {
            Some((precision.saturating_sub(scale.unsigned_abs()), scale.unsigned_abs()))
        }
        _ => Some((integer_digits(data_type)?, 0)),
    }
}

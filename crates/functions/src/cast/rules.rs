//! Which casts exist, and which of them Arrow performs exactly as Hive does.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};

use crate::types::{self, integer_digits};

/// Whether `CAST` takes a value of one type to the other.
pub fn is_castable(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let (from, to) = (types::canonical(from), types::canonical(to));
    match (&from, &to) {
        _ if from == to => true,
        (Null, _) | (_, Utf8View) => true,
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => is_castable(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| is_castable(from.data_type(), to.data_type()))
        }
        (Utf8View, _) => !to.is_nested() && !to.is_null(),
        (_, Binary) => from.is_integer(),
        (Timestamp(..), Date32) => true,
        _ => {
            let number_like = |of: &DataType| of.is_numeric() || matches!(of, Boolean | Timestamp(..));
            (number_like(&from) || from == Date32) && number_like(&to)
        }
    }
}

pub(super) fn check_castable(from: &DataType, to: &DataType) -> Result<()> {
    if is_castable(from, to) {
        return Ok(());
    }
    plan_err!("[DATATYPE_MISMATCH] Cannot cast {} to {}", types::sql_name(from), types::sql_name(to))
}

/// Whether Arrow's cast never fails and gives Hive's value. Such a cast stays a DataFusion `Cast`,
/// which pruning and statistics see through.
pub(super) fn is_lossless(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Null, _) => !to.is_nested(),
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Utf8 | Utf8View | BinaryView | LargeBinary, Binary) => true,
        (Float32, Float64) | (Date32, Timestamp(arrow::datatypes::TimeUnit::Microsecond, None)) => true,
        // Row numbers and counts, which DataFusion leaves unsigned.
        (UInt8 | UInt16 | UInt32 | UInt64, Int64) => true,
        (Boolean, _) => to.is_signed_integer(),
        (&Decimal128(precision, scale), &Decimal128(wider, finer)) => {
            finer >= scale && i16::from(wider) - i16::from(finer) >= i16::from(precision) - i16::from(scale)
        }
        // Arrow divides one double by another, which is exact only while both are.
        (&Decimal128(precision, _), Float64) => precision <= 15,
        (Int8 | Int16 | Int32 | Int64, _) => match *to {
            Int16 | Int32 | Int64 => from.primitive_width() <= to.primitive_width(),
            Float32 | Float64 | Utf8View => true,
            Decimal128(precision, scale) => integer_digits(from)
                .is_some_and(|digits| i16::from(precision) - i16::from(scale) >= digits.into()),
            _ => false,
        },
        _ => false,
    }
}

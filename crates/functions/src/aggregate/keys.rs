//! Several values as one byte string, for aggregates that compare or sort by more than one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, Int64Array, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, SortExpr, lit};
use twox_hash::XxHash3_64;

use crate::coercion::call;
use crate::udf::Param::Any;
use crate::udf::{Call, Function};

pub(crate) fn functions() -> Vec<Function> {
    vec![
        Function::new("distinct_key", "Bytes that are equal when all the values are; NULL if any is NULL.")
            .takes(&[Any], DataType::Binary, compute_distinct_key)
            .repeating(Any),
        Function::new(
            "sort_key",
            "Bytes that sort as the keys do, each given as: value, descending, nulls first.",
        )
        .takes(&[Any], DataType::Binary, compute_sort_key)
        .repeating(Any),
        Function::new("distinct_hash", "64 evenly spread bits of a value that `count` can tell from others.")
            .takes(&[Any], DataType::Int64, compute_distinct_hash),
    ]
}

pub(super) fn distinct_key(values: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    call("distinct_key", values, schema)
}

pub(super) fn distinct_hash(value: Expr, schema: &DFSchema) -> Result<Expr> {
    call("distinct_hash", vec![value], schema)
}

pub(super) fn sort_key(keys: Vec<SortExpr>, schema: &DFSchema) -> Result<Expr> {
    call(
        "sort_key",
        keys.into_iter().flat_map(|key| [key.expr, lit(!key.asc), lit(key.nulls_first)]).collect(),
        schema,
    )
}

/// The rows of `columns` in a form that compares as they do.
pub(super) fn encode(columns: &[ArrayRef], options: impl IntoIterator<Item = SortOptions>) -> Result<Rows> {
    let fields = columns
        .iter()
        .zip(options)
        .map(|(of, options)| SortField::new_with_options(of.data_type().clone(), options));
    let columns: Vec<_> = columns.iter().map(without_negative_zeros).collect::<Result<_>>()?;
    Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?)
}

fn without_negative_zeros(column: &ArrayRef) -> Result<ArrayRef> {
    if !column.data_type().is_nested() {
        return Ok(normalize_float_zero(column));
    }
    let data = column.to_data();
    let parts =
        data.child_data().iter().map(|part| Ok(without_negative_zeros(&make_array(part.clone()))?.to_data()));
    let parts = parts.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(parts).build()?))
}

fn compute_distinct_hash(call: &Call) -> Result<ArrayRef> {
    let (values, mut hashes) = (call.array(0)?, vec![0; call.rows()]);
    create_hashes([&values], &RandomState::with_seed(0), &mut hashes)?;
    // Those are meant for tables, and lie in a pattern for consecutive numbers.
    let spread = hashes.iter().map(|hash| XxHash3_64::oneshot(&hash.to_le_bytes()).cast_signed());
    Ok(Arc::new(Int64Array::new(spread.collect(), values.logical_nulls())))
}

fn compute_distinct_key(call: &Call) -> Result<ArrayRef> {
    let columns = (0..call.arity()).map(|index| call.array(index)).collect::<Result<Vec<_>>>()?;
    let nulls =
        columns.iter().fold(None, |nulls, of| NullBuffer::union(nulls.as_ref(), of.logical_nulls().as_ref()));
    let (offsets, bytes, _) =
        encode(&columns, std::iter::repeat(SortOptions::default()))?.try_into_binary()?.into_parts();
    Ok(Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?))
}

fn compute_sort_key(call: &Call) -> Result<ArrayRef> {
    let (mut columns, mut options) = (Vec::new(), Vec::new());
    for first in (0..call.arity()).step_by(3) {
        let flag = |offset| call.bools(first + offset).map(|flags| flags.constant() == Some(true));
        options.push(SortOptions::new(flag(1)?, flag(2)?));
        columns.push(call.array(first)?);
    }
    Ok(Arc::new(encode(&columns, options)?.try_into_binary()?))
}

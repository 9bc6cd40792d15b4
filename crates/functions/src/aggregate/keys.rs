//! Several values as one byte string, for aggregates that compare or sort by more than one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, SortExpr, lit};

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
    ]
}

pub(super) fn distinct_key(values: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    call("distinct_key", values, schema)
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
    let columns: Vec<_> = columns.iter().map(normalize_float_zero).collect();
    Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?)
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

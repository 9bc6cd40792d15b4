//! Functions on arrays, maps and structs.
//!
//! Most of them only decide which elements of their arguments make up the result (see [`gather`]), and
//! so work on any element type without touching the values.

mod array;
mod compare;
mod construct;
mod gather;
mod lambda;
mod map;
mod search;
mod sequence;
mod set;
mod sort;

pub(super) use array::{concat, reverse};
pub(super) use construct::struct_array;
pub(super) use gather::{Lengths, Shape, list_array, map_array};
pub use lambda::{LambdaFunction, functions as lambda_functions};
pub(super) use map::checked_map;

use super::prelude::*;
use crate::types::{map_parts, sql_name};

pub fn functions() -> Vec<Function> {
    [
        array::functions(),
        construct::functions(),
        map::functions(),
        search::functions(),
        sequence::functions(),
        set::functions(),
        sort::functions(),
    ]
    .concat()
}

/// Where the elements of one array or map are among those of the whole column.
pub(super) fn span(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn element_type(data_type: &DataType) -> Result<&DataType> {
    match data_type {
        DataType::List(element) => Ok(element.data_type()),
        DataType::Null => Ok(data_type),
        other => plan_err!("expected an ARRAY, not {}", sql_name(other)),
    }
}

fn key_and_value_types(data_type: &DataType) -> Result<(&DataType, &DataType)> {
    match map_parts(data_type) {
        Some(parts) => Ok(parts),
        None if data_type.is_null() => Ok((data_type, data_type)),
        None => plan_err!("expected a MAP, not {}", sql_name(data_type)),
    }
}

/// The type of the elements of the first argument.
fn first_element_type(arguments: &Arguments) -> Result<DataType> {
    element_type(arguments.data_type(0)?).cloned()
}

/// Whether each element is other than NULL; unlike `is_valid`, right for untyped NULLs too.
fn presence(values: &dyn Array) -> impl Fn(usize) -> bool + use<> {
    let nulls = values.logical_nulls();
    move |index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index))
}

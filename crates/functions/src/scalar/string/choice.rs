//! Oracle's `decode(value, search, result, ... [, default])`, which shares its name with Hive's decoder.

use arrow::array::{make_comparator, new_null_array};
use arrow::compute::interleave;
use datafusion::common::plan_datafusion_err;

use crate::coercion::common_type;
use crate::scalar::prelude::*;

/// The results are every second argument from the third, and the last.
fn is_result(index: usize, arity: usize) -> bool {
    index >= 2 && (index.is_multiple_of(2) || index == arity - 1)
}

pub fn result_type(arguments: &Arguments) -> Result<DataType> {
    let results =
        arguments.types.iter().enumerate().filter(|(index, _)| is_result(*index, arguments.types.len()));
    common_type(&results.map(|(_, data_type)| data_type.clone()).collect::<Vec<_>>())
        .ok_or_else(|| plan_datafusion_err!("the results have no type in common; cast them to one"))
}

pub fn choose(call: &Call) -> Result<ArrayRef> {
    let (value, arity) = (call.array(0)?, call.arity());
    let (mut tests, mut results) = (Vec::new(), Vec::new());
    for index in 1..arity {
        let argument = call.array(index)?;
        if is_result(index, arity) {
            results.push(call.cast(&argument, call.return_type())?);
            continue;
        }
        let types = [value.data_type().clone(), argument.data_type().clone()];
        // A string and a number compare by value.
        let common = match common_type(&types) {
            Some(Utf8View) if types.iter().any(DataType::is_numeric) => Float64,
            Some(common) => common,
            None => return exec_err!("argument {} cannot be compared with the first", index + 1),
        };
        let (left, right) = (call.cast(&value, &common)?, call.cast(&argument, &common)?);
        tests.push(make_comparator(&left, &right, Default::default())?);
    }
    results.push(new_null_array(call.return_type(), call.rows()));
    let choice = |row| tests.iter().position(|compare| compare(row, row).is_eq()).unwrap_or(tests.len());
    let picks: Vec<_> = (0..call.rows()).map(|row| (choice(row), row)).collect();
    Ok(interleave(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?)
}

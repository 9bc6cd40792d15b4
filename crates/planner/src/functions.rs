//! The functions that plans need and SQL cannot name.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Int32Array, ListArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::max;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::cast::as_list_array;
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// Lets a session run the plans of [`plan_query`](crate::plan_query). Executors need it too.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let functions =
        [ScalarUDF::from(Positions::default()), ScalarUDF::from(OnlyRow::default()), Fence::default().into()];
    builder.scalar_functions().get_or_insert_default().extend(functions.map(Arc::new));
    builder
}

/// `[0, 1, ..]`, as long as `list`.
pub(crate) fn positions(list: Expr) -> Expr {
    ScalarUDF::from(Positions::default()).call(vec![list])
}

/// `value`, or an error if `count`, a BIGINT, says that a scalar subquery had more rows than one.
pub(crate) fn only_row(count: Expr, value: Expr) -> Expr {
    ScalarUDF::from(OnlyRow::default()).call(vec![count, value])
}

/// `value`, but no condition on it is moved below the projection that computes it.
pub fn fence(value: Expr) -> Expr {
    ScalarUDF::from(Fence::default()).call(vec![value])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Positions(Signature);

impl Default for Positions {
    fn default() -> Self {
        Self(Signature::any(1, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Positions {
    fn name(&self) -> &str {
        "$positions"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(DataType::Int32, true))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [lists] = take_function_args(self.name(), call.args)?;
        let lists = lists.into_array(call.number_rows)?;
        let lists = as_list_array(&lists)?;
        let values = Int32Array::from(
            lists.offsets().lengths().flat_map(|length| 0..length as i32).collect::<Vec<_>>(),
        );
        let offsets = OffsetBuffer::from_lengths(lists.offsets().lengths());
        let element = Arc::new(Field::new_list_field(DataType::Int32, true));
        Ok(ColumnarValue::Array(Arc::new(ListArray::try_new(
            element,
            offsets,
            Arc::new(values),
            lists.nulls().cloned(),
        )?)))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyRow(Signature);

impl Default for OnlyRow {
    fn default() -> Self {
        Self(Signature::any(2, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for OnlyRow {
    fn name(&self) -> &str {
        "$only_row"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [_, value] = take_function_args(self.name(), arguments)?;
        Ok(value.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [counts, value] = take_function_args(self.name(), call.args)?;
        match counts.into_array(call.number_rows)?.as_primitive_opt::<Int64Type>().and_then(max) {
            Some(rows @ 2..) => exec_err!(
                "[SCALAR_SUBQUERY_TOO_MANY_ROWS] A subquery used as a value gave {rows} rows; aggregate them or add LIMIT 1"
            ),
            _ => Ok(value),
        }
    }
}

/// Volatile only so that the optimizer leaves it where it is.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Fence(Signature);

impl Default for Fence {
    fn default() -> Self {
        Self(Signature::any(1, Volatility::Volatile))
    }
}

impl ScalarUDFImpl for Fence {
    fn name(&self) -> &str {
        "$fence"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        take_function_args(self.name(), arguments).map(|[value]| value.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        take_function_args(self.name(), call.arg_fields).map(|[value]| Arc::clone(value))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        take_function_args(self.name(), call.args).map(|[value]| value)
    }
}

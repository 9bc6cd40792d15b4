//! The scalar functions, a module for each family.

mod collection;
mod csv;
mod datetime;
mod hash;
mod json;
mod math;
mod number_text;
mod regex;
mod serial;
mod string;
mod url;
mod xml;

pub use self::collection::{LambdaFunction, lambda_functions};
pub use self::datetime::DatePattern;
pub use self::hash::hive_bucket;
pub use self::regex::JavaRegex;
use crate::udf::Function;

pub fn functions() -> Vec<Function> {
    [
        collection::functions(),
        csv::functions(),
        datetime::functions(),
        hash::functions(),
        json::functions(),
        math::functions(),
        number_text::functions(),
        regex::functions(),
        string::functions(),
        url::functions(),
        xml::functions(),
    ]
    .concat()
}

/// What nearly every declaration and kernel needs.
mod prelude {
    pub use std::sync::Arc;

    pub use arrow::array::{Array, ArrayRef, AsArray};
    pub use arrow::datatypes::DataType::{self, Binary, Boolean, Date32, Float64, Int32, Int64, Utf8View};
    pub use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
    pub use datafusion::common::{Result, ScalarValue, exec_err, plan_err};

    pub use crate::udf::Param::*;
    pub use crate::udf::Returns::{Computed, Like};
    pub use crate::udf::{Arguments, Call, Function};
}

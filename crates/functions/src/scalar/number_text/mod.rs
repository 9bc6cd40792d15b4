//! Numbers written and read by a format: Java's `DecimalFormat` and `Formatter`, and Oracle's templates.

mod decimal_format;
mod digits;
mod printf;
mod template;

use crate::udf::Function;

pub fn functions() -> Vec<Function> {
    [vec![decimal_format::function(), printf::function()], template::functions()].concat()
}

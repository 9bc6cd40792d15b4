//! Functions on numbers.

mod bits;
mod elementary;
mod random;
mod round;

pub(super) use bits::push_radix;
pub(super) use round::{Rounding, shortest_digits, trunc};

use crate::udf::Function;

pub fn functions() -> Vec<Function> {
    [bits::functions(), elementary::functions(), random::functions(), round::functions()].concat()
}

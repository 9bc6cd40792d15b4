//! Powers, logarithms, trigonometry and the other functions of doubles.

use std::f64::consts::{E, LN_2, PI};

use arrow::array::Float64Array;

use crate::scalar::prelude::*;
use crate::udf::Kernel;

pub fn functions() -> Vec<Function> {
    let unary = |name, description, kernel: Kernel| {
        Function::new(name, description).takes(&[Double], Float64, kernel)
    };
    let binary = |name, description, kernel| {
        Function::new(name, description).takes(&[Double, Double], Float64, kernel)
    };
    vec![
        Function::new("pi", "The number π.").takes(&[], Float64, |call| constant(call, PI)),
        Function::new("e", "Euler's number.").takes(&[], Float64, |call| constant(call, E)),
        unary("sqrt", "The square root.", |call| map(call, f64::sqrt)),
        unary("cbrt", "The cube root.", |call| map(call, f64::cbrt)),
        unary("exp", "e to a power.", |call| map(call, f64::exp)),
        unary("expm1", "e to a power, less 1.", |call| map(call, f64::exp_m1)),
        unary("ln", "The natural logarithm; NULL for 0 or less.", |call| logarithm(call, 0.0, f64::ln)),
        unary("log10", "The logarithm to base 10.", |call| logarithm(call, 0.0, f64::log10)),
        unary("log2", "The logarithm to base 2.", |call| logarithm(call, 0.0, |x| x.ln() / LN_2)),
        unary("log1p", "The natural logarithm of 1 more than a number.", |call| {
            logarithm(call, -1.0, f64::ln_1p)
        }),
        unary("log", "The natural logarithm, or that of the second argument to the first as base.", |call| {
            logarithm(call, 0.0, f64::ln)
        })
        .takes(&[Double, Double], Float64, |call| {
            combine(call, |base, x| if base <= 0.0 || x <= 0.0 { None } else { Some(x.ln() / base.ln()) })
        }),
        binary("pow", "The first number to the power of the second.", |call| combine(call, power))
            .alias("power"),
        binary("hypot", "The hypotenuse of two sides.", |call| combine(call, |x, y| Some(x.hypot(y)))),
        // Adding zero turns -0.0 into 0.0.
        binary("atan2", "The angle of the point (x, y), given as y and x.", |call| {
            combine(call, |y, x| Some((y + 0.0).atan2(x + 0.0)))
        }),
        unary("sin", "The sine.", |call| map(call, f64::sin)),
        unary("cos", "The cosine.", |call| map(call, f64::cos)),
        unary("tan", "The tangent.", |call| map(call, f64::tan)),
        unary("cot", "The cotangent.", |call| map(call, |x| x.tan().recip())),
        unary("sec", "The secant.", |call| map(call, |x| x.cos().recip())),
        unary("csc", "The cosecant.", |call| map(call, |x| x.sin().recip())),
        unary("asin", "The inverse sine.", |call| map(call, f64::asin)),
        unary("acos", "The inverse cosine.", |call| map(call, f64::acos)),
        unary("atan", "The inverse tangent.", |call| map(call, f64::atan)),
        unary("sinh", "The hyperbolic sine.", |call| map(call, f64::sinh)),
        unary("cosh", "The hyperbolic cosine.", |call| map(call, f64::cosh)),
        unary("tanh", "The hyperbolic tangent.", |call| map(call, f64::tanh)),
        unary("asinh", "The inverse hyperbolic sine.", |call| map(call, f64::asinh)),
        unary("acosh", "The inverse hyperbolic cosine.", |call| map(call, f64::acosh)),
        unary("atanh", "The inverse hyperbolic tangent.", |call| map(call, f64::atanh)),
        unary("degrees", "Radians in degrees.", |call| map(call, f64::to_degrees)),
        unary("radians", "Degrees in radians.", |call| map(call, f64::to_radians)),
        unary("rint", "The nearest whole double, the even one in a tie.", |call| {
            map(call, f64::round_ties_even)
        }),
        unary("sign", "-1.0, 0.0 or 1.0, by the sign.", |call| {
            map(call, |x| if x == 0.0 { x } else { x.signum() })
        })
        .alias("signum"),
        Function::new("factorial", "The factorial of 0 to 20; otherwise NULL.").takes(
            &[Int],
            Int64,
            factorial,
        ),
        Function::new("width_bucket", "Which of n equal buckets between two bounds holds a value, from 1.")
            .takes(&[Double, Double, Double, Long], Int64, width_bucket),
    ]
}

fn constant(call: &Call, value: f64) -> Result<ArrayRef> {
    Ok(Arc::new(Float64Array::from_value(value, call.rows())))
}

/// A NaN with its sign bit set, as the processor makes them, would sort below every number.
#[inline]
fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

fn map(call: &Call, function: fn(f64) -> f64) -> Result<ArrayRef> {
    Ok(Arc::new(call.doubles(0)?.array().unary::<_, Float64Type>(|x| canonical(function(x)))))
}

fn logarithm(call: &Call, asymptote: f64, function: fn(f64) -> f64) -> Result<ArrayRef> {
    let values = call.doubles(0)?;
    call.primitive::<Float64Type>(|row| {
        values.get(row).filter(|x| *x > asymptote || x.is_nan()).map(function)
    })
}

fn combine(call: &Call, function: fn(f64, f64) -> Option<f64>) -> Result<ArrayRef> {
    let (lefts, rights) = (call.doubles(0)?, call.doubles(1)?);
    call.primitive::<Float64Type>(|row| function(lefts.get(row)?, rights.get(row)?).map(canonical))
}

fn power(base: f64, exponent: f64) -> Option<f64> {
    // C makes these 1; Java does not.
    Some(if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) })
}

fn factorial(call: &Call) -> Result<ArrayRef> {
    let values = call.ints(0)?;
    call.primitive::<Int64Type>(|row| {
        values.get(row).filter(|n| (0..=20).contains(n)).map(|n| (1..=i64::from(n)).product())
    })
}

fn width_bucket(call: &Call) -> Result<ArrayRef> {
    let (values, starts, ends, counts) =
        (call.doubles(0)?, call.doubles(1)?, call.doubles(2)?, call.longs(3)?);
    call.primitive::<Int64Type>(|row| {
        let (value, start, end, count) =
            (values.get(row)?, starts.get(row)?, ends.get(row)?, counts.get(row)?);
        if !(1..i64::MAX).contains(&count)
            || value.is_nan()
            || start == end
            || !(start.is_finite() && end.is_finite())
        {
            return None;
        }
        let (value, start, end) = if start < end { (value, start, end) } else { (-value, -start, -end) };
        Some(match value {
            _ if value < start => 0,
            _ if value >= end => count + 1,
            _ => ((count as f64 * (value - start) / (end - start)) as i64).saturating_add(1),
        })
    })
}

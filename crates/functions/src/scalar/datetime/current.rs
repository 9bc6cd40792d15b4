//! The present. It is read once, when the statement starts, and put into the plan as a constant.

use chrono::Utc;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, Volatility, lit};

use super::day_of;
use crate::scalar::prelude::*;
use crate::types::TIMESTAMP;
use crate::zone::Zone;

pub fn functions() -> Vec<Function> {
    let functions = [
        Function::new("current_timestamp", "The time at which the statement started.")
            .alias("now")
            .alias("localtimestamp")
            .takes(&[], TIMESTAMP, unresolved)
            .with_simplify(|_, context| {
                Ok(Some(lit(ScalarValue::TimestampMicrosecond(Some(clock(context)?), None))))
            }),
        Function::new("current_date", "The date on which the statement started.")
            .alias("curdate")
            .takes(&[], Date32, unresolved)
            .with_simplify(|_, context| Ok(Some(lit(ScalarValue::Date32(Some(day_of(clock(context)?))))))),
        Function::new("current_timezone", "The session's time zone.").takes(&[], Utf8View, |call| {
            let name = call.options().execution.time_zone.as_deref().unwrap_or("UTC");
            ScalarValue::Utf8View(Some(name.to_owned())).to_array_of_size(call.rows())
        }),
    ];
    functions.map(|function| function.with_volatility(Volatility::Stable)).into()
}

/// Adds the form of `unix_timestamp` that has no arguments.
pub(super) fn unix_timestamp(function: Function) -> Function {
    fn seconds(args: &[Expr], context: &SimplifyContext) -> Result<Option<Expr>> {
        Ok(args
            .is_empty()
            .then(|| lit(context.query_execution_start_time().unwrap_or_else(Utc::now).timestamp())))
    }
    function.takes(&[], Int64, unresolved).with_simplify(seconds).with_volatility(Volatility::Stable)
}

fn clock(context: &SimplifyContext) -> Result<i64> {
    let start = context.query_execution_start_time().unwrap_or_else(Utc::now);
    Ok(Zone::of(context.config_options())?.to_local(start.timestamp_micros()))
}

/// Failing keeps DataFusion from folding the call before it is simplified.
fn unresolved(_: &Call) -> Result<ArrayRef> {
    exec_err!("the statement's start time is not known here")
}

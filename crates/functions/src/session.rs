//! Functions that tell of the session and the server.

use arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion::logical_expr::Volatility;

use crate::options::SessionOptions;
use crate::types::STRING;
use crate::udf::{Call, Function};

/// What Spark calls the catalog of Hive's tables, and what its tools expect to be told.
const CATALOG: &str = "spark_catalog";
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " skep");

pub(crate) fn functions() -> Vec<Function> {
    let functions = [
        Function::new("current_user", "The user for whom the statement runs.")
            .alias("user")
            .alias("session_user")
            .alias("logged_in_user")
            .takes(&[], STRING, |call| constant(call, &SessionOptions::of(call.options()).user)),
        Function::new("current_database", "The session's database.").alias("current_schema").takes(
            &[],
            STRING,
            |call| constant(call, &SessionOptions::of(call.options()).database),
        ),
        Function::new("current_catalog", "The name of the only catalog.")
            .takes(&[], STRING, |call| constant(call, CATALOG)),
        Function::new("version", "The server's version, then its name.")
            .takes(&[], STRING, |call| constant(call, VERSION)),
    ];
    functions.map(|function| function.with_volatility(Volatility::Stable)).into()
}

fn constant(call: &Call, value: &str) -> Result<ArrayRef> {
    call.text(&mut |_, out| {
        out.push_str(value);
        Some(())
    })
}

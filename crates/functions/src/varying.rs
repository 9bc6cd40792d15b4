//! DataFusion takes any call whose arguments are constant for a constant, even `rand(7)`, and then neither sorts nor
//! groups by it. A call without arguments it does not.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::registry;
use crate::udf::Function;
use crate::udf::Param::Any;
use crate::udf::Returns::Like;

const VARYING: &str = "varying";

/// Its first argument.
pub(crate) fn function() -> Function {
    Function::new(VARYING, "").takes(&[Any, Any], Like(0), |call| call.array(0))
}

/// `call` in a form that is not taken for a constant, if it is random.
pub fn never_constant(call: Expr, schema: &DFSchema) -> Result<Expr> {
    let is_at_risk =
        matches!(&call, Expr::ScalarFunction(it) if !it.args.is_empty()) && call.is_volatile_node();
    if !is_at_risk || call.get_type(schema)?.is_null() {
        return Ok(call);
    }
    Ok(registry::scalar(VARYING)?.call(vec![call, registry::scalar("rand")?.call(Vec::new())]))
}

//! Hive's implicit casts and operators, applied to DataFusion's expressions as they are built.
//!
//! [`coerce_node`] takes an expression as SQL wrote it and returns one that DataFusion evaluates with
//! Hive's meaning. Comparisons, IN, LIKE, CASE and lossless casts stay DataFusion's own nodes, so that
//! pruning and join planning see through them; arithmetic and other casts become function calls.

mod common_type;
mod comparison;
pub(crate) mod list_guard;
mod pattern;

use arrow::datatypes::DataType;
pub use common_type::common_type;
pub(crate) use common_type::places;
pub(crate) use common_type::require_common_type;
pub(crate) use comparison::compare;
pub use comparison::with_one_zero;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, cast};

use crate::cast::{CastFunction, cast_expr};
use crate::operators::chain;
use crate::udf::Function;
use crate::{aggregate, registry, types, window};

/// Coerces one node, whose children have been coerced already.
pub fn coerce_node(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let test = |operand: Box<Expr>, what| condition(*operand, what, schema).map(Box::new);
    match expr {
        Expr::BinaryExpr(binary) => operator(binary, schema),
        Expr::Negative(operand) => call("negative", vec![*operand], schema),
        Expr::Not(operand) => test(operand, "NOT").map(Expr::Not),
        Expr::IsTrue(operand) => test(operand, "IS TRUE").map(Expr::IsTrue),
        Expr::IsFalse(operand) => test(operand, "IS FALSE").map(Expr::IsFalse),
        Expr::IsUnknown(operand) => test(operand, "IS UNKNOWN").map(Expr::IsUnknown),
        Expr::IsNotTrue(operand) => test(operand, "IS NOT TRUE").map(Expr::IsNotTrue),
        Expr::IsNotFalse(operand) => test(operand, "IS NOT FALSE").map(Expr::IsNotFalse),
        Expr::IsNotUnknown(operand) => test(operand, "IS NOT UNKNOWN").map(Expr::IsNotUnknown),
        Expr::Cast(cast) => CastFunction::Cast.written(*cast.expr, cast.field.data_type(), schema),
        Expr::TryCast(cast) => CastFunction::Try.written(*cast.expr, cast.field.data_type(), schema),
        Expr::Case(branches) => case(branches, schema),
        Expr::Between(between) => comparison::between(between, schema),
        Expr::InList(list) => comparison::in_list(list, schema),

        Expr::Like(like) => pattern::like(like, schema),
        Expr::ScalarFunction(call) => function(call, schema),
        Expr::AggregateFunction(call) => aggregate::coerce(call, schema),
        Expr::WindowFunction(call) => window::coerce(*call, schema),
        other => Ok(other),
    }
}

/// A coerced call of a built-in scalar function.
pub(crate) fn call(name: &str, args: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    function(ScalarFunction::new_udf(registry::scalar(name)?, args), schema)
}

fn function(call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    let udf = std::sync::Arc::clone(&call.func);
    if let Some(function) = udf.inner().downcast_ref::<Function>() {
        function.rewrite(call, schema)
    } else if let Some(cast) = udf.inner().downcast_ref::<CastFunction>() {
        cast.rewrite(call, schema)
    } else {
        Ok(Expr::ScalarFunction(call))
    }
}

fn operator(BinaryExpr { left, op, right }: BinaryExpr, schema: &DFSchema) -> Result<Expr> {
    use Operator::*;
    let (left, right) = (*left, *right);
    let name = match op {
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
            return compare(left, op, right, schema);
        }
        And | Or => {
            let what = op.to_string();
            return comparison::connect(
                condition(left, &what, schema)?,
                op,
                condition(right, &what, schema)?,
            );
        }
        BitwiseAnd => "bitwise_and",
        BitwiseOr => "bitwise_or",
        BitwiseXor => "bitwise_xor",
        Plus => "add",
        Minus => "subtract",
        Multiply => "multiply",
        Divide => "divide",
        IntegerDivide => "div",
        Modulo => "mod",
        StringConcat => "concat",
        BitwiseShiftLeft => "shiftleft",
        BitwiseShiftRight => "shiftright",
        _ => return plan_err!("[UNSUPPORTED_FEATURE] There is no operator {op}"),
    };
    if chain::continues(&left, name, &right, schema)? {
        return chain::extend(left, name, right, schema);
    }
    call(name, vec![left, right], schema)
}

/// `expr` as the boolean that `what` needs.
pub(crate) fn condition(expr: Expr, what: &str, schema: &DFSchema) -> Result<Expr> {
    // Typing a long chain of ANDs at each of its links would take quadratic time.
    if matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. })) {
        return Ok(expr);
    }
    match expr.get_type(schema)? {
        DataType::Boolean => Ok(expr),
        DataType::Null => cast_expr(expr, &DataType::Boolean, schema),
        other => plan_err!(
            "[DATATYPE_MISMATCH] {what} takes a BOOLEAN, not {}; compare the value with something",
            types::sql_name(&other)
        ),
    }
}

/// Always a searched CASE, because each WHEN may compare its operand in a different type.
fn case(Case { expr: operand, when_then_expr, else_expr }: Case, schema: &DFSchema) -> Result<Expr> {
    let results = when_then_expr.iter().map(|(_, then)| then).chain(&else_expr);
    let given = results.map(|result| result.get_type(schema)).collect::<Result<Vec<_>>>()?;
    let common = require_common_type("The branches of CASE", &given)?;
    // DataFusion makes ANDs and ORs of a boolean CASE, and those compute a call that may fail for every row.
    let guarded = when_then_expr.iter().flat_map(|(when, then)| [when, then]).skip(1).chain(&else_expr);
    let has_call = |part: &Expr| part.exists(|it| Ok(matches!(it, Expr::ScalarFunction(_)))).unwrap_or(true);
    let as_numbers = guarded.map(AsRef::as_ref).any(has_call) && common == DataType::Boolean;
    let result = |expr: Box<Expr>| {
        let result = cast_expr(*expr, &common, schema)?;
        Result::<_>::Ok(Box::new(if as_numbers { cast(result, DataType::Int8) } else { result }))
    };
    let branches = when_then_expr.into_iter().map(|(when, then)| {
        let when = match &operand {
            Some(operand) => compare(Expr::clone(operand), Operator::Eq, *when, schema)?,
            None => condition(*when, "WHEN", schema)?,
        };
        Ok((Box::new(when), result(then)?))
    });
    let case =
        Expr::Case(Case::new(None, branches.collect::<Result<_>>()?, else_expr.map(result).transpose()?));
    Ok(if as_numbers { cast(case, DataType::Boolean) } else { case })
}

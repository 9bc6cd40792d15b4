//! Functions that choose between values, test for NULL and NaN, or raise errors.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, Scalar, make_comparator, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, interleave, is_not_null};
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Operator, Volatility, lit};

use crate::coercion::{call, coerce_node, compare};
use crate::udf::Param::{Any, Bool, Double, Item, Number, Text};
use crate::udf::Returns::{Computed, Like};
use crate::udf::{Arguments, Call, Function, arguments};
use crate::{registry, types};

pub(crate) fn functions() -> Vec<Function> {
    vec![
        Function::new("if", "The second argument if the first is true, and otherwise the third.").becomes(
            &[Bool, Item, Item],
            |args, schema| {
                let [test, then, otherwise] = arguments(args)?;
                case([(test, then)], Some(otherwise), schema)
            },
        ),
        Function::new("coalesce", "The first argument that is not NULL.")
            .alias("nvl")
            .alias("ifnull")
            .takes(&[Item], Like(0), first_present)
            .repeating(Item)
            .with_rewrite(plan_coalesce),
        Function::new("nvl2", "The second argument if the first is not NULL, and otherwise the third.")
            .becomes(&[Any, Item, Item], |args, schema| {
                let [test, then, otherwise] = arguments(args)?;
                case([(test.is_not_null(), then)], Some(otherwise), schema)
            }),
        Function::new("nullif", "NULL if the arguments are equal, and otherwise the first.")
            .becomes(&[Any, Any], nullif),
        Function::new("nullifzero", "NULL for zero, and otherwise the argument.")
            .becomes(&[Any], |args, schema| nullif([args, vec![lit(0)]].concat(), schema)),
        Function::new("zeroifnull", "Zero for NULL, and otherwise the argument.")
            .becomes(&[Any], |args, schema| call("coalesce", [args, vec![lit(0)]].concat(), schema)),
        Function::new("isnull", "Whether the argument is NULL.")
            .becomes(&[Any], |args, _| arguments(args).map(|[value]| value.is_null())),
        Function::new("isnotnull", "Whether the argument is not NULL.")
            .becomes(&[Any], |args, _| arguments(args).map(|[value]| value.is_not_null())),
        Function::new("equal_null", "Whether the arguments are equal or both NULL: the operator <=>.")
            .becomes(&[Any, Any], |args, schema| {
                let [left, right] = arguments(args)?;
                compare(left, Operator::IsNotDistinctFrom, right, schema)
            }),
        Function::new("isnan", "Whether the number is NaN; false for NULL.").takes(
            &[Double],
            DataType::Boolean,
            |call| {
                let numbers = call.doubles(0)?;
                call.boolean(|row| Some(numbers.get(row).is_some_and(f64::is_nan)))
            },
        ),
        Function::new("nanvl", "The first number unless it is NaN, and otherwise the second.")
            .becomes(&[Number, Number], nanvl),
        Function::new("greatest", "The largest of the arguments that are not NULL.")
            .takes(&[Item, Item], Computed(orderable), |call| extreme(call, Ordering::Greater))
            .repeating(Item),
        Function::new("least", "The smallest of the arguments that are not NULL.")
            .takes(&[Item, Item], Computed(orderable), |call| extreme(call, Ordering::Less))
            .repeating(Item),
        Function::new(
            "assert_true",
            "NULL if the condition is true; otherwise the statement fails with the message.",
        )
        .takes(&[Bool], DataType::Null, assert_true)
        .optional(Text, "The condition of assert_true is not true")
        .with_volatility(Volatility::Volatile),
        Function::new("raise_error", "Fails the statement with the message.")
            .becomes(&[Text], |args, schema| call("assert_true", [vec![lit(false)], args].concat(), schema)),
    ]
}

fn case(
    branches: impl IntoIterator<Item = (Expr, Expr)>,
    otherwise: Option<Expr>,
    schema: &DFSchema,
) -> Result<Expr> {
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    coerce_node(Expr::Case(Case::new(None, branches, otherwise.map(Box::new))), schema)
}

fn nullif(args: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    let [value, unwanted] = arguments(args)?;
    let equal = compare(value.clone(), Operator::Eq, unwanted, schema)?;
    case([(equal, lit(ScalarValue::Null))], Some(value), schema)
}

fn nanvl(args: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    let [value, fallback] = arguments(args)?;
    let both_float =
        value.get_type(schema)? == DataType::Float32 && fallback.get_type(schema)? == DataType::Float32;
    let result = case([(call("isnan", vec![value.clone()], schema)?, fallback)], Some(value), schema)?;
    crate::cast_expr(result, if both_float { &DataType::Float32 } else { &DataType::Float64 }, schema)
}

/// A fallback that could fail or be slow is left to CASE, which computes it only for the rows that need it.
fn plan_coalesce(mut args: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    fn is_at_hand(expr: &Expr) -> bool {
        match expr {
            Expr::Cast(cast) => is_at_hand(&cast.expr),
            _ => matches!(expr, Expr::Column(_) | Expr::Literal(..) | Expr::OuterReferenceColumn(..)),
        }
    }
    if args.iter().skip(1).all(is_at_hand) {
        return Ok(registry::scalar("coalesce")?.call(args));
    }
    let last = args.pop();
    case(args.into_iter().map(|value| (value.clone().is_not_null(), value)), last, schema)
}

fn first_present(call: &Call) -> Result<ArrayRef> {
    let mut result = call.array(0)?;
    for index in 1..call.arity() {
        if result.null_count() == 0 {
            break;
        }
        let (present, fallback) = (is_not_null(&result)?, call.any(index)?);
        result = match fallback.is_constant() {
            true => zip(&present, &result, &Scalar::new(fallback.array()))?,
            false => zip(&present, &result, fallback.array())?,
        };
    }
    Ok(result)
}

fn orderable(arguments: &Arguments) -> Result<DataType> {
    match arguments.data_type(0)? {
        data_type if types::is_orderable(data_type) => Ok(data_type.clone()),
        other => plan_err!("values of type {} have no order", types::sql_name(other)),
    }
}

fn extreme(call: &Call, wanted: Ordering) -> Result<ArrayRef> {
    let mut best = call.array(0)?;
    for index in (1..call.arity()).filter(|_| !call.return_type().is_null()) {
        let other = call.any(index)?;
        let order = make_comparator(other.array(), &best, SortOptions::default())?;
        let choose = |row| match other.position(row) {
            Some(at) if best.is_null(row) || order(at, row) == wanted => (1, at),
            _ => (0, row),
        };
        best = interleave(&[&best, other.array()], &(0..call.rows()).map(choose).collect::<Vec<_>>())?;
    }
    Ok(best)
}

fn assert_true(call: &Call) -> Result<ArrayRef> {
    let (conditions, messages) = (call.bools(0)?, call.texts(1)?);
    match (0..call.rows()).find(|row| conditions.get(*row) != Some(true)) {
        Some(row) => exec_err!("[USER_RAISED_EXCEPTION] {}", messages.get(row).unwrap_or("NULL")),
        None => Ok(new_null_array(&DataType::Null, call.rows())),
    }
}

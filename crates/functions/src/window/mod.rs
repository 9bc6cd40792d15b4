//! Window functions: DataFusion's, with Hive's argument forms, result types and frames.

mod frame;
mod portable;
mod ranking;
mod shift;

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions_window::cume_dist::cume_dist_udwf;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf, nth_value_udwf};
use datafusion::functions_window::ntile::ntile_udwf;
use datafusion::functions_window::rank::{dense_rank_udwf, percent_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, ExprSchemable, WindowFunctionDefinition, WindowUDF};
use ranking::as_int;
use shift::Shift;

use datafusion::logical_expr::WindowUDFImpl;

use self::portable::{IGNORING_NULLS, Portable, filter_arguments};
use crate::aggregate::Invocation;
use crate::cast::cast_expr;
use crate::coercion::{condition, with_one_zero};

pub(crate) struct Declaration {
    pub udf: Arc<WindowUDF>,
    pub usage: &'static str,
    /// Empty for a function that only other functions lead to.
    pub description: &'static str,
    arity: std::ops::RangeInclusive<usize>,
}

pub(crate) fn all() -> &'static [Declaration] {
    static ALL: LazyLock<Vec<Declaration>> = LazyLock::new(|| {
        let declare = |udf, arity, usage, description| Declaration { udf, usage, description, arity };
        let (shifted, edge) = ("value[, rows[, default]]", "value[, ignore_nulls]");
        let mut all = vec![
            declare(as_int(row_number_udwf()), 0..=0, "", "The row's number in its partition, from 1."),
            declare(as_int(rank_udwf()), 0..=0, "", "The row's rank, with gaps after ties."),
            declare(as_int(dense_rank_udwf()), 0..=0, "", "The row's rank, without gaps."),
            declare(percent_rank_udwf(), 0..=0, "", "The row's rank, scaled to run from 0 to 1."),
            declare(cume_dist_udwf(), 0..=0, "", "The share of rows that sort before this one or with it."),
            declare(as_int(ntile_udwf()), 1..=1, "buckets", "The row's bucket, of that many equal ones."),
        ];
        for (udf, arity, usage, description) in [
            (lag_udwf(), 1..=3, shifted, "The value some rows before this one."),
            (lead_udwf(), 1..=3, shifted, "The value some rows after this one."),
            (Arc::new(Shift::Lag.into()), 3..=3, shifted, ""),
            (Arc::new(Shift::Lead.into()), 3..=3, shifted, ""),
            (first_value_udwf(), 1..=2, edge, "The value in the frame's first row."),
            (last_value_udwf(), 1..=2, edge, "The value in the frame's last row."),
            (nth_value_udwf(), 2..=2, "value, n", "The value in the frame's nth row, from 1."),
        ] {
            all.push(declare(Portable::of(&udf, true), arity.clone(), usage, ""));
            all.push(declare(Portable::of(&udf, false), arity, usage, description));
        }
        all
    });
    &ALL
}

pub(crate) fn coerce(WindowFunction { fun, mut params }: WindowFunction, schema: &DFSchema) -> Result<Expr> {
    for key in params.partition_by.iter_mut().chain(params.order_by.iter_mut().map(|key| &mut key.expr)) {
        *key = with_one_zero(std::mem::take(key), schema)?;
    }
    params.window_frame = frame::coerce(params.window_frame, &params.order_by, schema)?;
    params.filter = params.filter.map(|test| condition(*test, "FILTER", schema).map(Box::new)).transpose()?;
    let fun = match fun {
        WindowFunctionDefinition::WindowUDF(udf) => window_function(udf, &mut params, schema)?.into(),
        WindowFunctionDefinition::AggregateUDF(udf) => match udf.name() {
            "first" if params.filter.is_none() => {
                window_function(first_value_udwf(), &mut params, schema)?.into()
            }
            "last" if params.filter.is_none() => {
                window_function(last_value_udwf(), &mut params, schema)?.into()
            }
            _ => {
                let WindowFunctionParams { args, distinct, null_treatment, .. } = params;
                let order_by = Vec::new();
                let mut call =
                    Invocation { func: udf, args, distinct, order_by, null_treatment, over_window: true };
                call.coerce(schema)?;
                (params.args, params.distinct, params.null_treatment) =
                    (call.args, call.distinct, call.null_treatment);
                filter_arguments(call.func.name(), &mut params)?;
                call.func.into()
            }
        },
    };
    Ok(WindowFunction { fun, params }.into())
}

/// Checks and casts the arguments, and returns the function that is to take them.
fn window_function(
    udf: Arc<WindowUDF>,
    call: &mut WindowFunctionParams,
    schema: &DFSchema,
) -> Result<Arc<WindowUDF>> {
    let name = udf.name();
    let Some(declaration) = find(name).filter(|_| !name.ends_with(IGNORING_NULLS)) else {
        return Ok(udf);
    };
    if !declaration.arity.contains(&call.args.len()) {
        return plan_err!(
            "[WRONG_NUM_ARGS] {name} does not take {} arguments; use {name}({})",
            call.args.len(),
            declaration.usage
        );
    }
    if call.distinct || call.filter.is_some() {
        return plan_err!("{name} takes neither DISTINCT nor FILTER");
    }
    // Hive numbers the rows of a partition in any order, and scripts drop duplicates that way.
    if call.order_by.is_empty()
        && call.partition_by.is_empty()
        && !matches!(name, "first_value" | "last_value")
    {
        return plan_err!("{name} needs an ordered window; write OVER (... ORDER BY ...)");
    }
    let cast =
        |arg: &mut Expr, to: &DataType| cast_expr(std::mem::take(arg), to, schema).map(|cast| *arg = cast);
    match (name, call.args.as_mut_slice()) {
        ("first_value" | "last_value", [_, flag]) => {
            let Some(&ScalarValue::Boolean(Some(ignore_nulls))) = flag.as_literal() else {
                return plan_err!("The second argument of {name} must be TRUE, to ignore NULLs, or FALSE");
            };
            call.null_treatment = ignore_nulls.then_some(NullTreatment::IgnoreNulls).or(call.null_treatment);
            call.args.pop();
        }
        ("ntile", [count]) | ("nth_value" | "lag" | "lead", [_, count, ..]) => {
            if !is_constant(count)? {
                return plan_err!("The number of rows or buckets for {name} must be a constant");
            }
            cast(count, &DataType::Int64)?;
        }
        _ => {}
    }
    let mut chosen = name;
    if let ("lag" | "lead", [value, _, default]) = (name, call.args.as_mut_slice()) {
        match value.get_type(schema)? {
            DataType::Null => cast(value, &default.get_type(schema)?)?,
            data_type => cast(default, &data_type)?,
        }
        if !is_constant(default)? {
            chosen = if name == "lag" { Shift::Lag.name() } else { Shift::Lead.name() };
        }
    }
    let ignoring_nulls = call.null_treatment == Some(NullTreatment::IgnoreNulls);
    let variant = ignoring_nulls.then(|| find(&format!("{chosen}{IGNORING_NULLS}"))).flatten();
    Ok(Arc::clone(&variant.or_else(|| find(chosen)).unwrap_or(declaration).udf))
}

fn find(name: &str) -> Option<&'static Declaration> {
    all().iter().find(|declaration| declaration.udf.name() == name)
}

/// Whether the optimizer will fold `expr` to a literal.
fn is_constant(expr: &Expr) -> Result<bool> {
    let varies = |node: &Expr| {
        let is_call =
            matches!(node, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::ScalarSubquery(_));
        Ok(is_call
            || matches!(node, Expr::Column(_) | Expr::OuterReferenceColumn(..))
            || node.is_volatile_node())
    };
    Ok(!expr.exists(varies)?)
}

//! Hive's `CAST`: a value that the target type cannot hold becomes NULL.
//!
//! [`cast`] converts an array and [`cast_expr`] an expression. [`store_assignment`] is the stricter
//! cast with which an INSERT fills a column.

mod function;
mod kernel;
mod named;
pub mod parse;
mod rules;
mod width;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, lit};
pub(crate) use function::CastFunction;
use kernel::{Caster, Mode};
pub(crate) use named::functions;
pub use rules::is_castable;
use rules::{check_castable, is_lossless};
use skep_sql::HiveType;

use crate::interval;
use crate::types::{self, STRING};
use crate::zone::Zone;

/// Casts an array of any Arrow type to any other. `zone` relates timestamps to numbers, and to strings
/// that name a zone.
pub fn cast(array: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    Caster { mode: Mode::Cast, zone }.cast(array, to)
}

/// Casts one value.
pub fn cast_value(value: &ScalarValue, to: &DataType, zone: Zone) -> Result<ScalarValue> {
    ScalarValue::try_from_array(&cast(&value.to_array()?, to, zone)?, 0)
}

/// `CAST(expr AS to)`, which is `expr` itself if it already has the type.
pub fn cast_expr(expr: Expr, to: &DataType, schema: &DFSchema) -> Result<Expr> {
    let from = expr.get_type(schema)?;
    CastFunction::Cast.apply(expr, &from, to)
}

/// Converts `expr` for storage in `column`, a field made by [`types::field`].
///
/// A number too large for the column, or a string too long for it, fails the statement unless
/// [`SessionOptions::strict_insert`](crate::SessionOptions) is off. CHAR values are padded.
pub fn store_assignment(expr: Expr, column: &Field, schema: &DFSchema) -> Result<Expr> {
    let (from, to) = (expr.get_type(schema)?, column.data_type());
    if !is_castable(&from, to) {
        return plan_err!(
            "[INCOMPATIBLE_DATA_FOR_TABLE] Cannot store {} in column `{}` of type {}",
            types::sql_name(&from),
            column.name(),
            types::sql_name(to)
        );
    }
    let declared = types::from_field(column);
    if !width::is_limited(&declared) && (from == *to || is_lossless(&from, to)) {
        return cast_expr(expr, to, schema);
    }
    let stored = CastFunction::Store.udf().call(vec![expr, lit(declared.to_string()), lit(column.name())]);
    Ok(relabel(stored, &declared, to))
}

impl CastFunction {
    /// This cast as a statement wrote it.
    pub(crate) fn written(self, expr: Expr, to: &DataType, schema: &DFSchema) -> Result<Expr> {
        let expr = interval::before_cast(expr, to, schema)?;
        let from = expr.get_type(schema)?;
        // Beside a decimal, an integer literal counts for its own digits. One that was cast does not.
        if from == *to && to.is_integer() && expr.as_literal().is_some() {
            return Ok(Expr::Cast(Cast::new(Box::new(expr), from)));
        }
        self.apply(expr, &from, to)
    }

    /// Checks a call such as `try_cast(x, 'int')`, and drops it where DataFusion's cast will do.
    pub(crate) fn rewrite(self, mut call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
        if call.args.len() != 2 {
            return Ok(Expr::ScalarFunction(call));
        }
        let to = types::to_arrow(&function::target(call.args.get(1).and_then(Expr::as_literal))?);
        self.written(call.args.swap_remove(0), &to, schema)
    }

    /// This cast of an expression whose type is known.
    pub(crate) fn apply(self, expr: Expr, from: &DataType, to: &DataType) -> Result<Expr> {
        if from == to {
            return Ok(expr);
        }
        check_castable(from, to)?;
        if let (Some(ScalarValue::Utf8(text)), &STRING) = (expr.as_literal(), to) {
            return Ok(lit(ScalarValue::Utf8View(text.clone())));
        }
        if is_lossless(from, to) {
            return Ok(Expr::Cast(Cast::new(Box::new(expr), to.clone())));
        }
        let target = types::from_arrow(to);
        Ok(relabel(self.udf().call(vec![expr, lit(target.to_string())]), &target, to))
    }
}

/// Takes an expression from the canonical form of `hive` to another Arrow form of it.
fn relabel(expr: Expr, hive: &HiveType, to: &DataType) -> Expr {
    if types::to_arrow(hive) == *to { expr } else { Expr::Cast(Cast::new(Box::new(expr), to.clone())) }
}

//! Window functions that mean the same on an executor.
//!
//! A serialized plan keeps a window function's name and arguments, and loses IGNORE NULLS, FILTER, and
//! whether the optimizer reversed the function to save a sort. So the first goes in the name, the second in
//! the arguments, and nothing is reversed.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::function::{ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl, lit, when};
use datafusion::physical_expr::PhysicalExpr;

pub(super) const IGNORING_NULLS: &str = "_ignoring_nulls";

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Portable {
    name: String,
    inner: Arc<WindowUDF>,
    ignore_nulls: bool,
}

impl Portable {
    pub(super) fn of(inner: &Arc<WindowUDF>, ignore_nulls: bool) -> Arc<WindowUDF> {
        let name = format!("{}{}", inner.name(), if ignore_nulls { IGNORING_NULLS } else { "" });
        Arc::new(Self { name, inner: Arc::clone(inner), ignore_nulls }.into())
    }
}

impl WindowUDFImpl for Portable {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn expressions(&self, args: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.inner.expressions(args)
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.inner.field(args)
    }

    fn partition_evaluator(&self, args: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let args =
            PartitionEvaluatorArgs::new(args.input_exprs(), args.input_fields(), false, self.ignore_nulls);
        self.inner.partition_evaluator_factory(args)
    }
}

/// Makes the arguments of an aggregate NULL, which it skips, in the rows that its FILTER leaves out.
pub(super) fn filter_arguments(name: &str, call: &mut WindowFunctionParams) -> Result<()> {
    let Some(filter) = call.filter.take() else { return Ok(()) };
    if matches!(name, "first" | "last") && call.args.get(1) != Some(&lit(true)) {
        return not_impl_err!("{name} with FILTER over a window, unless it ignores NULLs");
    }
    for (position, argument) in call.args.iter_mut().enumerate() {
        if position == 0 || argument.any_column_refs() {
            *argument = when((*filter).clone(), std::mem::take(argument)).end()?;
        }
    }
    Ok(())
}

//! Ranks and row numbers as INT. DataFusion's are unsigned, a kind of number that Hive lacks.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, SortOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{LimitEffect, PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExpr;

/// The same function, under the same name, with an INT result.
pub(super) fn as_int(function: Arc<WindowUDF>) -> Arc<WindowUDF> {
    Arc::new(Ranking(function).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Ranking(Arc<WindowUDF>);

impl WindowUDFImpl for Ranking {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(args.name(), DataType::Int32, false)))
    }

    fn sort_options(&self) -> Option<SortOptions> {
        self.0.sort_options()
    }

    fn limit_effect(&self, args: &[Arc<dyn PhysicalExpr>]) -> LimitEffect {
        self.0.inner().limit_effect(args)
    }

    fn partition_evaluator(&self, args: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Evaluator(self.0.partition_evaluator_factory(args)?)))
    }
}

#[derive(Debug)]
struct Evaluator(Box<dyn PartitionEvaluator>);

fn narrow(numbers: ArrayRef) -> Result<ArrayRef> {
    Ok(cast_with_options(&numbers, &DataType::Int32, &CastOptions { safe: false, ..Default::default() })?)
}

impl PartitionEvaluator for Evaluator {
    fn evaluate(&mut self, values: &[ArrayRef], range: &Range<usize>) -> Result<ScalarValue> {
        let number = match self.0.evaluate(values, range)? {
            ScalarValue::UInt64(Some(number)) => i32::try_from(number).ok(),
            _ => None,
        };
        let overflow =
            || exec_datafusion_err!("[ARITHMETIC_OVERFLOW] A rank overflows INT; partition the window");
        number.map(ScalarValue::from).ok_or_else(overflow)
    }

    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        narrow(self.0.evaluate_all(values, rows)?)
    }

    fn evaluate_all_with_rank(&self, rows: usize, ranks: &[Range<usize>]) -> Result<ArrayRef> {
        narrow(self.0.evaluate_all_with_rank(rows, ranks)?)
    }

    fn is_causal(&self) -> bool {
        self.0.is_causal()
    }

    fn supports_bounded_execution(&self) -> bool {
        self.0.supports_bounded_execution()
    }

    fn include_rank(&self) -> bool {
        self.0.include_rank()
    }
}

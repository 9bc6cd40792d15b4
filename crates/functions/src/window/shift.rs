//! `lag` and `lead` with a default that differs from row to row, which DataFusion's do not take.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::interleave;
use arrow::datatypes::{FieldRef, Int64Type};
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, Volatility, WindowUDFImpl};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Shift {
    Lag,
    Lead,
}

impl WindowUDFImpl for Shift {
    fn name(&self) -> &str {
        match self {
            Self::Lag => "lag_or_else",
            Self::Lead => "lead_or_else",
        }
    }

    fn signature(&self) -> &Signature {
        static THREE: LazyLock<Signature> = LazyLock::new(|| Signature::any(3, Volatility::Immutable));
        &THREE
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        let value =
            args.get_input_field(0).ok_or_else(|| internal_datafusion_err!("A shift has no value"))?;
        Ok(value.as_ref().clone().with_name(args.name()).with_nullable(true).into())
    }

    fn partition_evaluator(&self, args: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Evaluator { shift: *self, ignore_nulls: args.ignore_nulls() }))
    }
}

#[derive(Debug)]
struct Evaluator {
    shift: Shift,
    ignore_nulls: bool,
}

impl PartitionEvaluator for Evaluator {
    fn evaluate_all(&mut self, args: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let [values, offsets, defaults, ..] = args else {
            return internal_err!("A shift takes three arguments");
        };
        let offset = offsets.as_primitive::<Int64Type>().iter().flatten().next().unwrap_or(0);
        let (distance, backwards) =
            (offset.unsigned_abs() as usize, (offset < 0) != (self.shift == Shift::Lag));
        let candidates: Vec<_> =
            (0..rows).filter(|row| !self.ignore_nulls || values.is_valid(*row)).collect();
        let source = |row: usize| match distance {
            0 => Some(row),
            _ if backwards => {
                candidates.get(candidates.partition_point(|of| *of < row).checked_sub(distance)?).copied()
            }
            _ => candidates
                .get(candidates.partition_point(|of| *of <= row).checked_add(distance - 1)?)
                .copied(),
        };
        let sources: Vec<_> =
            (0..rows).map(|row| source(row).map_or((1, row), |source| (0, source))).collect();
        Ok(interleave(&[values, defaults], &sources)?)
    }
}

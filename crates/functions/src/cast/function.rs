//! Casts as functions in a plan: `cast(x, 'decimal(10,2)')`.
//!
//! The target is an argument because a plan travels to executors with only the names of its functions.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use skep_sql::HiveType;

use super::kernel::{Caster, Mode};
use super::rules::check_castable;
use super::width;
use crate::options::SessionOptions;
use crate::types;
use crate::udf::repeats::by_distinct_value;
use crate::zone::Zone;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CastFunction {
    Cast,
    Try,
    /// Reads a string as the decimal that it is compared with.
    Clamp,
    /// Takes the column's name as a third argument.
    Store,
}

impl CastFunction {
    pub(crate) const ALL: [Self; 4] = [Self::Cast, Self::Try, Self::Clamp, Self::Store];

    pub(crate) fn udf(self) -> ScalarUDF {
        ScalarUDF::new_from_impl(self)
    }

    fn run(self, args: &ScalarFunctionArgs) -> Result<ColumnarValue> {
        let constant = |index| match args.args.get(index) {
            Some(ColumnarValue::Scalar(value)) => Some(value),
            _ => None,
        };
        let Some(input) = args.args.first() else { return internal_err!("A cast has no argument") };
        let column = constant(2).and_then(ScalarValue::try_as_str).flatten().unwrap_or_default();
        let mode = match self {
            Self::Try => Mode::Try,
            Self::Clamp => Mode::Clamp,
            Self::Store if SessionOptions::of(&args.config_options).strict_insert => Mode::Store { column },
            Self::Store | Self::Cast => Mode::Cast,
        };
        let caster = Caster { mode, zone: Zone::of(&args.config_options)? };
        let mut result = caster.cast(&input.to_array(1)?, args.return_type())?;
        if self == Self::Store {
            result = width::enforce(&result, &target(constant(1))?, mode)?;
        }
        Ok(match input {
            ColumnarValue::Array(_) => ColumnarValue::Array(result),
            ColumnarValue::Scalar(_) => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
        })
    }
}

pub(super) fn target(argument: Option<&ScalarValue>) -> Result<HiveType> {
    let Some(text) = argument.and_then(ScalarValue::try_as_str).flatten() else {
        return plan_err!("A cast needs a type, as in CAST(x AS INT)");
    };
    text.parse().map_err(|error| plan_datafusion_err!("Cannot cast to {text}: {error}"))
}

impl ScalarUDFImpl for CastFunction {
    fn name(&self) -> &str {
        match self {
            Self::Cast => "cast",
            Self::Try => "try_cast",
            Self::Clamp => "cast_for_comparison",
            Self::Store => "store_assignment",
        }
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("The type of a cast comes from return_field_from_args")
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let to = types::to_arrow(&target(args.scalar_arguments.get(1).copied().flatten())?);
        args.arg_fields.first().map_or(Ok(()), |from| check_castable(from.data_type(), &to))?;
        Ok(Arc::new(Field::new(self.name(), to, true)))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let from = args.arg_fields.first().map(|from| from.data_type());
        // Dates repeat, and cost much to write or read.
        let is_costly = matches!(
            (from, args.return_type()),
            (Some(DataType::Date32), DataType::Utf8View) | (Some(DataType::Utf8View), DataType::Date32)
        );
        if is_costly && let Some(results) = by_distinct_value(&args, |fewer| self.run(&fewer))? {
            return Ok(ColumnarValue::Array(results));
        }
        self.run(&args)
    }
}

//! Stand-ins for values that need plan nodes of their own.
//!
//! A stand-in is a function call with the value's type, so coercion and grouping treat it like any
//! other. It is replaced when the node that holds its expression is built.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility,
};

use crate::binder::Binder;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Deferred {
    /// The binder's subquery with this index. The arguments are the values that are compared with
    /// its rows, and then the columns that it refers to.
    Subquery(usize),
    /// The argument, which is random, and must have one value for all its uses in a row.
    Once(usize),
    /// One bit for each argument, or for each key if there are none: set where it is rolled up.
    Grouping,
}

impl Deferred {
    pub fn call(self, arguments: Vec<Expr>, data_type: DataType) -> Expr {
        let signature =
            Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Stable);
        ScalarUDF::from(StandIn { deferred: self, data_type, signature }).call(arguments)
    }

    /// What `expr` stands in for, with its arguments and its type.
    pub fn of(expr: &Expr) -> Option<(Self, &[Expr], &DataType)> {
        let Expr::ScalarFunction(call) = expr else { return None };
        let stand_in = call.func.inner().downcast_ref::<StandIn>()?;
        Some((stand_in.deferred, &call.args, &stand_in.data_type))
    }
}

impl Binder<'_> {
    /// Gives a random `expr` one value for each row, however often it is used.
    pub(crate) fn compute_once(&mut self, expr: &mut Expr, schema: &DFSchema) -> Result<()> {
        if expr.is_volatile() && Deferred::of(expr).is_none() {
            let data_type = expr.get_type(schema)?;
            *expr = Deferred::Once(self.next_serial()).call(vec![std::mem::take(expr)], data_type);
        }
        Ok(())
    }
}

pub(crate) fn grouping_id(keys: Vec<Expr>) -> Expr {
    Deferred::Grouping.call(keys, DataType::Int64)
}

pub(crate) fn is_grouping(expr: &Expr) -> bool {
    matches!(Deferred::of(expr), Some((Deferred::Grouping, ..)))
}

pub(crate) fn is_deferred(expr: &Expr) -> bool {
    Deferred::of(expr).is_some()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct StandIn {
    deferred: Deferred,
    data_type: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for StandIn {
    fn name(&self) -> &str {
        match self.deferred {
            Deferred::Subquery(_) => "subquery",
            Deferred::Once(_) => "once",
            Deferred::Grouping => "grouping",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("A constant is needed here, not a {}", self.name())
    }
}

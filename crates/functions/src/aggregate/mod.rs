//! Aggregate functions.
//!
//! Each is declared once in [`declarations`], with its parameters and the function that computes it:
//! DataFusion's where that means the same, and otherwise one of three kinds of ours. [`totals`] adds,
//! [`moments`] keeps a few running statistics, and [`collected`] keeps values.

mod collected;
mod declarations;
mod function;
mod keys;
mod moments;
mod single;
mod totals;

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, internal_datafusion_err, plan_err};
use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams, NullTreatment};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, SortExpr, lit};
use itertools::Itertools;
pub(crate) use keys::functions as key_functions;

use crate::cast::cast_expr;
use crate::coercion::condition;
use crate::types;
use crate::udf::Param;

/// Brings a call as it was written into the form that its function takes. May name another function.
type Prepare = fn(&mut Invocation, &DFSchema) -> Result<()>;

pub(crate) struct Declaration {
    pub udf: Arc<AggregateUDF>,
    /// The arguments as a user writes them.
    pub usage: &'static str,
    /// Empty for a function that only other aggregates lead to.
    pub description: &'static str,
    /// The parameters after `prepare`. Those of a variadic function are not listed.
    params: Option<&'static [Param]>,
    /// How many of the last parameters may be absent.
    optional: usize,
    prepare: Option<Prepare>,
}

pub(crate) fn all() -> &'static [Declaration] {
    static ALL: LazyLock<Vec<Declaration>> = LazyLock::new(declarations::all);
    &ALL
}

fn find(name: &str) -> Option<&'static Declaration> {
    all().iter().find(|declaration| declaration.udf.name() == name)
}

/// A call of an aggregate, over groups or over a window.
pub(crate) struct Invocation {
    pub func: Arc<AggregateUDF>,
    pub args: Vec<Expr>,
    pub distinct: bool,
    /// The keys of WITHIN GROUP, until `prepare` takes them.
    pub order_by: Vec<SortExpr>,
    /// IGNORE NULLS or RESPECT NULLS, until `prepare` takes it.
    pub null_treatment: Option<NullTreatment>,
    pub over_window: bool,
}

impl Invocation {
    fn redirect(&mut self, name: &str) -> Result<()> {
        let declaration =
            find(name).ok_or_else(|| internal_datafusion_err!("No aggregate is named {name}"))?;
        self.func = Arc::clone(&declaration.udf);
        Ok(())
    }

    /// Supplies the argument at `position` if the call ends just before it.
    fn default(&mut self, position: usize, value: impl Into<ScalarValue>) {
        if self.args.len() == position {
            self.args.push(lit(value.into()));
        }
    }

    fn types(&self, schema: &DFSchema) -> Result<Vec<DataType>> {
        self.args.iter().map(|arg| Ok(types::canonical(&arg.get_type(schema)?))).collect()
    }

    /// Checks the call and casts its arguments.
    pub fn coerce(&mut self, schema: &DFSchema) -> Result<()> {
        let Some(written) = find(self.func.name()) else { return Ok(()) };
        let (name, given) = (written.udf.name(), self.types(schema)?);
        written.prepare.map_or(Ok(()), |prepare| prepare(self, schema))?;
        if !self.order_by.is_empty() {
            return plan_err!("{name} takes no WITHIN GROUP or ORDER BY");
        }
        if self.null_treatment.is_some() {
            return plan_err!("{name} takes no IGNORE NULLS or RESPECT NULLS");
        }
        let declaration = find(self.func.name()).unwrap_or(written);
        let Some(params) = declaration.params else { return Ok(()) };
        let targets: Option<Vec<_>> = params
            .iter()
            .zip(self.types(schema)?)
            .map(|(param, of)| param.target(&of, &DataType::Null))
            .collect();
        let has_arity = (params.len() - declaration.optional..=params.len()).contains(&self.args.len());
        let Some(targets) = targets.filter(|targets| has_arity && self.func.return_type(targets).is_ok())
        else {
            return plan_err!(
                "[DATATYPE_MISMATCH] {name}({}) does not exist; use {name}({})",
                given.iter().map(types::sql_name).join(", "),
                written.usage
            );
        };
        let args = self.args.drain(..).zip(&targets).map(|(arg, target)| cast_expr(arg, target, schema));
        self.args = args.collect::<Result<_>>()?;
        Ok(())
    }
}

pub(crate) fn coerce(call: AggregateFunction, schema: &DFSchema) -> Result<Expr> {
    let AggregateFunctionParams { args, distinct, filter, order_by, null_treatment } = call.params;
    let mut call =
        Invocation { func: call.func, args, distinct, order_by, null_treatment, over_window: false };
    call.coerce(schema)?;
    let filter = filter.map(|filter| condition(*filter, "FILTER", schema).map(Box::new)).transpose()?;
    let Invocation { func, args, distinct, order_by, null_treatment, .. } = call;
    Ok(Expr::AggregateFunction(AggregateFunction::new_udf(
        func,
        args,
        distinct,
        filter,
        order_by,
        null_treatment,
    )))
}

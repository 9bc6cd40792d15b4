//! How a scalar function is declared and run.
//!
//! A [`Function`] has one or more *forms*, each a list of [`Param`]s, a result type and a plain `fn`
//! as its kernel. It takes arguments of any type from DataFusion and applies Hive's implicit casts
//! itself, so the kernel's [`Call`] holds exactly the declared types and a bad cast is NULL.

mod call;
mod column;
mod compiled;
mod form;
mod param;
pub(crate) mod repeats;
mod slices;

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, DataFusionError, Result, ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use itertools::Itertools;

pub use call::{Call, ELEMENT_BYTES, MAX_ELEMENTS, MAX_VALUE_BYTES};
pub use column::{Column, Texts};
pub use compiled::{Cache, Compiled};
use form::Form;
pub use form::{Arguments, Returns};
pub use param::Param;
pub use slices::Slices;

use crate::cast::CastFunction;
use crate::room;

/// Computes one value for each of the call's rows.
pub type Kernel = fn(&Call) -> Result<ArrayRef>;
/// Replaces a call as it is planned. The arguments have been cast to the types of the parameters.
pub type Rewrite = fn(Vec<Expr>, &DFSchema) -> Result<Expr>;
/// Replaces a call while the statement is optimized, by an expression of the same type.
pub type Simplify = fn(&[Expr], &SimplifyContext) -> Result<Option<Expr>>;
/// Finds the range of an argument for which a call equals a constant, so that scans can prune on it.
pub type Preimage = fn(&[Expr], &Expr, &SimplifyContext) -> Result<PreimageResult>;

/// Gives the metadata of a call's result from its arguments and its type.
pub type Metadata = fn(&[FieldRef], &DataType) -> HashMap<String, String>;

/// A built-in scalar function.
#[derive(Debug, Clone)]
pub struct Function {
    name: &'static str,
    aliases: Vec<String>,
    description: &'static str,
    forms: Vec<Form>,
    signature: Signature,
    simplify: Option<Simplify>,
    preimage: Option<Preimage>,
    metadata: Option<Metadata>,
    is_costly: bool,
}

impl Function {
    pub fn new(name: &'static str, description: &'static str) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable);
        Self {
            name,
            aliases: vec![],
            description,
            forms: vec![],
            signature,
            simplify: None,
            preimage: None,
            metadata: None,
            is_costly: false,
        }
    }

    pub fn alias(mut self, alias: &str) -> Self {
        self.aliases.push(alias.to_owned());
        self
    }

    /// Adds a form. A call takes the form that needs the fewest casts, and the earliest of those.
    pub fn takes(mut self, params: &[Param], returns: impl Into<Returns>, kernel: Kernel) -> Self {
        let (params, returns) = (params.to_vec(), returns.into());
        self.forms.push(Form { params, defaults: vec![], rest: None, returns, kernel, rewrite: None });
        self
    }

    /// Adds a form that needs no kernel, because planning replaces it by another expression.
    pub fn becomes(self, params: &[Param], rewrite: Rewrite) -> Self {
        self.takes(params, DataType::Null, |_| internal_err!("the call was not coerced"))
            .with_rewrite(rewrite)
    }

    /// Lets the latest form replace its calls as they are planned.
    pub fn with_rewrite(mut self, rewrite: Rewrite) -> Self {
        if let Some(form) = self.forms.last_mut() {
            form.rewrite = Some(rewrite);
        }
        self
    }

    /// Ends the latest form with a parameter that may be left out; the kernel then sees `default`.
    pub fn optional(mut self, param: Param, default: impl Into<ScalarValue>) -> Self {
        if let Some(form) = self.forms.last_mut() {
            form.params.push(param);
            form.defaults.push(default.into());
        }
        self
    }

    /// Ends the latest form with any number of arguments.
    pub fn repeating(mut self, param: Param) -> Self {
        if let Some(form) = self.forms.last_mut() {
            form.rest = Some(param);
        }
        self
    }

    pub fn with_volatility(mut self, volatility: Volatility) -> Self {
        self.signature.volatility = volatility;
        self
    }

    pub fn with_simplify(mut self, simplify: Simplify) -> Self {
        self.simplify = Some(simplify);
        self
    }

    pub fn with_preimage(mut self, preimage: Preimage) -> Self {
        self.preimage = Some(preimage);
        self
    }

    pub fn with_metadata(mut self, metadata: Metadata) -> Self {
        self.metadata = Some(metadata);
        self
    }

    /// Says that a row takes much longer than finding out whether an earlier one had the same value.
    pub fn costly(self) -> Self {
        Self { is_costly: true, ..self }
    }

    pub fn description(&self) -> &'static str {
        self.description
    }

    /// Every form, such as `length(STRING) or length(BINARY)`.
    pub fn usage(&self) -> String {
        self.forms.iter().map(|form| format!("{}({form})", self.name)).join(" or ")
    }

    pub fn into_udf(self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(self))
    }

    /// What a call of this function stands for in a plan.
    pub fn rewrite(&self, call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
        if self.forms.iter().all(|form| form.rewrite.is_none()) {
            return Ok(Expr::ScalarFunction(call));
        }
        let fields: Vec<_> =
            call.args.iter().map(|arg| arg.to_field(schema).map(|(_, field)| field)).try_collect()?;
        let (form, types) = self.resolve(&fields)?;
        let Some(rewrite) = form.rewrite else { return Ok(Expr::ScalarFunction(call)) };
        let args = itertools::izip!(call.args, &fields, &types);
        rewrite(
            args.map(|(arg, from, to)| CastFunction::Cast.apply(arg, from.data_type(), to)).try_collect()?,
            schema,
        )
    }

    /// Picks the form for these arguments, with the type that each is cast to.
    fn resolve(&self, fields: &[FieldRef]) -> Result<(&Form, Vec<DataType>)> {
        let given: Vec<_> = fields.iter().map(|field| crate::types::canonical(field.data_type())).collect();
        let best = self
            .forms
            .iter()
            .filter_map(|form| Some((form, form.bind(&given)?)))
            .min_by_key(|(_, bound)| bound.casts);
        match best {
            Some((form, bound)) => Ok((form, bound.types)),
            None => plan_err!(
                "{}({}) does not exist; use {}",
                self.name,
                given.iter().map(crate::types::sql_name).join(", "),
                self.usage()
            ),
        }
    }

    fn run(&self, mut args: ScalarFunctionArgs, form: &Form, types: &[DataType]) -> Result<ColumnarValue> {
        args.args.extend(form.defaults_after(args.args.len()).cloned().map(ColumnarValue::Scalar));
        let constant = self.signature.volatility != Volatility::Volatile
            && args.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let call = Call::try_new(&args, types, if constant { 1 } else { args.number_rows })?;
        let result = (form.kernel)(&call);
        call.finish()?;
        Ok(match result? {
            array if constant => {
                // A plan spells out its constants, however much their elements share.
                room::require(
                    "A constant",
                    room::bytes_of(&array, 0..array.len()).saturating_mul(room::COPIES),
                )?;
                ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?)
            }
            array => ColumnarValue::Array(array),
        })
    }
}

/// The arguments of a form that takes exactly `N`.
pub fn arguments<const N: usize>(args: Vec<Expr>) -> Result<[Expr; N]> {
    args.try_into().or_else(|args: Vec<_>| internal_err!("expected {N} arguments, not {}", args.len()))
}

/// Puts a function's name before a message of its own, unless that starts with an error class.
pub fn named(function: &str, error: DataFusionError) -> DataFusionError {
    match error {
        DataFusionError::Execution(ref message) | DataFusionError::Plan(ref message)
            if message.starts_with('[') =>
        {
            error
        }
        DataFusionError::Execution(message) => DataFusionError::Execution(format!("{function}: {message}")),
        DataFusionError::Plan(message) => DataFusionError::Plan(format!("{function}: {message}")),
        other => other,
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} comes from return_field_from_args", self.name)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let (form, types) = self.resolve(args.arg_fields)?;
        let defaults = form.defaults_after(args.arg_fields.len()).map(Some);
        let literals: Vec<_> = args.scalar_arguments.iter().copied().chain(defaults).collect();
        let arguments = Arguments::new(&types, &literals);
        let data_type = form.returns.of(&arguments).map_err(|error| named(self.name, error))?;
        let metadata =
            self.metadata.map(|metadata| metadata(args.arg_fields, &data_type)).unwrap_or_default();
        Ok(Arc::new(Field::new(self.name, data_type, true).with_metadata(metadata)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (form, types) = self.resolve(&args.arg_fields)?;
        let run = |args| self.run(args, form, &types).map_err(|error| named(self.name, error));
        if self.is_costly
            && self.signature.volatility != Volatility::Volatile
            && let Some(results) = repeats::by_distinct_value(&args, run)?
        {
            return Ok(ColumnarValue::Array(results));
        }
        run(args)
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let simplified = self.simplify.map(|simplify| simplify(&args, context)).transpose()?.flatten();
        Ok(simplified.map_or(ExprSimplifyResult::Original(args), ExprSimplifyResult::Simplified))
    }

    fn preimage(&self, args: &[Expr], value: &Expr, context: &SimplifyContext) -> Result<PreimageResult> {
        self.preimage.map_or(Ok(PreimageResult::None), |preimage| preimage(args, value, context))
    }
}

//! Calls of functions that take lambdas, such as `transform(a, x -> x + 1)`.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::logical_expr::expr::{HigherOrderFunction, Lambda};
use datafusion::logical_expr::type_coercion::functions::value_fields_with_higher_order_udf;
use datafusion::logical_expr::{
    Expr, ExprSchemable, HigherOrderUDF, LambdaParametersProgress, ValueOrLambda,
};
use itertools::Itertools;
use skep_functions::coerce_node;
use sqlparser::ast::{self, Spanned};

use super::deferred::is_deferred;
use super::{Call, expression_of};
use crate::binder::Binder;
use crate::nodes::contains;
use crate::scope::Scope;
use crate::{PlanError, Result};

impl Binder<'_> {
    /// The function tells the types of its lambdas' parameters in steps, since one may depend on
    /// what another lambda returns.
    pub(super) fn higher_order(
        &mut self,
        function: &Arc<HigherOrderUDF>,
        call: &Call,
        scope: &Scope,
    ) -> Result<Expr> {
        let (mut arguments, mut fields, mut lambdas) = (Vec::new(), Vec::new(), Vec::new());
        for (position, argument) in call.arguments.iter().enumerate() {
            match expression_of(argument).ok_or_else(|| call.refuse("* or a named argument"))? {
                ast::Expr::Lambda(lambda) => {
                    lambdas.push((position, lambda));
                    fields.push(ValueOrLambda::Lambda(None));
                    arguments.push(Expr::default());
                }
                value => {
                    let value = self.expr(value, scope)?;
                    fields.push(ValueOrLambda::Value(value.to_field(scope.schema)?.1));
                    arguments.push(value);
                }
            }
        }
        let mut fields = value_fields_with_higher_order_udf(&fields, function)?;
        for step in 0..=function.signature().lambda_parameters_max_iterations {
            let (parameters, complete) = match function.lambda_parameters(step, &fields)? {
                LambdaParametersProgress::Partial(known) => (known, false),
                LambdaParametersProgress::Complete(all) => (all.into_iter().map(Some).collect(), true),
            };
            if parameters.len() != lambdas.len() {
                break;
            }
            for (&(position, lambda), parameters) in lambdas.iter().zip(parameters) {
                let Some(parameters) = parameters else { continue };
                let lambda = self.lambda(lambda, &parameters, scope)?;
                fields[position] = ValueOrLambda::Lambda(Some(lambda.body.to_field(scope.schema)?.1));
                arguments[position] = Expr::Lambda(lambda);
            }
            if complete {
                let call = HigherOrderFunction::new(Arc::clone(function), arguments);
                return Ok(coerce_node(Expr::HigherOrderFunction(call), scope.schema)?);
            }
        }
        Err(call.refuse("these lambdas"))
    }

    fn lambda(
        &mut self,
        lambda: &ast::LambdaFunction,
        offered: &[FieldRef],
        scope: &Scope,
    ) -> Result<Lambda> {
        let names = lambda.params.iter().map(|parameter| parameter.name.value.to_lowercase()).collect_vec();
        if names.len() > offered.len()
            || !names.iter().all_unique()
            || lambda.params.iter().any(|it| it.data_type.is_some())
        {
            let message =
                format!("This lambda takes at most {} parameter(s), each a different name", offered.len());
            return Err(PlanError::invalid(message, lambda.body.span()));
        }
        let named =
            offered.iter().zip(&names).map(|(field, name)| Arc::new(field.as_ref().clone().with_name(name)));
        let variables = scope.variables.iter().cloned().chain(named).collect_vec();
        let body = self.expr(&lambda.body, &Scope { variables: &variables, ..*scope })?;
        let uses_variable = |part: &Expr| contains(part, &|inner| matches!(inner, Expr::LambdaVariable(_)));
        if contains(&body, &|part| is_deferred(part) && uses_variable(part)) {
            return Err(PlanError::unsupported("A subquery on a lambda's parameter", lambda.body.span()));
        }
        Ok(Lambda::new(names, body))
    }
}

//! `?` and `$n`: their values when there are some, and otherwise the types that would suit them.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use skep_functions::{Zone, cast, types};
use sqlparser::ast;

use crate::binder::Binder;
use crate::scope::Scope;
use crate::{PlanError, Result};

impl Binder<'_> {
    /// Binds `expr`, which should have the type `hint` if it is a parameter.
    pub fn expr_like(&mut self, expr: &ast::Expr, hint: &DataType, scope: &Scope) -> Result<Expr> {
        match index_of(expr) {
            Some(index) => self.parameter(index, Some(hint)),
            None => self.expr(expr, scope),
        }
    }

    /// Binds expressions that are compared or combined, so that parameters take the others' type.
    pub(super) fn peers(&mut self, exprs: &[&ast::Expr], scope: &Scope) -> Result<Vec<Expr>> {
        let mut bound = Vec::with_capacity(exprs.len());
        for expr in exprs {
            bound.push(if index_of(expr).is_some() { Expr::default() } else { self.expr(expr, scope)? });
        }
        if exprs.iter().any(|expr| index_of(expr).is_some()) {
            let hint =
                bound.iter().filter_map(|peer| peer.get_type(scope.schema).ok()).find(|hint| !hint.is_null());
            for (slot, expr) in bound.iter_mut().zip(exprs) {
                if let Some(index) = index_of(expr) {
                    *slot = self.parameter(index, hint.as_ref())?;
                }
            }
        }
        Ok(bound)
    }

    pub(super) fn peers_of<const N: usize>(
        &mut self,
        exprs: [&ast::Expr; N],
        scope: &Scope,
    ) -> Result<[Expr; N]> {
        let mut bound = self.peers(&exprs, scope)?.into_iter();
        Ok(std::array::from_fn(|_| bound.next().unwrap_or_default()))
    }

    pub(super) fn parameter(&mut self, index: usize, hint: Option<&DataType>) -> Result<Expr> {
        if self.parameters.len() <= index {
            self.parameters.resize(index + 1, None);
        }
        let known = &mut self.parameters[index];
        *known = known.take().or_else(|| hint.map(types::canonical));
        // A value that is missing is reported once all the parameters are counted.
        Ok(lit(match self.options.parameters.and_then(|values| values.get(index)) {
            Some(value) => {
                let zone = Zone::of(self.state.config_options())?;
                cast::cast_value(value, &types::canonical(&value.data_type()), zone)?
            }
            None => ScalarValue::try_new_null(known.as_ref().unwrap_or(&types::STRING))?,
        }))
    }

    pub fn parameter_types(&self) -> Result<Vec<DataType>> {
        match (self.parameters.len(), self.options.parameters.map(<[_]>::len)) {
            (expected, Some(given)) if given < expected => Err(PlanError::ParameterCount { expected, given }),
            _ => Ok(self.parameters.iter().map(|known| known.clone().unwrap_or(types::STRING)).collect()),
        }
    }

    /// Whether a parameter has been bound that has no value.
    pub fn lacks_parameters(&self) -> bool {
        self.parameters.len() > self.options.parameters.map_or(0, <[_]>::len)
    }
}

fn index_of(expr: &ast::Expr) -> Option<usize> {
    let ast::Expr::Value(value) = expr else { return None };
    index_of_value(&value.value)
}

pub(super) fn index_of_value(value: &ast::Value) -> Option<usize> {
    let ast::Value::Placeholder(text) = value else { return None };
    text.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

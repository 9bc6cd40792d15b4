//! What the engine tells the planner about users' own functions and scripts, and calls of the functions.

use std::collections::HashMap;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, SortExpr, lit};
use skep_functions::{cast_expr, types};
use skep_sql::{HiveType, Script, SqlFunction};

use crate::binder::Binder;
use crate::expr::Call;
use crate::nodes::contains;
use crate::query::GENERATORS;
use crate::scope::{Item, Scope};
use crate::{PlanError, Result};

/// Functions that each call the next one twice would otherwise take for ever.
const MAX_INLINED_CALLS: usize = 5_000;

/// Keyed by the names in [`Calls`](skep_sql::query::Calls). They hide built-in functions.
pub type Routines = HashMap<String, Routine>;

pub enum Routine {
    /// Another name for this built-in function.
    BuiltIn(String),
    /// With the routines that its expression calls.
    Sql(SqlFunction, Routines),
    Foreign(Box<dyn ForeignFunction>),
}

/// A function that runs outside skep.
pub trait ForeignFunction: Send + Sync {
    /// Whether it makes rows. Its call is then an array of structs.
    fn is_generator(&self) -> bool;

    /// The arguments have canonical types, and those that are constant are literals.
    fn call(&self, arguments: Vec<Expr>, schema: &DFSchema) -> datafusion::common::Result<Expr>;
}

/// Makes the node that runs a script.
pub type ScriptPlanner<'a> = dyn Fn(Transform) -> datafusion::common::Result<LogicalPlan> + Sync + 'a;

/// A script, and the rows for it.
pub struct Transform {
    pub script: Script,
    /// The columns that the script reads, then those of `spread`, then those of `order`.
    pub input: LogicalPlan,
    /// Rows that are equal in these go to the same run of the script.
    pub spread: Vec<Expr>,
    pub order: Vec<SortExpr>,
    /// The columns that it writes, as the plan is to name them.
    pub columns: Vec<(String, HiveType)>,
}

impl<'a> Binder<'a> {
    pub fn routine(&self, name: &str) -> Option<&'a Routine> {
        self.options.routines?.get(name)
    }

    pub fn is_generator(&self, name: &str) -> bool {
        match self.routine(name) {
            None => GENERATORS.contains(&name),
            Some(Routine::BuiltIn(name)) => GENERATORS.contains(&name.as_str()),
            Some(Routine::Foreign(function)) => function.is_generator(),
            Some(Routine::Sql(..)) => false,
        }
    }

    pub fn foreign_call(
        &mut self,
        function: &dyn ForeignFunction,
        call: &Call,
        scope: &Scope,
    ) -> Result<Expr> {
        call.require_plain()?;
        let mut arguments = Vec::new();
        for argument in self.arguments(call, scope)? {
            let data_type = types::canonical(&argument.get_type(scope.schema)?);
            let argument = cast_expr(argument, &data_type, scope.schema)?;
            arguments.push(self.constant(argument.clone())?.map_or(argument, lit));
        }
        let bound = function.call(arguments, scope.schema)?;
        Ok(if function.is_generator() { bound } else { skep_functions::never_constant(bound, scope.schema)? })
    }

    /// The function's expression, with the arguments in place of its parameters.
    pub fn inline_call(
        &mut self,
        function: &SqlFunction,
        routines: &'a Routines,
        call: &Call,
        scope: &Scope,
    ) -> Result<Expr> {
        call.require_plain()?;
        self.calls_inlined += 1;
        if self.calls_inlined > MAX_INLINED_CALLS {
            let message =
                format!("A query may expand to {MAX_INLINED_CALLS} calls of SQL functions and macros");
            return Err(PlanError::TooLarge(message));
        }
        let arguments = self.arguments(call, scope)?;
        let (wanted, given) = (function.parameters.len(), arguments.len());
        if wanted != given {
            let message = format!("{}() takes {wanted} argument(s), not {given}", call.name);
            return Err(PlanError::invalid(message, call.span));
        }
        let mut items = Vec::new();
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            let mut expr = self.cast_to(argument, &parameter.data_type, scope)?;
            if scope.variables.is_empty() {
                self.compute_once(&mut expr, scope.schema)?;
            }
            items.push(Item { name: parameter.name.clone(), expr });
        }
        let callers = self.options.routines.replace(routines);
        let value = self.expr(&function.expression, &Scope { items: &items, ..Scope::empty(scope.schema) });
        self.options.routines = callers;
        let value = value?;
        if scope.variables.iter().any(|variable| captures(&value, &items, variable.name())) {
            let feature = format!("Giving {}() a lambda's parameter named like one of its own", call.name);
            return Err(PlanError::unsupported(feature, call.span));
        }
        match &function.returns {
            Some(data_type) => self.cast_to(value, data_type, scope),
            None => Ok(value),
        }
    }

    fn cast_to(&self, value: Expr, to: &HiveType, scope: &Scope) -> Result<Expr> {
        self.call("cast", vec![value, lit(to.to_string())], scope.schema)
    }
}

/// Whether a lambda in `body` would take the caller's `variable`, in one of the `arguments`, for its own.
fn captures(body: &Expr, arguments: &[Item], variable: &String) -> bool {
    let is_variable = |part: &Expr| matches!(part, Expr::LambdaVariable(it) if it.name == *variable);
    arguments.iter().any(|argument| contains(&argument.expr, &is_variable))
        && contains(body, &|part| matches!(part, Expr::Lambda(it) if it.params.contains(variable)))
}

//! Calls of scalar and aggregate functions.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};

use datafusion::logical_expr::utils::COUNT_STAR_EXPANSION;
use datafusion::logical_expr::{AggregateUDF, Expr, lit};
use itertools::Itertools;
use skep_functions::{coerce_node, never_constant};
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Spanned,
};
use sqlparser::tokenizer::Span;

use super::deferred::{Deferred, grouping_id};
use super::{is_aggregate, is_window, parts_of};
use crate::binder::Binder;
use crate::error::nearest;
use crate::nodes::contains;
use crate::scope::{Item, Prefer, Scope, dotted};
use crate::{PlanError, Result, Routine};

/// With three arguments, the first of these is a unit without quotes: `timestampadd(DAY, 1, t)`.
const TAKE_A_UNIT: [&str; 7] =
    ["timestampadd", "timestampdiff", "timediff", "dateadd", "datediff", "date_add", "date_diff"];

/// The type of their result depends on the value of an argument, which they must see as a literal.
const TYPED_BY_CONSTANTS: [&str; 12] = [
    "round",
    "bround",
    "floor",
    "ceil",
    "ceiling",
    "trunc",
    "date_part",
    "named_struct",
    "from_json",
    "from_csv",
    "to_number",
    "try_to_number",
];

/// Aggregates whose result follows the order of a sorted subquery, as scripts for Hive rely on.
pub(super) const KEEP_ORDER: [&str; 9] = [
    "collect_list",
    "collect_set",
    "array_agg",
    "listagg",
    "string_agg",
    "first",
    "first_value",
    "last",
    "last_value",
];

/// The parts of a call that HiveQL has.
pub(crate) struct Call<'a> {
    /// In lower case.
    pub name: String,
    pub span: Span,
    pub arguments: &'a [FunctionArg],
    pub distinct: bool,
    pub filter: Option<&'a ast::Expr>,
    pub null_treatment: Option<NullTreatment>,
    /// `WITHIN GROUP (ORDER BY ..)`, or an `ORDER BY` among the arguments.
    pub order_by: &'a [ast::OrderByExpr],
    pub over: Option<&'a ast::WindowType>,
}

impl<'a> Call<'a> {
    pub fn of(function: &'a ast::Function) -> Result<Self> {
        let mut call = Self::plain(&function.name, &[]);
        let mut null_treatment = function.null_treatment;
        (call.filter, call.order_by, call.over) =
            (function.filter.as_deref(), &function.within_group, function.over.as_ref());
        if let FunctionArguments::List(list) = &function.args {
            call.arguments = &list.args;
            call.distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
            for clause in &list.clauses {
                match clause {
                    FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => {
                        null_treatment = Some(*treatment)
                    }
                    FunctionArgumentClause::OrderBy(keys) if call.order_by.is_empty() => call.order_by = keys,
                    other => return Err(PlanError::unsupported(format!("{other} in a call"), call.span)),
                }
            }
        }
        call.null_treatment = null_treatment.map(|treatment| match treatment {
            ast::NullTreatment::IgnoreNulls => NullTreatment::IgnoreNulls,
            ast::NullTreatment::RespectNulls => NullTreatment::RespectNulls,
        });
        Ok(call)
    }

    pub fn plain(name: &ast::ObjectName, arguments: &'a [FunctionArg]) -> Self {
        Self {
            name: dotted(&parts_of(name)).to_lowercase(),
            span: name.span(),
            arguments,
            distinct: false,
            filter: None,
            null_treatment: None,
            order_by: &[],
            over: None,
        }
    }

    /// Fails if the call has a clause that only aggregate and window functions take.
    pub fn require_plain(&self) -> Result<()> {
        let clauses = [
            (self.over.is_some(), "OVER"),
            (self.distinct, "DISTINCT"),
            (self.filter.is_some(), "FILTER"),
            (self.null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
            (!self.order_by.is_empty(), "WITHIN GROUP"),
        ];
        clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, clause)| Err(self.refuse(clause)))
    }

    pub fn refuse(&self, clause: &str) -> PlanError {
        PlanError::invalid(format!("{}() does not take {clause}", self.name), self.span)
    }
}

/// The argument, unless it is a `*` or has a name.
pub(crate) fn expression_of(argument: &FunctionArg) -> Option<&ast::Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    }
}

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &ast::Function, scope: &Scope) -> Result<Expr> {
        let mut call = Call::of(function)?;
        match self.routine(&call.name) {
            _ if self.is_generator(&call.name) => {
                let advice = "makes rows, so it stands alone in a select list or follows LATERAL VIEW";
                return Err(PlanError::invalid(format!("{}() {advice}", call.name), call.span));
            }
            Some(Routine::BuiltIn(name)) => call.name.clone_from(name),
            Some(Routine::Sql(function, routines)) => {
                return self.inline_call(function, routines, &call, scope);
            }
            Some(Routine::Foreign(function)) => return self.foreign_call(function.as_ref(), &call, scope),
            None => {}
        }
        let (state, name) = (self.state, call.name.as_str());
        if let Some(window) = call.over {
            return self.window_call(&call, window, scope);
        }
        if !matches!(name, "grouping" | "grouping_id")
            && let Some(function) = state.aggregate_functions().get(name)
        {
            return self.aggregate_function(function, &call, scope);
        }
        call.require_plain()?;
        let has_lambda =
            call.arguments.iter().any(|it| matches!(expression_of(it), Some(ast::Expr::Lambda(_))));
        if let Some(function) = state.higher_order_functions().get(name)
            && (has_lambda || !state.scalar_functions().contains_key(name))
        {
            return self.higher_order(function, &call, scope);
        }
        match name {
            "struct" => {
                let members = self.named_arguments(&call, scope)?;
                self.named_struct(members, scope)
            }
            "grouping" if call.arguments.len() != 1 => Err(call.refuse("more or fewer arguments than one")),
            "grouping" => Ok(Deferred::Grouping.call(self.arguments(&call, scope)?, DataType::Int8)),
            "input_file_name" if call.arguments.is_empty() => self.file_name(scope, call.span),
            "grouping_id" => Ok(grouping_id(self.arguments(&call, scope)?)),
            "extract" => self.scalar_function("date_part", &call, scope),
            _ if state.scalar_functions().contains_key(name) => self.scalar_function(name, &call, scope),
            _ => Err(self.unknown_function(name, call.span)),
        }
    }

    fn scalar_function(&mut self, name: &str, call: &Call, scope: &Scope) -> Result<Expr> {
        let mut arguments = self.arguments(call, scope)?;
        if TYPED_BY_CONSTANTS.contains(&name) {
            for argument in &mut arguments {
                if let Some(value) = self.constant(argument.clone())? {
                    *argument = lit(value);
                }
            }
        }
        Ok(never_constant(self.call(name, arguments, scope.schema)?, scope.schema)?)
    }

    /// A call of the session's scalar function `name`.
    pub fn call(&self, name: &str, arguments: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
        let function = self
            .state
            .scalar_functions()
            .get(name)
            .ok_or_else(|| self.unknown_function(name, Span::empty()))?;
        Ok(coerce_node(function.call(arguments), schema)?)
    }

    /// A call of the session's aggregate function `name`.
    pub fn aggregate_call(&self, name: &str, arguments: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
        let function = self
            .state
            .aggregate_functions()
            .get(name)
            .ok_or_else(|| self.unknown_function(name, Span::empty()))?;
        Ok(coerce_node(function.call(arguments), schema)?)
    }

    pub fn count_rows(&self) -> Result<Expr> {
        self.aggregate_call("count", vec![lit(COUNT_STAR_EXPANSION)], &DFSchema::empty())
    }

    pub fn unknown_function(&self, name: &str, span: Span) -> PlanError {
        let state = self.state;
        if state.window_functions().contains_key(name) {
            return PlanError::invalid(format!("{name}() is a window function and needs OVER (..)"), span);
        }
        PlanError::UnknownFunction {
            name: name.to_owned(),
            similar: nearest(name, crate::built_ins(state).map(str::to_owned), 2),
            place: span.into(),
        }
    }

    pub fn arguments(&mut self, call: &Call, scope: &Scope) -> Result<Vec<Expr>> {
        let counts_rows = |argument: &FunctionArg| match expression_of(argument) {
            Some(expr) => super::whole_number(expr).is_some(),
            None => *argument == FunctionArg::Unnamed(FunctionArgExpr::Wildcard),
        };
        if call.name == "count"
            && !call.distinct
            && call.arguments.len() == 1
            && call.arguments.iter().all(counts_rows)
        {
            return Ok(vec![lit(COUNT_STAR_EXPANSION)]);
        }
        if let [first, rest @ ..] = call.arguments
            && let Some(ast::Expr::Identifier(unit)) = expression_of(first)
            && rest.len() == 2
            && TAKE_A_UNIT.contains(&call.name.as_str())
        {
            let rest = self.exprs(rest.iter().filter_map(expression_of), scope)?;
            return Ok(std::iter::once(lit(&unit.value)).chain(rest).collect());
        }
        Ok(self.named_arguments(call, scope)?.into_iter().map(|item| item.expr).collect())
    }

    /// The arguments with each `*` expanded, named as members of a struct would be.
    fn named_arguments(&mut self, call: &Call, scope: &Scope) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for argument in call.arguments {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
                    items.push(self.member(expr, items.len(), scope)?)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {
                    items.extend(self.star(&[], call.span, scope, &|_| true)?)
                }
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => {
                    items.extend(self.star(&parts_of(table), call.span, scope, &|_| true)?);
                }
                _ => return Err(PlanError::unsupported("A named argument", argument.span())),
            }
        }
        Ok(items)
    }

    fn member(&mut self, expr: &ast::Expr, position: usize, scope: &Scope) -> Result<Item> {
        let (name, expr) = match expr {
            ast::Expr::Named { expr, name } => (Some(name.value.as_str()), &**expr),
            _ => (super::name::own_name(expr), expr),
        };
        Ok(Item {
            name: name.map_or_else(|| format!("col{}", position + 1), str::to_owned),
            expr: self.expr(expr, scope)?,
        })
    }

    /// `(a, b)`
    pub(super) fn structure(&mut self, members: Vec<&ast::Expr>, scope: &Scope) -> Result<Expr> {
        let members =
            members.into_iter().enumerate().map(|(at, expr)| self.member(expr, at, scope)).try_collect()?;
        self.named_struct(members, scope)
    }

    fn named_struct(&self, members: Vec<Item>, scope: &Scope) -> Result<Expr> {
        self.call(
            "named_struct",
            members.into_iter().flat_map(|it| [lit(it.name), it.expr]).collect(),
            scope.schema,
        )
    }

    fn aggregate_function(
        &mut self,
        function: &Arc<AggregateUDF>,
        call: &Call,
        scope: &Scope,
    ) -> Result<Expr> {
        let scope = &Scope { prefer: Prefer::Input, ..*scope };
        let (arguments, filter) = (self.arguments(call, scope)?, self.call_filter(call, scope)?);
        if arguments
            .iter()
            .chain(filter.as_deref())
            .any(|it| contains(it, &|it| is_aggregate(it) || is_window(it)))
        {
            return Err(call.refuse("another aggregate or a window function; compute that in a subquery"));
        }
        let mut order_by = self.sort_keys(call.order_by, scope)?;
        if order_by.is_empty() && !call.distinct && KEEP_ORDER.contains(&call.name.as_str()) {
            order_by = scope.ordering.to_vec();
        }
        let function = Arc::clone(function);
        let call = AggregateFunction::new_udf(
            function,
            arguments,
            call.distinct,
            filter,
            order_by,
            call.null_treatment,
        );
        Ok(coerce_node(Expr::AggregateFunction(call), scope.schema)?)
    }

    pub(super) fn call_filter(&mut self, call: &Call, scope: &Scope) -> Result<Option<Box<Expr>>> {
        call.filter.map(|filter| self.condition(filter, scope, "FILTER").map(Box::new)).transpose()
    }
}

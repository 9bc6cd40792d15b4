//! Names and `*` in expressions.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ExprSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::LambdaVariable;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use itertools::Itertools;
use sqlparser::ast::{Ident, ObjectName};
use sqlparser::tokenizer::Span;

use super::deferred;
use crate::binder::Binder;
use crate::scope::{Item, Prefer, Scope, dotted, same_name, span_of};
use crate::{PlanError, Result};

/// An alias is replaced by its expression, so `a + a AS b, b + b AS c, ..` doubles at each step.
const MAX_ALIAS_NODES: usize = 1_000;

/// Functions that need no parentheses, unless a column has the name.
pub(super) const BARE_FUNCTIONS: [(&str, &str); 5] = [
    ("current_date", "current_date"),
    ("current_timestamp", "current_timestamp"),
    ("current_user", "current_user"),
    ("session_user", "current_user"),
    ("user", "current_user"),
];

impl Binder<'_> {
    /// What `a.b.c` refers to: a lambda's parameter, a column, an item of the select list, a column
    /// of an enclosing query or a function, in that order, and then its fields.
    pub fn name(&mut self, parts: &[Ident], scope: &Scope) -> Result<Expr> {
        let (value, fields) = match (self.local(parts, scope)?, parts) {
            (Some(found), _) => found,
            (None, _) if let Some(found) = self.enclosing(parts, scope)? => found,
            (None, _) if let Some(attribute) = scope.unnamed(parts) => {
                return Ok(Expr::Column(self.read(attribute)));
            }
            (None, [name]) => return self.bare_function(name, scope)?.ok_or_else(|| scope.unknown(parts)),
            (None, _) => return Err(scope.unknown(parts)),
        };
        fields.iter().try_fold(value, |value, field| {
            self.call("subscript", vec![value, lit(&field.value)], scope.schema)
        })
    }

    fn local<'p>(&mut self, parts: &'p [Ident], scope: &Scope) -> Result<Option<(Expr, &'p [Ident])>> {
        let Some((first, rest)) = parts.split_first() else { return Ok(None) };
        if let Some(field) = scope.variables.iter().rfind(|field| same_name(field.name(), &first.value)) {
            let variable = LambdaVariable::new(field.name().clone(), Some(Arc::clone(field)));
            return Ok(Some((Expr::LambdaVariable(variable), rest)));
        }
        let attribute = scope.attribute(parts);
        let item_first = match (scope.prefer, &attribute) {
            (_, Ok(None)) => true,
            (Prefer::Input, _) => false,
            // `t.x` is a column of the table `t`, even if an item is called `t`.
            (_, Ok(Some((_, fields)))) if fields.len() < rest.len() => false,
            (Prefer::Keys(keys), Ok(Some((found, _)))) => {
                !keys.iter().any(|key| key.try_as_col() == Some(&found.column))
            }
            _ => true,
        };
        if item_first
            && let Some(item) = scope.item(first)?
            && (rest.is_empty() || item.expr.get_type(scope.schema)?.is_nested())
        {
            return Ok(Some((expand(item)?, rest)));
        }
        Ok(attribute?.map(|(attribute, fields)| (Expr::Column(self.read(attribute)), fields)))
    }

    fn enclosing<'p>(&mut self, parts: &'p [Ident], scope: &Scope) -> Result<Option<(Expr, &'p [Ident])>> {
        for outer in std::iter::successors(scope.outer, |scope| scope.outer) {
            if let Some((attribute, fields)) = outer.attribute(parts)? {
                let column = self.read(attribute);
                let field = Arc::clone(outer.schema.field_from_column(&column)?);
                return Ok(Some((Expr::OuterReferenceColumn(field, column), fields)));
            }
        }
        Ok(None)
    }

    pub(super) fn file_name(&mut self, scope: &Scope, span: Span) -> Result<Expr> {
        match scope.attributes.iter().filter(|attribute| attribute.is_file_name()).exactly_one() {
            Ok(attribute) => Ok(Expr::Column(self.read(attribute))),
            Err(_) => Err(PlanError::invalid(
                "A file's name is known only where FROM names one table. \
                 Select it there, or write table.INPUT__FILE__NAME",
                span,
            )),
        }
    }

    fn bare_function(&mut self, name: &Ident, scope: &Scope) -> Result<Option<Expr>> {
        let lower = name.value.to_lowercase();
        if lower == "grouping__id" {
            return Ok(Some(deferred::grouping_id(Vec::new())));
        }
        if lower == crate::FILE_NAME_COLUMN {
            return self.file_name(scope, name.span).map(Some);
        }
        if matches!(lower.as_str(), "block__offset__inside__file" | "row__id") {
            return Err(PlanError::unsupported(
                format!("The virtual column {}", lower.to_uppercase()),
                name.span,
            ));
        }
        let function = BARE_FUNCTIONS.iter().find(|(bare, _)| *bare == lower);
        function.map(|(_, function)| self.call(function, Vec::new(), scope.schema)).transpose()
    }

    /// What `prefix.*` stands for: the columns of a table, or the fields of a struct. Only those
    /// whose name is `wanted` count as read.
    pub fn star(
        &mut self,
        prefix: &[Ident],
        span: Span,
        scope: &Scope,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Item>> {
        let attributes = scope
            .attributes
            .iter()
            .filter(|attribute| attribute.is_under(prefix) && !attribute.is_file_name())
            .collect_vec();
        if !attributes.is_empty() {
            let wanted = attributes.into_iter().filter(|attribute| wanted(&attribute.name));
            return Ok(wanted
                .map(|it| Item { name: it.name.clone(), expr: Expr::Column(self.read(it)) })
                .collect());
        }
        if prefix.is_empty() {
            return Err(PlanError::invalid("* needs a FROM clause", span));
        }
        let value = self.name(prefix, scope).map_err(|error| match error {
            PlanError::UnknownColumn { place, name, .. } => PlanError::UnknownTable { name, place },
            other => other,
        })?;
        let DataType::Struct(fields) = value.get_type(scope.schema)? else {
            return Err(PlanError::invalid(
                format!("`{}` is neither a table nor a struct", dotted(prefix)),
                span_of(prefix),
            ));
        };
        let field = |name: &String| {
            Ok(Item {
                name: name.clone(),
                expr: self.call("subscript", vec![value.clone(), lit(name)], scope.schema)?,
            })
        };
        fields.iter().map(|field| field.name()).filter(|name| wanted(name)).map(field).collect()
    }
}

pub(crate) fn parts_of(name: &ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(|part| part.as_ident()).cloned().collect()
}

fn expand(item: &Item) -> Result<Expr> {
    let mut nodes = 0;
    item.expr.apply(|_| {
        nodes += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if nodes > MAX_ALIAS_NODES {
        let message =
            format!("`{}` is too large an expression to use by name; compute it in a subquery", item.name);
        return Err(PlanError::TooLarge(message));
    }
    Ok(item.expr.clone())
}

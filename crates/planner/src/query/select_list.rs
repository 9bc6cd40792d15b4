//! The items after SELECT. Each can use the aliases before it.

use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use fancy_regex::Regex;
use itertools::Itertools;
use sqlparser::ast::{self, Ident, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, Spanned};

use super::generator::Generator;
use crate::binder::Binder;
use crate::expr::name::column_name;
use crate::expr::{Call, parts_of};
use crate::scope::{Item, Scope, same_name};
use crate::{PlanError, Result};

pub(super) struct SelectList {
    pub items: Vec<Item>,
    pub generators: Vec<Generator>,
    /// The input's columns and those that the generators will add.
    pub schema: DFSchema,
}

impl Binder<'_> {
    pub(super) fn select_list(&mut self, select: &ast::Select, scope: &Scope) -> Result<SelectList> {
        let mut list = SelectList { items: Vec::new(), generators: Vec::new(), schema: scope.schema.clone() };
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            list.items = self.star(&[], select.span(), scope, &|_| true)?;
        }
        for item in &select.projection {
            let scope = Scope { items: &list.items, schema: &list.schema, ..*scope };
            let (expr, aliases) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, [].as_slice()),
                SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases.as_slice()),
                SelectItem::Wildcard(options) => {
                    let items = self.wildcard(&[], options, &scope)?;
                    list.items.extend(items);
                    continue;
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(prefix),
                    options,
                ) => {
                    let items = self.wildcard(&parts_of(prefix), options, &scope)?;
                    list.items.extend(items);
                    continue;
                }
                other => return Err(PlanError::unsupported("This kind of *", other.span())),
            };
            let items = if let Some(call) = call_of(expr)?.filter(|call| self.is_generator(&call.name)) {
                let generator = self.generator(&call, &scope)?;
                let items = generator.items(aliases, call.span)?;
                list.schema = list.schema.join(&generator.schema)?;
                list.generators.push(generator);
                items
            } else if let Some((prefix, pattern)) = self.column_pattern(expr).filter(|_| aliases.is_empty()) {
                let regex = Regex::new(&format!("(?i)^(?:{})$", pattern.value)).map_err(|error| {
                    PlanError::invalid(format!("Invalid pattern of columns: {error}"), pattern.span)
                })?;
                self.star(prefix, pattern.span, &scope, &|name| regex.is_match(name).unwrap_or(false))?
            } else {
                vec![self.item(expr, aliases, &scope)?]
            };
            list.items.extend(items);
        }
        if list.items.is_empty() {
            return Err(PlanError::invalid("The select list has no columns left", select.span()));
        }
        Ok(list)
    }

    fn item(&mut self, source: &ast::Expr, aliases: &[Ident], scope: &Scope) -> Result<Item> {
        let mut expr = self.expr(source, scope)?;
        self.compute_once(&mut expr, scope.schema)?;
        match aliases {
            [] => Ok(Item { name: column_name(source, scope), expr }),
            [alias] => Ok(Item { name: alias.value.clone(), expr }),
            [alias, ..] => Err(PlanError::invalid("Only a generator takes several aliases", alias.span)),
        }
    }

    /// `prefix.* [EXCEPT (column, ..)]`
    fn wildcard(
        &mut self,
        prefix: &[Ident],
        options: &ast::WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Item>> {
        let except = options
            .opt_except
            .iter()
            .flat_map(|it| std::iter::once(&it.first_element).chain(&it.additional_elements));
        let except = except.collect_vec();
        for name in &except {
            let path = [prefix, std::slice::from_ref(*name)].concat();
            scope.attribute(&path)?.ok_or_else(|| scope.unknown(&path))?;
        }
        let wanted = |name: &str| !except.iter().any(|excepted| same_name(&excepted.value, name));
        self.star(prefix, options.wildcard_token.0.span, scope, &wanted)
    }

    /// The table and the regular expression, if the session reads `` `a|b` `` as one.
    fn column_pattern<'e>(&self, expr: &'e ast::Expr) -> Option<(&'e [Ident], &'e Ident)> {
        let (pattern, prefix) = match expr {
            ast::Expr::Identifier(pattern) => (pattern, [].as_slice()),
            ast::Expr::CompoundIdentifier(parts) => parts.split_last()?,
            _ => return None,
        };
        let is_pattern = pattern.quote_style.is_some()
            && pattern.value.contains(|c: char| !c.is_alphanumeric() && c != '_');
        (self.options.regex_columns && is_pattern).then_some((prefix, pattern))
    }
}

fn call_of(expr: &ast::Expr) -> Result<Option<Call<'_>>> {
    match expr {
        ast::Expr::Function(function) => Call::of(function).map(Some),
        ast::Expr::Nested(inner) => call_of(inner),
        _ => Ok(None),
    }
}

/// The item at `position`, counted from 1, as in `ORDER BY 2`.
pub(super) fn item_at(position: i32, scope: &Scope, clause: &str, source: &ast::Expr) -> Result<Expr> {
    let item = usize::try_from(position).ok().and_then(|position| scope.items.get(position.checked_sub(1)?));
    item.map(|item| item.expr.clone()).ok_or_else(|| {
        PlanError::invalid(
            format!("{clause} {position} is outside the select list of {} column(s)", scope.items.len()),
            source.span(),
        )
    })
}

//! HiveQL as a sqlparser dialect.

use std::cell::Cell;

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::TokenWithSpan;

use super::{infix, keywords, prefix};
use crate::tokens::Parsed;

/// A subquery takes two levels, and a function call or a pair of parentheses one.
const RECURSION_LIMIT: usize = 200;

#[derive(Debug)]
pub(crate) struct HiveQl {
    /// How many more operands may be read. sqlparser backtracks, and on nested input with a mistake
    /// at the bottom that takes exponential time.
    fuel: Cell<usize>,
}

impl HiveQl {
    pub(crate) fn for_tokens(count: usize) -> Self {
        Self { fuel: Cell::new(1_000 + count * 8) }
    }

    pub(crate) fn parser(&self, tokens: Vec<TokenWithSpan>) -> Parser<'_> {
        Parser::new(self).with_recursion_limit(RECURSION_LIMIT).with_tokens_with_locations(tokens)
    }
}

macro_rules! enable {
    ($($feature:ident),* $(,)?) => {
        $(fn $feature(&self) -> bool { true })*
    };
}

impl Dialect for HiveQl {
    enable!(
        supports_cross_join_constraint,
        supports_cte_without_as,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_with_modifier,
        supports_lambda_functions,
        supports_limit_comma,
        supports_nested_comments,
        supports_numeric_prefix,
        supports_order_by_all,
        supports_parens_around_table_factor,
        supports_select_item_multi_column_alias,
        supports_select_wildcard_except,
        supports_string_literal_backslash_escape,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    );

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_column_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        !keywords::ends_item(*keyword)
    }

    fn is_table_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        !keywords::ends_item(*keyword) && !keywords::starts_join(*keyword)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Period => u8::MAX,
            _ => infix::COMPARISON,
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        Some(Ok(infix::precedence(parser)))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        let Some(fuel) = self.fuel.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.fuel.set(fuel);
        prefix::operand(parser).transpose()
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed<Expr>> {
        infix::operation(parser, left, precedence).transpose()
    }
}

//! A bound on the depth of a query's tree, taken before the tree is built.
//!
//! sqlparser limits its own recursion, but it builds `1 + 1 + ..` and chains of unions and joins in
//! a loop, and everything that later walks, or only drops, such a tree recurses.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Result, SqlError};

/// The weights follow the stack that each construct takes to plan and run. They allow 500 chained
/// operators, 250 joins or 5,000 set operations, and less of each when they are nested.
const LIMIT: usize = 5_000;
const OPERATOR: usize = 10;
const JOIN: usize = 20;
const SET_OPERATION: usize = 1;
const MAX_PARENTHESES: usize = 200;

/// What is known of the tokens between one pair of parentheses.
#[derive(Default)]
struct Group {
    /// The expression being read.
    current: usize,
    /// The deepest of those before it.
    deepest: usize,
    /// The joins of the SELECT being read.
    joins: usize,
    set_operations: usize,
}

impl Group {
    fn depth(&self) -> usize {
        self.deepest.max(self.current + self.joins) + self.set_operations
    }

    fn end_expression(&mut self) {
        self.deepest = self.deepest.max(self.current + self.joins);
        self.current = 0;
    }
}

pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut enclosing = Vec::new();
    let mut group = Group::default();
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => enclosing.push(std::mem::take(&mut group)),
            Token::RParen | Token::RBracket => {
                let inner = std::mem::replace(&mut group, enclosing.pop().unwrap_or_default());
                group.current = group.current.max(inner.depth());
                if token.token == Token::RBracket {
                    group.current += OPERATOR;
                }
            }
            Token::Comma => group.end_expression(),
            Token::Word(word) => match word.keyword {
                // The dialect builds long chains of AND and OR as balanced trees.
                Keyword::AND | Keyword::OR | Keyword::WHEN => group.end_expression(),
                Keyword::JOIN | Keyword::LATERAL | Keyword::PIVOT | Keyword::UNPIVOT => {
                    group.end_expression();
                    group.joins += JOIN;
                }
                Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS => {
                    group.end_expression();
                    group.joins = 0;
                    group.set_operations += SET_OPERATION;
                }
                Keyword::IS | Keyword::IN | Keyword::DIV | Keyword::LIKE | Keyword::ILIKE => {
                    group.current += OPERATOR
                }
                Keyword::RLIKE | Keyword::REGEXP => group.current += OPERATOR,
                // Its AND ends no expression, so a chain of them is counted like one of joins.
                Keyword::BETWEEN => group.joins += SET_OPERATION,
                _ => {}
            },
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) | Token::Period => {}
            _ => group.current += OPERATOR,
        }
        if group.depth() > LIMIT || enclosing.len() > MAX_PARENTHESES {
            return Err(SqlError::TooDeep { position: token.span.start.into() });
        }
    }
    Ok(())
}

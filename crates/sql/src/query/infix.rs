//! Operators: Hive's precedence, and those that sqlparser lacks or groups wrongly.

use sqlparser::ast::{BinaryOperator, CastKind, Expr};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::prefix::{call, cast};
use crate::tokens::{Parsed, Reader};

const OR: u8 = 1;
const AND: u8 = 2;
pub(super) const NOT: u8 = 3;
pub(super) const COMPARISON: u8 = 4;
const BIT_OR: u8 = 5;
const BIT_XOR: u8 = 6;
const BIT_AND: u8 = 7;
const SHIFT: u8 = 8;
const ADDITION: u8 = 9;
const MULTIPLICATION: u8 = 10;
pub(super) const SIGN: u8 = 11;
const CAST: u8 = 12;

/// Up to this many operands of AND or OR nest to the left, as they are written.
const LONGEST_CHAIN: usize = 8;

/// How tightly the next token binds as an operator; 0 if it is none.
pub(super) fn precedence(parser: &Parser) -> u8 {
    match &parser.peek_token_ref().token {
        Token::DoubleColon => CAST,
        Token::Mul | Token::Div | Token::Mod => MULTIPLICATION,
        Token::Plus | Token::Minus | Token::StringConcat => ADDITION,
        Token::ShiftLeft => SHIFT,
        Token::Gt if parser.peek_nth_token_ref(1).token == Token::Gt => SHIFT,
        Token::Ampersand => BIT_AND,
        Token::Caret => BIT_XOR,
        Token::Pipe => BIT_OR,
        Token::Eq | Token::DoubleEq | Token::Neq | Token::Spaceship => COMPARISON,
        Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => COMPARISON,
        Token::Word(word) => match word.keyword {
            Keyword::DIV => MULTIPLICATION,
            Keyword::AND => AND,
            Keyword::OR => OR,
            _ if parser.sees("is|in|between|like|ilike|rlike|regexp") => COMPARISON,
            _ if parser.sees("not in|between|like|ilike|rlike|regexp") => COMPARISON,
            _ => 0,
        },
        _ => 0,
    }
}

/// The operation that `left` begins, or `None` to leave it to sqlparser.
pub(super) fn operation(parser: &mut Parser, left: &Expr, precedence: u8) -> Parsed<Option<Expr>> {
    let right = |parser: &mut Parser| parser.parse_subexpr(precedence).map(Box::new);
    Ok(Some(match precedence {
        OR => chain(parser, left, precedence, "or", &BinaryOperator::Or)?,
        AND => chain(parser, left, precedence, "and", &BinaryOperator::And)?,
        CAST => {
            parser.advance_token();
            cast(CastKind::Cast, left.clone(), &parser.hive_type()?)
        }
        SHIFT => {
            let operator = parser.next_token();
            let name = match operator.token {
                Token::ShiftLeft => "shiftleft",
                _ if parser.consume_token(&Token::Gt) && parser.consume_token(&Token::Gt) => {
                    "shiftrightunsigned"
                }
                _ => "shiftright",
            };
            call(name, operator.span, vec![left.clone(), *right(parser)?])
        }
        _ if parser.accept("div") => Expr::BinaryOp {
            left: Box::new(left.clone()),
            op: BinaryOperator::MyIntegerDivide,
            right: right(parser)?,
        },
        _ if parser.accept("is distinct from") => {
            Expr::IsDistinctFrom(Box::new(left.clone()), right(parser)?)
        }
        _ if parser.accept("is not distinct from") => {
            Expr::IsNotDistinctFrom(Box::new(left.clone()), right(parser)?)
        }
        _ if parser.sees("like|ilike any|some|all") || parser.sees("not like|ilike any|some|all") => {
            like_each(parser, left)?
        }
        _ => return Ok(None),
    }))
}

fn chain(parser: &mut Parser, left: &Expr, precedence: u8, word: &str, op: &BinaryOperator) -> Parsed<Expr> {
    let mut rest = Vec::new();
    while parser.accept(word) {
        rest.push(parser.parse_subexpr(precedence)?);
    }
    Ok(join(left.clone(), rest, op))
}

/// Generated queries join thousands of conditions; halving keeps their tree shallow.
fn join(first: Expr, mut rest: Vec<Expr>, op: &BinaryOperator) -> Expr {
    let pair = |left, right| Expr::BinaryOp { left: Box::new(left), op: op.clone(), right: Box::new(right) };
    if rest.len() < LONGEST_CHAIN {
        return rest.into_iter().fold(first, pair);
    }
    let mut later = rest.split_off(rest.len() / 2);
    let middle = later.remove(0);
    pair(join(first, rest, op), join(middle, later, op))
}

fn like_each(parser: &mut Parser, left: &Expr) -> Parsed<Expr> {
    let negated = parser.accept("not");
    let ignore_case = parser.sees("ilike");
    parser.advance_token();
    let op = if parser.sees("all") { BinaryOperator::And } else { BinaryOperator::Or };
    parser.advance_token();
    let like = |parser: &mut Parser| -> Parsed<Expr> {
        let (expr, pattern) = (Box::new(left.clone()), Box::new(parser.parse_expr()?));
        Ok(match ignore_case {
            true => Expr::ILike { negated, any: false, expr, pattern, escape_char: None },
            false => Expr::Like { negated, any: false, expr, pattern, escape_char: None },
        })
    };
    parser.expect_token(&Token::LParen)?;
    let first = like(parser)?;
    let mut rest = Vec::new();
    while parser.consume_token(&Token::Comma) {
        rest.push(like(parser)?);
    }
    parser.expect_token(&Token::RParen)?;
    Ok(join(first, rest, &op))
}

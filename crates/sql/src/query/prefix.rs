//! Operands: names, literals, signs, and the calls that have a syntax of their own.

use sqlparser::ast::{
    CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    ObjectName, TypedString, UnaryOperator, Value,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token};

use super::{custom_type, infix, interval, keywords};
use crate::HiveType;
use crate::tokens::{Parsed, Reader};

/// The name of the call that stands for `GROUPING SETS (..)`.
pub const GROUPING_SETS: &str = "grouping sets";

/// The next operand, or `None` to leave it to sqlparser.
pub(super) fn operand(parser: &mut Parser) -> Parsed<Option<Expr>> {
    let span = parser.peek_token_ref().span;
    let next = &parser.peek_nth_token_ref(1).token;
    Ok(Some(match &parser.peek_token_ref().token {
        Token::Word(_) if *next == Token::Arrow => return Ok(None),
        Token::Word(word) => match word.keyword {
            Keyword::NULL | Keyword::TRUE | Keyword::FALSE => Expr::Value(parser.parse_value()?),
            Keyword::NOT => unary(parser, UnaryOperator::Not, infix::NOT)?,
            keyword if keywords::is_reserved(keyword) => return parser.unexpected("an expression"),
            Keyword::CASE => {
                parser.advance_token();
                parser.parse_case_expr()?
            }
            Keyword::INTERVAL if interval::follows(parser) => interval::parse(parser)?,
            Keyword::GROUPING if parser.sees("grouping sets") => {
                parser.require("grouping sets")?;
                parser.parse_function(ObjectName::from(Ident::with_span(span, GROUPING_SETS)))?
            }
            _ if *next == Token::LParen => function(parser)?,
            _ if matches!(next, Token::SingleQuotedString(_))
                && parser.sees("date|timestamp|timestamp_ntz|timestamp_ltz") =>
            {
                let data_type = custom_type(&parser.hive_type()?);
                Expr::TypedString(TypedString {
                    data_type,
                    value: parser.parse_value()?,
                    uses_odbc_syntax: false,
                })
            }
            _ => Expr::Identifier(parser.parse_identifier()?),
        },
        Token::SingleQuotedString(_) => {
            string(std::iter::from_fn(|| parser.optional_string()).collect(), span)
        }

        Token::Number(..) | Token::HexStringLiteral(_) | Token::Placeholder(_) => {
            Expr::Value(parser.parse_value()?)
        }
        Token::Minus => unary(parser, UnaryOperator::Minus, infix::SIGN)?,
        Token::Plus => unary(parser, UnaryOperator::Plus, infix::SIGN)?,
        Token::Tilde => unary(parser, UnaryOperator::BitwiseNot, infix::SIGN)?,
        Token::ExclamationMark => unary(parser, UnaryOperator::Not, infix::NOT)?,
        Token::LParen if *next == Token::RParen => {
            parser.advance_token();
            parser.advance_token();
            Expr::Tuple(Vec::new())
        }
        Token::LParen => return Ok(None),
        _ => return parser.unexpected("an expression"),
    }))
}

fn unary(parser: &mut Parser, op: UnaryOperator, precedence: u8) -> Parsed<Expr> {
    parser.advance_token();
    Ok(Expr::UnaryOp { op, expr: Box::new(parser.parse_subexpr(precedence)?) })
}

fn function(parser: &mut Parser) -> Parsed<Expr> {
    let name = parser.parse_identifier()?;
    let span = name.span;
    let lower = name.value.to_ascii_lowercase();
    let inside: fn(&mut Parser, &str, Span) -> Parsed<Expr> = match lower.as_str() {
        "exists" if starts_query(parser) => return parser.parse_exists_expr(false),
        "cast" | "try_cast" => cast_arguments,
        "extract" => extract_arguments,
        "trim" => trim_arguments,
        "struct" => struct_arguments,
        "substring" | "substr" | "overlay" | "position" => worded_arguments,
        _ => return parser.parse_function(ObjectName::from(name)),
    };
    parser.advance_token();
    let expr = inside(parser, &lower, span)?;
    parser.expect_token(&Token::RParen)?;
    Ok(expr)
}

/// `exists` is also a function of arrays.
fn starts_query(parser: &Parser) -> bool {
    let first =
        (0..).map(|ahead| &parser.peek_nth_token_ref(ahead).token).find(|token| **token != Token::LParen);
    matches!(first, Some(Token::Word(word)) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::FROM))
}

fn cast_arguments(parser: &mut Parser, name: &str, _: Span) -> Parsed<Expr> {
    let value = parser.parse_expr()?;
    parser.require("as")?;
    Ok(cast(if name == "cast" { CastKind::Cast } else { CastKind::TryCast }, value, &parser.hive_type()?))
}

/// `field FROM value`
fn extract_arguments(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let field = parser.optional_string().map_or_else(|| parser.word("a field such as YEAR"), Ok)?;
    if !parser.consume_token(&Token::Comma) {
        parser.require("from")?;
    }
    Ok(call(name, span, vec![string(field, span), parser.parse_expr()?]))
}

/// `[[BOTH | LEADING | TRAILING] [characters] FROM] value`, as a call with the characters first.
fn trim_arguments(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let side = [("both", "trim"), ("leading", "ltrim"), ("trailing", "rtrim")]
        .into_iter()
        .find(|(word, _)| parser.peek_nth_token_ref(1).token != Token::RParen && parser.accept(word));
    parser.accept("from");
    worded_arguments(parser, side.map_or(name, |(_, function)| function), span)
}

/// Arguments with commas between them, or the standard's words: `SUBSTRING(s FROM 2 FOR 3)`.
fn worded_arguments(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let first =
        if name == "position" { parser.parse_subexpr(infix::COMPARISON) } else { parser.parse_expr() };
    let mut arguments = vec![first?];
    while parser.consume_token(&Token::Comma) || parser.accept("from|for|placing|in") {
        arguments.push(parser.parse_expr()?);
    }
    Ok(call(name, span, arguments))
}

/// `value [AS name], ..`
fn struct_arguments(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let member = |parser: &mut Parser| -> Parsed<Expr> {
        let value = parser.parse_wildcard_expr()?;
        Ok(match parser.accept("as") || matches!(parser.peek_token_ref().token, Token::Word(_)) {
            true => Expr::Named { expr: Box::new(value), name: parser.parse_identifier()? },
            false => value,
        })
    };
    Ok(call(name, span, parser.parse_comma_separated0(|parser| member(parser), Token::RParen)?))
}

fn string(text: String, span: Span) -> Expr {
    Expr::Value(Value::SingleQuotedString(text).with_span(span))
}

pub(super) fn cast(kind: CastKind, value: Expr, to: &HiveType) -> Expr {
    Expr::Cast { kind, expr: Box::new(value), data_type: custom_type(to), array: false, format: None }
}

pub(super) fn call(name: &str, span: Span, arguments: Vec<Expr>) -> Expr {
    let args =
        arguments.into_iter().map(|value| FunctionArg::Unnamed(FunctionArgExpr::from(value))).collect();
    Expr::Function(Function {
        name: ObjectName::from(Ident::with_span(span, name)),
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        parameters: FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

//! Interval literals: `INTERVAL 1 DAY 2 HOURS`, `INTERVAL '1-6' YEAR TO MONTH`, `INTERVAL '3 weeks'`,
//! and Hive's `INTERVAL (expression) DAY`.

use sqlparser::ast::{BinaryOperator, DateTimeField, Expr, Interval, Value};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Span, Token};

use crate::tokens::{Parsed, Reader, error_at};

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// The fields of an interval, from the largest. In the tree, an interval's value is its length in
/// months or microseconds, and its two fields are the largest and the smallest that were written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum IntervalUnit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

const FIELDS: [(IntervalUnit, DateTimeField); 6] = [
    (IntervalUnit::Year, DateTimeField::Year),
    (IntervalUnit::Month, DateTimeField::Month),
    (IntervalUnit::Day, DateTimeField::Day),
    (IntervalUnit::Hour, DateTimeField::Hour),
    (IntervalUnit::Minute, DateTimeField::Minute),
    (IntervalUnit::Second, DateTimeField::Second),
];

impl IntervalUnit {
    pub fn of(field: &DateTimeField) -> Option<Self> {
        FIELDS.iter().find(|(_, known)| known == field).map(|(unit, _)| *unit)
    }

    pub fn counts_months(self) -> bool {
        self <= Self::Month
    }

    /// The months or microseconds in one of this unit.
    pub fn length(self) -> i64 {
        [12, 1, DAY, HOUR, MINUTE, SECOND][self as usize]
    }

    /// The units from `self` down to `last`.
    pub fn through(self, last: Self) -> impl Iterator<Item = Self> {
        FIELDS.into_iter().map(|(unit, _)| unit).filter(move |unit| (self..=last).contains(unit))
    }

    /// What precedes this unit's number in `'1-6'` or `'1 02:03:04'`.
    pub fn separator(self) -> char {
        match self {
            Self::Year | Self::Month => '-',
            Self::Day | Self::Hour => ' ',
            Self::Minute | Self::Second => ':',
        }
    }

    fn field(self) -> DateTimeField {
        FIELDS[self as usize].1.clone()
    }

    /// The unit that `word` counts in, and the length of one `word`.
    fn named(word: &str) -> Option<(Self, i64)> {
        let word = word.to_ascii_lowercase();
        let unit = match word.strip_suffix('s').unwrap_or(&word) {
            "year" => Self::Year,
            "month" => Self::Month,
            "week" => return Some((Self::Day, 7 * DAY)),
            "day" => Self::Day,
            "hour" => Self::Hour,
            "minute" => Self::Minute,
            "second" => Self::Second,
            "millisecond" => return Some((Self::Second, 1_000)),
            "microsecond" => return Some((Self::Second, 1)),
            _ => return None,
        };
        Some((unit, unit.length()))
    }
}

#[derive(Clone, Copy)]
struct Literal {
    length: i64,
    first: IntervalUnit,
    last: IntervalUnit,
}

impl Literal {
    fn of(amount: &str, (unit, size): (IntervalUnit, i64)) -> Result<Self, String> {
        let length =
            scaled(amount, size).ok_or_else(|| format!("'{amount}' is not a valid length of an interval"))?;
        Ok(Self { length, first: unit, last: unit })
    }

    fn plus(self, other: Self) -> Result<Self, String> {
        if self.first.counts_months() != other.first.counts_months() {
            return Err("an interval has years and months, or days and time; add two intervals".to_owned());
        }
        let length = self.length.checked_add(other.length).ok_or("the interval is too long")?;
        Ok(Self { length, first: self.first.min(other.first), last: self.last.max(other.last) })
    }

    fn into_expr(self, span: Span) -> Expr {
        Expr::Interval(Interval {
            value: Box::new(Expr::Value(Value::Number(self.length.to_string(), false).with_span(span))),
            leading_field: Some(self.first.field()),
            last_field: Some(self.last.field()),
            leading_precision: None,
            fractional_seconds_precision: None,
        })
    }
}

/// Whether the `INTERVAL` that comes next starts a literal, rather than naming a column.
pub(super) fn follows(parser: &Parser) -> bool {
    matches!(parser.peek_nth_token_ref(1).token, Token::SingleQuotedString(_) | Token::LParen)
        || amount_follows(parser, 1)
}

pub(super) fn is_unit(token: &Token) -> bool {
    unit_of(token).is_some()
}

fn amount_follows(parser: &Parser, mut ahead: usize) -> bool {
    let token = |ahead| &parser.peek_nth_token_ref(ahead).token;
    ahead += usize::from(matches!(token(ahead), Token::Minus | Token::Plus));
    matches!(token(ahead), Token::Number(..) | Token::SingleQuotedString(_)) && is_unit(token(ahead + 1))
}

fn unit_of(token: &Token) -> Option<(IntervalUnit, i64)> {
    match token {
        Token::Word(word) if word.quote_style.is_none() => IntervalUnit::named(&word.value),
        _ => None,
    }
}

fn unit(parser: &mut Parser) -> Parsed<(IntervalUnit, i64)> {
    let Some(unit) = unit_of(&parser.peek_token_ref().token) else {
        return parser.unexpected("a unit such as DAY");
    };
    parser.advance_token();
    Ok(unit)
}

pub(super) fn parse(parser: &mut Parser) -> Parsed<Expr> {
    let span = parser.next_token().span;
    if !parser.consume_token(&Token::LParen) {
        return Ok(literal(parser, span.start)?.into_expr(span));
    }
    let count = parser.parse_expr()?;
    parser.expect_token(&Token::RParen)?;
    let (unit, length) = unit(parser)?;
    let one = Literal { length, first: unit, last: unit }.into_expr(span);
    Ok(Expr::BinaryOp { left: Box::new(one), op: BinaryOperator::Multiply, right: Box::new(count) })
}

/// The `INTERVAL ..` of `SET TIME ZONE`, as an offset such as `+08:00`.
pub(crate) fn time_zone_offset(parser: &mut Parser) -> Parsed<String> {
    let location = parser.location();
    parser.require("interval")?;
    let Literal { length, first, .. } = literal(parser, location)?;
    if first.counts_months() || length % MINUTE != 0 || !(-18 * HOUR..=18 * HOUR).contains(&length) {
        return error_at("a time zone's offset is whole minutes, up to 18 hours", location);
    }
    let minutes = length.abs() / MINUTE;
    Ok(format!("{}{:02}:{:02}", if length < 0 { '-' } else { '+' }, minutes / 60, minutes % 60))
}

fn literal(parser: &mut Parser, location: Location) -> Parsed<Literal> {
    let located = |literal: Result<Literal, String>| literal.or_else(|reason| error_at(reason, location));
    if !amount_follows(parser, 0) {
        return located(from_words(&parser.string()?));
    }
    let mut total = located(part(parser)?)?;
    while amount_follows(parser, 0) {
        total = located(part(parser)?.and_then(|next| total.plus(next)))?;
    }
    Ok(total)
}

/// `[sign] amount unit [TO unit]`
fn part(parser: &mut Parser) -> Parsed<Result<Literal, String>> {
    let negative = !parser.consume_token(&Token::Plus) && parser.consume_token(&Token::Minus);
    let amount = parser.optional_string().unwrap_or_else(|| parser.next_token().to_string());
    let first = unit(parser)?;
    let part = match parser.accept("to") {
        true => from_fields(&amount, first.0, unit(parser)?.0)
            .ok_or_else(|| format!("'{amount}' does not fit the fields of this interval")),
        false => Literal::of(&amount, first),
    };
    Ok(part.map(|part| Literal {
        length: if negative { part.length.saturating_neg() } else { part.length },
        ..part
    }))
}

/// `'1 day 2 hours'`
fn from_words(text: &str) -> Result<Literal, String> {
    let invalid = || format!("'{text}' is not an interval; write it as in '1 day 2 hours'");
    let mut words = text.split_whitespace().skip_while(|word| word.eq_ignore_ascii_case("interval"));
    let mut total: Option<Literal> = None;
    while let Some(amount) = words.next() {
        let part = Literal::of(amount, words.next().and_then(IntervalUnit::named).ok_or_else(invalid)?)?;
        total = Some(total.map_or(Ok(part), |total| total.plus(part))?);
    }
    total.ok_or_else(invalid)
}

/// `'1-6'` or `'1 02:03:04.5'`
fn from_fields(text: &str, first: IntervalUnit, last: IntervalUnit) -> Option<Literal> {
    if first >= last || first.counts_months() != last.counts_months() {
        return None;
    }
    let text = text.trim();
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let units: Vec<_> = first.through(last).collect();
    let mut length = 0_i64;
    for pair in units.windows(2).rev() {
        let (larger, digits) = rest.rsplit_once(pair[1].separator())?;
        length += scaled(digits, pair[1].length()).filter(|part| (0..pair[0].length()).contains(part))?;
        rest = larger;
    }
    length = length.checked_add(scaled(rest, first.length()).filter(|part| *part >= 0)?)?;
    Some(Literal { length: if text.starts_with('-') { -length } else { length }, first, last })
}

/// `amount` times `size`. Only seconds have a fraction.
fn scaled(amount: &str, size: i64) -> Option<i64> {
    match amount.trim().split_once('.') {
        None => amount.trim().parse::<i64>().ok()?.checked_mul(size),
        Some((whole, fraction)) if size == SECOND && fraction.bytes().all(|byte| byte.is_ascii_digit()) => {
            format!("{whole}{fraction:0<6.6}").parse().ok()
        }
        Some(_) => None,
    }
}

//! Conditions for the database. Each passes at least the rows that skep's own would, and skep applies its
//! own again. So equality of text can go, whatever a collation takes for equal, and nothing else on text can.

use std::ops::Range;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use skep_functions::types::MICROS_PER_DAY;
use skep_functions::{Zone, text};
use skep_sql::HiveType;

use crate::Source;
use crate::columns::{Binding, Kind, is_exact, is_text};

const MAX_LIST_LENGTH: usize = 1000;
/// The years 1000 to 9999, in days since 1970.
const DATES: Range<i64> = -354_285..2_932_897;
/// Those that MySQL's TIMESTAMP has.
const INSTANTS: Range<i64> = 1..24_855;

pub(crate) struct Translator<'a> {
    pub source: &'a Source,
    pub columns: &'a [Binding],
}

impl Translator<'_> {
    pub fn condition(&self, filter: &Expr) -> Option<String> {
        match filter {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                all([left, right].into_iter().filter_map(|side| self.condition(side)))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                Some(format!("({} OR {})", self.condition(left)?, self.condition(right)?))
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                self.comparison(left, *op, right).or_else(|| self.comparison(right, op.swap()?, left))
            }
            Expr::InList(InList { expr, list, negated }) if (1..=MAX_LIST_LENGTH).contains(&list.len()) => {
                let column =
                    self.column(expr).filter(|column| !(*negated && column.remote.kind == Kind::Text))?;
                let values: Option<Vec<_>> =
                    list.iter().map(|it| self.literal(column, it.as_literal()?)).collect();
                let not = if *negated { "NOT " } else { "" };
                Some(format!("{} {not}IN ({})", column.remote.sql, values?.join(", ")))
            }
            Expr::IsNull(expr) if !self.source.options.zero_date_is_null => {
                Some(format!("{} IS NULL", self.column(expr)?.remote.sql))
            }
            Expr::IsNotNull(expr) => Some(format!("{} IS NOT NULL", self.column(expr)?.remote.sql)),
            Expr::Not(expr) => Some(format!("{} = '0'", self.boolean(expr)?)),
            _ => Some(format!("{} <> '0'", self.boolean(filter)?)),
        }
    }

    fn column(&self, expr: &Expr) -> Option<&Binding> {
        let name = &expr.try_as_col()?.name;
        self.columns.iter().find(|column| column.name == *name && column.remote.kind != Kind::Other)
    }

    fn boolean(&self, expr: &Expr) -> Option<&str> {
        self.column(expr)
            .filter(|column| column.declared == HiveType::Boolean)
            .map(|it| it.remote.sql.as_str())
    }

    fn comparison(&self, column: &Expr, op: Operator, value: &Expr) -> Option<String> {
        let (column, value) = (self.column(column)?, value.as_literal()?);
        let sign = match op {
            _ if column.remote.kind == Kind::Instant => return self.span(column, op, value),
            Operator::Eq => "=",
            _ if column.remote.kind == Kind::Text => return None,
            Operator::NotEq => "<>",
            Operator::Lt => "<",
            Operator::LtEq => "<=",
            Operator::Gt => ">",
            Operator::GtEq => ">=",
            _ => return None,
        };
        Some(format!("{} {sign} {}", column.remote.sql, self.literal(column, value)?))
    }

    /// Where clocks change, their order is not that of the instants. A day to spare covers that.
    fn span(&self, column: &Binding, op: Operator, value: &ScalarValue) -> Option<String> {
        let &ScalarValue::TimestampMicrosecond(Some(clock), None) = value else { return None };
        let zone = self.source.zone;
        let spare = if matches!(zone, Zone::Fixed(_)) { 0 } else { MICROS_PER_DAY };
        let limit = |sign: &str, shift: i64| {
            let instant = zone.to_utc(clock).saturating_add(shift);
            let is_usable =
                column.declared == HiveType::Timestamp && INSTANTS.contains(&(instant / MICROS_PER_DAY));
            is_usable.then(|| format!("{} {sign} {}", column.remote.sql, timestamp_literal(instant)))
        };
        match op {
            Operator::Gt | Operator::GtEq => limit(">=", -spare),
            Operator::Lt | Operator::LtEq => limit("<=", spare),
            Operator::Eq => all(limit(">=", -spare).into_iter().chain(limit("<=", spare))),
            _ => None,
        }
    }

    fn literal(&self, Binding { declared, remote, .. }: &Binding, value: &ScalarValue) -> Option<String> {
        match (remote.kind, declared, value) {
            (Kind::Number, _, &ScalarValue::Decimal128(Some(number), _, scale)) if is_exact(declared) => {
                Some(printed(|out| text::push_decimal(out, number, scale)))
            }
            (Kind::Number, ..)
                if is_exact(declared) && value.data_type().is_integer() && !value.is_null() =>
            {
                Some(value.to_string())
            }
            (Kind::Text, ..) if is_text(declared) => {
                // Every character set has these, and no setting gives them another meaning.
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" '%+,-./:_".contains(&byte);
                let text =
                    value.try_as_str()?.filter(|text| !text.is_empty() && text.bytes().all(is_plain))?;
                Some(self.source.dialect().literal(text))
            }
            (Kind::Date, HiveType::Date, &ScalarValue::Date32(Some(days))) => {
                DATES.contains(&i64::from(days)).then(|| date_literal(days))
            }
            (Kind::WallClock, HiveType::Timestamp, &ScalarValue::TimestampMicrosecond(Some(clock), None)) => {
                DATES.contains(&clock.div_euclid(MICROS_PER_DAY)).then(|| timestamp_literal(clock))
            }
            _ => None,
        }
    }
}

/// `None` for no conditions.
pub(crate) fn all(conditions: impl IntoIterator<Item = String>) -> Option<String> {
    conditions.into_iter().reduce(|all, next| all + " AND " + &next)
}

pub(crate) fn date_literal(days: i32) -> String {
    format!("'{}'", printed(|out| text::push_date(out, days)))
}

pub(crate) fn timestamp_literal(micros: i64) -> String {
    format!("'{}'", printed(|out| text::push_timestamp(out, micros)))
}

fn printed(push: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    push(&mut out);
    String::from_utf8_lossy(&out).into_owned()
}

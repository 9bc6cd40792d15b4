//! Comparisons: `=`, `<` and their kin, BETWEEN and IN.
//!
//! A constant is converted in preference to a column, which leaves the column usable for pruning.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, lit, when};
use itertools::Itertools;
use skep_sql::HiveType;

use super::{call, common_type, places};
use crate::cast::{CastFunction, cast_value, parse};
use crate::decimal::{self, MAX_PRECISION};
use crate::types::{self, STRING};
use crate::zone::Zone;

/// A double tells apart all numbers of this many digits.
const EXACT_DIGITS_OF_DOUBLE: u8 = 15;
/// The places after the point to which a string is read when it meets a longer number.
const PLACES_OF_STRING: u8 = 18;

/// One side of a comparison.
#[derive(Clone)]
struct Side {
    expr: Expr,
    data_type: DataType,
}

impl Side {
    fn new(expr: Expr, schema: &DFSchema) -> Result<Self> {
        Ok(Self { data_type: expr.get_type(schema)?, expr })
    }

    fn text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    /// Turns a string literal that meets an exact number into the number that it spells.
    fn facing(self, other: &DataType) -> Self {
        match self.text().and_then(|text| exact_number(text, &types::canonical(other))) {
            Some(number) => Self { data_type: number.data_type(), expr: lit(number) },
            None => self,
        }
    }

    fn into_type(self, target: &DataType) -> Result<Expr> {
        let by_value = self.data_type.is_string() && target.is_decimal();
        let cast = if by_value { CastFunction::Clamp } else { CastFunction::Cast };
        cast.apply(self.expr, &self.data_type, target)
    }

    /// The declared length, if this is a CHAR column.
    fn char_length(&self, schema: &DFSchema) -> Option<usize> {
        let is_column = matches!(self.expr, Expr::Column(_) | Expr::OuterReferenceColumn(..));
        let (_, field) =
            (is_column && self.data_type.is_string()).then(|| self.expr.to_field(schema))?.ok()?;
        match types::from_field(&field) {
            HiveType::Char(length) => Some(length as usize),
            _ => None,
        }
    }

    fn trimmed(self, schema: &DFSchema) -> Result<Self> {
        if self.data_type.is_string() {
            Self::new(call("rtrim", vec![self.expr], schema)?, schema)
        } else {
            Ok(self)
        }
    }
}

/// The value of `text`, in the type `like` if that holds it exactly, or else as a decimal.
fn exact_number(text: &str, like: &DataType) -> Option<ScalarValue> {
    places(like)?;
    if text.contains(['e', 'E']) {
        return None;
    }
    let scale = text.trim_end().split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let scale = u8::try_from(scale).ok().filter(|scale| *scale <= MAX_PRECISION)?;
    let value = parse::decimal(text.as_bytes(), MAX_PRECISION, scale as i8)?;
    let number = ScalarValue::Decimal128(Some(value), decimal::digits(value).max(scale), scale as i8);
    let converted = cast_value(&number, like, Zone::UTC).ok()?;
    let is_exact = cast_value(&converted, &number.data_type(), Zone::UTC).ok()? == number;
    Some(if is_exact { converted } else { number })
}

/// The type in which values of two canonical types are compared.
fn meeting_type(left: &DataType, right: &DataType, for_equality: bool) -> Option<DataType> {
    use DataType::*;
    match (left, right) {
        (Null, Null) => Some(Boolean),
        (Utf8View, Null) | (Null, Utf8View) => Some(STRING),
        (Utf8View, other) | (other, Utf8View) => match places(other) {
            Some((whole, scale)) if whole + scale <= EXACT_DIGITS_OF_DOUBLE => Some(Float64),
            Some((whole, scale)) => {
                let scale = scale.max(PLACES_OF_STRING.min(MAX_PRECISION - whole));
                Some(Decimal128(MAX_PRECISION, scale as i8))
            }
            None => (!other.is_nested()).then(|| other.clone()),
        },
        (Boolean, number) | (number, Boolean) if number.is_numeric() && for_equality => {
            common_type(&[Int8, number.clone()])
        }
        _ => common_type(&[left.clone(), right.clone()]).filter(types::is_orderable),
    }
}

fn target_type(left: &Side, right: &Side, for_equality: bool) -> Result<DataType> {
    let (from_left, from_right) = (types::canonical(&left.data_type), types::canonical(&right.data_type));
    let target = meeting_type(&from_left, &from_right, for_equality).ok_or_else(|| {
        let (left, right) = (types::sql_name(&from_left), types::sql_name(&from_right));
        plan_datafusion_err!("[DATATYPE_MISMATCH] Cannot compare {left} with {right}; cast one of them")
    })?;
    // A column that has the type already keeps its own Arrow form of it.
    let (column, canonical) =
        if left.expr.as_literal().is_some() { (right, from_right) } else { (left, from_left) };
    Ok(if canonical == target && !target.is_nested() { column.data_type.clone() } else { target })
}

/// `left op right`, with both sides in one type.
pub(crate) fn compare(left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    compare_sides(Side::new(left, schema)?, op, Side::new(right, schema)?, schema)
}

fn compare_sides(mut left: Side, op: Operator, mut right: Side, schema: &DFSchema) -> Result<Expr> {
    use Operator::*;
    if matches!(op, Eq | NotEq) {
        for (column, value) in [(&left, &right), (&right, &left)] {
            if let Some(list) = char_spellings(column, std::slice::from_ref(value), schema) {
                return Ok(column.expr.clone().in_list(list, op == NotEq));
            }
        }
    }
    if left.char_length(schema).or_else(|| right.char_length(schema)).is_some() {
        (left, right) = (left.trimmed(schema)?, right.trimmed(schema)?);
    }
    let left = left.facing(&right.data_type);
    let right = right.facing(&left.data_type);
    let target = target_type(&left, &right, matches!(op, Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom))?;
    Ok(binary_expr(left.into_type(&target)?, op, right.into_type(&target)?))
}

/// What a CHAR column holds where it equals one of these literals. Some writers pad and some do not.
fn char_spellings(column: &Side, values: &[Side], schema: &DFSchema) -> Option<Vec<Expr>> {
    let length = column.char_length(schema)?;
    let texts: Vec<_> =
        values.iter().map(|value| Some(value.text()?.trim_end_matches(' '))).collect::<Option<_>>()?;
    let spellings = texts.into_iter().flat_map(|text| [text.to_owned(), format!("{text:length$}")]);
    Some(spellings.unique().map(|text| lit(ScalarValue::Utf8View(Some(text)))).collect())
}

pub(super) fn between(Between { expr, negated, low, high }: Between, schema: &DFSchema) -> Result<Expr> {
    let value = Side::new(*expr, schema)?;
    let bound = |op, limit: Box<Expr>| compare_sides(value.clone(), op, Side::new(*limit, schema)?, schema);
    Ok(if negated {
        bound(Operator::Lt, low)?.or(bound(Operator::Gt, high)?)
    } else {
        bound(Operator::GtEq, low)?.and(bound(Operator::LtEq, high)?)
    })
}

/// Compares as `=` does with each item. Items that meet the value in different types form separate lists.
pub(super) fn in_list(InList { expr, list, negated }: InList, schema: &DFSchema) -> Result<Expr> {
    let mut value = Side::new(*expr, schema)?;
    let mut items = list.into_iter().map(|item| Side::new(item, schema)).collect::<Result<Vec<_>>>()?;
    if let Some(list) = char_spellings(&value, &items, schema) {
        return Ok(value.expr.in_list(list, negated));
    }
    if value.char_length(schema).is_some() {
        value = value.trimmed(schema)?;
        items = items.into_iter().map(|item| item.trimmed(schema)).collect::<Result<_>>()?;
    }
    let mut lists: Vec<(DataType, Vec<Expr>)> = Vec::new();
    for item in items {
        let item = item.facing(&value.data_type);
        let target = target_type(&value, &item, false)?;
        let item = item.into_type(&target)?;
        match lists.iter_mut().find(|(data_type, _)| *data_type == target) {
            Some((_, list)) => list.push(item),
            None => lists.push((target, vec![item])),
        }
    }
    let tests = lists.into_iter().map(|(target, list)| {
        let value = value.clone().into_type(&target)?;
        if !target.is_floating() || list.iter().all(is_nonzero_literal) {
            return Ok(membership(value, &target, list, negated));
        }
        let list = list.into_iter().map(|item| with_one_zero(item, schema)).try_collect()?;
        Ok(membership(with_one_zero(value, schema)?, &target, list, negated))
    });
    let tests = tests.collect::<Result<Vec<_>>>()?;
    Ok(tests.into_iter().reduce(if negated { Expr::and } else { Expr::or }).unwrap_or(lit(negated)))
}

/// `value [NOT] IN (list)`, all of the type `target`.
///
/// DataFusion intersects and subtracts two lists of one value by how their items are spelt, which is
/// right only for constants that are not NULL. So any other item is compared by itself.
fn membership(value: Expr, target: &DataType, list: Vec<Expr>, negated: bool) -> Expr {
    if value.is_volatile() || target.is_nested() {
        return value.in_list(list, negated);
    }
    let (known, others): (Vec<_>, Vec<_>) = list.into_iter().partition(is_known);
    let op = if negated { Operator::NotEq } else { Operator::Eq };
    let listed = (!known.is_empty()).then(|| value.clone().in_list(known, negated));
    let tests = listed.into_iter().chain(others.into_iter().map(|item| binary_expr(value.clone(), op, item)));
    tests.tree_reduce(if negated { Expr::and } else { Expr::or }).unwrap_or(lit(negated))
}

/// Whether this is a constant other than NULL.
fn is_known(expr: &Expr) -> bool {
    match expr {
        // Only a cast that loses nothing is left to DataFusion.
        Expr::Cast(cast) => is_known(&cast.expr),
        other => other.as_literal().is_some_and(|value| !value.is_null()),
    }
}

fn is_nonzero_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(cast) => is_nonzero_literal(&cast.expr),
        Expr::Literal(value, _) => {
            matches!(value.cast_to(&DataType::Float64), Ok(ScalarValue::Float64(number)) if number != Some(0.0))
        }
        _ => false,
    }
}

/// Turns -0.0 into 0.0, for the places where DataFusion compares the bits of floating-point numbers.
pub fn with_one_zero(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match expr.get_type(schema)? {
        float if float.is_floating() => call("add", vec![expr, lit(ScalarValue::new_zero(&float)?)], schema),
        _ => Ok(expr),
    }
}

/// `left AND right` or `left OR right`.
///
/// DataFusion merges two IN lists of one value as if they were sets, and may end with a plain TRUE or
/// FALSE. A guard keeps the result NULL where the value is.
pub(super) fn connect(left: Expr, op: Operator, right: Expr) -> Result<Expr> {
    let shared = merged_value(&left, op, &right).cloned();
    let connected = binary_expr(left, op, right);
    match shared {
        Some(value) => when(value.is_not_null(), connected).end(),
        None => Ok(connected),
    }
}

/// The value of two lists that DataFusion would intersect or subtract.
pub(super) fn merged_value<'a>(left: &'a Expr, op: Operator, right: &'a Expr) -> Option<&'a Expr> {
    // Lists are merely united under OR, so a chain of ORs need not be searched at each link.
    let only_unites = [left, right].iter().all(|side| is_exclusion(side) == (op == Operator::And));
    if only_unites { None } else { listed_value(left).filter(|value| listed_value(right) == Some(value)) }
}

fn is_exclusion(list: &Expr) -> bool {
    match list {
        Expr::Not(inner) => !is_exclusion(inner),
        other => matches!(other, Expr::InList(InList { negated: true, .. })),
    }
}

/// The value that `expr` looks up, if it is an IN list or a chain of ORs that DataFusion turns into one.
fn listed_value(expr: &Expr) -> Option<&Expr> {
    fn alternative(expr: &Expr) -> Option<&Expr> {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_known(right) => Some(left),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_known(left) => Some(right),
            other => listed_value(other),
        }
    }
    match expr {
        Expr::InList(list) => Some(&list.expr),
        Expr::Not(inner) => listed_value(inner),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            alternative(right).filter(|value| alternative(left) == Some(value))
        }
        _ => None,
    }
}

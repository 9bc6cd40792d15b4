//! Choosing partitions by a scan's filters: roughly in the catalog, then exactly.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::catalog::Session;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Between, BinaryExpr, Cast, Expr, Operator, Volatility};
use skep_catalog::{Comparison, KeyValue, Partition, PartitionFilter};

use super::partition_values;
use crate::Result;

/// Whether a partition's values alone decide the filter for all its rows.
pub(super) fn decides(keys: &[FieldRef], filter: &Expr) -> bool {
    let needs_more = |expr: &Expr| {
        Ok(match expr {
            Expr::Column(column) => keys.iter().all(|key| *key.name() != column.name),
            Expr::ScalarFunction(call) => call.func.signature().volatility == Volatility::Volatile,
            Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::Exists(_)
            | Expr::SetComparison(_)
            | Expr::OuterReferenceColumn(..)
            | Expr::Placeholder(_) => true,
            _ => false,
        })
    };
    !keys.is_empty() && filter.exists(needs_more).is_ok_and(|needs_more| !needs_more)
}

/// The condition on the keys that every row passing the filters meets.
pub(super) fn condition(keys: &[FieldRef], filters: &[Expr]) -> Option<Expr> {
    conjunction(filters.iter().filter_map(|filter| implied(keys, filter)))
}

fn implied(keys: &[FieldRef], filter: &Expr) -> Option<Expr> {
    if decides(keys, filter) {
        return Some(filter.clone());
    }
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    match op {
        Operator::And => conjunction([left, right].into_iter().filter_map(|side| implied(keys, side))),
        Operator::Or => Some(implied(keys, left)?.or(implied(keys, right)?)),
        _ => None,
    }
}

/// As much of the condition as a catalog can evaluate. It may keep too many partitions.
pub(super) fn catalog_filter(keys: &[FieldRef], condition: &Expr) -> PartitionFilter {
    translate(keys, condition).unwrap_or(PartitionFilter::ALL)
}

fn translate(keys: &[FieldRef], condition: &Expr) -> Option<PartitionFilter> {
    let compare = |key: &Expr, comparison, value: &Expr| {
        Some(PartitionFilter::Compare { key: position(keys, key)?, comparison, value: key_value(value)? })
    };
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => Some(PartitionFilter::And(
            [left, right].into_iter().filter_map(|side| translate(keys, side)).collect(),
        )),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some(PartitionFilter::Or(vec![translate(keys, left)?, translate(keys, right)?]))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            compare(left, comparison(*op)?, right).or_else(|| compare(right, comparison(op.swap()?)?, left))
        }
        Expr::Between(Between { expr, negated: false, low, high }) => Some(PartitionFilter::And(vec![
            compare(expr, Comparison::GreaterOrEqual, low)?,
            compare(expr, Comparison::LessOrEqual, high)?,
        ])),
        Expr::InList(InList { expr, list, negated: false }) => Some(PartitionFilter::In {
            key: position(keys, expr)?,
            values: list.iter().map(key_value).collect::<Option<_>>()?,
        }),
        Expr::IsNull(key) => Some(PartitionFilter::IsNull { key: position(keys, key)? }),
        _ => None,
    }
}

fn position(keys: &[FieldRef], expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Column(column) => keys.iter().position(|key| *key.name() == column.name),
        // Widening an integer keeps its order.
        Expr::Cast(Cast { expr, field }) if field.data_type().is_signed_integer() => position(keys, expr)
            .filter(|&index| {
                let from = keys[index].data_type();
                from.is_signed_integer() && from.primitive_width() <= field.data_type().primitive_width()
            }),
        _ => None,
    }
}

fn comparison(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn key_value(expr: &Expr) -> Option<KeyValue> {
    Some(match expr.as_literal()? {
        ScalarValue::Int8(value) => KeyValue::Integer((*value)?.into()),
        ScalarValue::Int16(value) => KeyValue::Integer((*value)?.into()),
        ScalarValue::Int32(value) => KeyValue::Integer((*value)?.into()),
        ScalarValue::Int64(value) => KeyValue::Integer((*value)?),
        ScalarValue::Date32(days) => KeyValue::Date((*days)?),
        other => KeyValue::Text(other.try_as_str()??.to_owned()),
    })
}

/// Keeps exactly the partitions that meet the condition.
pub(super) fn retain(
    session: &dyn Session,
    keys: &[FieldRef],
    condition: &Expr,
    partitions: &mut Vec<Partition>,
) -> Result<()> {
    let schema = Arc::new(Schema::new(keys));
    let values = partition_values(keys, partitions.iter().map(|partition| partition.values.as_slice()))?;
    let batch = RecordBatch::try_new(Arc::clone(&schema), values)?;
    let predicate = session.create_physical_expr(condition.clone(), &DFSchema::try_from(schema)?)?;
    let verdicts = predicate.evaluate(&batch)?.into_array(partitions.len())?;
    let mut verdicts = as_boolean_array(&verdicts)?.iter();
    partitions.retain(|_| verdicts.next() == Some(Some(true)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::{DataType, Field};
    use datafusion::prelude::{cast, col, lit, random};

    use super::*;

    fn keys() -> Vec<FieldRef> {
        vec![
            Field::new("day", DataType::Utf8View, true).into(),
            Field::new("hour", DataType::Int32, true).into(),
        ]
    }

    #[test]
    fn a_range_reaches_the_catalog() {
        let filter = lit("b").gt(col("day")).and(cast(col("hour"), DataType::Int64).gt_eq(lit(9_i64)));
        let expected = PartitionFilter::And(vec![
            PartitionFilter::Compare {
                key: 0,
                comparison: Comparison::Less,
                value: KeyValue::Text("b".into()),
            },
            PartitionFilter::Compare {
                key: 1,
                comparison: Comparison::GreaterOrEqual,
                value: KeyValue::Integer(9),
            },
        ]);
        assert_eq!(catalog_filter(&keys(), &filter), expected);
    }

    #[test]
    fn what_the_catalog_cannot_judge_keeps_every_partition() {
        let by_number = cast(col("day"), DataType::Int64).eq(lit(1_i64));
        assert_eq!(catalog_filter(&keys(), &col("hour").eq(lit(1)).or(by_number)), PartitionFilter::ALL);
    }

    #[test]
    fn a_filter_on_data_too_still_prunes() {
        let side = |hour: i32| col("hour").eq(lit(hour));
        let mixed = side(1).and(col("n").gt(lit(0))).or(side(2));
        assert!(!decides(&keys(), &mixed));
        assert_eq!(condition(&keys(), &[mixed]), Some(side(1).or(side(2))));
        assert_eq!(condition(&keys(), &[side(1).or(col("n").is_null()), random().lt(col("hour"))]), None);
    }
}

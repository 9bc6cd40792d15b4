//! The indexed copies of a partition's first values, and filters as conditions on them.

use super::sql::{LIST_LENGTH, Sql, Value};
use crate::{Column, KeyKind, KeyValue, PartitionFilter};

const KEY_COLUMNS: [&str; 4] = ["key0", "key1", "key2", "key3"];

/// A value for each of the key columns.
pub(super) fn indexed_values<'a>(
    keys: &'a [Column],
    values: &'a [String],
) -> impl Iterator<Item = Value> + 'a {
    (0..KEY_COLUMNS.len()).map(|position| {
        let kind = keys.get(position).and_then(KeyKind::of);
        let value = kind.zip(values.get(position)).and_then(|(kind, text)| kind.parse(text));
        value.as_ref().map_or(Value::Bytes(None), sortable)
    })
}

fn sortable(value: &KeyValue) -> Value {
    let number = |number: i64| (number ^ i64::MIN).to_be_bytes().to_vec();
    Value::Bytes(Some(match value {
        KeyValue::Text(text) => text.as_bytes().to_vec(),
        KeyValue::Integer(integer) => number(*integer),
        KeyValue::Date(days) => number(i64::from(*days)),
    }))
}

/// Appends a condition that holds for every partition that `filter` keeps, and perhaps for others.
pub(super) fn push_condition(sql: &mut Sql, keys: &[Column], filter: &PartitionFilter) {
    let column = |key: usize, values: &[KeyValue]| {
        let kind = keys.get(key).and_then(KeyKind::of)?;
        KEY_COLUMNS.get(key).copied().filter(|_| values.iter().all(|value| value.kind() == kind))
    };
    let pushed = match filter {
        _ if terms(filter) > LIST_LENGTH => None,
        PartitionFilter::Compare { key, comparison, value } => column(*key, std::slice::from_ref(value))
            .map(|column| sql.push(column).push(" ").push(comparison.symbol()).push(" "))
            .map(|sql| sql.push_value(sortable(value))),
        PartitionFilter::In { key, values } => column(*key, values)
            .filter(|_| !values.is_empty())
            .map(|column| sql.push(column).push(" IN ").push_list(values.iter().map(sortable))),
        PartitionFilter::IsNull { key } => column(*key, &[]).map(|column| sql.push(column).push(" IS NULL")),
        PartitionFilter::And(parts) | PartitionFilter::Or(parts) => (!parts.is_empty()).then(|| {
            let joint = if matches!(filter, PartitionFilter::And(_)) { " AND " } else { " OR " };
            for (index, part) in parts.iter().enumerate() {
                push_condition(sql.push(if index == 0 { "(" } else { joint }), keys, part);
            }
            sql.push(")")
        }),
    };
    if pushed.is_none() {
        sql.push("TRUE");
    }
}

fn terms(filter: &PartitionFilter) -> usize {
    match filter {
        PartitionFilter::Compare { .. } | PartitionFilter::IsNull { .. } => 1,
        PartitionFilter::In { values, .. } => values.len(),
        PartitionFilter::And(parts) | PartitionFilter::Or(parts) => parts.iter().map(terms).sum(),
    }
}

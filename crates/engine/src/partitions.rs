//! From the PARTITION clause of a statement to the values and partitions that it means.

use datafusion::common::ScalarValue;
use skep_catalog::{
    Catalog, CatalogError, Column, Comparison, DEFAULT_PARTITION, KeyKind, Partition, PartitionFilter, Table,
};
use skep_functions::text::{Formatter, Style};
use skep_functions::{Zone, cast, types};
use skep_sql::{PartitionCondition, PartitionSpec, PartitionValue};

use crate::context::Context;
use crate::{Error, Result};

/// The value as the catalog keeps it: checked against the key's type, and in that type's one spelling.
pub(crate) fn value(key: &Column, value: &PartitionValue) -> Result<String> {
    let invalid = |problem: String| Error::Invalid(format!("The partition column {} {problem}", key.name));
    let text = match value {
        PartitionValue::Dynamic => return Err(invalid("needs a value".to_owned())),
        PartitionValue::Text(text) if text.is_empty() => {
            return Err(invalid("cannot be empty. Use NULL for the default partition".to_owned()));
        }
        PartitionValue::Text(text) if text != DEFAULT_PARTITION => text,
        PartitionValue::Text(_) | PartitionValue::Null => return Ok(DEFAULT_PARTITION.to_owned()),
    };
    let kind = KeyKind::of(key);
    if kind == Some(KeyKind::Text) {
        return Ok(text.clone());
    }
    let typed = typed(key, text)?;
    // A cast would drop the fraction of 1.5.
    if typed.is_null() || (kind == Some(KeyKind::Integer) && KeyKind::Integer.parse(text).is_none()) {
        return Err(invalid(format!("is of type {}, and '{text}' is not", key.data_type)));
    }
    Ok(Formatter::try_new(&typed.to_array()?, Style::Wire)?.string(0))
}

/// The values of a clause that has to name every key, in the table's order.
pub(crate) fn values(table: &Table, spec: &PartitionSpec) -> Result<Vec<String>> {
    for column in spec {
        position(table, &column.name)?;
    }
    let values = table.partition_keys.iter().map(|key| {
        let given = spec.iter().find(|column| column.name == key.name);
        value(key, given.map_or(&PartitionValue::Dynamic, |column| &column.value))
    });
    values.collect()
}

/// The partition that a clause with every key names.
pub(crate) async fn named(context: &Context, table: &Table, spec: &PartitionSpec) -> Result<Partition> {
    let name = table.partition_name(&values(table, spec)?);
    let found = context.catalog().partitions_named(table, std::slice::from_ref(&name)).await?.pop();
    Ok(found.ok_or_else(|| CatalogError::PartitionNotFound { table: table.id.clone(), name })?)
}

/// The partitions that have the values given. A key that is left out, or has no value, may have any.
pub(crate) async fn matching(
    context: &Context,
    table: &Table,
    spec: &PartitionSpec,
) -> Result<Vec<Partition>> {
    Selection::of_spec(table, spec)?.partitions(context).await
}

/// Conditions on partition keys, all of which have to hold.
pub(crate) struct Selection<'a> {
    table: &'a Table,
    conditions: Vec<Condition<'a>>,
}

struct Condition<'a> {
    position: usize,
    key: &'a Column,
    comparison: Comparison,
    value: String,
}

impl<'a> Selection<'a> {
    pub(crate) fn new(table: &'a Table, conditions: &[PartitionCondition]) -> Result<Self> {
        let conditions = conditions.iter().map(|condition| {
            let (position, key) = position(table, &condition.name)?;
            let (comparison, value) = (comparison(condition.comparison), value(key, &condition.value)?);
            if value == DEFAULT_PARTITION && !matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
                return Err(Error::Invalid(
                    "The default partition can be compared only with = and <>".to_owned(),
                ));
            }
            Ok(Condition { position, key, comparison, value })
        });
        Ok(Self { table, conditions: conditions.collect::<Result<_>>()? })
    }

    pub(crate) fn of_spec(table: &'a Table, spec: &PartitionSpec) -> Result<Self> {
        let mut conditions = Vec::new();
        for column in spec {
            position(table, &column.name)?;
            if column.value != PartitionValue::Dynamic {
                let (name, value) = (column.name.clone(), column.value.clone());
                conditions.push(PartitionCondition { name, comparison: skep_sql::Comparison::Equal, value });
            }
        }
        Self::new(table, &conditions)
    }

    pub(crate) async fn partitions(&self, context: &Context) -> Result<Vec<Partition>> {
        let mut partitions = context.catalog().partitions(self.table, &self.filter()).await?;
        partitions.retain(|partition| self.holds(&partition.values));
        Ok(partitions)
    }

    pub(crate) async fn names(&self, context: &Context) -> Result<Vec<String>> {
        let mut names = context.catalog().partition_names(self.table, &self.filter()).await?;
        if !self.conditions.is_empty() {
            names.retain(|name| skep_catalog::partition_name::values(name).is_some_and(|v| self.holds(&v)));
        }
        Ok(names)
    }

    fn filter(&self) -> PartitionFilter {
        PartitionFilter::And(self.conditions.iter().filter_map(Condition::filter).collect())
    }

    fn holds(&self, values: &[String]) -> bool {
        let mut unfiltered = self.conditions.iter().filter(|condition| condition.filter().is_none());
        unfiltered.all(|condition| values.get(condition.position).is_some_and(|value| condition.holds(value)))
    }
}

impl Condition<'_> {
    /// The same condition for the catalog, if the catalog can compare it.
    fn filter(&self) -> Option<PartitionFilter> {
        let value = KeyKind::of(self.key)?.parse(&self.value)?;
        Some(PartitionFilter::Compare { key: self.position, comparison: self.comparison, value })
    }

    fn holds(&self, value: &str) -> bool {
        if self.value == DEFAULT_PARTITION {
            return self.comparison.holds(value.cmp(&self.value));
        }
        let read =
            |text| typed(self.key, text).ok().filter(|typed| text != DEFAULT_PARTITION && !typed.is_null());
        let ordering = read(value).zip(read(&self.value)).and_then(|(left, right)| left.partial_cmp(&right));
        ordering.is_some_and(|ordering| self.comparison.holds(ordering))
    }
}

fn typed(key: &Column, text: &str) -> Result<ScalarValue> {
    Ok(cast::cast_value(&ScalarValue::from(text), &types::to_arrow(&key.data_type.parse()?), Zone::UTC)?)
}

pub(crate) fn require_partitioned(table: &Table) -> Result<()> {
    if table.is_partitioned() {
        Ok(())
    } else {
        Err(Error::Invalid(format!("{} is not partitioned", table.id)))
    }
}

fn position<'a>(table: &'a Table, name: &str) -> Result<(usize, &'a Column)> {
    require_partitioned(table)?;
    table.partition_keys.iter().enumerate().find(|(_, key)| key.name == name).ok_or_else(|| {
        let keys: Vec<_> = table.partition_keys.iter().map(|key| key.name.as_str()).collect();
        Error::Invalid(format!(
            "{name} is not a partition column of {}, which has {}",
            table.id,
            keys.join(", ")
        ))
    })
}

fn comparison(written: skep_sql::Comparison) -> Comparison {
    match written {
        skep_sql::Comparison::Equal => Comparison::Equal,
        skep_sql::Comparison::NotEqual => Comparison::NotEqual,
        skep_sql::Comparison::Less => Comparison::Less,
        skep_sql::Comparison::LessOrEqual => Comparison::LessOrEqual,
        skep_sql::Comparison::Greater => Comparison::Greater,
        skep_sql::Comparison::GreaterOrEqual => Comparison::GreaterOrEqual,
    }
}

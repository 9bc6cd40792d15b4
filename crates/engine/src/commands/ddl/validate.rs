//! What every table definition has to satisfy, whether it is new or altered.

use std::collections::HashSet;

use skep_catalog::Table;
use skep_sql::HiveType;

use crate::{Error, Result, tables};

/// The metastore's limits.
const MAX_NAME_LENGTH: usize = 128;
const MAX_BUCKETS: u32 = 100_000;

/// Names of databases and tables become names of directories.
pub(crate) fn name(kind: &str, name: &str) -> Result<()> {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain && name.len() <= MAX_NAME_LENGTH {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "`{name}` cannot name a {kind}. Use letters, digits and _, up to {MAX_NAME_LENGTH} bytes"
    )))
}

pub(crate) fn table(table: &Table) -> Result<()> {
    let mut names = HashSet::new();
    for column in table.columns() {
        if column.name.is_empty() {
            return Err(Error::Invalid(format!("A column of {} has an empty name", table.id.name)));
        }
        if !names.insert(&column.name) {
            let (table, name) = (&table.id.name, &column.name);
            return Err(Error::Invalid(format!("{table} would have two columns called {name}. Rename one")));
        }
    }
    if table.is_view() {
        return Ok(());
    }
    if table.storage.columns.is_empty() {
        return Err(Error::Invalid(format!("{} needs a column that is not a partition column", table.id)));
    }
    types(table)?;
    buckets(table)?;
    if tables::jdbc::is_jdbc(table) {
        return Ok(());
    }
    Ok(tables::format(table, &table.storage)?.check_columns(&*tables::data_schema(table)?)?)
}

fn types(table: &Table) -> Result<()> {
    for column in table.columns() {
        if !is_storable(&column.data_type.parse()?) {
            let (name, data_type) = (&column.name, &column.data_type);
            return Err(Error::Unsupported(format!(
                "Column {name} has the type {data_type}, which no table can store. CAST it to another"
            )));
        }
    }
    for key in &table.partition_keys {
        let data_type: HiveType = key.data_type.parse()?;
        if data_type.is_nested() || data_type == HiveType::Binary {
            return Err(Error::Invalid(format!(
                "The partition column {} cannot be of type {data_type}",
                key.name
            )));
        }
    }
    Ok(())
}

fn is_storable(data_type: &HiveType) -> bool {
    match data_type {
        HiveType::Void | HiveType::IntervalDayTime | HiveType::IntervalYearMonth => false,
        HiveType::Array(element) => is_storable(element),
        HiveType::Map(key, value) => is_storable(key) && is_storable(value),
        HiveType::Struct(fields) => fields.iter().all(|field| is_storable(&field.data_type)),
        HiveType::Union(members) => members.iter().all(is_storable),
        _ => true,
    }
}

fn buckets(table: &Table) -> Result<()> {
    let Some(buckets) = &table.storage.buckets else { return Ok(()) };
    if !(1..=MAX_BUCKETS).contains(&buckets.count) {
        return Err(Error::Invalid(format!(
            "A table has from 1 to {MAX_BUCKETS} buckets, not {}",
            buckets.count
        )));
    }
    let mut named = buckets.columns.iter().chain(buckets.sorted_by.iter().map(|column| &column.name));
    match named.find(|name| !table.storage.columns.iter().any(|column| column.name == **name)) {
        Some(name) => Err(Error::Invalid(format!(
            "{} is CLUSTERED or SORTED BY {name}, which has to be one of its columns and no partition column",
            table.id
        ))),
        None => Ok(()),
    }
}

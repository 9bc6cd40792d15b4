//! Fitting a query's columns to a table's.

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use skep_catalog::Table;
use skep_functions::store_assignment;
use skep_sql::InsertColumns;

use super::destination::Destination;
use crate::tables;
use crate::{Error, Result};

/// The rows to write: the table's data columns, then its dynamic partition keys, each in
/// the table's type. Columns that the statement leaves out are NULL.
pub(super) fn assign(
    query: LogicalPlan,
    destination: &Destination,
    columns: &InsertColumns,
) -> Result<LogicalPlan> {
    assign_to(query, &destination.table, &open_columns(destination)?, columns)
}

/// The same, where `open` are the columns to fill.
pub(super) fn assign_to(
    query: LogicalPlan,
    table: &Table,
    open: &[FieldRef],
    columns: &InsertColumns,
) -> Result<LogicalPlan> {
    let schema = query.schema().clone();
    let (sources, names) = (schema.columns(), names(&query, open, columns));
    check_names(&names, open, table)?;
    if names.len() != sources.len() {
        return Err(Error::Invalid(format!(
            "Cannot write to {}: the query has {} columns, but {} are needed ({})",
            table.id,
            sources.len(),
            names.len(),
            names.join(", ")
        )));
    }

    let output = |field: &FieldRef| {
        let expr = match names.iter().zip(&sources).find(|(name, _)| *name == field.name()) {
            Some((_, source)) => store_assignment(Expr::Column(source.clone()), field, &schema)?,
            None => lit(ScalarValue::try_new_null(field.data_type())?),
        };
        Ok(expr.alias(field.name()))
    };
    let exprs = open.iter().map(output).collect::<Result<Vec<_>>>()?;
    Ok(LogicalPlanBuilder::from(query).project(exprs)?.build()?)
}

/// The names of the columns that a query is to fill.
pub(super) fn names(query: &LogicalPlan, open: &[FieldRef], columns: &InsertColumns) -> Vec<String> {
    match columns {
        InsertColumns::All => open.iter().map(|field| field.name().clone()).collect(),
        InsertColumns::Listed(names) => names.clone(),
        InsertColumns::ByName => {
            query.schema().fields().iter().map(|field| field.name().to_lowercase()).collect()
        }
    }
}

/// The column that each of a query's columns would fill, as far as their positions tell.
pub(super) fn targets(table: &Table, open: Vec<FieldRef>, columns: &InsertColumns) -> Result<Vec<FieldRef>> {
    match columns {
        InsertColumns::All => Ok(open),
        InsertColumns::Listed(names) => {
            check_names(names, &open, table)?;
            Ok(names
                .iter()
                .filter_map(|name| open.iter().find(|field| field.name() == name))
                .cloned()
                .collect())
        }
        InsertColumns::ByName => Ok(Vec::new()),
    }
}

pub(super) fn open_columns(destination: &Destination) -> Result<Vec<FieldRef>> {
    let data = tables::data_schema(&destination.table)?;
    let keys = tables::partition_fields(&destination.table)?;
    Ok(data.fields().iter().chain(keys.iter().skip(destination.prefix().len())).cloned().collect())
}

fn check_names(names: &[String], open: &[FieldRef], table: &Table) -> Result<()> {
    for (index, name) in names.iter().enumerate() {
        let problem = if names[..index].contains(name) {
            "is named twice".to_owned()
        } else if open.iter().any(|field| field.name() == name) {
            continue;
        } else if table.partition_keys.iter().any(|key| key.name == *name) {
            "already has a value in the PARTITION clause".to_owned()
        } else {
            let known: Vec<_> = open.iter().map(|field| field.name().as_str()).collect();
            format!("is not among its columns ({})", known.join(", "))
        };
        return Err(Error::Invalid(format!("Cannot write to {}: the column {name} {problem}", table.id)));
    }
    Ok(())
}

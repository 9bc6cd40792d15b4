//! The columns of a table whose statement lists none, taken from its files as Spark takes them.

use skep_catalog::{Column, DEFAULT_PARTITION, Table, partition_name};
use skep_formats::PROVIDER_PROPERTY;
use skep_storage::{DataFile, Location};

use super::storage;
use crate::context::Context;
use crate::{Error, Result, tables};

/// The first file gives the columns. With USING, directories named `key=value` give partition columns.
pub(super) async fn columns(context: &Context, table: &mut Table) -> Result<()> {
    let (id, directory) = (table.id.clone(), tables::location(table)?);
    let unlisted = |why: &str| Error::Invalid(format!("List the columns of {id}: {why}"));
    let files = context.warehouse().data_files(context.user(), &directory).await?;
    let first = files.first().ok_or_else(|| unlisted("it has no file to take them from"))?;
    if table.properties.contains_key(PROVIDER_PROPERTY) && !table.is_partitioned() {
        let keys = partition_keys(&directory, &files);
        table.partition_keys =
            keys.ok_or_else(|| unlisted("its directories name different partition columns"))?;
    }
    if table.is_partitioned() {
        context.log(format!("{id} has no partitions until MSCK REPAIR TABLE adds them."));
    }
    let store = context.warehouse().stores().object_store(context.user(), directory.store_url())?;
    let format = tables::format(table, &table.storage)?;
    let mut columns =
        storage::columns_of_types(skep_formats::file_columns(&store, &first.object_meta()?, &format).await?);
    columns.retain(|column| !table.partition_keys.iter().any(|key| key.name == column.name));
    table.storage.columns = columns;
    Ok(())
}

/// `None` if the files' directories disagree.
fn partition_keys(directory: &Location, files: &[DataFile]) -> Option<Vec<Column>> {
    let spec = |file: &DataFile| -> Vec<(String, String)> {
        let below = directory.path_to(&file.location).and_then(|path| path.rsplit_once('/'));
        below
            .into_iter()
            .flat_map(|(below, _)| below.split('/'))
            .map_while(partition_name::split_segment)
            .collect()
    };
    let mut specs: Vec<_> = files.iter().map(spec).collect();
    specs.dedup();
    let first = specs.first()?;
    let has_same_keys =
        |spec: &Vec<(String, _)>| spec.iter().map(|part| &part.0).eq(first.iter().map(|part| &part.0));
    let key = |(position, (name, _)): (usize, &(String, String))| {
        let values = specs.iter().filter_map(|spec| spec.get(position)).map(|(_, value)| value.as_str());
        Column::new(
            name,
            narrowest_type(&values.filter(|value| *value != DEFAULT_PARTITION).collect::<Vec<_>>()),
        )
    };
    specs.iter().all(has_same_keys).then(|| first.iter().enumerate().map(key).collect())
}

fn narrowest_type(values: &[&str]) -> &'static str {
    let all = |fits: fn(&str) -> bool| !values.is_empty() && values.iter().all(|value| fits(value));
    if all(|value| value.parse::<i32>().is_ok()) {
        "int"
    } else if all(|value| value.parse::<i64>().is_ok()) {
        "bigint"
    } else if all(|value| value.len() < 16 && value.parse().is_ok_and(f64::is_finite)) {
        "double"
    } else if all(|value| value.parse::<chrono::NaiveDate>().is_ok()) {
        "date"
    } else {
        "string"
    }
}

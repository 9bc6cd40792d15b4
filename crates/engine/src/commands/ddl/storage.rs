//! From ROW FORMAT, STORED AS and USING to the classes and properties that the catalog keeps.

use skep_catalog::{Buckets, Column, Properties, SerDe, SortColumn, StorageDescriptor, Table};
use skep_formats::{Classes, Format, LAZY_SIMPLE_SERDE, MULTI_DELIMIT_SERDE, PROVIDER_PROPERTY};
use skep_sql::{ColumnDefinition, Delimiters, FileFormat, HiveType, RowFormat, StorageFormat};

use crate::access::PathUse;
use crate::context::Context;
use crate::session::settings::DEFAULT_FILE_FORMAT;
use crate::{Error, Result};

const FIELD_DELIMITER: &str = "field.delim";
const AVRO_LITERAL: &str = "avro.schema.literal";
const AVRO_URL: &str = "avro.schema.url";
const MAX_AVRO_SCHEMA_BYTES: u64 = 4 << 20;

/// A descriptor without columns or location, and the table properties that belong with it.
pub(crate) fn storage_for(
    context: &Context,
    format: &StorageFormat,
) -> Result<(StorageDescriptor, Properties)> {
    let (mut serde_properties, mut table_properties) = (Properties::new(), Properties::new());
    let mut classes = match (&format.file_format, &format.row_format) {
        (None, None) => Classes::stored_as(context.settings().text(&DEFAULT_FILE_FORMAT))?,
        (None, Some(_)) => Classes::stored_as("textfile")?,
        (Some(FileFormat::Using { provider, options }), _) if provider == "hive" => {
            hive_options(options, &mut serde_properties)?
        }
        (Some(file_format), _) => {
            if let FileFormat::Using { provider, options } = file_format {
                table_properties.insert(PROVIDER_PROPERTY.to_owned(), provider.clone());
                serde_properties.extend(options.iter().cloned());
            }
            classes(file_format)?
        }
    };
    match &format.row_format {
        Some(RowFormat::Serde { class, properties }) => {
            classes.serde.clone_from(class);
            serde_properties.extend(properties.iter().cloned());
        }
        // Hive accepts DELIMITED with any format, and the binary ones make no use of it.
        Some(RowFormat::Delimited(delimiters)) => serde_properties.extend(delimiter_properties(delimiters)),
        None => {}
    }
    let Classes { input_format, output_format, serde } = classes;
    let mut serde = SerDe { class: serde, properties: serde_properties };
    if serde.class == LAZY_SIMPLE_SERDE
        && serde.properties.get(FIELD_DELIMITER).is_some_and(|delimiter| Format::is_long_delimiter(delimiter))
    {
        MULTI_DELIMIT_SERDE.clone_into(&mut serde.class);
    }
    Ok((StorageDescriptor { input_format, output_format, serde, ..Default::default() }, table_properties))
}

pub(super) fn classes(format: &FileFormat) -> Result<Classes> {
    Ok(match format {
        FileFormat::Named(name) => Classes::stored_as(name)?,
        // The placeholder that Spark records.
        FileFormat::Using { provider, .. } if skep_jdbc::is_provider(provider) => {
            Classes::stored_as("sequencefile")?
        }
        FileFormat::Using { provider, .. } => Classes::using(provider)?,
        FileFormat::Classes { input, output } => Classes {
            input_format: input.clone(),
            output_format: output.clone(),
            serde: LAZY_SIMPLE_SERDE.to_owned(),
        },
    })
}

/// Spark's `USING hive OPTIONS (..)`, which spells Hive's clauses as options.
fn hive_options(options: &[(String, String)], properties: &mut Properties) -> Result<Classes> {
    let file_format = options.iter().find(|(key, _)| key.eq_ignore_ascii_case("fileFormat"));
    let mut classes = Classes::stored_as(file_format.map_or("textfile", |(_, name)| name))?;
    for (key, value) in options {
        let property = match key.to_ascii_lowercase().as_str() {
            "fileformat" => continue,
            class @ ("inputformat" | "outputformat" | "serde") => {
                let slot = match class {
                    "inputformat" => &mut classes.input_format,
                    "outputformat" => &mut classes.output_format,
                    _ => &mut classes.serde,
                };
                slot.clone_from(value);
                continue;
            }
            "fielddelim" => FIELD_DELIMITER,
            "escapedelim" => "escape.delim",
            "collectiondelim" => "collection.delim",
            "mapkeydelim" => "mapkey.delim",
            "linedelim" => "line.delim",
            _ => key,
        };
        properties.insert(property.to_owned(), value.clone());
    }
    Ok(classes)
}

fn delimiter_properties(delimiters: &Delimiters) -> impl Iterator<Item = (String, String)> {
    let properties = [
        (FIELD_DELIMITER, &delimiters.fields),
        ("serialization.format", &delimiters.fields),
        ("escape.delim", &delimiters.escape),
        ("collection.delim", &delimiters.collection_items),
        ("mapkey.delim", &delimiters.map_keys),
        ("line.delim", &delimiters.lines),
        ("serialization.null.format", &delimiters.null),
    ];
    properties.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)))
}

pub(super) fn columns(definitions: &[ColumnDefinition]) -> Vec<Column> {
    let column = |ColumnDefinition { name, data_type, comment }: &ColumnDefinition| Column {
        comment: comment.clone(),
        ..Column::new(name, data_type.to_string())
    };
    definitions.iter().map(column).collect()
}

pub(super) fn columns_of_types(types: Vec<(String, HiveType)>) -> Vec<Column> {
    types
        .into_iter()
        .map(|(name, data_type)| Column::new(name.to_lowercase(), data_type.to_string()))
        .collect()
}

pub(super) fn buckets(buckets: &skep_sql::Buckets) -> Buckets {
    let sorted_by = buckets.sorted_by.iter();
    Buckets {
        count: buckets.count,
        columns: buckets.columns.clone(),
        sorted_by: sorted_by
            .map(|by| SortColumn { name: by.name.clone(), ascending: by.ascending })
            .collect(),
    }
}

/// The Avro schema that decides the table's columns, if it has one.
pub(super) fn avro_schema(table: &Table) -> Option<&String> {
    let serde = &table.storage.serde;
    let schema = table.properties.get(AVRO_LITERAL).or(serde.properties.get(AVRO_LITERAL));
    schema.filter(|schema| serde.class.ends_with(".AvroSerDe") && *schema != "none")
}

/// Gives an Avro table the columns of its schema. A schema's URL is a path like any other that a statement
/// names, so it is read now, with this user's rights, and replaced by what it holds.
pub(super) async fn adopt_avro_schema(context: &Context, table: &mut Table) -> Result<()> {
    let in_serde = table.storage.serde.properties.remove(AVRO_URL);
    if let Some(url) = table.properties.remove(AVRO_URL).or(in_serde).filter(|url| url != "none") {
        let file = context.path(&url, PathUse::Read, false).await?;
        let files = context.warehouse().stores().file_system(context.user(), &file)?;
        let schema = String::from_utf8(files.read(&file, MAX_AVRO_SCHEMA_BYTES).await?.into())
            .map_err(|_| Error::Invalid(format!("{file} is not an Avro schema, which is JSON text")))?;
        table.properties.insert(AVRO_LITERAL.to_owned(), schema);
    }
    if let Some(schema) = avro_schema(table) {
        let mut columns = columns_of_types(skep_formats::avro_columns(schema)?);
        for column in &mut columns {
            let declared = table.storage.columns.iter().find(|declared| declared.name == column.name);
            column.comment = declared.and_then(|declared| declared.comment.clone());
        }
        table.storage.columns = columns;
    }
    Ok(())
}

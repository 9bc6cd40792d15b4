//! A table's file format, worked out from what the metastore records about it.

mod classes;
mod properties;
mod text;

use datafusion::arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};
use skep_functions::types;
use skep_sql::HiveType;

pub use self::classes::{Classes, LAZY_SIMPLE_SERDE, MULTI_DELIMIT_SERDE};
use self::classes::{Container, Serde, provider_name};
use self::properties::Properties;
pub(crate) use self::text::{Csv, CsvDialect, Delimited, Json, Malformed, Rows, TextFormat};
use crate::compression::Codec;
use crate::conform::contains;
use crate::error::FormatError;

/// The table property that names the source of a table made with `USING`.
pub const PROVIDER_PROPERTY: &str = "spark.sql.sources.provider";

/// Everything needed to read and write a table's files, apart from its columns.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Format {
    pub(crate) kind: Kind,
    /// The table's choice of codec for new files. Existing files name their own.
    pub(crate) compression: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Kind {
    Text(Box<TextFormat>),
    Parquet(ParquetFormat),
    Orc(OrcFormat),
    Avro(AvroFormat),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ParquetFormat {
    pub by_position: bool,
    pub int64_timestamps: bool,
    /// Short decimals are written as integers, as Spark does for a table made with `USING parquet`.
    pub integer_decimals: bool,
    pub row_group_bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct OrcFormat {
    pub by_position: bool,
    pub stripe_bytes: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct AvroFormat {
    /// The table's own Avro schema, as JSON.
    pub schema: Option<String>,
    /// The table was made with `USING avro`, so its readers know of microseconds.
    pub spark: bool,
}

impl Format {
    /// `properties` are the SerDe's followed by the table's; of two with one name, the later wins.
    pub fn new<'a>(
        classes: &Classes,
        properties: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, FormatError> {
        let properties = Properties::new(properties);
        let kind = match properties.get(PROVIDER_PROPERTY) {
            Some(provider) => Kind::of_provider(provider, classes, &properties)?,
            None => Kind::of_classes(classes, &properties)?,
        };
        let compression = properties.first(match kind {
            Kind::Text(_) => &["compression", "codec"],
            Kind::Parquet(_) => &["compression", "parquet.compression"],
            Kind::Orc(_) => &["compression", "orc.compress"],
            Kind::Avro(_) => &["compression", "avro.output.codec"],
        });
        Ok(Self { kind, compression: compression.map(String::from) })
    }

    /// What messages and plans call the format.
    pub fn name(&self) -> &'static str {
        match &self.kind {
            Kind::Text(text) if text.sequence_file => "SequenceFile",
            Kind::Text(text) => match text.rows {
                Rows::Delimited(_) | Rows::Regex { .. } => "text",
                Rows::Csv(_) => "CSV",
                Rows::Json(_) => "JSON",
            },
            Kind::Parquet(_) => "Parquet",
            Kind::Orc(_) => "ORC",
            Kind::Avro(_) => "Avro",
        }
    }

    /// Refuses data columns that the format cannot hold.
    pub fn check_columns(&self, columns: &Schema) -> Result<(), FormatError> {
        let is_interval =
            |hive: &HiveType| matches!(hive, HiveType::IntervalDayTime | HiveType::IntervalYearMonth);
        for (position, field) in columns.fields().iter().enumerate() {
            let hive = types::from_field(field);
            let objection = match &self.kind {
                Kind::Text(text) => crate::text::objection(text, position, columns.fields().len(), &hive),
                _ if contains(&hive, &is_interval) => {
                    Some("intervals cannot be stored; cast it to STRING".into())
                }
                _ if contains(&hive, &|hive| *hive == HiveType::Void) => {
                    Some("a bare NULL has no type; cast it to one".into())
                }
                Kind::Avro(_) => crate::avro::objection(field.name(), &hive),
                Kind::Parquet(_) | Kind::Orc(_) => None,
            };
            if let Some(reason) = objection {
                return Err(FormatError::Column {
                    column: field.name().clone(),
                    format: self.name(),
                    reason,
                });
            }
        }
        Ok(())
    }

    /// True if a field delimiter is more than LazySimpleSerDe's one byte, and so needs
    /// [`MULTI_DELIMIT_SERDE`].
    pub fn is_long_delimiter(delimiter: &str) -> bool {
        delimiter.len() > 1 && delimiter.parse::<i8>().is_err()
    }

    /// Whether the byte ranges of this file can be read apart. If not, the range that starts at
    /// zero reads all of it, and the others nothing.
    pub(crate) fn is_splittable(&self, file_name: &str) -> bool {
        match &self.kind {
            Kind::Text(text) if text.sequence_file => true,
            Kind::Text(text) => text.footer_lines == 0 && matches!(Codec::of_file(file_name), Ok(None)),
            Kind::Parquet(_) | Kind::Orc(_) | Kind::Avro(_) => true,
        }
    }
}

impl Kind {
    fn of_provider(provider: &str, classes: &Classes, properties: &Properties) -> Result<Self, FormatError> {
        match provider_name(provider).as_str() {
            "hive" => Self::of_classes(classes, properties),
            name @ ("csv" | "json" | "text") => {
                Ok(Self::Text(Box::new(TextFormat::spark(name, properties)?)))
            }
            // Spark records placeholder classes for a table whose types Hive lacks.
            _ => Self::of_classes(&Classes::using(provider)?, properties),
        }
    }

    fn of_classes(classes: &Classes, properties: &Properties) -> Result<Self, FormatError> {
        let (container, serde) = (classes.container()?, classes.row_serde()?);
        if classes.output_container()? != container {
            return Err(FormatError::MismatchedClasses {
                serde: classes.serde.clone(),
                input_format: format!("{} and {}", classes.input_format, classes.output_format),
            });
        }
        let spark = properties.get(PROVIDER_PROPERTY).is_some_and(|name| provider_name(name) != "hive");
        Ok(match (container, serde) {
            (Container::Parquet, Serde::Own(Container::Parquet)) => Self::Parquet(ParquetFormat {
                by_position: properties.flag("parquet.column.index.access"),
                int64_timestamps: properties.flag("hive.parquet.write.int64.timestamp"),
                integer_decimals: spark,
                row_group_bytes: properties.number("parquet.block.size")?.unwrap_or(128 << 20),
            }),
            (Container::Orc, Serde::Own(Container::Orc)) => Self::Orc(OrcFormat {
                by_position: properties.flag("orc.force.positional.evolution"),
                stripe_bytes: properties.number("orc.stripe.size")?.unwrap_or(64 << 20),
            }),
            (Container::Avro, Serde::Own(Container::Avro)) => {
                let schema = properties.first(&["avro.schema.literal", "avroSchema"]);
                Self::Avro(AvroFormat {
                    schema: schema.filter(|schema| *schema != "none").map(String::from),
                    spark,
                })
            }
            (Container::Lines | Container::Sequence, serde) if !matches!(serde, Serde::Own(_)) => {
                Self::Text(Box::new(TextFormat::hive(serde, container == Container::Sequence, properties)?))
            }
            _ => {
                let Classes { serde, input_format, .. } = classes.clone();
                return Err(FormatError::MismatchedClasses { serde, input_format });
            }
        })
    }
}

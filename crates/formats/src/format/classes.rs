//! The Java class names by which a metastore records a table's format.

use crate::error::FormatError;

pub const LAZY_SIMPLE_SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
pub const MULTI_DELIMIT_SERDE: &str = "org.apache.hadoop.hive.serde2.MultiDelimitSerDe";

const TEXT: [&str; 3] = [
    "org.apache.hadoop.mapred.TextInputFormat",
    "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
    LAZY_SIMPLE_SERDE,
];
const JSON: [&str; 3] = [TEXT[0], TEXT[1], "org.apache.hadoop.hive.serde2.JsonSerDe"];
const SEQUENCE: [&str; 3] = [
    "org.apache.hadoop.mapred.SequenceFileInputFormat",
    "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
    LAZY_SIMPLE_SERDE,
];
const PARQUET: [&str; 3] = [
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
];
const ORC: [&str; 3] = [
    "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
    "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
    "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
];
const AVRO: [&str; 3] = [
    "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
    "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
    "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
];

/// The three class names of a storage descriptor.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Classes {
    pub input_format: String,
    pub output_format: String,
    pub serde: String,
}

impl Classes {
    /// The classes that `STORED AS name` stands for.
    pub fn stored_as(name: &str) -> Result<Self, FormatError> {
        let [input_format, output_format, serde] = match name.to_ascii_lowercase().as_str() {
            "textfile" => TEXT,
            "jsonfile" => JSON,
            "sequencefile" => SEQUENCE,
            "parquet" | "parquetfile" => PARQUET,
            "orc" | "orcfile" => ORC,
            "avro" | "avrofile" => AVRO,
            _ => return Err(FormatError::UnknownFormat(name.to_uppercase())),
        }
        .map(String::from);
        Ok(Self { input_format, output_format, serde })
    }

    /// The classes that `USING provider` stands for. Those of `csv`, `json` and `text` say little:
    /// the table must also carry the provider in [`PROVIDER_PROPERTY`](crate::PROVIDER_PROPERTY).
    pub fn using(provider: &str) -> Result<Self, FormatError> {
        match provider_name(provider).as_str() {
            "hive" | "csv" | "text" => Self::stored_as("textfile"),
            "json" => Self::stored_as("jsonfile"),
            name @ ("parquet" | "orc" | "avro") => Self::stored_as(name),
            _ => Err(FormatError::UnknownProvider(provider.to_owned())),
        }
    }

    pub(super) fn container(&self) -> Result<Container, FormatError> {
        // Only the last part of a name is compared: these classes have moved between packages.
        Ok(match simple_name(&self.input_format) {
            "TextInputFormat" => Container::Lines,
            "SequenceFileInputFormat" => Container::Sequence,
            "MapredParquetInputFormat" | "DeprecatedParquetInputFormat" | "ParquetInputFormat" => {
                Container::Parquet
            }
            "OrcInputFormat" => Container::Orc,
            "AvroContainerInputFormat" => Container::Avro,
            _ => return Err(unknown("input format", &self.input_format)),
        })
    }

    pub(super) fn output_container(&self) -> Result<Container, FormatError> {
        Ok(match simple_name(&self.output_format) {
            "HiveIgnoreKeyTextOutputFormat" | "IgnoreKeyTextOutputFormat" | "TextOutputFormat" => {
                Container::Lines
            }
            "HiveSequenceFileOutputFormat" | "SequenceFileOutputFormat" => Container::Sequence,
            "MapredParquetOutputFormat" | "DeprecatedParquetOutputFormat" | "ParquetOutputFormat" => {
                Container::Parquet
            }
            "OrcOutputFormat" => Container::Orc,
            "AvroContainerOutputFormat" => Container::Avro,
            "" => return self.container(),
            _ => return Err(unknown("output format", &self.output_format)),
        })
    }

    pub(super) fn row_serde(&self) -> Result<Serde, FormatError> {
        Ok(match simple_name(&self.serde) {
            "LazySimpleSerDe" | "" => Serde::Delimited,
            "MultiDelimitSerDe" => Serde::MultiDelimited,
            "OpenCSVSerde" | "CSVSerde" => Serde::OpenCsv,
            "RegexSerDe" => Serde::Regex,
            "JsonSerDe" => Serde::Json,
            "ParquetHiveSerDe" => Serde::Own(Container::Parquet),
            "OrcSerde" => Serde::Own(Container::Orc),
            "AvroSerDe" => Serde::Own(Container::Avro),
            _ => return Err(unknown("SerDe", &self.serde)),
        })
    }
}

/// How rows are laid out in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Lines,
    Sequence,
    Parquet,
    Orc,
    Avro,
}

/// How columns are laid out in a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Serde {
    Delimited,
    MultiDelimited,
    OpenCsv,
    Regex,
    Json,
    /// The SerDe that belongs to a binary container.
    Own(Container),
}

/// Spark accepts `org.apache.spark.sql.parquet` and `com.databricks.spark.csv` for the short names.
pub(super) fn provider_name(provider: &str) -> String {
    simple_name(provider).to_ascii_lowercase()
}

fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

fn unknown(role: &'static str, class: &str) -> FormatError {
    FormatError::UnknownClass { role, class: class.to_owned() }
}

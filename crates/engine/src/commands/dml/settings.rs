//! The session settings that change what a write does.

use skep_catalog::Table;
use skep_formats::{Format, PROVIDER_PROPERTY, WriteOptions};

use crate::Settings;
use crate::session::settings::{STRICT_INSERT, Setting, Values};

pub(super) const DYNAMIC_PARTITIONS: Setting = Setting {
    key: "hive.exec.dynamic.partition",
    aliases: &[],
    default: "true",
    values: Values::Boolean,
    meaning: "Whether an INSERT may take partition values from its rows",
};
pub(super) const DYNAMIC_MODE: Setting = Setting {
    key: "hive.exec.dynamic.partition.mode",
    aliases: &[],
    default: "nonstrict",
    // Hive takes any other word for nonstrict, and old scripts spell it in many ways.
    values: Values::Text,
    meaning: "If strict, an INSERT must give the first partition key a value",
};
pub(super) const MAX_DYNAMIC_PARTITIONS: Setting = Setting {
    key: "hive.exec.max.dynamic.partitions",
    aliases: &[],
    default: "100000",
    values: Values::Count,
    meaning: "The most partitions that one INSERT may write",
};
pub(super) const ERROR_ON_NO_PARTITION: Setting = Setting {
    key: "hive.error.on.empty.partition",
    aliases: &[],
    default: "false",
    values: Values::Boolean,
    meaning: "Whether an INSERT into dynamic partitions fails if it has no rows",
};
const OVERWRITE_MODE: Setting = Setting {
    key: "spark.sql.sources.partitionOverwriteMode",
    aliases: &[],
    default: "static",
    values: Values::OneOf(&["static", "dynamic"]),
    meaning: "If static, overwriting a USING table also drops the matching partitions that get no rows",
};
const FILE_BYTES: Setting = Setting {
    key: "skep.write.file.bytes",
    aliases: &[],
    default: "268435456",
    values: Values::Count,
    meaning: "A write starts a new file once one has passed this size",
};
const COMPRESS_OUTPUT: Setting = Setting {
    key: "hive.exec.compress.output",
    aliases: &[],
    default: "false",
    values: Values::Boolean,
    meaning: "Whether new text files and SequenceFiles are compressed",
};
const TEXT_CODEC: Setting = Setting {
    key: "mapreduce.output.fileoutputformat.compress.codec",
    aliases: &["mapred.output.compression.codec"],
    default: "org.apache.hadoop.io.compress.DefaultCodec",
    values: Values::Text,
    meaning: "The codec that hive.exec.compress.output uses",
};
const PARQUET_CODEC: Setting = codec("parquet.compression", &["spark.sql.parquet.compression.codec"]);
const ORC_CODEC: Setting =
    codec("orc.compress", &["hive.exec.orc.default.compress", "spark.sql.orc.compression.codec"]);
const AVRO_CODEC: Setting = codec("avro.output.codec", &["spark.sql.avro.compression.codec"]);

const fn codec(key: &'static str, aliases: &'static [&'static str]) -> Setting {
    let meaning = "The codec of new files in this format, unless the table names one";
    Setting { key, aliases, default: "", values: Values::Text, meaning }
}

pub(crate) const SETTINGS: &[Setting] = &[
    DYNAMIC_PARTITIONS,
    DYNAMIC_MODE,
    MAX_DYNAMIC_PARTITIONS,
    ERROR_ON_NO_PARTITION,
    OVERWRITE_MODE,
    FILE_BYTES,
    COMPRESS_OUTPUT,
    TEXT_CODEC,
    PARQUET_CODEC,
    ORC_CODEC,
    AVRO_CODEC,
];

pub(super) fn write_options(settings: &Settings, format: &Format) -> WriteOptions {
    let codec = match format.name() {
        "Parquet" => Some(&PARQUET_CODEC),
        "ORC" => Some(&ORC_CODEC),
        "Avro" => Some(&AVRO_CODEC),
        _ => settings.is(&COMPRESS_OUTPUT, "true").then_some(&TEXT_CODEC),
    };
    WriteOptions {
        allow_split_rows: settings.is(&STRICT_INSERT, "false"),
        compression: codec.map(|codec| settings.text(codec).to_owned()).filter(|codec| !codec.is_empty()),
        target_file_bytes: settings.count(&FILE_BYTES),
    }
}

/// Whether the table was made with Spark's `USING`, and so follows Spark's rules rather than Hive's.
pub(super) fn is_data_source(table: &Table) -> bool {
    table.properties.get(PROVIDER_PROPERTY).is_some_and(|provider| !provider.eq_ignore_ascii_case("hive"))
}

/// Whether an overwrite drops every partition that its clause matches, and not only those it writes.
pub(super) fn overwrites_all_matching(settings: &Settings, table: &Table) -> bool {
    let mut options = table.storage.serde.properties.iter();
    let own = options.find(|(key, _)| key.eq_ignore_ascii_case("partitionOverwriteMode"));
    let mode = own.map_or(settings.text(&OVERWRITE_MODE), |(_, mode)| mode);
    is_data_source(table) && mode.eq_ignore_ascii_case("static")
}

pub(super) fn is_on(table: &Table, property: &str) -> bool {
    let mut properties = table.properties.iter();
    properties.any(|(key, value)| key.eq_ignore_ascii_case(property) && value.eq_ignore_ascii_case("true"))
}

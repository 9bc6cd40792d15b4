//! skep's types and keywords in JDBC's terms, which the metadata calls of both protocols use.

use skep_sql::HiveType;

/// The keywords that standard SQL lacks, which beeline adds to its completion.
pub(crate) const KEYWORDS: &str = "ANALYZE,ANTI,BUCKETS,CLUSTER,CLUSTERED,COLUMNS,COMMENT,COMPUTE,DATABASE,DATABASES,\
    DELIMITED,DIRECTORY,DISTRIBUTE,DIV,ESCAPED,EXPLAIN,EXTENDED,FIELDS,FORMAT,FORMATTED,FUNCTIONS,INPATH,ITEMS,\
    KEYS,LIMIT,LINES,LOAD,LOCATION,MSCK,OVERWRITE,PARTITIONED,PARTITIONS,PURGE,REGEXP,RENAME,REPAIR,RLIKE,SCHEMAS,\
    SEMI,SERDE,SERDEPROPERTIES,SHOW,SORT,SORTED,STATISTICS,STORED,STRING,STRUCT,TABLES,TBLPROPERTIES,TERMINATED,\
    TINYINT,USE,VIEWS";

/// One type of each kind, by name.
pub(crate) fn types() -> Vec<(&'static str, HiveType)> {
    use HiveType as T;
    vec![
        ("VOID", T::Void),
        ("BOOLEAN", T::Boolean),
        ("STRING", T::String),
        ("BINARY", T::Binary),
        ("TINYINT", T::TinyInt),
        ("SMALLINT", T::SmallInt),
        ("INT", T::Int),
        ("BIGINT", T::BigInt),
        ("FLOAT", T::Float),
        ("DOUBLE", T::Double),
        ("DECIMAL", T::Decimal { precision: 38, scale: 0 }),
        ("DATE", T::Date),
        ("TIMESTAMP", T::Timestamp),
        ("ARRAY", T::Array(T::Void.into())),
        ("MAP", T::Map(T::Void.into(), T::Void.into())),
        ("STRUCT", T::Struct(Vec::new())),
        ("CHAR", T::Char(1)),
        ("VARCHAR", T::Varchar(1)),
        ("INTERVAL_YEAR_MONTH", T::IntervalYearMonth),
        ("INTERVAL_DAY_TIME", T::IntervalDayTime),
    ]
}

/// The constant in `java.sql.Types`.
pub(crate) fn code(hive_type: &HiveType) -> i32 {
    match hive_type {
        HiveType::Void => 0,
        HiveType::Boolean => 16,
        HiveType::TinyInt => -6,
        HiveType::SmallInt => 5,
        HiveType::Int => 4,
        HiveType::BigInt => -5,
        HiveType::Float => 6,
        HiveType::Double => 8,
        HiveType::Decimal { .. } => 3,
        HiveType::String | HiveType::Varchar(_) => 12,
        HiveType::Char(_) => 1,
        HiveType::Binary => -2,
        HiveType::Date => 91,
        HiveType::Timestamp => 93,
        HiveType::IntervalYearMonth | HiveType::IntervalDayTime | HiveType::Union(_) => 1111,
        HiveType::Array(_) => 2003,
        HiveType::Map(..) => 2000,
        HiveType::Struct(_) => 2002,
    }
}

/// The decimal digits of a numeric type.
pub(crate) fn precision(hive_type: &HiveType) -> Option<i32> {
    match *hive_type {
        HiveType::TinyInt => Some(3),
        HiveType::SmallInt => Some(5),
        HiveType::Int => Some(10),
        HiveType::BigInt => Some(19),
        HiveType::Float => Some(7),
        HiveType::Double => Some(15),
        HiveType::Decimal { precision, .. } => Some(precision.into()),
        _ => None,
    }
}

/// In digits or characters, as JDBC defines it and Hive gives it. Spark gives bytes.
pub(crate) fn size(hive_type: &HiveType) -> Option<i32> {
    match *hive_type {
        HiveType::Varchar(length) | HiveType::Char(length) => Some(length.cast_signed()),
        HiveType::String | HiveType::Binary => Some(i32::MAX),
        HiveType::Date => Some(10),
        HiveType::Timestamp => Some(26),
        _ => precision(hive_type),
    }
}

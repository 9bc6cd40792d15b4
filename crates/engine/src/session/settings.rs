//! A session's database, settings and variables.

use std::collections::BTreeMap;
use std::time::Duration;

use skep_functions::{SessionOptions, Zone};

use skep_sql::{RoleChoice, Statement};

use crate::{Error, Result};

/// A setting that skep acts on.
pub(crate) struct Setting {
    pub(crate) key: &'static str,
    /// Hive's or Spark's other name for it.
    pub(crate) aliases: &'static [&'static str],
    pub(crate) default: &'static str,
    pub(crate) values: Values,
    pub(crate) meaning: &'static str,
}

pub(crate) enum Values {
    Boolean,
    /// A whole number, zero or more.
    Count,
    /// A number of seconds, or a number with a unit from `ms` to `d`.
    Duration,
    TimeZone,
    /// Checked where it is used.
    Text,
    /// One of these words, in any case. With one word, the others would change results and are refused.
    OneOf(&'static [&'static str]),
}

pub(crate) const TIME_ZONE: Setting = Setting {
    key: "spark.sql.session.timeZone",
    aliases: &["hive.local.time.zone"],
    default: "UTC",
    values: Values::TimeZone,
    meaning: "The zone of the current time, and of conversions between timestamps and Unix times",
};
const QUERY_TIMEOUT: Setting = Setting {
    key: "hive.query.timeout.seconds",
    aliases: &["spark.sql.thriftServer.queryTimeout"],
    default: "0",
    values: Values::Duration,
    meaning: "Cancels a statement that has no result after this long; 0 is never",
};
const SUBSTITUTE: Setting = Setting {
    key: "hive.variable.substitute",
    aliases: &["spark.sql.variable.substitute"],
    default: "true",
    values: Values::Boolean,
    meaning: "Whether ${name} in a statement is replaced by the variable's value",
};
pub(crate) const SCAN_TASK_BYTES: Setting = Setting {
    key: "skep.scan.task.bytes",
    aliases: &[],
    default: "33554432",
    values: Values::Count,
    meaning: "A scan takes one executor for each this many bytes. A query that reads less needs none",
};
pub(crate) const POOL: Setting = Setting {
    key: "skep.pool",
    aliases: &[],
    default: "",
    values: Values::Text,
    meaning: "The pool in which statements queue; by default the first that lists the user",
};
pub(crate) const RETRIES: Setting = Setting {
    key: "skep.retries",
    aliases: &[],
    default: "10",
    values: Values::Count,
    meaning: "How often a statement is run again after losing an executor or its store",
};
pub(crate) const SPOOL_BYTES: Setting = Setting {
    key: "skep.result.spool.bytes",
    aliases: &[],
    default: "4294967296",
    values: Values::Count,
    meaning: "How much of a result from executors is kept before its first row leaves. With 0, rows stream",
};
pub(crate) const CHECKPOINT_AFTER: Setting = Setting {
    key: "skep.checkpoint.threshold",
    aliases: &[],
    default: "60",
    values: Values::Duration,
    meaning: "A statement that is expected to take this long saves its stages for a retry",
};
pub(crate) const STRICT_INSERT: Setting = Setting {
    key: SessionOptions::STRICT_INSERT,
    aliases: &[],
    default: "true",
    values: Values::Boolean,
    meaning: "Whether an INSERT is refused if a number does not fit its column or a value would split a row",
};
pub(crate) const JOIN_ORDER: Setting = switch(
    "skep.optimize.join.order",
    "Whether inner joins are put in the order that is expected to be fastest",
);
pub(crate) const RUNTIME_FILTERS: Setting = switch(
    "skep.optimize.runtime.filters",
    "Whether rows are dropped early by what a join or a top-N has seen",
);
pub(crate) const SHARED_WORK: Setting = switch(
    "skep.optimize.shared.work",
    "Whether an aggregate that a query uses several times is computed once",
);
pub(crate) const EARLY_AGGREGATES: Setting = switch(
    "skep.optimize.early.aggregates",
    "Whether a large input of a join may be grouped before it is joined",
);
pub(crate) const NOT_IN: Setting = switch(
    "skep.optimize.not.in",
    "Whether the subquery of a NOT IN may be read twice, so that its join can be split by key",
);
const REGEX_COLUMNS: Setting = Setting {
    key: "spark.sql.parser.quotedRegexColumnNames",
    aliases: &[],
    default: "false",
    values: Values::Boolean,
    meaning: "Whether a name in backticks in a select list is a regular expression over column names",
};
const QUOTED_IDENTIFIERS: Setting = Setting {
    key: "hive.support.quoted.identifiers",
    aliases: &[],
    default: "column",
    values: Values::OneOf(&["column", "none"]),
    meaning: "With none, a name in backticks in a select list is a regular expression over column names",
};
const DOUBLE_QUOTED_NAMES: Setting = Setting {
    key: "spark.sql.ansi.doubleQuotedIdentifiers",
    aliases: &[],
    default: "false",
    values: Values::Boolean,
    meaning: "Whether double quotes enclose a name, as pandas expects, rather than a string",
};
pub(crate) const DEFAULT_FILE_FORMAT: Setting = Setting {
    key: "hive.default.fileformat",
    aliases: &[],
    default: "TextFile",
    values: Values::OneOf(&["TextFile", "SequenceFile", "ORC", "Parquet", "Avro"]),
    meaning: "The format of a new table whose statement names none",
};
pub(crate) const IGNORE_MISSING_PARTITIONS: Setting = Setting {
    key: "hive.exec.drop.ignorenonexistent",
    aliases: &[],
    default: "true",
    values: Values::Boolean,
    meaning: "Whether DROP PARTITION without IF EXISTS succeeds when no partition matches",
};
pub(crate) const SHOW_LAYOUT: Setting = Setting {
    key: "skep.show.layout",
    aliases: &[],
    default: "spark",
    values: Values::OneOf(&["spark", "hive"]),
    meaning: "Whose columns SHOW TABLES and its kin return. PyHive's SQLAlchemy dialect needs hive",
};

/// An optimization, which changes no result.
const fn switch(key: &'static str, meaning: &'static str) -> Setting {
    Setting { key, aliases: &[], default: "true", values: Values::Boolean, meaning }
}

/// A setting whose other values would change results in a way that skep does not offer.
const fn fixed(key: &'static str, values: &'static [&'static str]) -> Setting {
    let meaning = "Other values are refused, because they would change results";
    Setting { key, aliases: &[], default: values[0], values: Values::OneOf(values), meaning }
}

pub(crate) fn known() -> impl Iterator<Item = &'static Setting> {
    GENERAL.iter().chain(crate::commands::dml::SETTINGS)
}

const GENERAL: &[Setting] = &[
    TIME_ZONE,
    QUERY_TIMEOUT,
    SUBSTITUTE,
    SCAN_TASK_BYTES,
    JOIN_ORDER,
    RUNTIME_FILTERS,
    SHARED_WORK,
    NOT_IN,
    EARLY_AGGREGATES,
    RETRIES,
    SPOOL_BYTES,
    CHECKPOINT_AFTER,
    POOL,
    STRICT_INSERT,
    REGEX_COLUMNS,
    QUOTED_IDENTIFIERS,
    DOUBLE_QUOTED_NAMES,
    DEFAULT_FILE_FORMAT,
    IGNORE_MISSING_PARTITIONS,
    SHOW_LAYOUT,
    fixed("hive.exec.default.partition.name", &[skep_catalog::DEFAULT_PARTITION]),
    fixed("hive.default.nulls.last", &["false"]),
    fixed("hive.groupby.position.alias", &["true"]),
    fixed("hive.orderby.position.alias", &["true"]),
    fixed("hive.script.recordreader", &["org.apache.hadoop.hive.ql.exec.TextRecordReader"]),
    fixed("hive.script.recordwriter", &["org.apache.hadoop.hive.ql.exec.TextRecordWriter"]),
    fixed("hive.script.serde", &["org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"]),
    fixed("hive.transform.escape.input", &["false"]),
    fixed("spark.sql.ansi.enabled", &["false"]),
    fixed("spark.sql.caseSensitive", &["false"]),
    fixed("spark.sql.decimalOperations.allowPrecisionLoss", &["true"]),
    fixed("spark.sql.groupByOrdinal", &["true"]),
    fixed("spark.sql.legacy.sizeOfNull", &["true"]),
    fixed("spark.sql.mapKeyDedupPolicy", &["EXCEPTION"]),
    fixed("spark.sql.orderByOrdinal", &["true"]),
    fixed("spark.sql.parser.escapedStringLiterals", &["false"]),
];

/// A key that has one of these in it names a secret.
pub const SECRET_WORDS: &[&str] = &["secret", "password", "token", "credential", "access.key", "account.key"];
const MAX_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) database: String,
    /// The roles that SET ROLE has put in use.
    pub(crate) roles: RoleChoice,
    /// Keys as typed, or as declared for a known setting; variables keep their `hivevar:` prefix.
    values: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { database: "default".to_owned(), roles: RoleChoice::All, values: BTreeMap::new() }
    }
}

impl Settings {
    pub fn database(&self) -> &str {
        &self.database
    }

    /// Any key is taken, since scripts use settings as variables and tune engines that skep replaces.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (key, known) = resolve(key);
        match known {
            Some(setting) => setting.check(value)?,
            None if key.starts_with("skep.") => {
                return Err(Error::Invalid(format!("There is no setting {key}. SET -v lists them")));
            }
            None => {}
        }
        let others = self.values.iter().filter(|(other, _)| *other != key);
        if others.map(|(k, v)| k.len() + v.len()).sum::<usize>() + key.len() + value.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(Error::LimitExceeded(format!("A session's settings may hold {limit} MiB in all")));
        }
        self.values.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// The value that a client may be shown.
    pub fn show(&self, key: &str) -> Option<&str> {
        self.get(key).map(|value| redact(key, value))
    }

    /// Everything that has been set, as a client may be shown it.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), redact(key, value)))
    }

    pub(crate) fn reset(&mut self, key: Option<&str>, defaults: &Self) {
        let Some((key, _)) = key.map(resolve) else { return self.values.clone_from(&defaults.values) };
        match defaults.values.get(key) {
            Some(value) => self.values.insert(key.to_owned(), value.clone()),
            None => self.values.remove(key),
        };
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let (key, known) = resolve(key);
        self.values.get(key).map(String::as_str).or(known.map(|setting| setting.default))
    }

    /// What `${name}` stands for: a variable first, then a setting.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        let bare = name.strip_prefix("hivevar:").unwrap_or(name);
        self.get(&format!("hivevar:{bare}")).or_else(|| self.get(bare))
    }

    pub(crate) fn text(&self, setting: &Setting) -> &str {
        self.values.get(setting.key).map_or(setting.default, String::as_str)
    }

    /// Whether a Boolean setting or a choice of words has this value.
    pub(crate) fn is(&self, setting: &Setting, word: &str) -> bool {
        self.text(setting).eq_ignore_ascii_case(word)
    }

    pub(crate) fn count(&self, setting: &Setting) -> u64 {
        self.text(setting).parse().unwrap_or_default()
    }

    pub(crate) fn duration(&self, setting: &Setting) -> Duration {
        parse_duration(self.text(setting)).unwrap_or_default()
    }

    pub(crate) fn substitutes_variables(&self) -> bool {
        self.is(&SUBSTITUTE, "true")
    }

    pub(crate) fn has_regex_columns(&self) -> bool {
        self.is(&REGEX_COLUMNS, "true") || self.is(&QUOTED_IDENTIFIERS, "none")
    }

    /// Reads a statement with the quoting that the session has chosen.
    pub(crate) fn parse(&self, sql: &str) -> skep_sql::Result<Statement> {
        match self.is(&DOUBLE_QUOTED_NAMES, "true") {
            true => skep_sql::parse_with_quoted_names(sql),
            false => skep_sql::parse(sql),
        }
    }

    pub(crate) fn query_timeout(&self) -> Option<Duration> {
        Some(self.duration(&QUERY_TIMEOUT)).filter(|timeout| !timeout.is_zero())
    }
}

impl Setting {
    fn check(&self, value: &str) -> Result<()> {
        let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(value));
        let is_valid = match self.values {
            Values::Boolean => is_one_of(&["true", "false"]),
            Values::Count => value.parse::<u64>().is_ok(),
            Values::Duration => parse_duration(value).is_some(),
            Values::TimeZone => Zone::parse(value).is_some(),
            Values::Text => true,
            Values::OneOf(words) => is_one_of(words),
        };
        if is_valid {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{} cannot be '{value}' in skep. Use {}",
            self.key,
            self.values.expected()
        )))
    }
}

impl Values {
    pub(crate) fn expected(&self) -> String {
        match self {
            Self::Boolean => "true or false".to_owned(),
            Self::Count => "a whole number".to_owned(),
            Self::Duration => "a time such as 30 or 5min".to_owned(),
            Self::TimeZone => "a zone such as Asia/Shanghai or +08:00".to_owned(),
            Self::Text => "any text".to_owned(),
            Self::OneOf(words) => words.join(" or "),
        }
    }
}

fn resolve(key: &str) -> (&str, Option<&'static Setting>) {
    let key = ["hiveconf:", "sparkconf:"].iter().find_map(|prefix| key.strip_prefix(prefix)).unwrap_or(key);
    let names = |setting: &Setting| {
        setting.aliases.iter().chain([&setting.key]).any(|name| name.eq_ignore_ascii_case(key))
    };
    let known = known().find(|setting| names(setting));
    (known.map_or(key, |setting| setting.key), known)
}

pub(crate) fn redact<'a>(key: &str, value: &'a str) -> &'a str {
    let key = key.to_ascii_lowercase();
    let names_secret = |text: &str| SECRET_WORDS.iter().any(|word| text.contains(word));
    let is_login_url =
        value.starts_with("jdbc:") && (value.contains('@') || names_secret(&value.to_ascii_lowercase()));
    if names_secret(&key) || is_login_url { "*********(redacted)" } else { value }
}

fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let millis: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "ms" => 1,
        "" | "s" | "sec" => 1_000,
        "m" | "min" => 60_000,
        "h" => 3_600_000,
        "d" => 86_400_000,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(millis).map(Duration::from_millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_a_valid_value() {
        for setting in known() {
            setting.check(setting.default).unwrap();
        }
    }

    #[test]
    fn an_alias_and_a_prefix_reach_the_same_setting() {
        let mut settings = Settings::default();
        settings.set("hiveconf:spark.sql.thriftServer.queryTimeout", "2min").unwrap();
        assert_eq!(settings.query_timeout(), Some(Duration::from_secs(120)));
        settings.reset(Some("hive.query.timeout.seconds"), &Settings::default());
        assert_eq!(settings.query_timeout(), None);
    }

    #[test]
    fn a_variable_hides_a_setting_unless_the_setting_is_named() {
        let mut settings = Settings::default();
        settings.set("day", "1").unwrap();
        settings.set("hivevar:day", "2").unwrap();
        assert_eq!(settings.variable("day"), Some("2"));
        assert_eq!(settings.variable("hiveconf:day"), Some("1"));
    }

    #[test]
    fn secrets_are_not_shown() {
        let mut settings = Settings::default();
        settings.set("fs.s3a.secret.key", "hunter2").unwrap();
        assert_eq!(settings.show("fs.s3a.secret.key"), Some("*********(redacted)"));
        assert!(settings.entries().all(|(_, value)| value != "hunter2"));
    }
}

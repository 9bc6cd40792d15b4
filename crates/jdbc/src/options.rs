//! Spark's options and the drivers' parameters. As in Spark, a parameter may also be given as an option.

use std::collections::BTreeMap;

use skep_functions::Zone;

use crate::address::Address;
use crate::dialect::Relation;
use crate::login::Login;
use crate::{JdbcError, Result};

/// Options by their keys as written.
pub type Properties = BTreeMap<String, String>;

const MAX_PARTITIONS: usize = 64;
const DEFAULT_BATCH_ROWS: usize = 1000;
const DRIVERS: [&str; 4] =
    ["org.postgresql.Driver", "com.mysql.cj.jdbc.Driver", "com.mysql.jdbc.Driver", "org.mariadb.jdbc.Driver"];
/// They say how rows are moved, and not which rows or where to.
const TUNING: [&str; 8] = [
    "partitionColumn",
    "lowerBound",
    "upperBound",
    "numPartitions",
    "batchsize",
    "fetchsize",
    "pushDownPredicate",
    "pushDownLimit",
];
/// They tune Spark or a Java driver, and cannot change a result.
const WITHOUT_EFFECT: [&str; 23] = [
    "allowPublicKeyRetrieval",
    "ApplicationName",
    "autoReconnect",
    "cachePrepStmts",
    "characterEncoding",
    "connectTimeout",
    "defaultFetchSize",
    "defaultRowFetchSize",
    "fetchsize",
    "loginTimeout",
    "preferTimestampNTZ",
    "prepareThreshold",
    "pushDownAggregate",
    "pushDownOffset",
    "pushDownTableSample",
    "reWriteBatchedInserts",
    "rewriteBatchedStatements",
    "serialization.format",
    "stringtype",
    "tcpKeepAlive",
    "useCursorFetch",
    "useServerPrepStmts",
    "useUnicode",
];

pub(crate) struct Options {
    pub login: Login,
    pub relation: Relation,
    pub partition_column: Option<String>,
    pub lower_bound: Option<String>,
    pub upper_bound: Option<String>,
    pub partitions: Option<usize>,
    pub batch_rows: usize,
    pub pushes_filters: bool,
    pub pushes_limit: bool,
    pub tiny_int_is_boolean: bool,
    pub zero_date_is_null: bool,
}

impl Options {
    pub fn parse(properties: &Properties, zone: Zone) -> Result<Self> {
        let mut given = Given(properties.clone().into_iter().collect());
        let url = given.take("url")?.ok_or_else(|| invalid("USING jdbc needs the option url"))?;
        let mut address = Address::parse(&url)?;
        let relation = match (given.take("dbtable")?, given.take("query")?) {
            (Some(table), None) => Relation::of_dbtable(address.dialect, &table),
            (None, Some(query)) => Relation::of_query(&query),
            _ => return Err(invalid("USING jdbc needs either the option dbtable or the option query")),
        };
        given.0.append(&mut address.parameters);
        let zero_dates = ["exception", "convertToNull", "convert_to_null"];
        let options = Self {
            login: Login::new(address, &mut given)?,
            relation,
            partition_column: given.take("partitionColumn")?,
            lower_bound: given.take("lowerBound")?,
            upper_bound: given.take("upperBound")?,
            partitions: given.count("numPartitions")?.map(|count| count.min(MAX_PARTITIONS)),
            batch_rows: given.count("batchsize")?.unwrap_or(DEFAULT_BATCH_ROWS),
            pushes_filters: given.flag("pushDownPredicate")?.unwrap_or(true),
            pushes_limit: given.flag("pushDownLimit")?.unwrap_or(true),
            tiny_int_is_boolean: given.flag("tinyInt1isBit")?.unwrap_or(true),
            zero_date_is_null: given
                .choice("zeroDateTimeBehavior", &zero_dates)?
                .is_some_and(|choice| choice != "exception"),
        };
        if options.partition_column.is_none()
            && (options.lower_bound.is_some() || options.upper_bound.is_some())
        {
            return Err(invalid("The options lowerBound and upperBound need the option partitionColumn"));
        }
        given.finish(zone)?;
        Ok(options)
    }
}

/// The options and parameters that nothing has taken yet.
pub(crate) struct Given(Vec<(String, String)>);

impl Given {
    pub fn take(&mut self, key: &str) -> Result<Option<String>> {
        let mut found = self.0.extract_if(.., |(given, _)| given.eq_ignore_ascii_case(key));
        match (found.next(), found.next()) {
            (_, Some(_)) => {
                Err(invalid(&format!("The option {key} is given twice, perhaps once in the url")))
            }
            // The protocols end their strings with it.
            (Some((_, value)), _) if value.contains('\0') => {
                Err(invalid(&format!("The option {key} holds a NUL character")))
            }
            (first, None) => Ok(first.map(|(_, value)| value)),
        }
    }

    pub fn choice(&mut self, key: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(value) = self.take(key)? else { return Ok(None) };
        match choices.iter().find(|choice| choice.eq_ignore_ascii_case(&value)) {
            Some(choice) => Ok(Some(choice)),
            None => {
                Err(JdbcError::Unsupported(format!("The option {key} can only be {}", choices.join(" or "))))
            }
        }
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        Ok(self.choice(key, &["true", "false"])?.map(|choice| choice == "true"))
    }

    fn count(&mut self, key: &str) -> Result<Option<usize>> {
        let count = |text: String| text.parse().ok().filter(|count| *count > 0);
        let wrong = || invalid(&format!("The option {key} has to be a whole number above 0"));
        self.take(key)?.map(|text| count(text).ok_or_else(wrong)).transpose()
    }

    /// Accepts what asks for nothing but what is done anyway, and refuses the rest.
    fn finish(mut self, zone: Zone) -> Result<()> {
        self.choice("driver", &DRIVERS)?;
        self.choice("isolationLevel", &["NONE", "READ_UNCOMMITTED", "READ_COMMITTED"])?;
        self.choice("queryTimeout", &["0"])?;
        self.choice("cascadeTruncate", &["false"])?;
        self.flag("truncate")?;
        for key in ["serverTimezone", "connectionTimeZone"] {
            if self.take(key)?.is_some_and(|named| Zone::parse(&named) != Some(zone)) {
                return Err(JdbcError::Unsupported(format!(
                    "The option {key} can only name the session's time zone, since a DATETIME is never shifted. \
                     Leave it out"
                )));
            }
        }
        match self.0.iter().find(|(key, _)| !is_among(key, &WITHOUT_EFFECT)) {
            Some((key, _)) => {
                Err(JdbcError::Unsupported(format!("The JDBC option {key} cannot be honoured. Leave it out")))
            }
            None => Ok(()),
        }
    }
}

/// Sets options, and removes those without a value. A stored password serves only the server, user and rows
/// that it was given for.
pub fn alter_options(properties: &mut Properties, changes: Properties, removals: &[String]) -> Result<()> {
    let keys = || changes.keys().chain(removals);
    if keys().any(|key| !is_among(key, &TUNING)) {
        if has_password(properties) && !has_password(&changes) {
            return Err(invalid(
                "A stored password serves only the options that it came with. Set the option password too",
            ));
        }
        properties.retain(|key, _| !key.eq_ignore_ascii_case("password"));
    }
    properties.retain(|key, _| !keys().any(|changed| changed.eq_ignore_ascii_case(key)));
    properties.extend(changes);
    Ok(())
}

fn has_password(properties: &Properties) -> bool {
    let is_password = |key: &str| key.eq_ignore_ascii_case("password");
    // A url that cannot be read may hold anything.
    let holds_one = |url: &str| {
        Address::parse(url).map_or(true, |it| it.parameters.iter().any(|(key, _)| is_password(key)))
    };
    properties
        .iter()
        .any(|(key, value)| is_password(key) || key.eq_ignore_ascii_case("url") && holds_one(value))
}

fn is_among(key: &str, keys: &[&str]) -> bool {
    keys.iter().any(|known| known.eq_ignore_ascii_case(key))
}

fn invalid(message: &str) -> JdbcError {
    JdbcError::Invalid(message.to_owned())
}

//! Cutting a table into ranges of a key, which together hold every row once.

use itertools::Itertools;
use skep_functions::cast::parse;
use skep_functions::decimal::MAX_PRECISION;
use skep_functions::types::MICROS_PER_SECOND;

use crate::columns::{self, Kind, RemoteColumn};
use crate::connection::Connection;
use crate::filters::{date_literal, timestamp_literal};
use crate::options::Options;
use crate::{JdbcError, Result, decode};

/// As in Sqoop.
const DEFAULT_RANGES: usize = 4;
/// Unless the options ask for ranges, fewer numbers than this are not worth a connection.
const DEFAULT_LEAST_WIDTH: i128 = 10_000;

#[derive(Clone)]
pub(crate) struct Key {
    pub column: RemoteColumn,
    /// The most ranges.
    pub count: usize,
    least_width: i128,
    lower: Option<i128>,
    upper: Option<i128>,
}

impl Key {
    /// The partition column, or else the first of the primary key if that is a number, date or timestamp.
    pub fn of(options: &Options, columns: &[RemoteColumn]) -> Result<Option<Self>> {
        let is_ordered =
            |column: &&RemoteColumn| !matches!(column.kind, Kind::Boolean | Kind::Text | Kind::Other);
        let column = match &options.partition_column {
            Some(name) => Some(columns::find(columns, name.trim_matches(['"', '`']))?)
                .filter(is_ordered)
                .ok_or_else(|| {
                    JdbcError::Invalid(format!(
                        "The partitionColumn {name} is not a number, date or timestamp"
                    ))
                })?,
            None => match columns.iter().filter(is_ordered).find(|column| column.leads_primary_key) {
                Some(column) => column,
                None => return Ok(None),
            },
        };
        let bound = |key: &str, text: &Option<String>| {
            let wrong =
                || JdbcError::Invalid(format!("The option {key} is not a value of the partitionColumn"));
            text.as_ref().map(|text| position(column.kind, text).ok_or_else(wrong)).transpose()
        };
        let (lower, upper) =
            (bound("lowerBound", &options.lower_bound)?, bound("upperBound", &options.upper_bound)?);
        if lower.zip(upper).is_some_and(|(lower, upper)| lower > upper) {
            return Err(JdbcError::Invalid("The option lowerBound is above upperBound".to_owned()));
        }
        let is_asked_for = options.partitions.is_some() || options.partition_column.is_some();
        let least_width = if is_asked_for { 1 } else { DEFAULT_LEAST_WIDTH };
        let count = options.partitions.unwrap_or(DEFAULT_RANGES);
        Ok((count > 1).then(|| Self { column: column.clone(), count, least_width, lower, upper }))
    }

    /// A condition for each range, or none if there is only one. The first and last are open, and NULL is in
    /// the first. Bounds that were not given are those of the keys that meet `wanted`.
    pub async fn ranges(
        &self,
        connection: &mut Connection,
        options: &Options,
        wanted: Option<&str>,
    ) -> Result<Vec<String>> {
        let (key, mut lower, mut upper) = (&self.column.sql, self.lower, self.upper);
        if lower.is_none() || upper.is_none() {
            for row in
                connection.run(options.relation.select(&format!("MIN({key}), MAX({key})"), wanted)).await?
            {
                lower = lower.or(position(self.column.kind, row.text(0)));
                upper = upper.or(position(self.column.kind, row.text(1)));
            }
        }
        let cuts = lower.zip(upper).and_then(|(lower, upper)| self.cuts(lower, upper)).unwrap_or_default();
        let first = cuts.first().map(|cut| format!("({key} < {cut} OR {key} IS NULL)"));
        let inner = cuts.iter().tuple_windows().map(|(from, to)| format!("{key} >= {from} AND {key} < {to}"));
        let last = cuts.last().map(|cut| format!("{key} >= {cut}"));
        Ok(first.into_iter().chain(inner).chain(last).collect())
    }

    /// The literals at which the second and later ranges start.
    fn cuts(&self, lower: i128, upper: i128) -> Option<Vec<String>> {
        let width = upper.checked_sub(lower)?.checked_add(1)?;
        let count = (width / self.least_width).min(self.count as i128);
        let literal = |position: i128| match self.column.kind {
            Kind::Date => position.try_into().ok().map(date_literal),
            Kind::WallClock | Kind::Instant => {
                i64::try_from(position).ok()?.checked_mul(MICROS_PER_SECOND).map(timestamp_literal)
            }
            _ => Some(position.to_string()),
        };
        (1..count).map(|index| literal(lower + width.checked_mul(index)? / count)).collect()
    }
}

/// A key as a whole number: of itself, of days or of seconds.
fn position(kind: Kind, text: &str) -> Option<i128> {
    let text = text.as_bytes();
    match kind {
        Kind::Date => parse::date(text).map(i128::from),
        Kind::WallClock | Kind::Instant => {
            decode::timestamp(text).map(|micros| (micros / MICROS_PER_SECOND).into())
        }
        _ => parse::decimal(text, MAX_PRECISION, 0),
    }
}

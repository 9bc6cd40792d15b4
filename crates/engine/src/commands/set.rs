//! SET and RESET.

use skep_sql::Set;

use super::Output;
use crate::Result;
use crate::context::Context;
use crate::session::settings::{TIME_ZONE, known};

/// The names of the columns that `set` returns.
pub(super) fn columns(set: &Set) -> &'static [&'static str] {
    if matches!(set, Set::List { all: true }) { &VERBOSE } else { &PLAIN }
}

const PLAIN: [&str; 2] = ["key", "value"];
const VERBOSE: [&str; 4] = ["key", "value", "meaning", "Since version"];

pub(super) fn set(context: &Context, set: Set) -> Result<Output> {
    let session = context.session();
    let key = match set {
        Set::List { all: false } => {
            return Output::text(PLAIN, context.settings().entries().map(|(k, v)| [k, v].map(String::from)));
        }
        Set::List { all: true } => {
            let rows = known().map(|known| [known.key, context.settings().text(known), known.meaning, ""]);
            return Output::text(VERBOSE, rows.map(|row| row.map(String::from)));
        }
        Set::Show { key } => key,
        Set::Assign { key, value } => {
            session.set(&key, &value)?;
            key
        }
        Set::TimeZone(zone) => {
            match zone {
                Some(zone) => session.set(TIME_ZONE.key, &zone)?,
                None => session.reset(Some(TIME_ZONE.key)),
            }
            TIME_ZONE.key.to_owned()
        }
    };
    let value = session.settings().show(&key).unwrap_or("<undefined>").to_owned();
    Output::text(PLAIN, [[key, value]])
}

pub(super) fn reset(context: &Context, keys: &[String]) -> Output {
    if keys.is_empty() {
        context.session().reset(None);
    }
    keys.iter().for_each(|key| context.session().reset(Some(key)));
    Output::DONE
}

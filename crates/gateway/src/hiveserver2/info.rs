//! What GetInfo says about the server. The keys are those of ODBC's `SQLGetInfo`.

use skep_engine::{Error, Result, Session};
use skep_thrift::hiveserver2::InfoValue;

use crate::jdbc;

const SERVER_NAME: i32 = 13;
const SEARCH_PATTERN_ESCAPE: i32 = 14;
const PRODUCT_NAME: i32 = 17;
const PRODUCT_VERSION: i32 = 18;
const IDENTIFIER_QUOTE: i32 = 29;
const MAX_COLUMN_NAME_LENGTH: i32 = 30;
const MAX_SCHEMA_NAME_LENGTH: i32 = 32;
const MAX_TABLE_NAME_LENGTH: i32 = 35;
const USER_NAME: i32 = 47;
const KEYWORDS: i32 = 10006;

/// Tools choose their dialect and their features by the product, so it is one that they know.
const PRODUCT: &str = "Spark SQL";
const VERSION: &str = concat!("4.3.0-skep-", env!("CARGO_PKG_VERSION"));

pub(super) fn value(session: &Session, key: i32) -> Result<InfoValue> {
    let text = match key {
        SERVER_NAME | PRODUCT_NAME => PRODUCT,
        PRODUCT_VERSION => VERSION,
        SEARCH_PATTERN_ESCAPE => "\\",
        IDENTIFIER_QUOTE => "`",
        USER_NAME => session.user().as_str(),
        KEYWORDS => jdbc::KEYWORDS,
        MAX_COLUMN_NAME_LENGTH | MAX_SCHEMA_NAME_LENGTH | MAX_TABLE_NAME_LENGTH => {
            return Ok(InfoValue::Length(128));
        }
        _ => return Err(Error::Unsupported(format!("GetInfo has no answer for key {key}"))),
    };
    Ok(InfoValue::Text(text.to_owned().into()))
}

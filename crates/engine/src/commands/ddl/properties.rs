//! Table properties and owners. The properties of a file format are checked by that format.

use skep_catalog::{CatalogError, Principal, Table, TableKind};

use crate::access::principal;
use crate::context::Context;
use crate::{Error, Result};

pub(super) const COMMENT: &str = "comment";
/// Makes an external table's files go when it is dropped.
pub(super) const PURGE_EXTERNAL: &str = "external.table.purge";
/// Not kept as a property: it changes the table's kind.
const EXTERNAL: &str = "EXTERNAL";

pub(super) fn is_true(table: &Table, key: &str) -> bool {
    table.properties.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub(super) fn set(table: &mut Table, properties: &[(String, String)]) -> Result<()> {
    for (key, value) in properties {
        if let Some(reason) = refusal(key, value) {
            return Err(Error::Unsupported(format!(
                "The table property '{key}' cannot be honoured: {reason}"
            )));
        }
        if key.eq_ignore_ascii_case(EXTERNAL) && !table.is_view() {
            table.kind = match value.to_ascii_lowercase().as_str() {
                "true" => TableKind::External,
                "false" => TableKind::Managed,
                _ => return Err(Error::Invalid(format!("The table property '{key}' is 'TRUE' or 'FALSE'"))),
            };
        } else {
            table.properties.insert(key.clone(), value.clone());
        }
    }
    Ok(())
}

/// As in Spark, a key that is not set is no error.
pub(super) fn unset(table: &mut Table, keys: &[String]) -> Result<()> {
    for key in keys {
        if is_sparks(key) {
            return Err(Error::Unsupported(format!("The table property '{key}' records the table's format")));
        }
        if key.eq_ignore_ascii_case(EXTERNAL) && table.kind == TableKind::External {
            table.kind = TableKind::Managed;
        }
        table.properties.remove(key);
    }
    Ok(())
}

fn is_sparks(key: &str) -> bool {
    key.to_ascii_lowercase().starts_with("spark.sql.sources.")
}

fn refusal(key: &str, value: &str) -> Option<&'static str> {
    Some(match key.to_ascii_lowercase().as_str() {
        "location" => "use the LOCATION clause",
        "provider" => "use the USING clause",
        _ if is_sparks(key) => "use the USING clause",
        "discover.partitions" if value.eq_ignore_ascii_case("true") => "run MSCK REPAIR TABLE instead",
        "partition.retention.period" => "partitions do not expire; use ALTER TABLE .. DROP PARTITION",
        "metadata_location" | "format-version" => "Iceberg tables are not supported",
        _ => return None,
    })
}

/// The principal of SET OWNER. A role has to exist.
pub(super) async fn owner(context: &Context, named: skep_sql::Principal) -> Result<Principal> {
    let policy = context.engine().access().grants.policy().await?;
    match principal(named) {
        Principal::Role(role) if !policy.roles.contains(&role) => {
            Err(CatalogError::RoleNotFound(role).into())
        }
        owner => Ok(owner),
    }
}

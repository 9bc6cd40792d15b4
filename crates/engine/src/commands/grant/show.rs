//! Listings of grants and roles, in Hive's layouts. Times are in milliseconds.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use skep_catalog::{Grant, Membership, PUBLIC_ROLE, Principal, Securable};

use super::privileges::{Target, is_part_of};
use super::require_admin;
use super::roles::require_admin_option;
use crate::access::Need;
use crate::commands::Output;
use crate::context::Context;
use crate::{Error, Result};

/// A user sees the grants that they hold or made, and all grants on a named object that they own.
pub(super) async fn grants(
    context: &Context,
    principal: Option<Principal>,
    object: Option<skep_sql::Securable>,
) -> Result<Output> {
    let rights = context.rights().await?;
    let (object, sees_all) = match &object {
        Some(named) => {
            let target = Target::resolve(context, named).await?;
            let owns = context.may(Need::Ownership, &target.object, target.table.as_ref()).await?;
            (Some(target.object), owns)
        }
        None => (None, rights.is_admin()),
    };
    if let Some(principal) = principal.as_ref().filter(|_| !sees_all) {
        require_acting_as(context, principal).await?;
    }
    let policy = context.engine().access().grants.policy().await?;
    let grants = policy.grants.values().flatten().filter(|grant| {
        principal.as_ref().is_none_or(|principal| grant.principal == *principal)
            && object.as_ref().is_none_or(|object| is_part_of(&grant.object, object))
            && (sees_all
                || rights.acts_as(Some(&grant.principal))
                || grant.grantor == context.user().as_str())
    });
    let mut grants: Vec<&Grant> = grants.collect();
    grants.sort();
    let actions: Vec<_> = grants.iter().map(|grant| grant.action.to_string()).collect();
    output([
        ("database", text(grants.iter().map(|grant| parts(&grant.object)[0]))),
        ("table", text(grants.iter().map(|grant| parts(&grant.object)[1]))),
        ("partition", text(grants.iter().map(|_| ""))),
        ("column", text(grants.iter().map(|grant| parts(&grant.object)[2]))),
        ("principal_name", text(grants.iter().map(|grant| grant.principal.name()))),
        ("principal_type", text(grants.iter().map(|grant| grant.principal.kind()))),
        ("privilege", text(actions.iter().map(String::as_str))),
        ("grant_option", flags(grants.iter().map(|grant| grant.grant_option))),
        ("grant_time", times(grants.iter().map(|grant| grant.granted))),
        ("grantor", text(grants.iter().map(|grant| grant.grantor.as_str()))),
    ])
}

/// The database, table and column.
fn parts(object: &Securable) -> [&str; 3] {
    match object {
        Securable::Server => ["*", "", ""],
        Securable::Database(name) | Securable::Uri(name) => [name, "", ""],
        Securable::Table(id) => [&id.database, &id.name, ""],
        Securable::Column(id, column) => [&id.database, &id.name, column],
    }
}

pub(super) async fn roles(context: &Context) -> Result<Output> {
    require_admin(context).await?;
    let policy = context.engine().access().grants.policy().await?;
    output([("role", text(policy.roles.iter().map(String::as_str)))])
}

pub(super) async fn current_roles(context: &Context) -> Result<Output> {
    let rights = context.engine().access().rights(context.user(), &context.settings().roles).await?;
    let roles = rights.principals().iter().filter(|principal| matches!(principal, Principal::Role(_)));
    output([("role", text(roles.map(Principal::name)))])
}

pub(super) async fn roles_of(context: &Context, member: &Principal) -> Result<Output> {
    require_acting_as(context, member).await?;
    let mut held = context.engine().access().grants.policy().await?.memberships_of(member).to_vec();
    if let Principal::User(_) = member {
        let (role, member) = (PUBLIC_ROLE.to_owned(), member.clone());
        held.push(Membership { role, member, admin_option: false, grantor: String::new(), granted: 0 });
    }
    held.sort();
    output([
        ("role", text(held.iter().map(|held| held.role.as_str()))),
        ("grant_option", flags(held.iter().map(|held| held.admin_option))),
        ("grant_time", times(held.iter().map(|held| held.granted))),
        ("grantor", text(held.iter().map(|held| held.grantor.as_str()))),
    ])
}

pub(super) async fn members(context: &Context, role: &str) -> Result<Output> {
    require_admin_option(context, role).await?;
    let policy = context.engine().access().grants.policy().await?;
    let mut held: Vec<_> = policy.memberships.values().flatten().filter(|held| held.role == role).collect();
    held.sort();
    output([
        ("principal_name", text(held.iter().map(|held| held.member.name()))),
        ("principal_type", text(held.iter().map(|held| held.member.kind()))),
        ("grant_option", flags(held.iter().map(|held| held.admin_option))),
        ("grantor", text(held.iter().map(|held| held.grantor.as_str()))),
        ("grantor_type", text(held.iter().map(|_| "USER"))),
        ("grant_time", times(held.iter().map(|held| held.granted))),
    ])
}

async fn require_acting_as(context: &Context, principal: &Principal) -> Result<()> {
    if context.rights().await?.acts_as(Some(principal)) {
        return Ok(());
    }
    let user = context.user();
    Err(Error::AccessDenied(format!("Permission denied: {user} may not see what {principal} holds")))
}

fn output<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<Output> {
    Ok(Output::batch(RecordBatch::try_from_iter(columns)?))
}

fn text<'a>(values: impl Iterator<Item = &'a str>) -> ArrayRef {
    Arc::new(values.map(Some).collect::<StringArray>())
}

fn flags(values: impl Iterator<Item = bool>) -> ArrayRef {
    Arc::new(values.map(Some).collect::<BooleanArray>())
}

fn times(seconds: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(seconds.map(|seconds| seconds.saturating_mul(1000))))
}

//! Roles and privileges: GRANT, REVOKE and the statements that show them.

mod privileges;
mod roles;
mod show;

use skep_catalog::{PolicyChange, Securable};
use skep_sql::Grant;

use super::Output;
use crate::Result;
use crate::access::{Need, principal};
use crate::context::Context;

pub(super) async fn execute(context: &Context, statement: Grant) -> Result<Output> {
    let changes = match statement {
        Grant::CreateRole(role) => roles::create(context, role).await?,
        Grant::DropRole(role) => roles::drop(context, role).await?,
        Grant::GrantRoles(change) => roles::grant(context, change).await?,
        Grant::RevokeRoles(change) => roles::revoke(context, change).await?,
        Grant::GrantPrivileges(change) => privileges::grant(context, change).await?,
        Grant::RevokePrivileges(change) => privileges::revoke(context, change).await?,
        Grant::SetRole(choice) => return roles::set(context, choice).await.map(|()| Output::DONE),
        Grant::ShowGrants { principal: who, object } => {
            return show::grants(context, who.map(principal), object).await;
        }
        Grant::ShowRoles => return show::roles(context).await,
        Grant::ShowCurrentRoles => return show::current_roles(context).await,
        Grant::ShowRoleGrants(member) => return show::roles_of(context, &principal(member)).await,
        Grant::ShowPrincipals(role) => return show::members(context, &role).await,
    };
    amend(context, &changes).await.map(|()| Output::DONE)
}

/// Whether the statement returns rows. Those that do change nothing.
pub(super) fn is_listing(statement: &Grant) -> bool {
    matches!(
        statement,
        Grant::ShowGrants { .. }
            | Grant::ShowRoles
            | Grant::ShowCurrentRoles
            | Grant::ShowRoleGrants(_)
            | Grant::ShowPrincipals(_)
    )
}

async fn amend(context: &Context, changes: &[PolicyChange]) -> Result<()> {
    let access = context.engine().access();
    if changes.is_empty() {
        context.log("The statement changed no role or grant.");
    } else if !access.is_enforced() {
        context.log("Roles and grants are recorded, but apply only while authentication is on.");
    }
    context.begin_commit()?;
    Ok(access.grants.amend(changes).await?)
}

async fn require_admin(context: &Context) -> Result<()> {
    context.require_on(Need::Ownership, &Securable::Server, None).await
}

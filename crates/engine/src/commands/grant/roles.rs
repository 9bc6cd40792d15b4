//! Creating roles, giving them, and choosing among them.

use skep_catalog::{ADMIN_ROLE, CatalogError, Membership, PUBLIC_ROLE, PolicyChange, Principal, now};
use skep_sql::{RoleChange, RoleChoice};

use super::require_admin;
use crate::access::principal;
use crate::context::Context;
use crate::{Error, Result};

/// Words that SET ROLE gives another meaning.
const RESERVED: [&str; 3] = ["all", "none", "default"];

pub(super) async fn create(context: &Context, role: String) -> Result<Vec<PolicyChange>> {
    require_admin(context).await?;
    if RESERVED.contains(&role.as_str()) {
        return Err(Error::Invalid(format!("A role cannot be called {role}. Choose another name")));
    }
    Ok(vec![PolicyChange::CreateRole(role)])
}

pub(super) async fn drop(context: &Context, role: String) -> Result<Vec<PolicyChange>> {
    require_admin(context).await?;
    if [ADMIN_ROLE, PUBLIC_ROLE].contains(&role.as_str()) {
        return Err(Error::Invalid(format!("The role {role} is built in and cannot be dropped")));
    }
    Ok(vec![PolicyChange::DropRole(role)])
}

pub(super) async fn grant(context: &Context, change: RoleChange) -> Result<Vec<PolicyChange>> {
    let policy = context.engine().access().grants.policy().await?;
    let mut changes = Vec::new();
    for role in &change.roles {
        require_admin_option(context, role).await?;
        if role == PUBLIC_ROLE {
            return Err(Error::Invalid(format!("Every user already has the role {role}")));
        }
        let included = policy.with_roles([Principal::Role(role.clone())]);
        for member in change.principals.iter().cloned().map(principal) {
            if included.contains(&member) {
                return Err(Error::Invalid(format!(
                    "Giving {role} to {member} would make a role hold itself"
                )));
            }
            let held = policy.memberships_of(&member).iter().find(|held| held.role == *role);
            if held.is_none_or(|held| change.admin_option && !held.admin_option) {
                let (role, admin_option, grantor) =
                    (role.clone(), change.admin_option, context.user().to_string());
                changes.push(PolicyChange::Join(Membership {
                    role,
                    member,
                    admin_option,
                    grantor,
                    granted: now(),
                }));
            }
        }
    }
    Ok(changes)
}

pub(super) async fn revoke(context: &Context, change: RoleChange) -> Result<Vec<PolicyChange>> {
    let policy = context.engine().access().grants.policy().await?;
    let mut changes = Vec::new();
    for role in &change.roles {
        require_admin_option(context, role).await?;
        for member in change.principals.iter().cloned().map(principal) {
            let held = policy.memberships_of(&member).iter().find(|held| held.role == *role).cloned();
            changes.extend(held.map(|held| match change.admin_option {
                true => PolicyChange::Join(Membership { admin_option: false, ..held }),
                false => PolicyChange::Leave(held),
            }));
        }
    }
    Ok(changes)
}

pub(super) async fn set(context: &Context, choice: RoleChoice) -> Result<()> {
    if let RoleChoice::Named(role) = &choice {
        let (access, user) = (context.engine().access(), context.user());
        let rights = access.rights(user, &RoleChoice::All).await?;
        if access.is_enforced() && !rights.principals().contains(&Principal::Role(role.clone())) {
            return Err(Error::AccessDenied(format!(
                "Permission denied: {user} does not have the role {role}"
            )));
        }
    }
    context.session().change_settings(|settings| settings.roles = choice);
    Ok(())
}

pub(super) async fn require_admin_option(context: &Context, role: &str) -> Result<()> {
    if !context.rights().await?.may_give_role(role) {
        let user = context.user();
        return Err(Error::AccessDenied(format!(
            "Permission denied: {user} is not an admin, and does not have the role {role} WITH ADMIN OPTION"
        )));
    }
    if !context.engine().access().grants.policy().await?.roles.contains(role) {
        return Err(CatalogError::RoleNotFound(role.to_owned()).into());
    }
    Ok(())
}

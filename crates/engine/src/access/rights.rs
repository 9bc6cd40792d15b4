//! What one user may do, decided from owners and grants alone.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use skep_catalog::{ADMIN_ROLE, Action, Grant, Policy, Principal, Securable};

/// What has to be held on an object. Its owner holds all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Any privilege on the whole object.
    Any,
    Action(Action),
    GrantOption(Action),
    Ownership,
}

impl Need {
    fn is_met_by(self, grant: &Grant) -> bool {
        match self {
            Self::Any => true,
            Self::Action(action) => grant.action == action,
            Self::GrantOption(action) => grant.action == action && grant.grant_option,
            Self::Ownership => false,
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("ACCESS"),
            Self::Action(action) => action.fmt(f),
            Self::GrantOption(action) => write!(f, "{action} WITH GRANT OPTION"),
            Self::Ownership => f.write_str("OWNERSHIP"),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Rights {
    /// The user, with the groups and roles in use.
    principals: BTreeSet<Principal>,
    policy: Arc<Policy>,
    admin: bool,
}

impl Rights {
    pub(super) fn new(principals: BTreeSet<Principal>, policy: Arc<Policy>) -> Self {
        Self { admin: principals.contains(&Principal::Role(ADMIN_ROLE.to_owned())), principals, policy }
    }

    pub(super) fn unlimited() -> Self {
        Self { principals: BTreeSet::new(), policy: Arc::default(), admin: true }
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.admin
    }

    pub(crate) fn principals(&self) -> &BTreeSet<Principal> {
        &self.principals
    }

    /// Whether the user is `principal`, belongs to it, or is an admin.
    pub(crate) fn acts_as(&self, principal: Option<&Principal>) -> bool {
        self.admin || principal.is_some_and(|principal| self.principals.contains(principal))
    }

    /// Whether a grant on `object`, or on something that contains it, meets the need.
    pub(crate) fn is_granted(&self, need: Need, object: &Securable) -> bool {
        self.admin || self.grants().any(|grant| need.is_met_by(grant) && grant.object.contains(object))
    }

    pub(crate) fn may_give_role(&self, role: &str) -> bool {
        let mut memberships = self.principals.iter().flat_map(|member| self.policy.memberships_of(member));
        self.admin || memberships.any(|membership| membership.role == role && membership.admin_option)
    }

    pub(super) fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.principals.iter().flat_map(|principal| self.policy.grants_to(principal))
    }
}

#[cfg(test)]
mod tests {
    use skep_catalog::TableId;

    use super::*;

    fn rights(object: Securable) -> Rights {
        let principal = Principal::User("bob".into());
        let grant = Grant {
            object,
            principal: principal.clone(),
            action: Action::Select,
            grant_option: false,
            grantor: "alice".into(),
            granted: 0,
        };
        let policy = Policy { grants: [(principal.clone(), vec![grant])].into(), ..Policy::default() };
        Rights::new([principal].into(), Arc::new(policy))
    }

    #[test]
    fn a_grant_reaches_down_but_not_up_or_across() {
        let table = |database| Securable::Table(TableId::new(database, "t"));
        let column = Securable::Column(TableId::new("a", "t"), "c".into());
        let uri = |url: &str| Securable::Uri(url.into());
        for (granted, wanted, expected) in [
            (Securable::Server, table("a"), true),
            (Securable::Server, uri("file:/x"), false),
            (Securable::Database("a".into()), column.clone(), true),
            (Securable::Database("a".into()), table("b"), false),
            (table("a"), Securable::Database("a".into()), false),
            (column, table("a"), false),
            (uri("file:/x"), uri("file:/x/y"), true),
            (uri("file:/x"), uri("file:/xy"), false),
            (uri("file:/x/y"), uri("file:/x"), false),
        ] {
            let rights = rights(granted.clone());
            assert_eq!(
                rights.is_granted(Need::Action(Action::Select), &wanted),
                expected,
                "{granted} {wanted}"
            );
            for other in [Need::Action(Action::Insert), Need::GrantOption(Action::Select), Need::Ownership] {
                assert!(!rights.is_granted(other, &wanted));
            }
        }
    }
}

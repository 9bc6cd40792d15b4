//! The groups that a user belongs to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;

use crate::{AuthError, Directory, UserName};

/// How long a change in the directory may take to be seen.
const CACHE_LIFETIME: Duration = Duration::from_secs(60);
const CACHED_USERS: u64 = 10_000;

type Memberships = Cache<UserName, Vec<String>>;

/// Memberships from the configuration together with those in LDAP. The default knows no groups.
#[derive(Clone, Debug, Default)]
pub struct Groups {
    configured: Arc<HashMap<UserName, BTreeSet<String>>>,
    directory: Option<(Arc<Directory>, Memberships)>,
}

impl Groups {
    /// `members` holds pairs of a group and one of its users.
    pub fn new(
        members: impl IntoIterator<Item = (String, UserName)>,
        directory: Option<Arc<Directory>>,
    ) -> Self {
        let mut configured: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (group, user) in members {
            configured.entry(user).or_default().insert(group);
        }
        let cache = || Cache::builder().max_capacity(CACHED_USERS).time_to_live(CACHE_LIFETIME).build();
        Self { configured: Arc::new(configured), directory: directory.map(|directory| (directory, cache())) }
    }

    pub async fn of(&self, user: &UserName) -> Result<BTreeSet<String>, Arc<AuthError>> {
        let mut groups = self.configured.get(user).cloned().unwrap_or_default();
        if let Some((directory, cache)) = &self.directory {
            groups.extend(cache.try_get_with_by_ref(user, Box::pin(directory.groups(user))).await?);
        }
        Ok(groups)
    }
}

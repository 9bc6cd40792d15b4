//! Users who may act for others, such as the account of a query editor.

use std::str::FromStr;

use skep_auth::UserName;

use super::Access;
use crate::{Error, Result};

/// `PROXY=TARGET,..`, where a target is a user, `@group`, or `*` for everyone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProxyRule {
    proxy: UserName,
    targets: Vec<String>,
}

impl FromStr for ProxyRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (proxy, targets) = text.split_once('=').unwrap_or((text, ""));
        let targets: Vec<_> = targets.split(',').map(|target| target.trim().to_owned()).collect();
        if proxy.trim().is_empty() || targets.iter().any(|target| target.trim_start_matches('@').is_empty()) {
            return Err("write it as PROXY=USER,@GROUP,.. or PROXY=*".to_owned());
        }
        Ok(Self { proxy: UserName::new(proxy.trim()), targets })
    }
}

impl Access {
    pub(crate) async fn check_proxy(&self, proxy: &UserName, user: &UserName) -> Result<()> {
        if proxy == user {
            return Ok(());
        }
        let rules = self.config.proxy_users.iter().filter(|rule| rule.proxy == *proxy);
        for target in rules.flat_map(|rule| &rule.targets) {
            let allowed = match target.strip_prefix('@') {
                Some(group) => self.groups(user).await?.contains(group),
                None => target == user.as_str() || (target == "*" && is_plain_name(user.as_str())),
            };
            if allowed {
                return Ok(());
            }
        }
        Err(Error::AccessDenied(format!(
            "Permission denied: {proxy} may not act for {user}. An admin can allow it with --proxy-user"
        )))
    }
}

/// Names reach paths, such as the trash's.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(|c: char| c == '/' || c.is_control())
}

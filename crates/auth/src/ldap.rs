//! Passwords and groups from an LDAP directory, always over TLS.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, Scope, SearchEntry, dn_escape, ldap_escape};

use crate::error::read_file;
use crate::{AuthError, ClientTls, SetupError, UserName};

const TIMEOUT: Duration = Duration::from_secs(10);
const NO_SUCH_OBJECT: u32 = 32;
const INVALID_DN: u32 = 34;
const INVALID_CREDENTIALS: u32 = 49;

#[derive(Clone, Debug)]
pub struct DirectoryConfig {
    /// `ldaps://`, or `ldap://` for StartTLS.
    pub url: String,
    /// The authority of the server's certificate, if the system does not know it.
    pub ca: Option<PathBuf>,
    /// With an account, users are searched for anywhere below `user_base`. Without, they are directly in it.
    pub account: Option<ServiceAccount>,
    pub user_base: String,
    /// The attribute that holds a user's name, such as `uid` or `sAMAccountName`.
    pub user_attribute: String,
    /// A filter that a user's entry must match to log in.
    pub user_filter: Option<String>,
    /// Where groups are. Without it, the directory gives none.
    pub group_base: Option<String>,
}

/// The entry that the server binds as to search the directory.
#[derive(Clone)]
pub struct ServiceAccount {
    dn: String,
    password: String,
}

impl ServiceAccount {
    pub fn new(dn: String, password_file: PathBuf) -> Result<Self, SetupError> {
        let what = "LDAP password file";
        let text = String::from_utf8(read_file(what, &password_file)?).unwrap_or_default();
        match text.trim_end_matches(['\r', '\n']) {
            "" => {
                Err(SetupError::Content { what, path: password_file, problem: "it holds no text".to_owned() })
            }
            password => Ok(Self { dn, password: password.to_owned() }),
        }
    }
}

impl fmt::Debug for ServiceAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServiceAccount").field("dn", &self.dn).finish_non_exhaustive()
    }
}

/// An LDAP server. Each login or look-up makes its own connection.
#[derive(Debug)]
pub struct Directory {
    config: DirectoryConfig,
    tls: ClientTls,
}

/// A user's entry.
pub(crate) struct Person {
    /// As the directory spells it: LDAP ignores case and spacing, and grants do not.
    pub user: UserName,
    pub dn: String,
}

impl Directory {
    pub fn new(config: DirectoryConfig) -> Result<Self, SetupError> {
        if !["ldaps://", "ldap://"].iter().any(|scheme| config.url.starts_with(scheme)) {
            return Err(SetupError::DirectoryUrl(config.url));
        }
        Ok(Self { tls: ClientTls::new(config.ca.clone(), None)?, config })
    }

    pub(crate) async fn check_password(&self, name: &str, password: &str) -> Result<Person, AuthError> {
        // A bind with no password is an anonymous one, which succeeds for any name.
        if password.is_empty() {
            return Err(AuthError::EmptyPassword);
        }
        let mut ldap = self.connect().await?;
        let filter = self.config.user_filter.as_deref();
        let person = if self.config.account.is_some() {
            let person = self.find(&mut ldap, name, filter).await?.ok_or(AuthError::WrongPassword)?;
            bind_user(&mut ldap, &person.dn, password).await?;
            Some(person)
        } else {
            bind_user(&mut ldap, &self.direct_dn(name), password).await?;
            self.find(&mut ldap, name, filter).await?
        };
        person.ok_or(AuthError::WrongPassword)
    }

    /// The common names of the groups that list `user` as a member.
    pub(crate) async fn groups(&self, user: &UserName) -> Result<Vec<String>, AuthError> {
        let Some(base) = &self.config.group_base else { return Ok(Vec::new()) };
        let mut ldap = self.connect().await?;
        // The Kerberos user `Alice` must not get the groups of `alice`.
        let person = self.find(&mut ldap, user.as_str(), None).await?;
        let Some(person) = person.filter(|person| person.user == *user) else { return Ok(Vec::new()) };
        let (dn, user) = (ldap_escape(&person.dn), ldap_escape(user.as_str()));
        let filter = format!("(|(member={dn})(uniqueMember={dn})(memberUid={user}))");
        let groups = search(&mut ldap, base, Scope::Subtree, &filter, "cn").await;
        Ok(groups.map_err(failed("search for groups"))?.into_iter().flat_map(values).collect())
    }

    async fn connect(&self) -> Result<Ldap, AuthError> {
        let settings = LdapConnSettings::new()
            .set_conn_timeout(TIMEOUT)
            .set_config(Arc::new(self.tls.config()))
            .set_starttls(self.config.url.starts_with("ldap://"));
        let connected = LdapConnAsync::with_settings(settings, &self.config.url).await;
        let (connection, mut ldap) = connected.map_err(failed("open a TLS connection"))?;
        // The task ends when `ldap` is dropped, and its failures reach the calls made on `ldap`.
        tokio::spawn(connection.drive());
        if let Some(ServiceAccount { dn, password }) = &self.config.account {
            bind(&mut ldap, dn, password).await.map_err(failed("log in the service account"))?;
        }
        Ok(ldap)
    }

    fn direct_dn(&self, name: &str) -> String {
        format!("{}={},{}", self.config.user_attribute, dn_escape(name), self.config.user_base)
    }

    /// The one entry called `name` that matches `filter`.
    async fn find(
        &self,
        ldap: &mut Ldap,
        name: &str,
        filter: Option<&str>,
    ) -> Result<Option<Person>, AuthError> {
        let attribute = &self.config.user_attribute;
        let filter = format!("(&({attribute}={}){})", ldap_escape(name), filter.unwrap_or_default());
        let found = match self.config.account {
            Some(_) => search(ldap, &self.config.user_base, Scope::Subtree, &filter, attribute).await,
            None => match search(ldap, &self.direct_dn(name), Scope::Base, &filter, attribute).await {
                Err(error) if has_code(&error, &[NO_SUCH_OBJECT, INVALID_DN]) => Ok(Vec::new()),
                found => found,
            },
        };
        let Ok([entry]) = <[_; 1]>::try_from(found.map_err(failed("search for the user"))?) else {
            return Ok(None);
        };
        let dn = entry.dn.clone();
        let spelling = values(entry).find(|value| value.to_lowercase() == name.to_lowercase());
        Ok(spelling.map(|spelling| Person { user: UserName::new(spelling), dn }))
    }
}

async fn bind(ldap: &mut Ldap, dn: &str, password: &str) -> Result<(), LdapError> {
    ldap.with_timeout(TIMEOUT).simple_bind(dn, password).await?.success().map(drop)
}

async fn bind_user(ldap: &mut Ldap, dn: &str, password: &str) -> Result<(), AuthError> {
    match bind(ldap, dn, password).await {
        Err(error) if has_code(&error, &[INVALID_CREDENTIALS, INVALID_DN, NO_SUCH_OBJECT]) => {
            Err(AuthError::WrongPassword)
        }
        outcome => outcome.map_err(failed("check the password")),
    }
}

async fn search(
    ldap: &mut Ldap,
    base: &str,
    scope: Scope,
    filter: &str,
    attribute: &str,
) -> Result<Vec<SearchEntry>, LdapError> {
    let (entries, _) =
        ldap.with_timeout(TIMEOUT).search(base, scope, filter, [attribute]).await?.success()?;
    Ok(entries.into_iter().map(SearchEntry::construct).collect())
}

/// The values of the one attribute that was asked for, however the server spells its name.
fn values(entry: SearchEntry) -> impl Iterator<Item = String> {
    entry.attrs.into_values().flatten()
}

fn has_code(error: &LdapError, codes: &[u32]) -> bool {
    matches!(error, LdapError::LdapResult { result } if codes.contains(&result.rc))
}

fn failed(action: &'static str) -> impl FnOnce(LdapError) -> AuthError {
    move |source| AuthError::Directory { action, source: Box::new(source) }
}

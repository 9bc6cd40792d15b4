//! The catalog, the warehouse, and the folders beside them.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skep_auth::UserName;
use skep_catalog::{Catalog, DEFAULT_DATABASE};
use skep_storage::{EntryKind, FileSystem, HdfsOptions, Location, StorageError, StoreClients};

use super::{Examination, Outcome, Patient, Problem};
use crate::error::{Error, Result};

const FIX_METASTORE: &str = "compare --catalog with hive.metastore.uris in hive-site.xml, and \
    --metastore-principal with hive.metastore.kerberos.principal";
const FIX_DATABASE: &str = "check the URL of --catalog or --metastore-grants, and that its database is up";
const FIX_PROXY: &str = "let the server's user act for others, with hadoop.proxyuser.USER.hosts and .users in \
    that service's core-site.xml, or give --impersonate=false";
const FIX_STORE: &str = "check the URL, and HADOOP_CONF_DIR for HDFS or the AWS_* variables for S3";
const FIX_RIGHTS: &str = "let the server's user write there, or name another directory";
const FIX_AUDIT_LOG: &str = "create its folder and let the server's user write there, or correct --audit-log";
const UNTRIED: &str = "; give --act-for USER to try impersonation";

pub(super) async fn examine(examination: &mut Examination) -> Result<()> {
    let patient = Arc::clone(&examination.patient);
    let warehouse = &patient.server.warehouse;
    let fix = if matches!(warehouse.metastore_url(), Ok(Some(_))) { FIX_METASTORE } else { FIX_DATABASE };
    let (catalog, outcome) = match examination.attempt(fix, Arc::clone(&patient).catalog(fix)).await {
        Ok(found) => found,
        Err(problem) => (None, Outcome::Failed(problem)),
    };
    examination.report("catalog", outcome)?;

    let outcome = match catalog {
        None if warehouse.follows_metastore() => Outcome::Skipped("only the metastore knows where it is"),
        catalog => {
            let trial = Arc::clone(&patient).warehouse(catalog);
            examination.attempt(FIX_STORE, trial).await.unwrap_or_else(Outcome::Failed)
        }
    };
    examination.report("warehouse", outcome)?;

    let outcome = examination.attempt(FIX_STORE, Arc::clone(&patient).folders()).await;
    examination.report("folders", outcome.unwrap_or_else(Outcome::Failed))
}

impl Patient {
    fn identity(&self) -> Result<HdfsOptions, Problem> {
        let login = self.server.security.login(&self.host_name).map_err(Problem::fixed_by(""))?;
        Ok(self.server.hdfs.options(login))
    }

    async fn catalog(
        self: Arc<Self>,
        fix: &'static str,
    ) -> Result<(Option<Arc<dyn Catalog>>, Outcome), Problem> {
        let settings = &self.server.warehouse;
        let found = settings.existing_catalog(self.identity()?, &self.scratch).await;
        let Some(catalog) = found.map_err(|error| match error {
            Error::Settings(_) => Problem::new(error, ""),
            error => Problem::new(error, fix),
        })?
        else {
            return Ok((
                None,
                Outcome::Passed("there is none yet, and skep serve will create it".to_owned()),
            ));
        };
        let count = catalog.databases().await.map_err(Problem::fixed_by(fix))?.len();
        let mut found = format!("it has {count} database{}", if count == 1 { "" } else { "s" });
        if let Some(acting) = catalog.acting_for(self.user.as_deref().unwrap_or_default()) {
            match &self.user {
                Some(user) => match acting.database(DEFAULT_DATABASE).await {
                    Ok(_) => found += &format!(", and lets skep act for {user}"),
                    Err(error) => {
                        return Ok((Some(catalog), Outcome::Failed(Problem::new(error, FIX_PROXY))));
                    }
                },
                None => found += UNTRIED,
            }
        }
        // Beside a metastore, this holds the grants.
        let outcome = match settings.existing_database().await {
            Ok(_) => Outcome::Passed(found),
            Err(error) => Outcome::Failed(Problem::new(error, FIX_DATABASE)),
        };
        Ok((Some(catalog), outcome))
    }

    async fn warehouse(self: Arc<Self>, catalog: Option<Arc<dyn Catalog>>) -> Result<Outcome, Problem> {
        let clients = StoreClients::new(self.identity()?);
        let location = self.server.warehouse.existing_location(&clients, catalog.as_deref()).await;
        let location = location.map_err(Problem::fixed_by(FIX_STORE))?;
        let stores = clients.stores(&location).map_err(problem)?;
        let files = stores.own_file_system(&location).map_err(problem)?;
        // The server itself writes only there, once it exists. The rest is written as each user.
        let journal = location.join(".skep-journal").map_err(problem)?;
        try_writing(&*files, if stores.checks_users(&location) { &journal } else { &location })
            .await
            .map_err(problem)?;
        let mut found = format!("the server can write to {location}");
        match &self.user {
            _ if !stores.checks_users(&location) => {}
            Some(user) => {
                let files = stores.file_system(&UserName::new(user.as_str()), &location).map_err(problem)?;
                files.entry(&location.root()).await.map_err(Problem::fixed_by(FIX_PROXY))?;
                found += &format!(", and act for {user}");
            }
            None => found += UNTRIED,
        }
        Ok(Outcome::Passed(found))
    }

    /// The data folder, the spill folder, the audit log and each allowed root.
    async fn folders(self: Arc<Self>) -> Result<Outcome, Problem> {
        let (server, clients) = (&self.server, StoreClients::new(self.identity()?));
        let own_files = |location: &Location| clients.stores(location)?.own_file_system(location);
        let mut folders = vec![server.warehouse.state_path(), server.memory.spill_dir()];
        for log in server.access.files() {
            folders.extend(folder_to_create_in(log)?);
        }
        for folder in folders {
            let folder = Location::local(folder).map_err(problem)?;
            try_writing(&*own_files(&folder).map_err(problem)?, &folder).await.map_err(problem)?;
        }
        for root in server.warehouse.allowed_roots().map_err(Problem::fixed_by(""))? {
            let root = clients.qualify(&root).map_err(problem)?;
            let entry = own_files(&root).map_err(problem)?.entry(&root).await.map_err(problem)?;
            if entry.is_none() && !root.is_object_store() {
                let missing = format!("the allowed path {root} does not exist");
                return Ok(Outcome::Warned(Problem::new(missing, "create it, or correct --allow-path")));
            }
        }
        Ok(Outcome::Passed("the data and spill folders can be written, and allowed paths exist".to_owned()))
    }
}

/// `None` if the audit log exists and takes more lines. A server creates the file, but not its folder.
fn folder_to_create_in(log: &Path) -> Result<Option<PathBuf>, Problem> {
    let Err(cause) = OpenOptions::new().append(true).open(log) else { return Ok(None) };
    match std::path::absolute(log).as_deref().ok().and_then(Path::parent) {
        Some(folder) if cause.kind() == ErrorKind::NotFound && folder.is_dir() => Ok(Some(folder.to_owned())),
        _ => Err(Problem::new(
            format!("the audit log {} cannot be opened: {cause}", log.display()),
            FIX_AUDIT_LOG,
        )),
    }
}

/// Writes and removes a hidden file in `directory`, or if that is missing, where it would be created.
async fn try_writing(files: &dyn FileSystem, directory: &Location) -> Result<(), StorageError> {
    let mut nearest = directory.clone();
    for ancestor in directory.ancestors().filter(|_| !directory.is_object_store()) {
        match files.entry(&ancestor).await?.map(|entry| entry.kind) {
            Some(EntryKind::File | EntryKind::Special) => return Err(StorageError::NotADirectory(ancestor)),
            Some(_) => {
                nearest = ancestor;
                break;
            }
            None => {}
        }
    }
    let file = nearest.join(&format!(".skep-doctor-{}", std::process::id()))?;
    files.write(&file, "{}".into()).await?;
    // Locks on an object store rely on a write that fails because the object exists.
    let overwritten =
        if file.is_object_store() { files.write_if(&file, "{}".into(), None).await } else { Ok(None) };
    files.remove_files(&[file]).await?;
    overwritten?.map_or(Ok(()), |_| Err(StorageError::Unconditional(directory.clone())))
}

fn problem(error: StorageError) -> Problem {
    let fix = match &error {
        StorageError::Io { location, .. } if location.is_local() => FIX_RIGHTS,
        StorageError::Io { location, .. } if error.is_refusal() && !location.is_object_store() => FIX_RIGHTS,
        StorageError::Io { .. } => FIX_STORE,
        StorageError::NotADirectory(_) => "move the file away, or name another directory",
        _ => "",
    };
    Problem::new(error, fix)
}

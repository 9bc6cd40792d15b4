//! The directories of temporary tables, which go when their session or their coordinator does.

use std::fs::File;
use std::sync::Arc;

use skep_auth::UserName;
use skep_storage::{Location, StorageError, Warehouse};
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::drop_table::drop_table;
use crate::context::Context;
use crate::{Result, Session};

/// In the warehouse. No table can have this name.
const DIRECTORY: &str = "_temporary-tables";

/// Each coordinator keeps its temporary tables in a directory of its own, which it holds locked.
#[derive(Default)]
pub(crate) struct TemporaryTables {
    own: OnceCell<(Location, File)>,
}

impl TemporaryTables {
    pub(crate) fn root(warehouse: &Warehouse) -> Result<Location> {
        Ok(warehouse.location().join(DIRECTORY)?)
    }

    pub(super) async fn new_directory(&self, context: &Context) -> Result<Location> {
        let claim = || async {
            let own = Self::root(context.warehouse())?.join(&Uuid::new_v4().to_string())?;
            context.warehouse().stores().file_system(context.user(), &own)?.create_directory(&own).await?;
            match File::open(own.path()).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) => Ok((own, lock)),
                Err(source) => {
                    Err(crate::Error::from(StorageError::Io { action: "lock", location: own, source }))
                }
            }
        };
        let (own, _) = self.own.get_or_try_init(claim).await?;
        Ok(own.join(&Uuid::new_v4().to_string())?)
    }

    /// Removes what coordinators that are gone have left.
    pub(crate) async fn sweep(warehouse: Arc<Warehouse>) {
        let sweeping = async {
            let root = Self::root(&warehouse)?;
            let files = warehouse.stores().file_system(&UserName::anonymous(), &root)?;
            for entry in files.list(&root).await? {
                // A directory that is still empty may be about to be locked.
                if !files.list(&entry.location).await?.is_empty()
                    && File::open(entry.location.path()).is_ok_and(|lock| lock.try_lock().is_ok())
                {
                    files.remove(&entry.location).await?;
                }
            }
            Result::<()>::Ok(())
        };
        if let Err(error) = sweeping.await {
            tracing::warn!(%error, "could not remove abandoned temporary tables");
        }
    }

    /// Drops the tables of a session that has closed.
    pub(crate) async fn drop_all(session: Arc<Session>) {
        let context = session.context();
        for table in context.catalog().temporaries() {
            if let Err(error) = drop_table(&context, &table, true).await {
                tracing::warn!(%error, table = %table.id, "could not drop a temporary table");
            }
        }
    }
}

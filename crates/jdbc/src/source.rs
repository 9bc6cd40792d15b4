//! A table's options, once they are known to be allowed.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use skep_functions::Zone;
use skep_sql::HiveType;

use crate::columns::{self, RemoteColumn};
use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::options::Options;
use crate::ranges::Key;
use crate::{Endpoint, JdbcError, Properties, Result};

/// Whether `USING provider` means another database.
pub fn is_provider(provider: &str) -> bool {
    let provider = provider.to_ascii_lowercase();
    provider == "jdbc"
        || provider.starts_with("org.apache.spark.sql.") && provider.split('.').any(|part| part == "jdbc")
}

/// Nothing connects but through one of these.
#[derive(Clone)]
pub struct Source {
    pub(crate) options: Arc<Options>,
    /// Where the clocks are that show the database's instants.
    pub(crate) zone: Zone,
}

impl Source {
    pub fn new(properties: &Properties, allowed: &[Endpoint], zone: Zone) -> Result<Self> {
        let options = Options::parse(properties, zone)?;
        if !allowed.contains(&options.login.endpoint) {
            return Err(JdbcError::NotAllowed(options.login.endpoint));
        }
        Ok(Self { options: Arc::new(options), zone })
    }

    /// The columns that the table has now, with the types that hold their values.
    pub async fn columns(&self) -> Result<Vec<(String, HiveType)>> {
        let typed = |column: &RemoteColumn| Ok((column.name.clone(), column.natural_type()?.clone()));
        self.describe().await?.iter().map(typed).collect()
    }

    /// Fails unless the table can be read as `schema`, in the way that the options ask.
    pub async fn check(&self, schema: &Schema) -> Result<()> {
        let columns = self.describe().await?;
        columns::bind(schema, &columns)?;
        Key::of(&self.options, &columns).map(drop)
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.options.login.dialect
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        Connection::open(&self.options.login).await
    }

    pub(crate) async fn describe(&self) -> Result<Vec<RemoteColumn>> {
        let mut connection = self.connect().await?;
        connection.begin_reading(None).await?;
        columns::describe(&mut connection, &self.options, &self.options.relation).await
    }
}

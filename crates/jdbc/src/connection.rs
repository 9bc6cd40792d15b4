//! One session in a database. Dropping it stops its statement, and rolls back its transaction.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use sqlx::mysql::{MySqlColumn, MySqlRow};
use sqlx::postgres::{PgColumn, PgRow};
use sqlx::{
    AssertSqlSafe, Connection as _, Executor, MySqlConnection, PgConnection, Row as _, SqlSafeStr, Statement,
};

use crate::dialect::Dialect;
use crate::login::Login;
use crate::{JdbcError, Result};

const PATIENCE: Duration = Duration::from_secs(30);
/// Makes PostgreSQL end a statement whose client has gone. Old versions, and Windows, refuse it.
const WATCH_CLIENT: &str = "SET client_connection_check_interval = 1000";
/// A reader takes rows only as fast as its client does, and MySQL would give up after a minute.
const MYSQL_SETUP: &str = "SET net_write_timeout = 86400, sql_auto_is_null = 0; SELECT CONNECTION_ID()";

pub(crate) struct Connection {
    login: Login,
    link: Link,
    /// MySQL's number for the session.
    id: Option<u64>,
    /// Whether a statement has not given its last row.
    is_busy: bool,
    /// Undoes what no rollback will, once the session has ended.
    pub undo: Option<String>,
}

#[derive(Default)]
enum Link {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    #[default]
    Closed,
}

pub(crate) enum Row {
    Postgres(PgRow),
    MySql(MySqlRow),
}

/// What the driver tells of the columns of a query.
pub(crate) enum Described {
    Postgres(Vec<PgColumn>),
    MySql(Vec<MySqlColumn>),
}

impl Row {
    /// The value as the database prints it.
    pub fn get(&self, index: usize) -> Result<Option<&[u8]>> {
        let value = match self {
            Self::Postgres(row) => {
                row.try_get_unchecked::<Option<&str>, _>(index).map(|it| it.map(str::as_bytes))
            }
            Self::MySql(row) => row.try_get_unchecked::<Option<&[u8]>, _>(index),
        };
        value.map_err(|error| {
            JdbcError::Value(format!("The database sent a row that cannot be read: {error}"))
        })
    }

    /// For answers about the database itself. NULL is empty.
    pub fn text(&self, index: usize) -> &str {
        self.get(index).ok().flatten().and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }
}

impl Connection {
    pub async fn open(login: &Login) -> Result<Self> {
        let silent = || JdbcError::Connection {
            endpoint: login.endpoint.clone(),
            reason: format!("it did not answer within {} s", PATIENCE.as_secs()),
        };
        // Boxed, or every future above would carry both handshakes.
        tokio::time::timeout(PATIENCE, Box::pin(Self::set_up(login))).await.map_err(|_| silent())?
    }

    async fn set_up(login: &Login) -> Result<Self> {
        let link = match login.dialect {
            Dialect::Postgres => Link::Postgres(login.postgres().await?),
            Dialect::MySql => Link::MySql(login.mysql().await?),
        };
        let mut connection = Self { login: login.clone(), link, id: None, is_busy: false, undo: None };
        if login.dialect == Dialect::MySql {
            connection.id =
                connection.run(MYSQL_SETUP).await?.first().and_then(|row| row.text(0).parse().ok());
            return Ok(connection);
        }
        let mut setup = "SET bytea_output = hex".to_owned();
        if let Some(path) = &login.search_path {
            setup += &format!("; SELECT set_config('search_path', {}, false)", login.dialect.literal(path));
        }
        if let Err(error @ JdbcError::Connection { .. }) = connection.run(WATCH_CLIENT).await {
            return Err(error);
        }
        connection.run(setup).await?;
        Ok(connection)
    }

    pub fn rows(&mut self, sql: String) -> BoxStream<'_, Result<Row>> {
        let Self { login, link, is_busy, .. } = self;
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        let mut rows = match link {
            Link::Postgres(link) => link.fetch(sql).map_ok(Row::Postgres).boxed(),
            Link::MySql(link) => link.fetch(sql).map_ok(Row::MySql).boxed(),
            Link::Closed => stream::iter([Err(sqlx::Error::PoolClosed)]).boxed(),
        };
        *is_busy = true;
        let next = move |context: &mut Context<'_>| {
            let row = ready!(rows.poll_next_unpin(context));
            *is_busy = matches!(row, Some(Ok(_)));
            Poll::Ready(row.map(|row| row.map_err(|error| login.failure(error))))
        };
        stream::poll_fn(next).boxed()
    }

    /// For statements with few rows or none.
    pub async fn run(&mut self, sql: impl Into<String>) -> Result<Vec<Row>> {
        let answers: Vec<_> = self.rows(sql.into()).collect().await;
        answers.into_iter().collect()
    }

    /// PostgreSQL's `COPY .. FROM STDIN`.
    pub async fn copy(&mut self, statement: &str, lines: &str) -> Result<()> {
        let Link::Postgres(link) = &mut self.link else {
            return Err(JdbcError::Unsupported("Only PostgreSQL has COPY".to_owned()));
        };
        self.is_busy = true;
        let copying = async {
            let mut copy = link.copy_in_raw(statement).await?;
            copy.send(lines.as_bytes()).await?;
            copy.finish().await
        };
        copying.await.map_err(|error| self.login.failure(error))?;
        self.is_busy = false;
        Ok(())
    }

    /// It runs nothing, and fails unless `query` is a single statement.
    pub async fn describe(&mut self, query: String) -> Result<Described> {
        let query = AssertSqlSafe(query).into_sql_str();
        self.is_busy = true;
        let described = match &mut self.link {
            Link::Postgres(link) => {
                link.prepare(query).await.map(|it| Described::Postgres(it.columns().to_vec()))
            }
            Link::MySql(link) => link.prepare(query).await.map(|it| Described::MySql(it.columns().to_vec())),
            Link::Closed => Err(sqlx::Error::PoolClosed),
        };
        self.is_busy = false;
        described.map_err(|error| self.login.failure(error))
    }

    /// Starts a transaction that can change nothing, and sees one moment: in PostgreSQL, that of `snapshot`.
    pub async fn begin_reading(&mut self, snapshot: Option<&str>) -> Result<()> {
        let dialect = self.login.dialect;
        let mut sql = match dialect {
            Dialect::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Dialect::MySql => {
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
                 START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
            }
        }
        .to_owned();
        if let Some(snapshot) = snapshot {
            sql += &format!("; SET TRANSACTION SNAPSHOT {}", dialect.literal(snapshot));
        }
        self.run(sql).await.map(drop)
    }

    /// Does what dropping it would leave to the background.
    pub async fn close(mut self) {
        self.ending().await;
    }

    fn ending(&mut self) -> impl Future<Output = ()> + Send + use<> {
        let (login, link, is_busy) = (self.login.clone(), std::mem::take(&mut self.link), self.is_busy);
        // MySQL notices that a client has gone only when it next has something to send.
        let kill = self.id.filter(|_| is_busy).map(|id| format!("KILL {id}"));
        let (undo, endpoint) = (self.undo.take(), login.endpoint.clone());
        let work = async move {
            match link {
                Link::Postgres(link) if !is_busy => drop(link.close().await),
                Link::MySql(link) if !is_busy => drop(link.close().await),
                other => drop(other),
            }
            if kill.is_none() && undo.is_none() {
                return Ok(());
            }
            let mut link = login.mysql().await?;
            if let Some(kill) = kill {
                // It fails if the session has ended by itself.
                drop(link.execute(sqlx::raw_sql(AssertSqlSafe(kill))).await);
            }
            if let Some(undo) = undo {
                link.execute(sqlx::raw_sql(AssertSqlSafe(undo)))
                    .await
                    .map_err(|error| login.failure(error))?;
            }
            link.close().await.map_err(|error| login.failure(error))
        };
        async move {
            if !matches!(tokio::time::timeout(PATIENCE, Box::pin(work)).await, Ok(Ok(()))) {
                tracing::warn!(%endpoint, "a statement or a staging table may be left in a database");
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !matches!(self.link, Link::Closed)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(self.ending());
        }
    }
}

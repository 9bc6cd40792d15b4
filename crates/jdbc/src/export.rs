//! Writing rows to a table in one transaction.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::DataFusionError;
use itertools::Itertools;
use skep_functions::types;
use uuid::Uuid;

use crate::columns::{self, Binding};
use crate::connection::Connection;
use crate::dialect::{Dialect, Relation, TableName};
use crate::encode::Encoder;
use crate::{JdbcError, Result, Source};

/// Well below the least that MySQL takes by default.
const STATEMENT_BYTES: usize = 512 << 10;
/// Whatever the server's own mode, it then refuses what it would cut or replace, and keeps a key of 0.
const MYSQL_BEGIN: &str = "SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO', \
                           autocommit = 0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportMode {
    Append,
    Overwrite,
    /// The table must not exist yet.
    Create,
}

/// Nothing shows in the database before [`Self::commit`].
pub struct Export {
    source: Source,
    connection: Connection,
    columns: Vec<Binding>,
    copies: bool,
    /// The COPY, or each INSERT up to its rows.
    statement: String,
    commit: String,
}

impl Source {
    /// Fails where [`Self::export`] would, but changes nothing.
    pub async fn check_export(&self, schema: &Schema, mode: ExportMode) -> Result<()> {
        let (table, mut connection) = self.begin_writing(mode).await?;
        match mode {
            ExportMode::Create => self.column_definitions(schema).map(drop),
            _ => self.writable_columns(&mut connection, table, schema).await.map(drop),
        }
    }

    /// Columns that `schema` lacks get the database's defaults.
    pub async fn export(&self, schema: &Schema, mode: ExportMode) -> Result<Export> {
        let (table, mut connection) = self.begin_writing(mode).await?;
        let (mut target, mut commit) = (table.clone(), "COMMIT".to_owned());
        if mode == ExportMode::Create {
            let mut definition = format!("({})", self.column_definitions(schema)?);
            // MySQL commits a CREATE TABLE at once, so the table gets its name only when it is full.
            if self.dialect() == Dialect::MySql {
                target.name = format!("skep_staging_{}", Uuid::new_v4().simple());
                target.sql =
                    table.schema.iter().chain([&target.name]).map(|it| Dialect::MySql.name(it)).join(".");
                connection.undo = Some(format!("DROP TABLE IF EXISTS {}", target.sql));
                commit = format!("COMMIT; RENAME TABLE {} TO {}", target.sql, table.sql);
                definition += " ENGINE = InnoDB DEFAULT CHARSET = utf8mb4";
            }
            connection.run(format!("CREATE TABLE {} {definition}", target.sql)).await?;
        }
        let columns = self.writable_columns(&mut connection, &target, schema).await?;
        if mode == ExportMode::Overwrite {
            // TRUNCATE would commit in MySQL, and in PostgreSQL lock out readers, this statement's too.
            connection.run(format!("DELETE FROM {}", target.sql)).await?;
        }
        let names = columns.iter().map(|column| &column.remote.sql).join(", ");
        let copies = self.dialect() == Dialect::Postgres && takes_copy(&mut connection, &target).await?;
        let statement = match copies {
            true => format!("COPY {} ({names}) FROM STDIN", target.sql),
            false => format!("INSERT INTO {} ({names}) VALUES ", target.sql),
        };
        Ok(Export { source: self.clone(), connection, columns, copies, statement, commit })
    }

    async fn begin_writing(&self, mode: ExportMode) -> Result<(&TableName, Connection)> {
        let Relation::Table(table) = &self.options.relation else {
            let problem = "A query cannot be written to. Give a table's name as the option dbtable";
            return Err(JdbcError::Invalid(problem.to_owned()));
        };
        let (dialect, mut connection) = (self.dialect(), self.connect().await?);
        let text = |name: &String| dialect.literal(name);
        let (begin, lookup) = match dialect {
            Dialect::Postgres => {
                ("BEGIN", format!("SELECT 'YES' WHERE to_regclass({}) IS NOT NULL", text(&table.sql)))
            }
            Dialect::MySql => (
                MYSQL_BEGIN,
                format!(
                    "SELECT e.transactions, COALESCE(t.engine, 'a view') FROM information_schema.tables t \
                     LEFT JOIN information_schema.engines e ON e.engine = t.engine \
                     WHERE t.table_schema = {} AND t.table_name = {}",
                    table.schema.as_ref().map_or_else(|| "DATABASE()".to_owned(), text),
                    text(&table.name)
                ),
            ),
        };
        connection.run(begin).await?;
        let (found, name) = (connection.run(lookup).await?, &table.sql);
        if mode == ExportMode::Create && !found.is_empty() {
            return Err(JdbcError::Invalid(format!(
                "The database already has a table {name}. Leave out AS SELECT, and use INSERT OVERWRITE"
            )));
        }
        if let Some(row) = found.iter().find(|row| row.text(0) != "YES") {
            return Err(JdbcError::Unsupported(format!(
                "{name} is {}, so a failed export might leave some of its rows. Export to an InnoDB table",
                row.text(1)
            )));
        }
        Ok((table, connection))
    }

    async fn writable_columns(
        &self,
        connection: &mut Connection,
        table: &TableName,
        schema: &Schema,
    ) -> Result<Vec<Binding>> {
        let remote = columns::describe(connection, &self.options, &Relation::Table(table.clone())).await?;
        let columns = columns::bind(schema, &remote)?;
        columns.iter().try_for_each(Binding::require_writable)?;
        Ok(columns)
    }

    fn column_definitions(&self, schema: &Schema) -> Result<String> {
        let definition = |field: &FieldRef| {
            let (name, data_type) = (field.name(), types::from_field(field));
            let type_name = self.dialect().type_name(&data_type).ok_or_else(|| {
                JdbcError::Unsupported(format!(
                    "The column {name} has the type {data_type}, which cannot be exported. Use CAST or to_json"
                ))
            })?;
            Ok(format!("{} {type_name}", self.dialect().name(name)))
        };
        Ok(schema.fields().iter().map(definition).collect::<Result<Vec<_>>>()?.join(", "))
    }
}

/// COPY is faster than INSERT, but it is not for views, and knows neither rules nor row security.
async fn takes_copy(connection: &mut Connection, table: &TableName) -> Result<bool> {
    let sql = format!(
        "SELECT 1 FROM pg_catalog.pg_class \
         WHERE oid = to_regclass({}) AND relkind IN ('r', 'p') AND NOT (relhasrules OR relrowsecurity)",
        Dialect::Postgres.literal(&table.sql)
    );
    Ok(!connection.run(sql).await?.is_empty())
}

impl Export {
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<(), DataFusionError> {
        let mut encoders = Vec::new();
        for (column, values) in self.columns.iter().zip(batch.columns()) {
            encoders.push(Encoder::new(&self.source, column, values)?);
        }
        let most_rows = if self.copies { usize::MAX } else { self.source.options.batch_rows };
        let (mut rows, mut text) = ((0..batch.num_rows()).peekable(), String::new());
        while rows.peek().is_some() {
            text.clear();
            for row in rows.by_ref().take(most_rows) {
                let push = if self.copies { push_line } else { push_tuple };
                push(&mut encoders, row, &mut text)?;
                if text.len() >= STATEMENT_BYTES {
                    break;
                }
            }
            match self.copies {
                true => self.connection.copy(&self.statement, &text).await?,
                false => drop(self.connection.run([self.statement.as_str(), &text].concat()).await?),
            }
        }
        Ok(())
    }

    pub async fn commit(&mut self) -> Result<()> {
        match self.connection.run(self.commit.as_str()).await {
            Err(JdbcError::Connection { endpoint, .. }) => Err(JdbcError::InDoubt(endpoint)),
            outcome => outcome.map(|_| self.connection.undo = None),
        }
    }

    /// Undoes whatever is not committed. Dropping it does so too, but in the background.
    pub async fn close(self) {
        self.connection.close().await;
    }
}

fn push_tuple(columns: &mut [Encoder<'_>], row: usize, sql: &mut String) -> Result<()> {
    if !sql.is_empty() {
        sql.push(',');
    }
    for (index, column) in columns.iter_mut().enumerate() {
        sql.push(if index == 0 { '(' } else { ',' });
        column.push_literal(row, sql)?;
    }
    sql.push(')');
    Ok(())
}

fn push_line(columns: &mut [Encoder<'_>], row: usize, lines: &mut String) -> Result<()> {
    let count = columns.len();
    for (column, number) in columns.iter_mut().zip(1..) {
        column.push_field(row, lines)?;
        lines.push(if number == count { '\n' } else { '\t' });
    }
    Ok(())
}

//! INSERT, and the several INSERTs of a multi-insert, which commit together.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use skep_sql::{Insert, InsertTarget, TableTarget};

use super::assignment::{assign, open_columns, targets};
use super::destination::{Destination, key_names};
use super::export::PlannedExport;
use super::publish::{Mode, Publication};
use super::settings::{
    DYNAMIC_MODE, DYNAMIC_PARTITIONS, ERROR_ON_NO_PARTITION, MAX_DYNAMIC_PARTITIONS, is_data_source,
};
use super::write::{Deliveries, Write, count_rows};
use super::{directory, finish};
use crate::access::Privilege;
use crate::commands::{Output, query};
use crate::context::Context;
use crate::{Error, Result, tables};

enum Planned {
    /// The publication is absent if the target is a directory.
    Files(Box<(Write, Option<Publication>)>),
    Export(Box<PlannedExport>),
}

pub(super) async fn insert(
    context: &Context,
    inserts: Vec<Insert>,
    parameters: &[ScalarValue],
) -> Result<Output> {
    write_all(context, plan_all(context, inserts, parameters).await?).await
}

pub(super) async fn insert_rows(
    context: &Context,
    target: &TableTarget,
    rows: LogicalPlan,
) -> Result<Output> {
    write_all(context, vec![plan_into_table(context, target, rows).await?]).await
}

async fn write_all(context: &Context, planned: Vec<Planned>) -> Result<Output> {
    let mut writes = Vec::new();
    for planned in planned {
        match planned {
            Planned::Files(files) => writes.push(*files),
            // It is the only one.
            Planned::Export(export) => return export.run(context).await,
        }
    }
    let mut attempt = context.warehouse().attempt(context.user());
    let (mut staged, mut scope, mut rows) = (Vec::new(), Vec::new(), 0);
    for (write, publication) in writes {
        let deliveries = write.stage(context, &mut attempt).await?;
        match &publication {
            Some(publication) => {
                check_partition_count(context, &publication.destination, &deliveries)?;
                scope.push(publication.destination.location.clone());
            }
            None => scope.extend(directory::scope(context, &write.target).await?),
        }
        rows += count_rows(&deliveries);
        staged.push((write.target, publication, deliveries));
    }

    let mut commit = attempt.lock(scope).await?;
    for (target, publication, deliveries) in staged {
        match publication {
            Some(publication) => publication.publish(context, &mut commit, deliveries).await?,
            None => directory::publish(&mut commit, &target, deliveries).await?,
        }
    }
    finish(context, commit).await?;
    Ok(Output::Done { modified_rows: Some(rows) })
}

/// The plans for EXPLAIN to show. They must not be run.
pub(crate) async fn plan_inserts(
    context: &Context,
    inserts: Vec<Insert>,
    parameters: &[ScalarValue],
) -> Result<Vec<LogicalPlan>> {
    let mut plans = Vec::new();
    for planned in plan_all(context, inserts, parameters).await? {
        plans.push(match planned {
            Planned::Files(files) => files.0.describe(context)?,
            Planned::Export(export) => export.describe().await?,
        });
    }
    Ok(plans)
}

/// Each parameter that is a whole value of the VALUES, by its index, with the type of its column.
pub(crate) async fn parameter_types(context: &Context, insert: &Insert) -> Result<Vec<(usize, DataType)>> {
    let InsertTarget::Table(target) = &insert.target else { return Ok(Vec::new()) };
    let table = context.table(&target.table, Privilege::Insert).await?;
    let open = match tables::jdbc::is_jdbc(&table) {
        true => tables::schema(&table)?.fields().to_vec(),
        false => open_columns(&Destination::new(table.clone(), &target.partition)?)?,
    };
    let columns = targets(&table, open, &target.columns)?;
    let typed = |(index, column): (usize, usize)| Some((index, columns.get(column)?.data_type().clone()));
    Ok(insert.query.parameter_columns().into_iter().filter_map(typed).collect())
}

async fn plan_all(
    context: &Context,
    inserts: Vec<Insert>,
    parameters: &[ScalarValue],
) -> Result<Vec<Planned>> {
    let mut planned = Vec::new();
    for Insert { target, query } in inserts {
        let rows = query::plan(context, &query, parameters).await?;
        planned.push(match target {
            InsertTarget::Table(target) => plan_into_table(context, &target, rows).await?,
            InsertTarget::Directory(target) => {
                Planned::Files(Box::new((directory::plan(context, &target, rows).await?, None)))
            }
        });
    }
    if planned.len() > 1 && planned.iter().any(|planned| matches!(planned, Planned::Export(_))) {
        return Err(Error::Unsupported(
            "An INSERT into another database cannot commit together with other INSERTs. Run it alone"
                .to_owned(),
        ));
    }
    Ok(planned)
}

async fn plan_into_table(context: &Context, target: &TableTarget, query: LogicalPlan) -> Result<Planned> {
    let table = context.table(&target.table, Privilege::Insert).await?;
    if target.overwrite {
        context.require(&table, Privilege::Delete).await?;
    }
    if tables::jdbc::is_jdbc(&table) {
        return Ok(Planned::Export(Box::new(PlannedExport::of_insert(context, &table, target, query)?)));
    }
    let destination = Destination::new(table, &target.partition)?;
    check_partition_clause(context, target, &destination)?;
    let mode = match (target.overwrite, target.if_not_exists) {
        (false, _) => Mode::Append,
        (true, false) => Mode::Overwrite,
        (true, true) => Mode::OverwriteIfNew,
    };
    let (directory, format) = destination.storage(context, target.overwrite).await?;
    let rows = assign(query, &destination, &target.columns)?;
    let sources = tables::providers(&rows)?;
    let write = Write::to_table(&destination, rows, directory, format.clone())?;
    Ok(Planned::Files(Box::new((write, Some(Publication { destination, mode, format, sources })))))
}

fn check_partition_clause(context: &Context, target: &TableTarget, destination: &Destination) -> Result<()> {
    let Destination { table, given, .. } = destination;
    let (settings, fixed) = (context.settings(), destination.prefix().len());
    let problem = if !target.partition.is_empty() && target.partition.len() != given.len() {
        format!("the PARTITION clause must name all its keys ({})", key_names(table))
    } else if target.if_not_exists && !(target.overwrite && fixed == given.len() && fixed > 0) {
        "IF NOT EXISTS needs INSERT OVERWRITE, and a value for each partition key".to_owned()
    } else if given.iter().skip(fixed).any(Option::is_some) {
        format!("a key with a value cannot follow a dynamic one, in the order {}", key_names(table))
    } else if fixed == given.len() || is_data_source(table) {
        return Ok(());
    } else if settings.is(&DYNAMIC_PARTITIONS, "false") {
        format!("dynamic partitions are off. Give each key a value, or SET {}=true", DYNAMIC_PARTITIONS.key)
    } else if fixed == 0 && settings.is(&DYNAMIC_MODE, "strict") {
        format!(
            "strict mode needs a value for the first partition key. Give one, or SET {}=nonstrict",
            DYNAMIC_MODE.key
        )
    } else {
        return Ok(());
    };
    Err(Error::Invalid(format!("Cannot write to {}: {problem}", table.id)))
}

pub(super) fn check_partition_count(
    context: &Context,
    destination: &Destination,
    deliveries: &Deliveries,
) -> Result<()> {
    if destination.single().is_some() {
        return Ok(());
    }
    let (id, count) = (&destination.table.id, deliveries.len() as u64);
    let most = context.settings().count(&MAX_DYNAMIC_PARTITIONS);
    if count > most {
        return Err(Error::LimitExceeded(format!(
            "The statement would write {count} partitions of {id}, and {} is {most}. \
             Check that the partition columns come last, or raise the setting",
            MAX_DYNAMIC_PARTITIONS.key
        )));
    }
    if count == 0 && context.settings().is(&ERROR_ON_NO_PARTITION, "true") {
        let key = ERROR_ON_NO_PARTITION.key;
        return Err(Error::Invalid(format!("The statement has no rows for {id}, and {key} is true")));
    }
    Ok(())
}

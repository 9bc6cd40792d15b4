//! The tables of `system` and `information_schema`, whose rows are made for their reader at each scan.
//!
//! They are in no catalog. A name stands for one of them only if no real table has it.

mod activity;
mod columns;
mod definitions;
mod information;
mod provider;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use skep_catalog::TableId;
use skep_functions::Zone;

use self::columns::{batch, schema};
use self::provider::Filters;
pub(crate) use self::provider::{is_all_that_is_read, provider};
use crate::Result;
use crate::context::Context;

const SYSTEM: &str = "system";
/// The same tables, under a name that no real table can hide.
pub(crate) const RESERVED: &str = "skep_system";
const INFORMATION_SCHEMA: &str = "information_schema";

#[derive(Clone, Copy, Debug)]
pub(crate) enum SystemTable {
    Executors,
    Operators,
    Scaling,
    Sessions,
    Statements,
    Columns,
    Schemata,
    Tables,
    Views,
}

impl SystemTable {
    /// Sorted by name.
    fn all_in(database: &str) -> &'static [(&'static str, Self)] {
        match database {
            INFORMATION_SCHEMA => &[
                ("columns", Self::Columns),
                ("schemata", Self::Schemata),
                ("tables", Self::Tables),
                ("views", Self::Views),
            ],
            SYSTEM | RESERVED => &[
                ("executors", Self::Executors),
                ("operators", Self::Operators),
                ("scaling", Self::Scaling),
                ("sessions", Self::Sessions),
                ("statements", Self::Statements),
            ],
            _ => &[],
        }
    }

    fn named(id: &TableId) -> Option<Self> {
        Self::all_in(&id.database).iter().find(|(name, _)| *name == id.name).map(|(_, table)| *table)
    }

    fn schema(self) -> SchemaRef {
        match self {
            Self::Executors => schema(activity::EXECUTORS),
            Self::Operators => schema(activity::OPERATORS),
            Self::Scaling => schema(activity::SCALING),
            Self::Sessions => schema(activity::SESSIONS),
            Self::Statements => schema(activity::STATEMENTS),
            Self::Columns => schema(information::COLUMNS),
            Self::Schemata => schema(information::SCHEMATA),
            Self::Tables => schema(information::TABLES),
            Self::Views => schema(information::VIEWS),
        }
    }

    /// At least those rows that pass `filters`, of the ones that the user may see.
    async fn rows(self, context: &Context, filters: Filters<'_>, zone: Zone) -> Result<RecordBatch> {
        let engine = context.engine();
        match self {
            Self::Executors => batch(activity::EXECUTORS, &engine.planners().cluster().statuses(), zone),
            Self::Operators => {
                batch(activity::OPERATORS, &activity::operators(context, filters).await?, zone)
            }
            Self::Scaling => batch(activity::SCALING, &engine.activity().scaling.samples(), zone),
            Self::Sessions => batch(activity::SESSIONS, &activity::sessions(context).await?, zone),
            Self::Statements => {
                batch(activity::STATEMENTS, &activity::statements(context, filters).await?, zone)
            }
            Self::Columns => {
                batch(information::COLUMNS, &information::columns(context, filters).await?, zone)
            }
            Self::Schemata => {
                batch(information::SCHEMATA, &information::schemata(context, filters).await?, zone)
            }
            Self::Tables => batch(information::TABLES, &information::tables(context, filters).await?, zone),
            Self::Views => batch(information::VIEWS, &information::views(context, filters).await?, zone),
        }
    }
}

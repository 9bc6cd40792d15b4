//! Puts the functions, planners and rules of this crate into a DataFusion session.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

use crate::cast::CastFunction;

/// Makes a session speak Hive's SQL. Call it after `with_default_features`, on executors too.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    builder
        .scalar_functions()
        .get_or_insert_default()
        .extend(CastFunction::ALL.map(|cast| Arc::new(cast.udf())));
    builder
}

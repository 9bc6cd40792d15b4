//! The one list of built-in functions, which sessions, executors and SHOW FUNCTIONS share.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::functions::core::get_field;
use datafusion::functions_aggregate::approx_distinct::approx_distinct_udaf;
use datafusion::logical_expr::{HigherOrderUDFImpl, ScalarUDF, ScalarUDFImpl};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;

use crate::cast::CastFunction;
use crate::coercion::list_guard::GuardLists;
use crate::operators::chain::Chain;
use crate::scalar::LambdaFunction;
use crate::udf::Function;
use crate::{aggregate, cast, conditional, interval, operators, room, scalar, session, varying, window};

/// The scalar functions that users call.
fn documented() -> Vec<Function> {
    [
        cast::functions(),
        conditional::functions(),
        operators::functions(),
        scalar::functions(),
        session::functions(),
    ]
    .concat()
}

static SCALARS: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let internal = aggregate::key_functions().into_iter().chain([
        interval::text_function(),
        room::each_row(),
        varying::function(),
    ]);
    let functions = documented().into_iter().chain(internal).map(Function::into_udf);
    let casts = CastFunction::ALL.map(|cast| Arc::new(cast.udf()));
    functions.chain(casts).chain([Arc::new(Chain.into())]).map(|udf| (udf.name().to_owned(), udf)).collect()
});

/// The scalar function with this name, for one function to be planned in terms of another.
pub(crate) fn scalar(name: &str) -> Result<Arc<ScalarUDF>> {
    SCALARS.get(name).cloned().ok_or_else(|| internal_datafusion_err!("No function is named {name}"))
}

/// Gives a session Hive's functions, in place of any that it had. Executors need them too.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    builder
        .config()
        .get_or_insert_default()
        .options_mut()
        .extensions
        .insert(crate::SessionOptions::default());
    let rules = &mut builder.optimizer().get_or_insert_default().rules;
    let simplifier = rules.iter().position(|rule| rule.name() == SimplifyExpressions::new().name());
    if let Some(rule) = simplifier.and_then(|position| rules.get_mut(position)) {
        *rule = Arc::new(room::FoldSmallConstants::default());
    }
    rules.insert(simplifier.unwrap_or_default(), Arc::new(GuardLists));
    rules.push(Arc::new(room::GuardConstants));
    // DataFusion's own would answer to Hive's names with other meanings; its field access stays, and the
    // sketch with which ANALYZE counts.
    builder
        .with_scalar_functions(SCALARS.values().cloned().chain([get_field()]).collect())
        .with_higher_order_functions(
            scalar::lambda_functions().into_iter().map(LambdaFunction::into_udf).collect(),
        )
        .with_aggregate_functions(
            aggregate::all().iter().map(|of| Arc::clone(&of.udf)).chain([approx_distinct_udaf()]).collect(),
        )
        .with_window_functions(window::all().iter().map(|of| Arc::clone(&of.udf)).collect())
}

/// What DESCRIBE FUNCTION says of one name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FunctionHelp {
    pub name: String,
    /// Such as `sum(number or INTERVAL)`.
    pub usage: String,
    pub description: &'static str,
}

/// Every function that users may call, under each of its names, in the order of those.
pub fn catalogue() -> Vec<FunctionHelp> {
    let mut all = Vec::new();
    let mut add = |name: &str, aliases: &[String], usage: String, description: &'static str| {
        for name in aliases.iter().map(String::as_str).chain([name]).filter(|_| !description.is_empty()) {
            all.push(FunctionHelp { name: name.to_owned(), usage: usage.clone(), description });
        }
    };
    for function in documented() {
        add(function.name(), function.aliases(), function.usage(), function.description());
    }
    for function in scalar::lambda_functions() {
        add(function.name(), function.aliases(), function.usage().to_owned(), function.description());
    }
    for of in aggregate::all() {
        add(of.udf.name(), of.udf.aliases(), format!("{}({})", of.udf.name(), of.usage), of.description);
    }
    for of in window::all() {
        add(of.udf.name(), &[], format!("{}({}) OVER (...)", of.udf.name(), of.usage), of.description);
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all.dedup_by(|a, b| a.name == b.name);
    all
}

//! Our aggregates as DataFusion sees them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err, plan_datafusion_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility};
use datafusion::physical_expr::expressions::Literal;

use super::collected::{self, Collection};
use super::moments::Statistic;
use super::single::{Recomputed, Single};
use super::totals::Total;
use crate::types::list_of;

/// An accumulator for many groups, which can also serve as one for a single group.
pub(super) type Groups = Box<dyn GroupsAccumulator + Sync>;

#[derive(Debug, Clone, Copy)]
pub(super) enum Body {
    Total(Total),
    Statistic(Statistic),
    Collection(Collection),
    /// Never computed: planning replaces it with another aggregate.
    Redirected,
}

impl From<Total> for Body {
    fn from(total: Total) -> Self {
        Self::Total(total)
    }
}

impl From<Statistic> for Body {
    fn from(statistic: Statistic) -> Self {
        Self::Statistic(statistic)
    }
}

impl From<Collection> for Body {
    fn from(collection: Collection) -> Self {
        Self::Collection(collection)
    }
}

/// One call of an aggregate, as its accumulators need to know it.
#[derive(Debug, Clone)]
pub(super) struct Setup {
    pub name: &'static str,
    pub body: Body,
    pub inputs: Vec<DataType>,
    pub result: DataType,
    pub distinct: bool,
    constants: Vec<Option<ScalarValue>>,
}

impl Setup {
    /// The argument at `position`, which messages call `what`.
    pub fn constant(&self, position: usize, what: &str) -> Result<&ScalarValue> {
        let constant = self.constants.get(position).and_then(Option::as_ref);
        constant.ok_or_else(|| plan_datafusion_err!("The {what} of {} must be a constant", self.name))
    }

    pub fn flag(&self, position: usize, what: &str) -> Result<bool> {
        Ok(*self.constant(position, what)? == ScalarValue::Boolean(Some(true)))
    }

    pub fn groups(&self) -> Result<Groups> {
        match self.body {
            _ if self.distinct => Ok(collected::distinct(Self { distinct: false, ..self.clone() })),
            Body::Total(total) => Ok(total.groups(self)),
            Body::Statistic(statistic) => Ok(statistic.groups(self)),
            Body::Collection(collection) => collection.groups(self),
            Body::Redirected => internal_err!("{} was not planned by skep", self.name),
        }
    }

    pub fn single(&self) -> Result<Box<dyn Accumulator>> {
        match self.body {
            Body::Total(total) if !self.distinct => Ok(total.single(self)),
            _ => Ok(Box::new(Single::try_new(self.groups()?, &self.inputs)?)),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Aggregate {
    name: &'static str,
    aliases: Vec<String>,
    body: Body,
    signature: Signature,
}

impl Aggregate {
    pub fn new(name: &'static str, body: Body) -> Self {
        Self { name, aliases: Vec::new(), body, signature: Signature::variadic_any(Volatility::Immutable) }
    }

    /// DataFusion's own wrapper for aliases would hide the sliding accumulator.
    pub fn with_alias(mut self, alias: &str) -> Self {
        self.aliases.push(alias.to_owned());
        self
    }

    fn setup(&self, args: &AccumulatorArgs) -> Setup {
        Setup {
            name: self.name,
            body: self.body,
            inputs: data_types(args.expr_fields),
            result: args.return_type().clone(),
            distinct: args.is_distinct,
            constants: args.exprs.iter().map(|arg| arg.downcast_ref().map(Literal::value).cloned()).collect(),
        }
    }
}

fn data_types(fields: &[FieldRef]) -> Vec<DataType> {
    fields.iter().map(|field| field.data_type().clone()).collect()
}

impl PartialEq for Aggregate {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Aggregate {}

impl Hash for Aggregate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, inputs: &[DataType]) -> Result<DataType> {
        let result = inputs.first().and_then(|first| match self.body {
            Body::Total(total) => total.result_type(first),
            Body::Statistic(_) => Some(first.clone()),
            Body::Collection(collection) => (collection.result_type)(first, inputs.get(1)),
            Body::Redirected => None,
        });
        result.ok_or_else(|| plan_datafusion_err!("{} does not take these types", self.name))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let inputs = data_types(args.input_fields);
        let states = match self.body {
            _ if args.is_distinct => inputs.into_iter().map(list_of).collect(),
            Body::Total(total) => total.state_types(&inputs),
            Body::Statistic(_) => Statistic::state_types(),
            Body::Collection(collection) => collection.kept_types(&inputs).into_iter().map(list_of).collect(),
            Body::Redirected => Vec::new(),
        };
        let field =
            |(index, of): (usize, _)| Field::new(format_state_name(args.name, &index.to_string()), of, true);
        Ok(states.into_iter().enumerate().map(field).map(Arc::new).collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.setup(&args).single()
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let setup = self.setup(&args);
        let single = setup.single()?;
        Ok(if single.supports_retract_batch() { single } else { Box::new(Recomputed::new(setup)) })
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.setup(&args).groups()?)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        match (self.body, data_type) {
            (Body::Collection(collection), DataType::List(element)) if collection.starts_empty => {
                Ok(ScalarValue::List(ScalarValue::new_list_nullable(&[], element.data_type())))
            }
            (Body::Collection(collection), _) if collection.starts_empty => ScalarValue::new_zero(data_type),
            _ => ScalarValue::try_from(data_type),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array};
    use arrow::compute::concat;
    use datafusion::logical_expr::EmitTo;

    use super::collected::{lists, picks};
    use super::*;
    use crate::aggregate::moments;

    /// DataFusion takes these routes only for large or sorted inputs, which SQL tests do not have.
    #[test]
    fn converted_states_and_early_emission_give_the_same_results() {
        let longs: ArrayRef =
            Arc::new(Int64Array::from(vec![Some(4), None, Some(7), Some(4), Some(9), Some(1)]));
        let doubles: ArrayRef =
            Arc::new(Float64Array::from(vec![Some(1.0), None, Some(2.0), Some(3.0), None, Some(8.0)]));
        let filter =
            BooleanArray::from(vec![Some(true), Some(true), Some(true), Some(true), None, Some(false)]);
        let groups = [0, 1, 2, 0, 3, 2];
        let total = |average| Body::from(Total { average, lenient: false });
        for (body, distinct, values) in [
            (total(false), false, vec![longs.clone()]),
            (total(false), true, vec![longs.clone()]),
            (total(true), false, vec![longs.clone()]),
            (total(true), false, vec![doubles.clone()]),
            (moments::VAR_POP.into(), false, vec![doubles.clone()]),
            (lists::LIST.into(), false, vec![longs.clone()]),
            (picks::MAX_BY.into(), false, vec![longs.clone(), doubles.clone()]),
        ] {
            let inputs: Vec<_> = values.iter().map(|column| column.data_type().clone()).collect();
            let result = Aggregate::new("test", body).return_type(&inputs).unwrap();
            let setup = Setup { name: "test", body, inputs, result, distinct, constants: Vec::new() };
            let (mut direct, mut merged) = (setup.groups().unwrap(), setup.groups().unwrap());
            direct.update_batch(&values, &groups, Some(&filter), 4).unwrap();
            let states = direct.convert_to_state(&values, Some(&filter)).unwrap();
            merged.merge_batch(&states, &groups, 4).unwrap();
            let (early, rest) =
                (merged.evaluate(EmitTo::First(1)).unwrap(), merged.evaluate(EmitTo::All).unwrap());
            assert_eq!(
                &concat(&[&early, &rest]).unwrap(),
                &direct.evaluate(EmitTo::All).unwrap(),
                "{setup:?}"
            );
        }
    }
}

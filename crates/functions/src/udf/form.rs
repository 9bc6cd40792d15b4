//! One way to call a function: its parameters and the type of its result.

use std::fmt;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, plan_datafusion_err};

use super::{Kernel, Param, Rewrite};
use crate::coercion::common_type;

#[derive(Debug, Clone)]
pub(super) struct Form {
    pub params: Vec<Param>,
    /// One for each of the last parameters.
    pub defaults: Vec<ScalarValue>,
    pub rest: Option<Param>,
    pub returns: Returns,
    pub kernel: Kernel,
    pub rewrite: Option<Rewrite>,
}

/// Arguments matched to a form.
pub(super) struct Bound {
    pub types: Vec<DataType>,
    /// How far the arguments are from the parameters; only for choosing between forms.
    pub casts: usize,
}

impl Form {
    fn required(&self) -> usize {
        self.params.len() - self.defaults.len()
    }

    /// The values of the parameters that a call with this many arguments leaves out.
    pub fn defaults_after(&self, arguments: usize) -> impl Iterator<Item = &ScalarValue> {
        self.defaults.iter().skip(arguments.saturating_sub(self.required()))
    }

    pub fn bind(&self, given: &[DataType]) -> Option<Bound> {
        if given.len() < self.required() {
            return None;
        }
        let omitted = self.params.len().saturating_sub(given.len());
        let given = &[given, &vec![DataType::Null; omitted]].concat();
        let params: Vec<Param> = (0..given.len())
            .map(|index| self.params.get(index).copied().or(self.rest))
            .collect::<Option<_>>()?;
        let items =
            params.iter().zip(given).filter_map(|(param, data_type)| param.item_type(data_type).cloned());
        let item = common_type(&items.collect::<Vec<_>>())?;
        let mut bound = Bound { types: Vec::with_capacity(given.len()), casts: 0 };
        for (param, data_type) in params.iter().zip(given) {
            let target = param.target(data_type, &item)?;
            bound.casts += param.distance(data_type, &target);
            bound.types.push(target);
        }
        Some(bound)
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, param) in self.params.iter().enumerate() {
            let open = if index < self.required() { "" } else { "[" };
            write!(f, "{open}{}{param}", if index == 0 { "" } else { ", " })?;
        }
        f.write_str(&"]".repeat(self.defaults.len()))?;
        match self.rest {
            Some(rest) if self.params.is_empty() => write!(f, "{rest}, ..."),
            Some(rest) if self.params.last() == Some(&rest) => write!(f, ", ..."),
            Some(rest) => write!(f, ", {rest}, ..."),
            None => Ok(()),
        }
    }
}

/// The type of a function's result.
#[derive(Debug, Clone)]
pub enum Returns {
    Type(DataType),
    /// The type that this argument was cast to.
    Like(usize),
    Computed(fn(&Arguments) -> Result<DataType>),
}

impl From<DataType> for Returns {
    fn from(data_type: DataType) -> Self {
        Self::Type(data_type)
    }
}

impl Returns {
    pub(super) fn of(&self, arguments: &Arguments) -> Result<DataType> {
        match self {
            Self::Type(data_type) => Ok(data_type.clone()),
            Self::Like(index) => arguments.data_type(*index).cloned(),
            Self::Computed(compute) => compute(arguments),
        }
    }
}

/// What is known of a call while it is planned.
pub struct Arguments<'a> {
    /// The types after the implicit casts.
    pub types: &'a [DataType],
    literals: &'a [Option<&'a ScalarValue>],
}

impl<'a> Arguments<'a> {
    pub(super) fn new(types: &'a [DataType], literals: &'a [Option<&'a ScalarValue>]) -> Self {
        Self { types, literals }
    }

    pub fn data_type(&self, index: usize) -> Result<&'a DataType> {
        self.types.get(index).ok_or_else(|| internal_datafusion_err!("the call has no argument {index}"))
    }

    /// The argument as it was written, if it is a literal.
    pub fn literal(&self, index: usize) -> Option<&'a ScalarValue> {
        self.literals.get(index).copied().flatten()
    }

    /// An argument that decides the result's type, and so must be a string literal.
    pub fn text(&self, index: usize) -> Result<&'a str> {
        self.literal(index)
            .and_then(|value| value.try_as_str().flatten())
            .ok_or_else(|| plan_datafusion_err!("argument {} must be a string literal", index + 1))
    }

    /// An argument that decides the result's type, and so must be an integer literal or NULL.
    pub fn integer(&self, index: usize) -> Result<Option<i32>> {
        match self.literal(index).map(|value| value.cast_to(&DataType::Int32)) {
            Some(Ok(ScalarValue::Int32(value))) => Ok(value),
            _ => Err(plan_datafusion_err!("argument {} must be an integer literal", index + 1)),
        }
    }
}

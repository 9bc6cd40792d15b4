//! The operators `&`, `|`, `^` and `~`. DataFusion's own would simplify `x ^ x` to 0 even for NULL.

use std::ops::{BitAnd, BitOr, BitXor};
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType};
use arrow::datatypes::{DataType, Int8Type, Int16Type, Int32Type, Int64Type};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Expr, lit};

use super::operands::Operands;
use crate::coercion::call;
use crate::types;
use crate::udf::Param::{Integral, Item};
use crate::udf::Returns::Computed;
use crate::udf::{Arguments, Call, Function};

#[derive(Clone, Copy)]
enum Bitwise {
    And,
    Or,
    Xor,
}

pub(super) fn functions() -> Vec<Function> {
    let binary = |name, description, kernel| {
        Function::new(name, description).takes(&[Item, Item], Computed(integer), kernel)
    };
    vec![
        binary("bitwise_and", "The operator &, on integers.", |call| evaluate(Bitwise::And, call)),
        binary("bitwise_or", "The operator |, on integers.", |call| evaluate(Bitwise::Or, call)),
        binary("bitwise_xor", "The operator ^, on integers.", |call| evaluate(Bitwise::Xor, call)),
        Function::new("bitwise_not", "The integer with every bit flipped: the operator ~.")
            .becomes(&[Integral], complement),
    ]
}

fn complement(mut args: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    args.push(lit(-1i8));
    call("bitwise_xor", args, schema)
}

fn integer(arguments: &Arguments) -> Result<DataType> {
    match arguments.data_type(0)? {
        DataType::Null => Ok(DataType::Int32),
        integer if integer.is_integer() => Ok(integer.clone()),
        other => {
            plan_err!("[DATATYPE_MISMATCH] Bitwise operators take integers, not {}", types::sql_name(other))
        }
    }
}

fn evaluate(op: Bitwise, call: &Call) -> Result<ArrayRef> {
    match call.data_type(0)? {
        DataType::Int8 => combine::<Int8Type>(op, call),
        DataType::Int16 => combine::<Int16Type>(op, call),
        DataType::Int32 => combine::<Int32Type>(op, call),
        DataType::Int64 => combine::<Int64Type>(op, call),
        _ => call.primitive::<Int32Type>(|_| None),
    }
}

fn combine<T: ArrowPrimitiveType>(op: Bitwise, call: &Call) -> Result<ArrayRef>
where
    T::Native: BitAnd<Output = T::Native> + BitOr<Output = T::Native> + BitXor<Output = T::Native>,
{
    let operands = Operands::<T>::of(call)?;
    Ok(Arc::new(match op {
        Bitwise::And => operands.map(BitAnd::bitand),
        Bitwise::Or => operands.map(BitOr::bitor),
        Bitwise::Xor => operands.map(BitXor::bitxor),
    }))
}

//! ORC's tree of types, to and from Hive's.

use skep_sql::{HiveType, StructField};

use super::proto::{Type, TypeKind};
use crate::error::{Fault, FileResult};

const MAX_DEPTH: usize = 64;

/// A node of a file's schema.
#[derive(Debug, Clone)]
pub(super) struct Node {
    /// The column number that its streams and statistics go by.
    pub id: usize,
    pub hive: HiveType,
    /// A timestamp that is an instant and not a wall clock.
    pub instant: bool,
    pub children: Vec<Node>,
}

impl Node {
    pub fn from_types(types: &[Type]) -> FileResult<Self> {
        let root = Self::build(types, &mut 0, 0)?;
        let HiveType::Struct(columns) = &root.hive else {
            return Err(Fault::content("its rows are not structs"));
        };
        let transactional =
            ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];
        if columns.iter().map(|column| column.name.as_str()).eq(transactional) {
            return Err(Fault::content("it belongs to a transactional (ACID) table, which is not supported"));
        }
        Ok(root)
    }

    fn build(types: &[Type], next: &mut usize, depth: usize) -> FileResult<Self> {
        let damaged = || Fault::content("its schema is damaged");
        let id = *next;
        let node = types.get(id).filter(|_| depth < MAX_DEPTH).ok_or_else(damaged)?;
        *next += 1;
        let children = node
            .subtypes
            .iter()
            .map(|_| Self::build(types, next, depth + 1))
            .collect::<FileResult<Vec<_>>>()?;
        let kind = TypeKind::try_from(node.kind.unwrap_or(0))
            .map_err(|_| Fault::content("it has an unknown type"))?;
        let inner = || children.iter().map(|child| child.hive.clone());
        let hive = match (kind, &children[..]) {
            (TypeKind::Boolean, []) => HiveType::Boolean,
            (TypeKind::Byte, []) => HiveType::TinyInt,
            (TypeKind::Short, []) => HiveType::SmallInt,
            (TypeKind::Int, []) => HiveType::Int,
            (TypeKind::Long, []) => HiveType::BigInt,
            (TypeKind::Float, []) => HiveType::Float,
            (TypeKind::Double, []) => HiveType::Double,
            (TypeKind::Varchar, []) if (1..=65_535).contains(&node.maximum_length()) => {
                HiveType::Varchar(node.maximum_length())
            }
            (TypeKind::Char, []) if (1..=255).contains(&node.maximum_length()) => {
                HiveType::Char(node.maximum_length())
            }
            (TypeKind::String | TypeKind::Varchar | TypeKind::Char, []) => HiveType::String,
            (TypeKind::Binary, []) => HiveType::Binary,
            (TypeKind::Date, []) => HiveType::Date,
            (TypeKind::Timestamp | TypeKind::TimestampInstant, []) => HiveType::Timestamp,
            // The first decimals had no declared precision.
            (TypeKind::Decimal, []) if node.precision() == 0 => {
                HiveType::Decimal { precision: 38, scale: 18 }
            }
            (TypeKind::Decimal, []) if node.precision() <= 38 && node.scale() <= node.precision() => {
                HiveType::Decimal { precision: node.precision() as u8, scale: node.scale() as u8 }
            }
            (TypeKind::List, [element]) => HiveType::Array(Box::new(element.hive.clone())),
            (TypeKind::Map, [key, value]) => {
                HiveType::Map(Box::new(key.hive.clone()), Box::new(value.hive.clone()))
            }
            (TypeKind::Struct, _) if node.field_names.len() == children.len() => {
                let members = node.field_names.iter().cloned().zip(inner());
                HiveType::Struct(members.map(|(name, data_type)| StructField { name, data_type }).collect())
            }
            (TypeKind::Union, _) => HiveType::Union(inner().collect()),
            _ => return Err(damaged()),
        };
        Ok(Self { id, hive, instant: kind == TypeKind::TimestampInstant, children })
    }

    pub fn member_names(&self) -> Vec<&str> {
        let HiveType::Struct(members) = &self.hive else { return Vec::new() };
        members.iter().map(|member| member.name.as_str()).collect()
    }

    /// The numbers of this node and all below it.
    pub fn ids(&self) -> std::ops::Range<usize> {
        self.id..self.children.last().map_or(self.id + 1, |last| last.ids().end)
    }
}

/// Hive used to write `_col0`, `_col1` and so on in place of the table's names.
pub(crate) fn lacks_names(names: &[&str]) -> bool {
    names.iter().all(|name| name.strip_prefix("_col").is_some_and(|number| number.parse::<u32>().is_ok()))
}

/// Appends the nodes for `hive` in pre-order, and returns the number of the first.
pub(super) fn push_types(hive: &HiveType, types: &mut Vec<Type>) -> u32 {
    let of = |kind: TypeKind| Type { kind: Some(kind as i32), ..Default::default() };
    let (node, children): (Type, Vec<&HiveType>) = match hive {
        HiveType::Array(element) => (of(TypeKind::List), vec![element]),
        HiveType::Map(key, value) => (of(TypeKind::Map), vec![key, value]),
        HiveType::Union(choices) => (of(TypeKind::Union), choices.iter().collect()),
        HiveType::Struct(members) => {
            let (field_names, children) =
                members.iter().map(|member| (member.name.clone(), &member.data_type)).unzip();
            (Type { field_names, ..of(TypeKind::Struct) }, children)
        }
        &HiveType::Decimal { precision, scale } => (
            Type { precision: Some(precision.into()), scale: Some(scale.into()), ..of(TypeKind::Decimal) },
            vec![],
        ),
        &HiveType::Varchar(length) => {
            (Type { maximum_length: Some(length), ..of(TypeKind::Varchar) }, vec![])
        }
        &HiveType::Char(length) => (Type { maximum_length: Some(length), ..of(TypeKind::Char) }, vec![]),
        HiveType::Boolean => (of(TypeKind::Boolean), vec![]),
        HiveType::TinyInt => (of(TypeKind::Byte), vec![]),
        HiveType::SmallInt => (of(TypeKind::Short), vec![]),
        HiveType::Int => (of(TypeKind::Int), vec![]),
        HiveType::BigInt => (of(TypeKind::Long), vec![]),
        HiveType::Float => (of(TypeKind::Float), vec![]),
        HiveType::Double => (of(TypeKind::Double), vec![]),
        HiveType::Binary => (of(TypeKind::Binary), vec![]),
        HiveType::Date => (of(TypeKind::Date), vec![]),
        HiveType::Timestamp => (of(TypeKind::Timestamp), vec![]),
        _ => (of(TypeKind::String), vec![]),
    };
    let id = types.len();
    types.push(node);
    types[id].subtypes = children.into_iter().map(|child| push_types(child, types)).collect();
    id as u32
}

//! Avro schemas, and the Hive types that they stand for.

use std::collections::HashMap;

use serde_json::{Value, json};
use skep_sql::{HiveType, StructField};

/// Named types are copied where they are used, so a small schema could otherwise become huge.
const MAX_NODES: usize = 100_000;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    /// A size makes it `fixed`.
    Bytes(Option<usize>),
    /// STRING, VARCHAR or CHAR.
    String(HiveType),
    Enum(Vec<String>),
    Decimal {
        precision: u8,
        scale: u8,
        size: Option<usize>,
    },
    Date,
    /// Unless `local`, an instant.
    Timestamp {
        micros_per_unit: i64,
        local: bool,
    },
    Array(Box<Node>),
    Map(Box<Node>),
    Record(Vec<Field>),
    Union(Vec<Node>),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub node: Node,
    pub default: Option<Value>,
}

/// The fields of the record that `json` describes.
pub(super) fn parse(json: &[u8]) -> Result<Vec<Field>, String> {
    let value = serde_json::from_slice(json).map_err(|error| error.to_string())?;
    match Parser::default().node(&value)? {
        Node::Record(fields) => Ok(fields),
        _ => Err("it does not describe a record".to_owned()),
    }
}

#[derive(Default)]
struct Parser {
    /// Each named type, with its number of nodes.
    named: HashMap<String, (Node, usize)>,
    namespace: String,
    nodes: usize,
}

impl Parser {
    fn node(&mut self, value: &Value) -> Result<Node, String> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err("it is too large".to_owned());
        }
        match value {
            Value::String(name) => self.by_name(name),
            Value::Array(branches) => {
                Ok(Node::Union(branches.iter().map(|branch| self.node(branch)).collect::<Result<_, _>>()?))
            }
            Value::Object(_) => match value["type"].as_str() {
                Some("array") => Ok(Node::Array(Box::new(self.node(&value["items"])?))),
                Some("map") => Ok(Node::Map(Box::new(self.node(&value["values"])?))),
                Some(kind @ ("record" | "error" | "enum" | "fixed")) => self.definition(kind, value),
                _ => Ok(logical(self.node(&value["type"])?, value)),
            },
            _ => Err(format!("{value} is not a type")),
        }
    }

    fn by_name(&mut self, name: &str) -> Result<Node, String> {
        Ok(match name {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int,
            "long" => Node::Long,
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes(None),
            "string" => Node::String(HiveType::String),
            _ => {
                let known = self.named.get(&format!("{}.{name}", self.namespace));
                let known =
                    known.or_else(|| self.named.get(name)).or_else(|| self.named.get(&format!(".{name}")));
                let (node, size) =
                    known.ok_or_else(|| format!("the type {name} is unknown or contains itself"))?;
                self.nodes += size;
                node.clone()
            }
        })
    }

    fn definition(&mut self, kind: &str, value: &Value) -> Result<Node, String> {
        let name = value["name"].as_str().ok_or_else(|| format!("a {kind} has no name"))?;
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((value["namespace"].as_str().unwrap_or(&self.namespace), name));
        let (full_name, namespace) = (format!("{namespace}.{name}"), namespace.to_owned());
        let (outer, first_node) = (std::mem::replace(&mut self.namespace, namespace), self.nodes);
        let node = match kind {
            "enum" => Node::Enum(names(&value["symbols"])),
            "fixed" => {
                let size = value["size"].as_u64().ok_or_else(|| format!("{name} has no size"))?;
                logical(Node::Bytes(Some(size as usize)), value)
            }
            _ => {
                let fields = value["fields"].as_array().ok_or_else(|| format!("{name} has no fields"))?;
                Node::Record(fields.iter().map(|field| self.field(field)).collect::<Result<_, _>>()?)
            }
        };
        self.namespace = outer;
        self.named.insert(full_name, (node.clone(), self.nodes - first_node));
        Ok(node)
    }

    fn field(&mut self, value: &Value) -> Result<Field, String> {
        Ok(Field {
            name: value["name"].as_str().ok_or("a field has no name")?.to_owned(),
            aliases: names(&value["aliases"]),
            node: self.node(&value["type"])?,
            default: value.get("default").cloned(),
        })
    }
}

fn names(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
}

/// A logical type that is unknown or ill-formed leaves the plain type, as the specification asks.
fn logical(plain: Node, value: &Value) -> Node {
    let number = |key: &str| value[key].as_u64().or_else(|| value[key].as_str()?.parse().ok());
    let timestamp = |micros_per_unit, local| Node::Timestamp { micros_per_unit, local };
    match (
        &plain,
        value["logicalType"].as_str().unwrap_or_default(),
        number("precision"),
        number("maxLength"),
    ) {
        (Node::Int, "date", ..) => Node::Date,
        (Node::Long, "timestamp-millis", ..) => timestamp(1000, false),
        (Node::Long, "timestamp-micros", ..) => timestamp(1, false),
        (Node::Long, "local-timestamp-millis", ..) => timestamp(1000, true),
        (Node::Long, "local-timestamp-micros", ..) => timestamp(1, true),
        (Node::Bytes(size), "decimal", Some(precision @ 1..=38), _)
            if number("scale").unwrap_or(0) <= precision =>
        {
            Node::Decimal {
                precision: precision as u8,
                scale: number("scale").unwrap_or(0) as u8,
                size: *size,
            }
        }
        (Node::String(_), "varchar", _, Some(length @ 1..=65_535)) => {
            Node::String(HiveType::Varchar(length as u32))
        }
        (Node::String(_), "char", _, Some(length @ 1..=255)) => Node::String(HiveType::Char(length as u32)),
        _ => plain,
    }
}

impl Node {
    pub fn hive_type(&self) -> HiveType {
        match self {
            Self::Null => HiveType::Void,
            Self::Boolean => HiveType::Boolean,
            Self::Int => HiveType::Int,
            Self::Long => HiveType::BigInt,
            Self::Float => HiveType::Float,
            Self::Double => HiveType::Double,
            Self::Bytes(_) => HiveType::Binary,
            Self::String(hive) => hive.clone(),
            Self::Enum(_) => HiveType::String,
            &Self::Decimal { precision, scale, .. } => HiveType::Decimal { precision, scale },
            Self::Date => HiveType::Date,
            Self::Timestamp { .. } => HiveType::Timestamp,
            Self::Array(element) => HiveType::Array(Box::new(element.hive_type())),
            Self::Map(value) => HiveType::Map(Box::new(HiveType::String), Box::new(value.hive_type())),
            Self::Record(fields) => HiveType::Struct(
                fields
                    .iter()
                    .map(|field| StructField { name: field.name.clone(), data_type: field.node.hive_type() })
                    .collect(),
            ),
            Self::Union(branches) => {
                let mut choices: Vec<_> =
                    branches.iter().filter(|branch| **branch != Self::Null).map(Self::hive_type).collect();
                if choices.len() > 1 {
                    HiveType::Union(choices)
                } else {
                    choices.pop().unwrap_or(HiveType::Void)
                }
            }
        }
    }
}

/// The schema for a table that has none of its own. Every value may be NULL.
pub(super) fn derive(columns: &[StructField], timestamp_type: &str) -> Value {
    Deriver { timestamp_type, records: 0 }.record(columns)
}

struct Deriver<'a> {
    timestamp_type: &'a str,
    records: usize,
}

impl Deriver<'_> {
    fn record(&mut self, members: &[StructField]) -> Value {
        // Hive numbers nested records after their members, and resolves a union's records by name.
        let mut field = |member: &StructField| json!({"name": member.name, "type": self.nullable(&member.data_type), "default": null});
        let fields: Vec<_> = members.iter().map(&mut field).collect();
        self.records += 1;
        json!({"type": "record", "name": format!("record_{}", self.records - 1), "fields": fields})
    }

    fn nullable(&mut self, hive: &HiveType) -> Value {
        let choices = if let HiveType::Union(choices) = hive { choices } else { std::slice::from_ref(hive) };
        [json!("null")].into_iter().chain(choices.iter().map(|choice| self.plain(choice))).collect()
    }

    fn plain(&mut self, hive: &HiveType) -> Value {
        match hive {
            HiveType::Boolean => json!("boolean"),
            HiveType::TinyInt | HiveType::SmallInt | HiveType::Int => json!("int"),
            HiveType::BigInt => json!("long"),
            HiveType::Float => json!("float"),
            HiveType::Double => json!("double"),
            HiveType::Binary => json!("bytes"),
            HiveType::Decimal { precision, scale } => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            HiveType::Varchar(length) => {
                json!({"type": "string", "logicalType": "varchar", "maxLength": length})
            }
            HiveType::Char(length) => json!({"type": "string", "logicalType": "char", "maxLength": length}),
            HiveType::Date => json!({"type": "int", "logicalType": "date"}),
            HiveType::Timestamp => json!({"type": "long", "logicalType": self.timestamp_type}),
            HiveType::Array(element) => json!({"type": "array", "items": self.nullable(element)}),
            HiveType::Map(_, value) => json!({"type": "map", "values": self.nullable(value)}),
            HiveType::Struct(members) => self.record(members),
            _ => json!("string"),
        }
    }
}

//! The name that Spark gives a result column that has no alias: `(a + 1)`, `count(1)`, `upper(s)`.

use datafusion::common::ScalarValue;
use itertools::Itertools;
use skep_functions::text::{Formatter, Style};
use skep_sql::query::hive_type;
use sqlparser::ast::{self, AccessExpr, BinaryOperator, CastKind, Expr, Subscript, UnaryOperator, Value};

use super::column::BARE_FUNCTIONS;
use super::{Call, expression_of, literal, window};
use crate::scope::{Scope, dotted};

/// Arguments that Spark shows although they were left out: a function, the position of its first
/// optional argument, and the defaults from there on.
const DEFAULTS: &[(&str, usize, &[&str])] = &[
    ("approx_percentile", 2, &["10000"]),
    ("from_unixtime", 1, &["yyyy-MM-dd HH:mm:ss"]),
    ("lag", 1, &["1", "NULL"]),
    ("lead", 1, &["1", "NULL"]),
    ("locate", 2, &["1"]),
    ("lpad", 2, &[" "]),
    ("months_between", 2, &["true"]),
    ("percentile", 2, &["1"]),
    ("percentile_approx", 2, &["10000"]),
    ("position", 2, &["1"]),
    ("regexp_extract", 2, &["1"]),
    ("regexp_replace", 3, &["1"]),
    ("round", 1, &["0"]),
    ("bround", 1, &["0"]),
    ("rpad", 2, &[" "]),
    ("sort_array", 1, &["true"]),
    ("split", 2, &["-1"]),
    ("str_to_map", 1, &[",", ":"]),
    ("substr", 2, &["2147483647"]),
    ("substring", 2, &["2147483647"]),
    ("to_unix_timestamp", 1, &["yyyy-MM-dd HH:mm:ss"]),
    ("unix_timestamp", 0, &["current_timestamp()", "yyyy-MM-dd HH:mm:ss"]),
];

const IN_CAPITALS: &[&str] = &[
    "acos",
    "asin",
    "atan",
    "atan2",
    "cbrt",
    "ceil",
    "cos",
    "cosh",
    "cot",
    "degrees",
    "dense_rank",
    "e",
    "exp",
    "expm1",
    "floor",
    "hypot",
    "log10",
    "log1p",
    "log2",
    "percent_rank",
    "pi",
    "power",
    "radians",
    "rank",
    "rlike",
    "signum",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
];

pub(crate) fn column_name(expr: &Expr, scope: &Scope) -> String {
    // One cast keeps a column's name; two do not.
    let inner = match without_parentheses(expr) {
        Expr::Cast { expr, .. } => without_parentheses(expr),
        other => other,
    };
    match own_name(inner) {
        Some(name) if !is_bare_function(inner, scope) => name.to_owned(),
        _ => Namer { scope }.text(expr),
    }
}

fn without_parentheses(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// The name of the column or field that `expr` is.
pub(super) fn own_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.as_str()),
        Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}

fn is_bare_function(expr: &Expr, scope: &Scope) -> bool {
    let Expr::Identifier(name) = expr else { return false };
    BARE_FUNCTIONS.iter().any(|(bare, _)| name.value.eq_ignore_ascii_case(bare))
        && matches!(scope.attribute(std::slice::from_ref(name)), Ok(None))
}

struct Namer<'a> {
    scope: &'a Scope<'a>,
}

impl Namer<'_> {
    fn text(&self, expr: &Expr) -> String {
        match expr {
            Expr::BinaryOp { left, op, right } => operation(&self.text(left), op, &self.text(right)),
            Expr::Nested(inner) => self.text(inner),
            _ => self.operand(expr),
        }
    }

    fn operand(&self, expr: &Expr) -> String {
        let text = |expr: &Expr| self.text(expr);
        match expr {
            Expr::Identifier(name) if is_bare_function(expr, self.scope) => {
                format!("{}()", name.value.to_lowercase())
            }
            Expr::Identifier(name) => name.value.clone(),
            Expr::CompoundIdentifier(parts) => self.path(parts),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Expr::Value(value) => constant(&value.value),
            Expr::TypedString(typed) => {
                format!("{} {}", typed.data_type.to_string().to_uppercase(), typed.value)
            }
            Expr::Interval(interval) => literal::interval_parts(interval)
                .map(|(length, fields)| fields.text(length))
                .unwrap_or_default(),
            Expr::Function(function) => Call::of(function).map(|call| self.call(&call)).unwrap_or_default(),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Value(_)) => {
                format!("-{}", text(expr))
            }
            Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => format!("~{}", text(expr)),
            Expr::UnaryOp { op, expr } => format!("({op} {})", text(expr)),
            Expr::Cast { kind, expr, data_type, .. } => {
                let to = hive_type(data_type).map(|to| to.to_string().to_uppercase()).unwrap_or_default();
                format!(
                    "{}CAST({} AS {to})",
                    if *kind == CastKind::TryCast { "TRY_" } else { "" },
                    text(expr)
                )
            }
            Expr::IsNull(value) | Expr::IsUnknown(value) => format!("({} IS NULL)", text(value)),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => format!("({} IS NOT NULL)", text(value)),
            Expr::IsTrue(value) | Expr::IsNotTrue(value) => {
                not(matches!(expr, Expr::IsNotTrue(_)), format!("({} <=> true)", text(value)))
            }
            Expr::IsFalse(value) | Expr::IsNotFalse(value) => {
                not(matches!(expr, Expr::IsNotFalse(_)), format!("({} <=> false)", text(value)))
            }
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                not(matches!(expr, Expr::IsDistinctFrom(..)), format!("({} <=> {})", text(left), text(right)))
            }
            Expr::InList { expr, list, negated } => {
                not(*negated, format!("({} IN ({}))", text(expr), self.list(list)))
            }
            Expr::InSubquery { expr, negated, .. } => {
                not(*negated, format!("({} IN (listquery()))", text(expr)))
            }
            Expr::Exists { .. } => "exists()".to_owned(),
            Expr::Subquery(_) => "scalarsubquery()".to_owned(),
            Expr::Between { expr, negated, low, high } => {
                not(*negated, format!("between({})", self.list([&**expr, low, high])))
            }
            Expr::Like { negated, expr, pattern, escape_char, .. } => {
                let escape =
                    escape_char.as_ref().map(|escape| format!(" ESCAPE {escape}")).unwrap_or_default();
                not(*negated, format!("{} LIKE {}{escape}", text(expr), text(pattern)))
            }
            Expr::ILike { negated, expr, pattern, .. } => {
                not(*negated, format!("ilike({})", self.list([&**expr, pattern])))
            }
            Expr::RLike { negated, expr, pattern, .. } => {
                not(*negated, format!("RLIKE({})", self.list([&**expr, pattern])))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let branches = conditions.iter().map(|ast::CaseWhen { condition, result }| match operand {
                    Some(operand) => {
                        format!(" WHEN ({} = {}) THEN {}", text(operand), text(condition), text(result))
                    }
                    None => format!(" WHEN {} THEN {}", text(condition), text(result)),
                });
                let otherwise = else_result.iter().map(|result| format!(" ELSE {}", text(result)));
                format!("CASE{} END", branches.chain(otherwise).join(""))
            }
            Expr::Tuple(members) => format!("struct({})", self.list(members)),
            Expr::Named { expr, name } => format!("{} AS {}", text(expr), name.value),
            Expr::Lambda(lambda) => {
                format!(
                    "lambdafunction({}, {})",
                    text(&lambda.body),
                    lambda.params.iter().map(|it| &it.name.value).join(", ")
                )
            }
            other => other.to_string(),
        }
    }

    fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        exprs.into_iter().map(|expr| self.text(expr)).join(", ")
    }

    /// A column and its fields, without the table.
    fn path(&self, parts: &[ast::Ident]) -> String {
        match self.scope.attribute(parts) {
            Ok(Some((_, fields))) => dotted(&parts[parts.len() - fields.len() - 1..]),
            _ => dotted(parts),
        }
    }

    fn access(&self, root: &Expr, chain: &[AccessExpr]) -> String {
        let (start, rest) = super::split_path(root, chain);
        let start = if start.is_empty() { self.text(root) } else { self.path(&start) };
        rest.iter().fold(start, |text, step| match step {
            AccessExpr::Subscript(Subscript::Index { index }) => format!("{text}[{}]", self.text(index)),
            AccessExpr::Dot(field) => format!("{text}.{}", self.text(field)),
            other => format!("{text}{other}"),
        })
    }

    fn call(&self, call: &Call) -> String {
        let name = call.name.as_str();
        let argument = |argument| match expression_of(argument) {
            Some(expr) => self.text(expr),
            None if name == "count" => "1".to_owned(),
            None => argument.to_string(),
        };
        let mut arguments = call.arguments.iter().map(argument).collect_vec();
        if let Some((_, first, defaults)) = DEFAULTS.iter().find(|(function, ..)| *function == name) {
            let given = arguments.len().saturating_sub(*first);
            arguments.extend(defaults.iter().skip(given).map(|default| (*default).to_owned()));
        }
        let mut text = match (name, arguments.as_slice()) {
            ("if", _) => return format!("(IF({}))", arguments.join(", ")),
            ("isnull", [value]) => return format!("({value} IS NULL)"),
            ("isnotnull", [value]) => return format!("({value} IS NOT NULL)"),
            ("extract", [field, value]) => return format!("extract({field} FROM {value})"),
            ("current_database", []) => return "current_schema()".to_owned(),
            ("trim" | "ltrim" | "rtrim", [characters, value]) => {
                let side = if name == "trim" {
                    "BOTH"
                } else if name == "ltrim" {
                    "LEADING"
                } else {
                    "TRAILING"
                };
                return format!("TRIM({side} {characters} FROM {value})");
            }
            ("first" | "last" | "first_value" | "last_value", [value, _]) => format!("{name}({value})"),
            _ if IN_CAPITALS.contains(&name) => format!("{}({})", name.to_uppercase(), arguments.join(", ")),
            _ => format!("{name}({}{})", if call.distinct { "DISTINCT " } else { "" }, arguments.join(", ")),
        };
        if !call.order_by.is_empty() {
            text +=
                &format!(" WITHIN GROUP (ORDER BY {})", self.list(call.order_by.iter().map(|key| &key.expr)));
        }
        text.extend(call.filter.map(|filter| format!(" FILTER (WHERE {})", self.text(filter))));
        if let Some(Ok(spec)) = call.over.map(|over| window::resolve(over, self.scope.windows)) {
            text += &format!(" OVER ({})", self.window(name, &arguments, &spec));
        }
        text
    }

    fn window(&self, function: &str, arguments: &[String], spec: &ast::WindowSpec) -> String {
        let sort_key = |key: &ast::OrderByExpr| {
            let sort = super::sorted(datafusion::logical_expr::Expr::default(), key.options);
            let (direction, nulls) =
                (if sort.asc { "ASC" } else { "DESC" }, if sort.nulls_first { "FIRST" } else { "LAST" });
            format!("{} {direction} NULLS {nulls}", self.text(&key.expr))
        };
        let frame = match (function, arguments, &spec.window_frame) {
            (_, _, Some(ast::WindowFrame { units, start_bound, end_bound })) => {
                format!(
                    "{units} BETWEEN {start_bound} AND {}",
                    end_bound.as_ref().unwrap_or(&ast::WindowFrameBound::CurrentRow)
                )
            }
            ("lag", [_, rows, _], _) => format!("ROWS BETWEEN -{rows} FOLLOWING AND -{rows} FOLLOWING"),
            ("lead", [_, rows, _], _) => format!("ROWS BETWEEN {rows} FOLLOWING AND {rows} FOLLOWING"),
            ("row_number" | "rank" | "dense_rank" | "percent_rank" | "ntile", ..) => {
                "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned()
            }
            _ if spec.order_by.is_empty() => {
                "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING".to_owned()
            }
            _ => "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned(),
        };
        let partition = (!spec.partition_by.is_empty())
            .then(|| format!("PARTITION BY {}", self.list(&spec.partition_by)));
        let order = (!spec.order_by.is_empty())
            .then(|| format!("ORDER BY {}", spec.order_by.iter().map(sort_key).join(", ")));
        [partition, order, Some(frame)].into_iter().flatten().join(" ")
    }
}

fn operation(left: &str, op: &BinaryOperator, right: &str) -> String {
    match op {
        BinaryOperator::StringConcat => format!("concat({left}, {right})"),
        BinaryOperator::NotEq => format!("(NOT ({left} = {right}))"),
        BinaryOperator::MyIntegerDivide => format!("({left} div {right})"),
        _ => format!("({left} {op} {right})"),
    }
}

fn not(negated: bool, text: String) -> String {
    if negated { format!("(NOT {text})") } else { text }
}

fn constant(value: &Value) -> String {
    match value {
        Value::SingleQuotedString(text) => text.clone(),
        Value::Number(digits, _) => {
            literal::number_value(digits).as_ref().and_then(value_text).unwrap_or_default()
        }
        Value::HexStringLiteral(digits) => format!("X'{}'", digits.to_uppercase()),
        other => other.to_string(),
    }
}

/// A value as Spark prints it; `None` for NULL.
pub(crate) fn value_text(value: &ScalarValue) -> Option<String> {
    let array = value.to_array().ok().filter(|_| !value.is_null())?;
    Some(Formatter::try_new(&array, Style::Wire).ok()?.string(0))
}

//! `reflect`, for the Java methods that scripts commonly reach through it. Each is planned as the
//! built-in function that does the same.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, lit};
use itertools::Itertools;

use super::prelude::*;
use crate::cast::cast_expr;
use crate::coercion;

const DIGESTS: &str = "org.apache.commons.codec.digest.DigestUtils";

/// The class, the method, its number of arguments, and the function.
const METHODS: [(&str, &str, usize, &str); 15] = [
    ("java.net.URLDecoder", "decode", 1, "url_decode"),
    ("java.net.URLEncoder", "encode", 1, "url_encode"),
    ("java.util.UUID", "randomUUID", 0, "uuid"),
    ("java.lang.String", "valueOf", 1, "string"),
    ("java.lang.Math", "abs", 1, "abs"),
    ("java.lang.Math", "max", 2, "greatest"),
    ("java.lang.Math", "min", 2, "least"),
    ("java.lang.Math", "exp", 1, "exp"),
    ("java.lang.Math", "pow", 2, "pow"),
    ("java.lang.Math", "sqrt", 1, "sqrt"),
    ("java.lang.Math", "random", 0, "rand"),
    (DIGESTS, "md5Hex", 1, "md5"),
    (DIGESTS, "sha1Hex", 1, "sha1"),
    (DIGESTS, "sha256Hex", 1, "sha2"),
    (DIGESTS, "shaHex", 1, "sha1"),
];

pub fn function() -> Function {
    Function::new(
        "reflect",
        "The result, as a string, of a common Java method such as java.net.URLDecoder's decode.",
    )
    .alias("java_method")
    .becomes(&[Text, Text], plan)
    .repeating(Any)
}

fn text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Cast(cast) => text(&cast.expr),
        _ => expr.as_literal()?.try_as_str()?,
    }
}

fn plan(mut names: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    let mut args = names.split_off(2);
    let Some((class, method)) = names.iter().filter_map(text).collect_tuple() else {
        return plan_err!("reflect takes the class and the method as string literals");
    };
    let is_utf8 =
        |charset: &Expr| text(charset).is_some_and(|name| name.replace('-', "").eq_ignore_ascii_case("utf8"));
    if class.starts_with("java.net.") && args.get(1).is_some_and(is_utf8) {
        args.remove(1);
    }
    let Some((.., function)) =
        METHODS.iter().find(|known| (known.0, known.1, known.2) == (class, method, args.len()))
    else {
        return plan_err!(
            "reflect cannot call {class}.{method} with these arguments; use a built-in function"
        );
    };
    args.extend((*function == "sha2").then(|| lit(256)));
    cast_expr(coercion::call(function, args, schema)?, &Utf8View, schema)
}

//! XPath 1.0 on XML text. As in Hive, names are matched without their namespaces.

use arrow::array::{ListBuilder, StringViewBuilder};
use datafusion::common::exec_datafusion_err;
use sxd_document::dom::{Document, Element};
use sxd_xpath::nodeset::Node;
use sxd_xpath::{Context, Factory, Value, XPath};

use super::prelude::*;
use crate::types::list_of;
use crate::udf::{Cache, Compiled};

/// The library recurses over documents and paths, so both are bounded.
const MAX_DEPTH: usize = 200;
const MAX_PATH_BYTES: usize = 1000;
const MAX_BRACKETS: usize = 40;

pub fn functions() -> Vec<Function> {
    let declare = |name, description, returns: DataType, kernel| {
        Function::new(name, description).takes(&[Text, Text], returns, kernel)
    };
    vec![
        declare(
            "xpath",
            "The text and attribute nodes that a path selects from XML.",
            list_of(Utf8View),
            nodes,
        ),
        declare("xpath_string", "The text of the first node that a path selects.", Utf8View, |call| {
            let mut evaluate = evaluator(call, |value| Some(value.into_string()))?;
            call.text(&mut |row, out| evaluate(row).map(|text| *out = text))
        }),
        declare("xpath_boolean", "Whether a path is true or selects a node.", Boolean, |call| {
            call.boolean(evaluator(call, |value| Some(value.boolean()))?)
        }),
        declare("xpath_double", "A path's value as a double; NaN if it is no number.", Float64, number)
            .alias("xpath_number"),
        declare(
            "xpath_float",
            "A path's value as a float; NaN if it is no number.",
            DataType::Float32,
            number,
        ),
        declare("xpath_long", "A path's value as a BIGINT; 0 if it is no number.", Int64, number),
        declare("xpath_int", "A path's value as an INT; 0 if it is no number.", Int32, number),
        declare(
            "xpath_short",
            "A path's value as a SMALLINT; 0 if it is no number.",
            DataType::Int16,
            number,
        ),
    ]
}

/// The empty path, which gives NULL, is `None`.
fn compile(path: &str) -> Result<Option<XPath>> {
    if path.len() > MAX_PATH_BYTES || path.matches(['(', '[']).count() > MAX_BRACKETS {
        return exec_err!("a path has at most {MAX_PATH_BYTES} bytes and {MAX_BRACKETS} brackets");
    }
    let mut quote = None;
    let unquoted = path.chars().filter(|character| {
        if quote.take_if(|quote| quote == character).is_none()
            && quote.is_none()
            && "'\"".contains(*character)
        {
            quote = Some(*character);
        }
        quote.is_none()
    });
    if unquoted.collect::<String>().replace("::", "").contains(':') {
        return exec_err!("leave the namespace prefixes out of '{path}'; names match without them");
    }
    Factory::new().build(path).map_err(|_| exec_datafusion_err!("'{path}' is not a path"))
}

/// Strips the namespaces, and tells whether the document is shallow enough.
fn prepare(document: Document) -> bool {
    let roots = document.root().children().into_iter().filter_map(|child| child.element());
    let mut pending: Vec<(Element, usize)> = roots.map(|root| (root, 1)).collect();
    while let Some((element, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            return false;
        }
        element.set_name(element.name().local_part());
        // The parser starts a new text node at each entity.
        let mut open_text: Option<sxd_document::dom::Text> = None;
        for child in element.children() {
            match (open_text, child.text()) {
                (Some(first), Some(next)) => {
                    first.set_text(&[first.text(), next.text()].concat());
                    next.remove_from_parent();
                }
                (_, text) => open_text = text,
            }
            pending.extend(child.element().map(|child| (child, depth + 1)));
        }
    }
    true
}

thread_local!(static PATHS: Cache<Option<XPath>> = Cache::default());

/// Evaluates each row's path on its document, and has `read` take the result out of it.
fn evaluator<T>(call: &Call, read: impl Fn(Value) -> Option<T>) -> Result<impl FnMut(usize) -> Option<T>> {
    let (texts, mut paths) = (call.texts(0)?, Compiled::new(call, call.texts(1)?, &PATHS, compile));
    Ok(move |row| {
        let (text, path) = (texts.get(row).filter(|text| !text.is_empty())?, paths.get(row)?.as_ref()?);
        let package = match sxd_document::parser::parse(text) {
            Ok(package) if prepare(package.as_document()) => package,
            Ok(_) => return call.fail(format_args!("the XML is more than {MAX_DEPTH} elements deep")),
            Err(error) => {
                return call.fail(format_args!("the XML is malformed at byte {}", error.location() + 1));
            }
        };
        match path.evaluate(&Context::new(), package.as_document().root()) {
            Ok(value) => read(value),
            Err(error) => call.fail(format_args!("the path cannot be evaluated: {error}")),
        }
    })
}

fn nodes(call: &Call) -> Result<ArrayRef> {
    let mut evaluate = evaluator(call, |value| {
        let Value::Nodeset(nodes) = value else {
            return call.fail("the path must select nodes; try xpath_string");
        };
        let text =
            |node: Node| (!matches!(node, Node::Element(_) | Node::Root(_))).then(|| node.string_value());
        Some(nodes.document_order().into_iter().map(text).collect::<Vec<_>>())
    })?;
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    (0..call.rows()).for_each(|row| lists.append_option(evaluate(row)));
    Ok(Arc::new(lists.finish()))
}

fn number(call: &Call) -> Result<ArrayRef> {
    let is_integer = call.return_type().is_integer();
    let number = |value: Value| {
        Some(value.number()).map(|number| if is_integer && number.is_nan() { 0.0 } else { number })
    };
    call.cast(&call.primitive::<Float64Type>(evaluator(call, number)?)?, call.return_type())
}

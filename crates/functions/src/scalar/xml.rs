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
    if unquoted(path).map(|(_, character)| character).collect::<String>().replace("::", "").contains(':') {
        return exec_err!("leave the namespace prefixes out of '{path}'; names match without them");
    }
    Factory::new().build(path).map_err(|_| exec_datafusion_err!("'{path}' is not a path"))
}

/// The first tag that is too deep. This runs ahead of the parser, whose time grows with the square of the depth.
fn first_too_deep(mut rest: &str) -> Option<&str> {
    let mut depth = 0usize;
    while depth <= MAX_DEPTH {
        rest = rest.split_once('<')?.1;
        let skipped = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>"), ("!", ">"), ("/", ">")];
        if let Some((start, end)) = skipped.iter().find(|(start, _)| rest.starts_with(start)) {
            depth = depth.saturating_sub((*start == "/").into());
            rest = rest[start.len()..].split_once(end)?.1;
        } else {
            let (end, _) = unquoted(rest).find(|(_, character)| *character == '>')?;
            depth += usize::from(!rest[..end].ends_with('/'));
        }
    }
    Some(rest)
}

/// The characters outside quotes, with their offsets.
fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut quote = None;
    text.char_indices().filter(move |&(_, character)| {
        match quote {
            Some(open) if open == character => quote = None,
            None if matches!(character, '\'' | '"') => quote = Some(character),
            _ => {}
        }
        quote.is_none()
    })
}

/// Strips the namespaces.
fn prepare(document: Document) {
    let roots = document.root().children().into_iter().filter_map(|child| child.element());
    let mut pending: Vec<Element> = roots.collect();
    while let Some(element) = pending.pop() {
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
            pending.extend(child.element());
        }
    }
}

thread_local!(static PATHS: Cache<Option<XPath>> = Cache::default());

/// Evaluates each row's path on its document, and has `read` take the result out of it.
fn evaluator<T>(call: &Call, read: impl Fn(Value) -> Option<T>) -> Result<impl FnMut(usize) -> Option<T>> {
    let (texts, mut paths) = (call.texts(0)?, Compiled::new(call, call.texts(1)?, &PATHS, compile));
    Ok(move |row| {
        let (text, path) = (texts.get(row).filter(|text| !text.is_empty())?, paths.get(row)?.as_ref()?);
        if first_too_deep(text).is_some() {
            return call.fail(format_args!("the XML is more than {MAX_DEPTH} elements deep"));
        }
        let package = match sxd_document::parser::parse(text) {
            Ok(package) => package,
            Err(error) => {
                return call.fail(format_args!("the XML is malformed at byte {}", error.location() + 1));
            }
        };
        prepare(package.as_document());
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

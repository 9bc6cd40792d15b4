//! `from_json`. A batch is indexed once and then read a column at a time.
//!
//! A member that does not fit its field is NULL, and so is an array or map with an element that does not.

use arrow::array::{BinaryArray, BooleanArray, BooleanBufferBuilder, StringViewArray, StringViewBuilder};
use arrow::buffer::NullBuffer;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::common::HashMap;

use super::document::{Kind, Tape, Value};
use super::print::push_plain;
use crate::scalar::collection::{Lengths, Shape, list_array, map_array, struct_array};
use crate::scalar::prelude::*;
use crate::scalar::serial::Options;
use crate::types::{TIMESTAMP, map_parts, sql_name};

/// The document in each row of the first argument.
pub fn documents<'a>(call: &'a Call, tape: &'a mut Tape) -> Result<Vec<Option<Value<'a>>>> {
    let texts = call.texts(0)?;
    let roots: Vec<_> = (0..call.rows())
        .map(|row| texts.get(row).and_then(|text| Some((text, tape.append(text)?))))
        .collect();
    Ok(roots.into_iter().map(|root| root.and_then(|(text, root)| tape.root(text, root))).collect())
}

pub fn from_json(call: &Call) -> Result<ArrayRef> {
    let (texts, options, mut tape) = (call.texts(0)?, Options::try_new(call, &["mode"])?, Tape::default());
    tape.allows_non_finite = true;
    let documents = documents(call, &mut tape)?;
    let mut decoder = Decoder { call, options: &options, misfits: false };
    let given = NullBuffer::from_iter(
        (0..call.rows()).map(|row| texts.get(row).is_some_and(|text| !text.trim().is_empty())),
    );
    let result = match call.return_type() {
        // A malformed document gives a struct of NULLs.
        data_type @ DataType::Struct(_) => decoder.records(&documents, data_type, &given)?,
        // One object counts as an array of one.
        DataType::List(element) if matches!(element.data_type(), DataType::Struct(_)) => {
            decoder.lists(&documents, element.data_type(), true)?
        }
        data_type @ (DataType::List(_) | DataType::Map(..)) => decoder.column(&documents, data_type)?,
        other => return exec_err!("the type must be a struct, array or map, not {}", sql_name(other)),
    };
    let wrong_root = |document: Value| result.as_struct_opt().is_some() && document.kind() != Kind::Object;
    let malformed =
        given.valid_indices().any(|row| result.is_null(row) || documents[row].is_none_or(wrong_root));
    options.check_fit(!malformed && !decoder.misfits).map(|()| result)
}

struct Decoder<'a> {
    call: &'a Call,
    options: &'a Options<'a>,
    /// Whether any value did not fit its type.
    misfits: bool,
}

type Values<'a, 'b> = &'b [Option<Value<'a>>];

fn is_present(value: &Option<Value>) -> bool {
    value.is_some_and(|value| value.kind() != Kind::Null)
}

impl Decoder<'_> {
    fn column(&mut self, values: Values, data_type: &DataType) -> Result<ArrayRef> {
        let of_kind = |kind| values.iter().map(move |value| value.filter(|value| value.kind() == kind));
        let column: ArrayRef = match data_type {
            DataType::Struct(_) => self.records(
                values,
                data_type,
                &of_kind(Kind::Object).map(|object| object.is_some()).collect(),
            )?,
            DataType::List(element) => self.lists(values, element.data_type(), false)?,
            DataType::Map(..) => self.maps(values, data_type)?,
            Boolean => Arc::new(
                of_kind(Kind::Boolean).map(|value| Some(value?.raw() == "true")).collect::<BooleanArray>(),
            ),
            Binary => {
                let bytes = values.iter().map(|value| STANDARD.decode(&*value.as_ref()?.string()?).ok());
                Arc::new(bytes.collect::<BinaryArray>())
            }
            _ => self.scalars(values, data_type)?,
        };
        self.misfits |= column.len() - column.logical_null_count()
            < values.iter().filter(|value| is_present(value)).count();
        Ok(column)
    }

    /// Collects the text of the values of a fitting kind, and casts it.
    fn scalars(&self, values: Values, data_type: &DataType) -> Result<ArrayRef> {
        let (mut texts, mut buffer) = (StringViewBuilder::with_capacity(values.len()), Vec::new());
        for value in values {
            let Some(value) = value.filter(|value| value.kind() != Kind::Null) else {
                texts.append_null();
                continue;
            };
            match (data_type, value.kind(), value.string()) {
                (Utf8View | Date32 | &TIMESTAMP, _, Some(text)) => texts.append_value(text),
                (Utf8View, ..) => {
                    buffer.clear();
                    push_plain(&mut buffer, value);
                    texts.append_value(String::from_utf8_lossy(&buffer));
                }
                (&TIMESTAMP, Kind::Integer, _) => {
                    buffer.clear();
                    let instant =
                        value.raw().parse::<i64>().ok().and_then(|seconds| seconds.checked_mul(1_000_000));
                    instant.inspect(|instant| {
                        crate::text::push_timestamp(&mut buffer, self.options.zone.to_local(*instant))
                    });
                    texts.append_value(String::from_utf8_lossy(&buffer));
                }
                (DataType::Decimal128(..), _, Some(text)) => texts.append_value(text.replace(',', "")),
                (_, _, Some(text))
                    if data_type.is_floating() && text.parse().is_ok_and(|x: f64| !x.is_finite()) =>
                {
                    texts.append_value(text);
                }
                (_, Kind::Integer, _) if data_type.is_numeric() => texts.append_value(value.raw()),
                (_, Kind::Float, _) if data_type.is_numeric() && !data_type.is_integer() => {
                    texts.append_value(value.raw())
                }
                _ => texts.append_null(),
            }
        }
        self.options.read(self.call, texts.finish(), data_type)
    }

    fn records(&mut self, values: Values, data_type: &DataType, present: &NullBuffer) -> Result<ArrayRef> {
        let mut columns = Vec::new();
        if let DataType::Struct(fields) = data_type {
            for field in fields {
                let members: Vec<_> =
                    values.iter().map(|value| value.as_ref()?.member(field.name())).collect();
                columns.push(self.column(&members, field.data_type())?);
            }
        }
        struct_array(data_type, columns, values.len(), Some(present))
    }

    fn lists(&mut self, values: Values, element: &DataType, wraps_objects: bool) -> Result<ArrayRef> {
        let (mut lengths, mut elements) = (Lengths::new(values.len()), Vec::new());
        for value in values {
            let kind = value.map(Value::kind);
            let wrapped = wraps_objects && kind == Some(Kind::Object);
            elements.extend(
                value.iter().flat_map(|value| value.elements()).chain(value.filter(|_| wrapped)).map(Some),
            );
            lengths.end_row(elements.len(), wrapped || kind == Some(Kind::Array))?;
        }
        let (shape, column) = self.elements(lengths, &elements, element)?;
        list_array(shape, column)
    }

    fn maps(&mut self, values: Values, data_type: &DataType) -> Result<ArrayRef> {
        let Some((Utf8View, value_type)) = map_parts(data_type) else {
            return exec_err!("a map's keys must be STRING");
        };
        let (mut lengths, mut keys, mut members) = (Lengths::new(values.len()), Vec::new(), Vec::new());
        let mut places = HashMap::new();
        for value in values {
            places.clear();
            for (key, member) in value.iter().flat_map(|value| value.members()) {
                let place = *places.entry(key.clone()).or_insert(keys.len());
                if place == keys.len() {
                    keys.push(key);
                    members.push(None);
                }
                members[place] = Some(member);
            }
            lengths.end_row(keys.len(), value.is_some_and(|value| value.kind() == Kind::Object))?;
        }
        let (shape, column) = self.elements(lengths, &members, value_type)?;
        map_array(shape, Arc::new(StringViewArray::from_iter_values(keys)), column)
    }

    /// Reads the elements of collections, and makes NULL each collection with one that does not fit.
    fn elements(
        &mut self,
        lengths: Lengths,
        values: Values,
        data_type: &DataType,
    ) -> Result<(Shape, ArrayRef)> {
        let ((offsets, nulls), column) = (lengths.finish(), self.column(values, data_type)?);
        let mut fits = BooleanBufferBuilder::new(offsets.len());
        for ends in offsets.windows(2) {
            fits.append(
                (ends[0] as usize..ends[1] as usize)
                    .all(|at| column.is_valid(at) || !is_present(&values[at])),
            );
        }
        Ok(((offsets, NullBuffer::union(nulls.as_ref(), Some(&fits.finish().into()))), column))
    }
}

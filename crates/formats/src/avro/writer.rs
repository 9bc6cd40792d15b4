//! Avro files, in the table's own schema or in one made from its columns.

use std::collections::HashMap;

use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::arrow::datatypes::Schema;
use skep_functions::{Zone, types};
use skep_sql::StructField;

use super::WRITER_ZONE;
use super::container::{BlockCodec, Header, SCHEMA_KEY};
use super::encode::{Clock, pusher};
use super::schema::{self, Field};
use crate::conform::{Calendar, check_readable, conform, find_name, zone_id};
use crate::error::{Fault, FileResult, FormatError};
use crate::format::AvroFormat;
use crate::write::Encoder;

const BLOCK_BYTES: usize = 128 << 10;

pub(crate) struct AvroEncoder {
    header: Header,
    /// The schema's fields, each with the position of its column.
    fields: Vec<(Field, Option<usize>)>,
    clock: Clock,
    block: Vec<u8>,
    block_rows: usize,
    output: Vec<u8>,
}

impl AvroEncoder {
    pub fn new(format: &AvroFormat, columns: &Schema, codec: Option<&str>, zone: Zone) -> FileResult<Self> {
        let codec = codec.unwrap_or("snappy");
        let unknown =
            || FormatError::Compression { format: "Avro", codec: codec.to_owned(), known: BlockCodec::NAMES };
        let codec = BlockCodec::named(codec).ok_or_else(unknown)?;

        // Hive's SerDe takes any timestamp for milliseconds, and until version 4 any date for hybrid.
        let (timestamp_type, calendar) = if format.spark {
            ("timestamp-micros", Calendar::Proleptic)
        } else {
            ("timestamp-millis", Calendar::Hybrid)
        };
        let json = format.schema.clone().unwrap_or_else(|| {
            let members = columns.fields().iter();
            let members = members
                .map(|field| StructField { name: field.name().clone(), data_type: types::from_field(field) });
            schema::derive(&members.collect::<Vec<_>>(), timestamp_type).to_string()
        });
        let fields =
            match_columns(schema::parse(json.as_bytes()).map_err(FormatError::AvroSchema)?, columns)?;

        let notes = [
            (SCHEMA_KEY, json),
            (WRITER_ZONE, zone_id(zone)),
            ("writer.proleptic", format.spark.to_string()),
        ];
        let header = Header::new(codec, HashMap::from(notes.map(|(key, value)| (key.to_owned(), value))));
        let mut output = Vec::new();
        header.write(&mut output);
        Ok(Self { header, fields, clock: Clock { zone, calendar }, block: Vec::new(), block_rows: 0, output })
    }
}

fn match_columns(fields: Vec<Field>, columns: &Schema) -> FileResult<Vec<(Field, Option<usize>)>> {
    let mut positions = vec![None; fields.len()];
    for (position, column) in columns.fields().iter().enumerate() {
        let absent = || FormatError::AvroSchema(format!("it has no field for the column {}", column.name()));
        let found =
            find_name(fields.iter().map(|field| field.name.as_str()), column.name())?.ok_or_else(absent)?;
        check_readable(column.name(), column.data_type(), &fields[found].node.hive_type())?;
        positions[found] = Some(position);
    }
    Ok(fields.into_iter().zip(positions).collect())
}

impl Encoder for AvroEncoder {
    fn extension(&self) -> String {
        ".avro".to_owned()
    }

    fn write(&mut self, batch: &RecordBatch) -> FileResult<()> {
        let pushers = self.fields.iter().map(|(field, position)| {
            let hive = field.node.hive_type();
            let values = match position {
                Some(position) => conform(batch.column(*position), &hive, Calendar::Proleptic)?,
                None => new_null_array(&types::to_arrow(&hive), batch.num_rows()),
            };
            pusher(&field.node, &values, self.clock)
        });
        let pushers = pushers.collect::<FileResult<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            for (push, (field, _)) in pushers.iter().zip(&self.fields) {
                push(row, &mut self.block)
                    .map_err(|problem| Fault::content(format!("a value of {} {problem}", field.name)))?;
            }
            self.block_rows += 1;
            if self.block.len() >= BLOCK_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> FileResult<()> {
        if self.block_rows > 0 {
            self.header.write_block(std::mem::take(&mut self.block_rows), &self.block, &mut self.output)?;
            self.block.clear();
        }
        Ok(())
    }

    fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    fn finish(mut self: Box<Self>) -> FileResult<Vec<u8>> {
        self.flush()?;
        Ok(self.output)
    }
}

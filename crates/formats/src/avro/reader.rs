//! The wanted columns of a piece of an Avro file.

use datafusion::arrow::array::{RecordBatch, new_null_array};
use futures::{StreamExt, stream};
use skep_functions::{Zone, types};
use skep_sql::HiveType;

use super::container::{Blocks, Header, SCHEMA_KEY};
use super::decode::{Column, skip};
use super::encode::push_default;
use super::schema::{self, Field, Node};
use super::{WRITER_ZONE, hive_columns, table_fields};
use crate::conform::{Calendar, check_readable, conform, find_name, writer_zone};
use crate::error::{Fault, FileResult};
use crate::format::AvroFormat;
use crate::scan::{Batches, FilePart, Wanted};

const BATCH_BYTES: usize = 16 << 20;

/// The columns of a file, for a table that is to be made from it.
pub(crate) async fn columns(part: &FilePart) -> FileResult<Vec<(String, HiveType)>> {
    Ok(hive_columns(&file_fields(&Blocks::open(part).await?.header)?))
}

fn file_fields(header: &Header) -> FileResult<Vec<Field>> {
    let json = header.notes.get(SCHEMA_KEY).ok_or_else(|| Fault::content("it has no schema"))?;
    schema::parse(json.as_bytes())
        .map_err(|reason| Fault::content(format!("its schema is not valid: {reason}")))
}

pub(crate) async fn read(format: &AvroFormat, part: &FilePart, wanted: Wanted) -> FileResult<Batches> {
    let reader = Reader::new(format, Blocks::open(part).await?, wanted)?;
    let batches = stream::try_unfold(reader, |mut reader| async move {
        Ok(reader.next_batch().await?.map(|batch| (batch, reader)))
    });
    Ok(batches.boxed())
}

/// Where one of the wanted columns comes from.
enum Origin {
    /// A position among the file's fields.
    Field(usize),
    /// The table's schema has a default for it, which is here encoded.
    Default(Node, Vec<u8>),
    Missing,
}

struct Reader {
    blocks: Blocks,
    /// The file's fields, each with its values if it is wanted.
    fields: Vec<(Node, Option<Column>)>,
    origins: Vec<(Origin, HiveType)>,
    wanted: Wanted,
    zone: Zone,
    calendar: Calendar,
    block: Vec<u8>,
}

impl Reader {
    fn new(format: &AvroFormat, blocks: Blocks, wanted: Wanted) -> FileResult<Self> {
        let (stored, declared) = (file_fields(&blocks.header)?, table_fields(format)?.unwrap_or_default());
        let mut fields: Vec<_> = stored.iter().map(|field| (field.node.clone(), None)).collect();
        let mut origins = Vec::new();
        for (column, hive) in wanted.schema.fields().iter().zip(wanted.types()) {
            let origin = origin(column.name(), &stored, &declared)?;
            if let Origin::Field(position) = origin {
                let node = &stored[position].node;
                check_readable(column.name(), &types::to_arrow(&node.hive_type()), &hive)?;
                fields[position].1 = Some(Column::new(node));
            }
            origins.push((origin, hive));
        }
        let note = |key: &str| blocks.header.notes.get(key).map(String::as_str);
        let zone = note(WRITER_ZONE).map_or(Ok(wanted.zone), writer_zone)?;
        let calendar =
            Calendar::of_file(note, if format.spark { Calendar::Proleptic } else { Calendar::Hybrid });
        Ok(Self { blocks, fields, origins, wanted, zone, calendar, block: Vec::new() })
    }

    /// Whole blocks, which writers keep small, until there are enough rows.
    async fn next_batch(&mut self) -> FileResult<Option<RecordBatch>> {
        let (mut rows, mut bytes) = (0, 0);
        while rows < self.wanted.batch_rows && bytes < BATCH_BYTES {
            let Some(count) = self.blocks.next(&mut self.block).await? else { break };
            self.decode_block(count)?;
            (rows, bytes) = (rows + count, bytes + self.block.len());
        }
        (rows > 0).then(|| self.finish(rows)).transpose()
    }

    fn decode_block(&mut self, rows: usize) -> FileResult<()> {
        if self.fields.iter().all(|(_, column)| column.is_none()) {
            return Ok(());
        }
        let mut data = &self.block[..];
        for _ in 0..rows {
            for (node, column) in &mut self.fields {
                match column {
                    Some(column) => column.read(&mut data)?,
                    None => skip(node, &mut data)?,
                }
            }
        }
        if data.is_empty() { Ok(()) } else { Err(Fault::content("a block is longer than its rows")) }
    }

    fn finish(&mut self, rows: usize) -> FileResult<RecordBatch> {
        let finished = self
            .fields
            .iter_mut()
            .map(|(_, column)| column.as_mut().map(|column| column.finish(self.zone)).transpose());
        let finished = finished.collect::<FileResult<Vec<_>>>()?;
        let columns = self.origins.iter().map(|(origin, hive)| {
            let values = match origin {
                Origin::Field(position) => finished[*position].clone(),
                Origin::Default(node, encoded) => {
                    let mut column = Column::new(node);
                    (0..rows).try_for_each(|_| column.read(&mut &encoded[..]))?;
                    Some(column.finish(self.zone)?)
                }
                Origin::Missing => None,
            };
            values.map_or_else(
                || Ok(new_null_array(&types::to_arrow(hive), rows)),
                |values| conform(&values, hive, self.calendar),
            )
        });
        self.wanted.batch(columns.collect::<FileResult<_>>()?, rows)
    }
}

fn origin(name: &str, stored: &[Field], declared: &[Field]) -> FileResult<Origin> {
    let find = |fields: &[Field], name: &str| find_name(fields.iter().map(|field| field.name.as_str()), name);
    let declaration = find(declared, name)?.map(|position| &declared[position]);
    for name in
        [name].into_iter().chain(declaration.iter().flat_map(|field| &field.aliases).map(String::as_str))
    {
        if let Some(position) = find(stored, name)? {
            return Ok(Origin::Field(position));
        }
    }
    let Some(Field { node, default: Some(default), .. }) = declaration else { return Ok(Origin::Missing) };
    let mut encoded = Vec::new();
    push_default(&mut encoded, node, default).ok_or_else(|| {
        Fault::content(format!("it lacks {name}, whose default {default} does not fit its type"))
    })?;
    Ok(Origin::Default(node.clone(), encoded))
}

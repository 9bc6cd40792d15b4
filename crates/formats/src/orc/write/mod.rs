//! Writes version 0.12 of the format, with a row index and statistics at every level.

mod column;
mod statistics;
mod streams;
mod timestamps;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StructArray};
use datafusion::arrow::compute::BatchCoalescer;
use datafusion::arrow::datatypes::Schema;
use prost::Message;
use skep_functions::types;
use skep_sql::{HiveType, StructField};

use self::column::ColumnWriter;
use self::statistics::Summary;
use self::timestamps::StripeZone;
use super::compression::{Codec, Compression};
use super::proto::{
    Footer, Metadata, PostScript, Stream, StreamKind, StripeFooter, StripeInformation, StripeStatistics,
};
use super::schema::{Node, push_types};
use super::{MAGIC, PROLEPTIC_CALENDAR};
use crate::error::FileResult;
use crate::format::OrcFormat;
use crate::write::Encoder;

const GROUP_ROWS: usize = 10_000;
/// Not one of the registered writers, whose known faults readers would work around.
const WRITER_ID: u32 = 1000;
/// The version with which every writer but Java's starts.
const WRITER_VERSION: u32 = 6;

pub(crate) struct OrcEncoder {
    root: Node,
    compression: Compression,
    stripe_bytes: usize,
    groups: BatchCoalescer,
    stripe: ColumnWriter,
    stripe_rows: u64,
    zone: StripeZone,
    footer: Footer,
    metadata: Metadata,
    /// Each node's statistics over the stripes so far.
    totals: Vec<(Summary, HiveType)>,
    output: Vec<u8>,
    /// The length of the file before `output`.
    taken: u64,
}

impl OrcEncoder {
    pub fn new(format: OrcFormat, columns: &Schema, codec: Option<&str>) -> FileResult<Self> {
        let compression = Compression::named(codec.unwrap_or("snappy"))?;
        let members = columns
            .fields()
            .iter()
            .map(|field| StructField { name: field.name().clone(), data_type: types::from_field(field) });
        let mut footer = Footer {
            header_length: MAGIC.len() as u64,
            row_index_stride: GROUP_ROWS as u32,
            writer: WRITER_ID,
            calendar: PROLEPTIC_CALENDAR,
            software_version: concat!("skep ", env!("CARGO_PKG_VERSION")).to_owned(),
            ..Default::default()
        };
        push_types(&HiveType::Struct(members.collect()), &mut footer.types);
        let root = Node::from_types(&footer.types)?;
        Ok(Self {
            stripe: ColumnWriter::new(&root, compression, StripeZone::default()),
            root,
            compression,
            stripe_bytes: format.stripe_bytes,
            groups: BatchCoalescer::new(Arc::new(columns.clone()), GROUP_ROWS),
            stripe_rows: 0,
            zone: StripeZone::default(),
            footer,
            metadata: Metadata::default(),
            totals: Vec::new(),
            output: MAGIC.into(),
            taken: 0,
        })
    }

    fn position(&self) -> u64 {
        self.taken + self.output.len() as u64
    }

    fn write_groups(&mut self) -> FileResult<()> {
        while let Some(group) = self.groups.next_completed_batch() {
            let rows: ArrayRef = Arc::new(StructArray::from(group));
            let zone = self.zone.or_another_for(&rows)?;
            if zone != self.zone {
                self.finish_stripe()?;
                (self.stripe, self.zone) = (ColumnWriter::new(&self.root, self.compression, zone), zone);
            }
            self.stripe_rows += rows.len() as u64;
            self.stripe.write_group(&rows)?;
            if self.stripe.size() >= self.stripe_bytes {
                self.finish_stripe()?;
            }
        }
        Ok(())
    }

    fn finish_stripe(&mut self) -> FileResult<()> {
        if self.stripe_rows == 0 {
            return Ok(());
        }
        let mut columns = Vec::new();
        std::mem::replace(&mut self.stripe, ColumnWriter::new(&self.root, self.compression, self.zone))
            .finish(&mut columns)?;
        let mut footer = StripeFooter { writer_timezone: Some(self.zone.name()), ..Default::default() };
        let stream = |id: usize, kind: StreamKind, length| Stream {
            kind: Some(kind as i32),
            column: Some(id as u32),
            length: Some(length),
        };

        let offset = self.position();
        for (id, column) in columns.iter().enumerate() {
            footer.streams.push(stream(
                id,
                StreamKind::RowIndex,
                self.compression.write_message(&column.index, &mut self.output)?,
            ));
        }
        let data_start = self.position();
        let mut statistics = StripeStatistics::default();
        for (id, column) in columns.into_iter().enumerate() {
            for (kind, bytes) in column.streams {
                footer.streams.push(stream(id, kind, bytes.len() as u64));
                self.output.extend(bytes);
            }
            footer.columns.push(column.encoding);
            statistics.columns.push(column.summary.to_proto(&column.hive));
            match self.totals.get_mut(id) {
                Some((total, _)) => total.merge(&column.summary),
                None => self.totals.push((column.summary, column.hive)),
            }
        }
        let data_length = self.position() - data_start;
        self.footer.stripes.push(StripeInformation {
            offset,
            index_length: Some(data_start - offset),
            data_length: Some(data_length),
            footer_length: self.compression.write_message(&footer, &mut self.output)?,
            number_of_rows: std::mem::take(&mut self.stripe_rows),
        });
        self.metadata.stripes.push(statistics);
        Ok(())
    }
}

impl Encoder for OrcEncoder {
    fn extension(&self) -> String {
        match self.compression.codec {
            Codec::None => ".orc".to_owned(),
            codec => format!(".{codec:?}.orc").to_lowercase(),
        }
    }

    fn write(&mut self, batch: &RecordBatch) -> FileResult<()> {
        self.groups.push_batch(batch.clone())?;
        self.write_groups()
    }

    fn buffered_bytes(&self) -> usize {
        self.stripe.size() + self.groups.size()
    }

    fn flush(&mut self) -> FileResult<()> {
        self.groups.finish_buffered_batch()?;
        self.write_groups()?;
        self.finish_stripe()
    }

    fn take_output(&mut self) -> Vec<u8> {
        self.taken = self.position();
        std::mem::take(&mut self.output)
    }

    fn finish(mut self: Box<Self>) -> FileResult<Vec<u8>> {
        self.flush()?;
        self.footer.content_length = self.position();
        self.footer.number_of_rows =
            Some(self.footer.stripes.iter().map(|stripe| stripe.number_of_rows).sum());
        self.footer.statistics = self.totals.iter().map(|(summary, hive)| summary.to_proto(hive)).collect();
        let metadata_length = self.compression.write_message(&self.metadata, &mut self.output)?;
        let script = PostScript {
            footer_length: self.compression.write_message(&self.footer, &mut self.output)?,
            compression: Some(self.compression.codec as u32),
            compression_block_size: Some(self.compression.chunk_bytes as u64),
            version: vec![0, 12],
            metadata_length,
            writer_version: WRITER_VERSION,
            magic: MAGIC.to_owned(),
        };
        self.output.extend(script.encode_to_vec());
        self.output.push(script.encoded_len() as u8);
        Ok(self.output)
    }
}

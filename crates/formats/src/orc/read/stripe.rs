//! Fetches the parts of one stripe that the wanted columns need.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use skep_functions::Zone;

use super::streams::ByteStream;
use crate::conform::writer_zone;
use crate::error::{Fault, FileResult};
use crate::orc::compression::Compression;
use crate::orc::proto::{ColumnEncoding, RowIndex, StreamKind, StripeFooter, StripeInformation};
use crate::scan::FilePart;

type StreamId = (usize, StreamKind);

pub(super) struct Stripe {
    compression: Compression,
    footer: StripeFooter,
    locations: Vec<(StreamId, Range<u64>)>,
    streams: HashMap<StreamId, Bytes>,
    pub indexes: HashMap<usize, RowIndex>,
}

impl Stripe {
    /// Reads the stripe's footer, and locates the streams of the nodes in `ids`.
    pub async fn open(
        part: &FilePart,
        info: &StripeInformation,
        compression: Compression,
        ids: &[Range<usize>],
    ) -> FileResult<Self> {
        let within = |start: u64, length: u64| {
            start
                .checked_add(length)
                .filter(|end| *end <= part.file.size)
                .map(|end| start..end)
                .ok_or_else(Fault::truncated)
        };
        let data = within(info.offset, info.index_length().saturating_add(info.data_length()))?;
        let footer = part.store.get_range(&part.file.location, within(data.end, info.footer_length)?).await?;
        let footer: StripeFooter = compression.read_message(&footer)?;

        let (mut locations, mut start) = (Vec::new(), info.offset);
        for stream in &footer.streams {
            let (range, id) = (within(start, stream.length())?, stream.column() as usize);
            start = range.end;
            // Kinds that skep does not know, such as Bloom filters, are passed over.
            if let Ok(kind) = StreamKind::try_from(stream.kind.unwrap_or(0))
                && !range.is_empty()
                && ids.iter().any(|ids| ids.contains(&id))
            {
                locations.push(((id, kind), range));
            }
        }
        Ok(Self { compression, footer, locations, streams: HashMap::new(), indexes: HashMap::new() })
    }

    pub async fn fetch_indexes(&mut self, part: &FilePart) -> FileResult<()> {
        for ((id, _), bytes) in self.fetch(part, true).await? {
            self.indexes.insert(id, self.compression.read_message(&bytes)?);
        }
        Ok(())
    }

    /// Returns the number of bytes fetched.
    pub async fn fetch_data(&mut self, part: &FilePart) -> FileResult<usize> {
        self.streams = self.fetch(part, false).await?;
        Ok(self.streams.values().map(Bytes::len).sum())
    }

    async fn fetch(&self, part: &FilePart, indexes: bool) -> FileResult<HashMap<StreamId, Bytes>> {
        let wanted =
            self.locations.iter().filter(|((_, kind), _)| (*kind == StreamKind::RowIndex) == indexes);
        let (ids, ranges): (Vec<_>, Vec<_>) = wanted.cloned().unzip();
        Ok(ids.into_iter().zip(part.store.get_ranges(&part.file.location, &ranges).await?).collect())
    }

    pub fn has_stream(&self, id: usize, kind: StreamKind) -> bool {
        self.streams.contains_key(&(id, kind))
    }

    /// A stream that is absent is empty.
    pub fn stream(&self, id: usize, kind: StreamKind) -> ByteStream {
        ByteStream::new(self.streams.get(&(id, kind)).cloned().unwrap_or_default(), self.compression)
    }

    pub fn encoding(&self, id: usize) -> FileResult<&ColumnEncoding> {
        self.footer.columns.get(id).ok_or_else(|| Fault::content("a stripe lacks a column"))
    }

    pub fn positions(&self, id: usize, group: usize) -> &[u64] {
        self.indexes.get(&id).and_then(|index| index.entries.get(group)).map_or(&[], |entry| &entry.positions)
    }

    pub fn writer_zone(&self) -> FileResult<Option<Zone>> {
        self.footer.writer_timezone.as_deref().filter(|id| !id.is_empty()).map(writer_zone).transpose()
    }
}

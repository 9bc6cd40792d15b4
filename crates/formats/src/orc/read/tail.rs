//! The end of an ORC file: its schema, its list of stripes, and their statistics.

use std::sync::Arc;

use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use prost::Message;

use crate::compression::check_block_size;
use crate::conform::{Calendar, FileColumns};
use crate::error::{Fault, FileResult};
use crate::format::OrcFormat;
use crate::orc::compression::Compression;
use crate::orc::proto::{Footer, Metadata, PostScript};
use crate::orc::schema::{Node, lacks_names};
use crate::orc::{MAGIC, PROLEPTIC_CALENDAR};
use crate::scan::Footers;

/// Most tails come whole with one read of this size.
const FIRST_READ_BYTES: u64 = 64 << 10;
const JAVA_WRITER: u32 = 0;

pub(super) struct Tail {
    pub compression: Compression,
    pub footer: Footer,
    pub metadata: Metadata,
    pub root: Node,
    pub calendar: Calendar,
    /// Java's writer numbers its fixes, so that readers know which statistics to believe.
    pub java_version: Option<u32>,
}

impl Tail {
    pub async fn cached(
        store: &Arc<dyn ObjectStore>,
        file: &ObjectMeta,
        footers: &Footers,
    ) -> FileResult<Arc<Self>> {
        if let Some(tail) = footers.get(file, "orc") {
            return Ok(tail);
        }
        let tail = Arc::new(Self::read(store, file).await?);
        let statistics = (tail.metadata.stripes.len() + 1) * tail.footer.types.len();
        footers.put(file, "orc", Arc::clone(&tail), 1024 + statistics * 512);
        Ok(tail)
    }

    pub async fn read(store: &Arc<dyn ObjectStore>, file: &ObjectMeta) -> FileResult<Self> {
        let last = async |bytes: u64| {
            store.get_range(&file.location, file.size.saturating_sub(bytes)..file.size).await
        };
        let mut data = last(FIRST_READ_BYTES).await?;
        let (script, script_bytes) =
            postscript(&data).ok_or_else(|| Fault::content("it does not end like an ORC file"))?;
        let footer_end = script_bytes + 1;
        let footer_start = footer_end + check_block_size(script.footer_length as usize)?;
        let metadata_start = footer_start + check_block_size(script.metadata_length as usize)?;
        if metadata_start > data.len() {
            data = last(metadata_start as u64).await?;
        }
        let section = |from: usize, to: usize| {
            data.len()
                .checked_sub(from)
                .map(|start| &data[start..data.len() - to])
                .ok_or_else(Fault::truncated)
        };

        let compression = Compression::numbered(script.compression(), script.compression_block_size)?;
        let footer: Footer = compression.read_message(section(footer_start, footer_end)?)?;
        if footer.encryption.is_some() {
            return Err(Fault::content("it has encrypted columns, which are not supported"));
        }
        if script.version.first().is_some_and(|major| *major > 0) {
            return Err(Fault::content("it is in a later version of the format than 0.12"));
        }
        let by_java = footer.writer == JAVA_WRITER;
        let hybrid = footer.calendar != PROLEPTIC_CALENDAR && (by_java || footer.calendar != 0);
        Ok(Self {
            compression,
            metadata: compression.read_message(section(metadata_start, footer_start)?)?,
            root: Node::from_types(&footer.types)?,
            calendar: if hybrid { Calendar::Hybrid } else { Calendar::Proleptic },
            java_version: by_java.then_some(script.writer_version),
            footer,
        })
    }

    /// The node that holds the table's column `index`.
    pub fn find(&self, format: OrcFormat, index: usize, name: &str) -> FileResult<Option<&Node>> {
        let names = self.root.member_names();
        let columns = FileColumns { by_position: format.by_position || lacks_names(&names), names };
        Ok(columns.find(index, name)?.map(|position| &self.root.children[position]))
    }
}

fn postscript(data: &[u8]) -> Option<(PostScript, usize)> {
    let (length, rest) = data.split_last()?;
    let script = PostScript::decode(rest.get(rest.len().checked_sub(usize::from(*length))?..)?).ok()?;
    // The first files had the magic only at their start.
    let genuine = script.magic == MAGIC || (script.magic.is_empty() && script.version == [0, 11]);
    genuine.then_some((script, usize::from(*length)))
}

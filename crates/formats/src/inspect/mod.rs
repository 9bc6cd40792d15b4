//! A look at one file before it is trusted: its columns, and whether it suits a table.

mod infer;
mod sample;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use skep_functions::types;
use skep_sql::HiveType;

use crate::compression::Codec;
use crate::conform::{FileColumns, check_readable};
use crate::error::{Fault, FileResult, FormatError};
use crate::format::{Format, Kind};
use crate::scan::FilePart;
use crate::{avro, orc, parquet};

/// The names and types that a Parquet, ORC or Avro file gives its columns, or that Spark would infer
/// for a table `USING csv`, `json` or `text`.
pub async fn file_columns(
    store: &Arc<dyn ObjectStore>,
    file: &ObjectMeta,
    format: &Format,
) -> Result<Vec<(String, HiveType)>, FormatError> {
    match &format.kind {
        Kind::Text(text) => infer::columns(text, format.name(), &FilePart::whole(store, file)).await,
        Kind::Parquet(_) => parquet::columns(store, file).await,
        Kind::Orc(_) => orc::columns(store, file).await,
        Kind::Avro(_) => avro::columns(&FilePart::whole(store, file)).await,
    }
    .map_err(|fault| fault.reading(format.name(), &file.location))
}

/// Checks a file that LOAD DATA is about to take. One that the table could never read is refused.
/// The result says what else looks wrong, such as a delimiter that no row contains.
pub async fn check_load(
    store: &Arc<dyn ObjectStore>,
    file: &ObjectMeta,
    format: &Format,
    columns: &Schema,
) -> Result<Vec<String>, FormatError> {
    if file.size == 0 {
        return Ok(Vec::new());
    }
    let warnings = check(&FilePart::whole(store, file), format, columns).await;
    let warnings = warnings.map_err(|fault| fault.reading(format.name(), &file.location))?;
    let name = file.location.filename().unwrap_or_default();
    Ok(warnings.into_iter().map(|warning| format!("{name}: {warning}")).collect())
}

async fn check(part: &FilePart, format: &Format, columns: &Schema) -> FileResult<Vec<String>> {
    let FilePart { store, file, .. } = part;
    let head = store.get_range(&file.location, 0..file.size.min(16)).await?;
    let tail = store.get_range(&file.location, file.size.saturating_sub(8)..file.size).await?;
    let found = recognise(&head, &tail);
    let suits = match &format.kind {
        Kind::Text(text) if !text.sequence_file => found.is_none(),
        _ => found == Some(format.name()),
    };
    if !suits {
        let found = found.unwrap_or(if head.starts_with(b"PAR1") {
            "a truncated Parquet file"
        } else {
            "text or of an unknown format"
        });
        return Err(
            FormatError::WrongFormat { path: file.location.clone(), found, expected: format.name() }.into()
        );
    }
    let by_position = match &format.kind {
        Kind::Text(text) => {
            if !text.sequence_file {
                check_encoding(&head, file.location.as_ref())?;
            }
            return sample::warnings(text, part, columns).await;
        }
        Kind::Parquet(parquet) => parquet.by_position,
        Kind::Orc(orc) => orc.by_position,
        Kind::Avro(_) => false,
    };
    let stored = file_columns(store, file, format).await?;
    let names: Vec<_> = stored.iter().map(|(name, _)| name.as_str()).collect();
    let by_position = by_position || (matches!(format.kind, Kind::Orc(_)) && orc::lacks_names(&names));
    let names = FileColumns { names, by_position };
    let mut missing = Vec::new();
    for (index, column) in columns.fields().iter().enumerate() {
        match names.find(index, column.name())? {
            Some(found) => {
                check_readable(column.name(), &types::to_arrow(&stored[found].1), &types::from_field(column))?
            }
            None => missing.push(column.name().as_str()),
        }
    }
    let warning = || {
        format!(
            "it has no column {}, which will be NULL; it has {}",
            missing.join(", "),
            names.names.join(", ")
        )
    };
    Ok((!missing.is_empty()).then(warning).into_iter().collect())
}

/// The binary format that a file's first and last bytes announce. Text may well start with `ORC`.
fn recognise(head: &[u8], tail: &[u8]) -> Option<&'static str> {
    match head {
        [b'P', b'A', b'R', b'1', ..] if tail.ends_with(b"PAR1") => Some("Parquet"),
        [b'O', b'R', b'C', ..] if tail.windows(4).any(|bytes| bytes == b"\x03ORC") => Some("ORC"),
        [b'O', b'b', b'j', 1, ..] => Some("Avro"),
        [b'S', b'E', b'Q', 1..=6, ..] => Some("SequenceFile"),
        [b'R', b'C', b'F', 1, ..] => Some("RCFile"),
        [b'P', b'K', 3, 4, ..] => Some("a ZIP archive or a spreadsheet"),
        _ => None,
    }
}

/// Refuses text whose lines cannot be found, so that every row would be noise.
fn check_encoding(head: &[u8], name: &str) -> FileResult<()> {
    let packed = match head {
        [0x1f, 0x8b, 8, ..] => Codec::Gzip,
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => Codec::Bzip2,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Codec::Zstd,
        [0xff, 0xfe, _, 0, ..] | [0xfe, 0xff, 0, ..] => {
            return Err(Fault::content("it is UTF-16; convert it to UTF-8"));
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            return Err(Fault::content("xz compression is not supported; use gzip or zstd"));
        }
        _ => return Ok(()),
    };
    if Codec::of_file(name)? == Some(packed) {
        return Ok(());
    }
    Err(Fault::content(format!("it is compressed, so its name must end in {}", packed.extension())))
}

//! One column of a stripe, from Arrow to its streams.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{cast, filter};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int64Type, TimestampMicrosecondType,
};
use datafusion::common::HashMap;

use skep_sql::HiveType;

use super::statistics::{Extremes, Summary};
use super::streams::{Content, StreamWriter};
use super::timestamps::StripeZone;
use crate::error::{Fault, FileResult};

use crate::orc::compression::Compression;
use crate::orc::proto::{ColumnEncoding, EncodingKind, RowIndex, RowIndexEntry, StreamKind};
use crate::orc::rle::encode;
use crate::orc::schema::Node;
use crate::varint;

/// A stripe's strings go into a dictionary if at most this share of its first group is distinct.
const DICTIONARY_SHARE: f64 = 0.5;

/// What one node of the schema adds to a stripe.
pub(super) struct FinishedColumn {
    pub encoding: ColumnEncoding,
    pub index: RowIndex,
    pub streams: Vec<(StreamKind, Vec<u8>)>,
    pub summary: Summary,
    pub hive: HiveType,
}

pub(super) struct ColumnWriter {
    hive: HiveType,
    compression: Compression,
    zone: StripeZone,
    present: StreamWriter,
    /// The streams that have an entry for each value, in the order of the row index.
    streams: Vec<(StreamKind, StreamWriter)>,
    dictionary: Option<Dictionary>,
    /// For each group: its positions in `present`, and its entry for the other streams.
    groups: Vec<(Vec<u64>, RowIndexEntry)>,
    summary: Summary,
    children: Vec<ColumnWriter>,
}

#[derive(Default)]
struct Dictionary {
    keys: HashMap<String, i64>,
    bytes: Vec<u8>,
    lengths: Vec<i64>,
}

impl Dictionary {
    fn keys(&mut self, values: &ArrayRef) -> Vec<i64> {
        let values = values.as_string_view();
        let key = |row| {
            let text = values.value(row);
            *self.keys.entry_ref(text).or_insert_with(|| {
                self.bytes.extend_from_slice(text.as_bytes());
                self.lengths.push(text.len() as i64);
                self.lengths.len() as i64 - 1
            })
        };
        (0..values.len()).map(key).collect()
    }
}

impl ColumnWriter {
    pub fn new(node: &Node, compression: Compression, zone: StripeZone) -> Self {
        use Content::{Bits, Bytes, Runs};
        use StreamKind::{Data, Length, Secondary};
        let streams: &[_] = match node.hive {
            HiveType::Struct(_) => &[],
            HiveType::Boolean => &[(Data, Bits)],
            HiveType::Float | HiveType::Double => &[(Data, Bytes)],
            HiveType::Array(_) | HiveType::Map(..) => &[(Length, Runs)],
            HiveType::Decimal { .. } => &[(Data, Bytes), (Secondary, Runs)],
            HiveType::Timestamp => &[(Data, Runs), (Secondary, Runs)],
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) | HiveType::Binary => {
                &[(Data, Bytes), (Length, Runs)]
            }
            _ => &[(Data, Runs)],
        };
        Self {
            hive: node.hive.clone(),
            compression,
            zone,
            present: StreamWriter::new(Bits, compression),
            streams: streams
                .iter()
                .map(|&(kind, content)| (kind, StreamWriter::new(content, compression)))
                .collect(),
            dictionary: None,
            groups: Vec::new(),
            summary: Summary::default(),
            children: node.children.iter().map(|child| Self::new(child, compression, zone)).collect(),
        }
    }

    pub fn size(&self) -> usize {
        let own: usize = self.streams.iter().map(|(_, stream)| stream.size()).sum();
        let dictionary = self
            .dictionary
            .as_ref()
            .map_or(0, |dictionary| 2 * dictionary.bytes.len() + 40 * dictionary.lengths.len());
        own + dictionary + self.children.iter().map(Self::size).sum::<usize>()
    }

    /// Writes this node's values for one group of rows.
    pub fn write_group(&mut self, array: &ArrayRef) -> FileResult<()> {
        let valid =
            array.logical_nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| nulls.into_inner());
        let values = valid
            .as_ref()
            .map_or(Ok(Arc::clone(array)), |valid| filter(array, &BooleanArray::from(valid.clone())))?;
        if self.groups.is_empty() && *values.data_type() == DataType::Utf8View {
            self.choose_string_encoding(&values);
        }
        let (mut present_positions, mut positions) = (Vec::new(), Vec::new());
        self.present.record_position(&mut present_positions);
        self.streams.iter().for_each(|(_, stream)| stream.record_position(&mut positions));

        let has_null = valid.is_some();
        self.present.push_bits(&valid.unwrap_or_else(|| BooleanBuffer::new_set(array.len())));
        let summary =
            Summary { values: values.len() as u64, has_null, extremes: self.write_values(&values)? };
        self.groups.push((
            present_positions,
            RowIndexEntry { positions, statistics: Some(summary.to_proto(&self.hive)) },
        ));
        self.summary.merge(&summary);
        self.present.compress_full_chunks()?;
        self.streams.iter_mut().try_for_each(|(_, stream)| stream.compress_full_chunks())
    }

    fn choose_string_encoding(&mut self, values: &ArrayRef) {
        let mut dictionary = Dictionary::default();
        dictionary.keys(values);
        if !values.is_empty() && dictionary.lengths.len() as f64 <= DICTIONARY_SHARE * values.len() as f64 {
            self.dictionary = Some(dictionary);
            self.streams = vec![(StreamKind::Data, StreamWriter::new(Content::Runs, self.compression))];
        }
    }

    /// `values` has no NULLs.
    fn write_values(&mut self, values: &ArrayRef) -> FileResult<Extremes> {
        if self.hive.is_nested() {
            return self.write_nested(values).map(|()| Extremes::None);
        }
        Ok(match (&self.hive, &mut self.streams[..], &mut self.dictionary) {
            (_, [(_, keys)], Some(dictionary)) => {
                keys.push_integers(&dictionary.keys(values), false);
                Extremes::of_strings(values)
            }
            (HiveType::Boolean, [(_, data)], _) => {
                data.push_bits(values.as_boolean().values());
                Extremes::TrueCount(values.as_boolean().true_count() as u64)
            }
            (HiveType::Float, [(_, data)], _) => {
                let floats = values.as_primitive::<Float32Type>().values();
                data.plain.extend(floats.iter().flat_map(|value| value.to_le_bytes()));
                Extremes::of_doubles(floats.iter().map(|value| f64::from(*value)))
            }
            (HiveType::Double, [(_, data)], _) => {
                let doubles = values.as_primitive::<Float64Type>().values();
                data.plain.extend(doubles.iter().flat_map(|value| value.to_le_bytes()));
                Extremes::of_doubles(doubles.iter().copied())
            }
            (hive, [(_, data)], _) => {
                let wide = cast(values, &DataType::Int64)?;
                let integers = wide.as_primitive::<Int64Type>().values();
                match hive {
                    HiveType::TinyInt => encode::bytes(
                        &integers.iter().map(|value| *value as u8).collect::<Vec<_>>(),
                        &mut data.plain,
                    ),
                    _ => data.push_integers(integers, true),
                }
                Extremes::of_integers(integers)
            }
            (&HiveType::Decimal { scale, .. }, [(_, digits), (_, scales)], _) => {
                let decimals = values.as_primitive::<Decimal128Type>().values();
                decimals.iter().for_each(|value| varint::push_signed_wide(&mut digits.plain, *value));
                scales.push_integers(&vec![scale.into(); decimals.len()], true);
                Extremes::of_decimals(values)
            }
            (HiveType::Timestamp, [(_, seconds), (_, nanos)], _) => {
                let micros = values.as_primitive::<TimestampMicrosecondType>().values();
                let parts: (Vec<_>, Vec<_>) = micros.iter().map(|micros| self.zone.split(*micros)).unzip();
                seconds.push_integers(&parts.0, true);
                nanos.push_integers(&parts.1, false);
                Extremes::of_integers(micros)
            }
            (hive, [(_, data), (_, lengths)], _) => {
                let mut push = |bytes: &[u8]| {
                    data.plain.extend_from_slice(bytes);
                    bytes.len() as i64
                };
                let sizes: Vec<_> = match hive {
                    HiveType::Binary => values.as_binary::<i32>().iter().flatten().map(push).collect(),
                    _ => values.as_string_view().bytes_iter().map(&mut push).collect(),
                };
                lengths.push_integers(&sizes, false);
                if *hive == HiveType::Binary { Extremes::None } else { Extremes::of_strings(values) }
            }
            (hive, ..) => return Err(Fault::content(format!("ORC has no streams for {hive}"))),
        })
    }

    fn write_nested(&mut self, values: &ArrayRef) -> FileResult<()> {
        let (offsets, columns) = match self.hive {
            HiveType::Array(_) => {
                (values.as_list::<i32>().offsets(), std::slice::from_ref(values.as_list::<i32>().values()))
            }
            HiveType::Map(..) => (values.as_map().offsets(), values.as_map().entries().columns()),
            HiveType::Union(_) => return self.write_union(values.as_struct().columns()),
            _ => {
                return self
                    .children
                    .iter_mut()
                    .zip(values.as_struct().columns())
                    .try_for_each(|(child, column)| child.write_group(column));
            }
        };
        self.streams[0]
            .1
            .push_integers(&offsets.lengths().map(|length| length as i64).collect::<Vec<_>>(), false);
        let (first, end) = (offsets[0] as usize, offsets[values.len()] as usize);
        self.children
            .iter_mut()
            .zip(columns)
            .try_for_each(|(child, column)| child.write_group(&column.slice(first, end - first)))
    }

    fn write_union(&mut self, columns: &[ArrayRef]) -> FileResult<()> {
        let tags: Vec<_> =
            columns[0].as_primitive::<Int8Type>().values().iter().map(|tag| tag.cast_unsigned()).collect();
        if tags.iter().any(|tag| usize::from(*tag) >= self.children.len()) {
            return Err(Fault::content("a union has a tag that its type lacks"));
        }
        encode::bytes(&tags, &mut self.streams[0].1.plain);
        for (choice, (child, column)) in self.children.iter_mut().zip(&columns[1..]).enumerate() {
            let chosen: BooleanBuffer = tags.iter().map(|tag| usize::from(*tag) == choice).collect();
            child.write_group(&filter(column, &chosen.into())?)?;
        }
        Ok(())
    }

    /// Appends this node and those below it, in the order of their numbers.
    pub fn finish(self, finished: &mut Vec<FinishedColumn>) -> FileResult<()> {
        let Self { hive, compression, present, mut streams, dictionary, groups, summary, children, .. } =
            self;
        // A stripe without NULLs has no stream for them, and its index no positions in that stream.
        let entries = groups.into_iter().map(|(mut positions, entry)| {
            positions.retain(|_| summary.has_null);
            positions.extend(entry.positions);
            RowIndexEntry { positions, ..entry }
        });
        let index = RowIndex { entries: entries.collect() };
        if summary.has_null {
            streams.insert(0, (StreamKind::Present, present));
        }
        let kind = match hive {
            _ if dictionary.is_some() => EncodingKind::DictionaryV2,
            HiveType::Boolean
            | HiveType::TinyInt
            | HiveType::Float
            | HiveType::Double
            | HiveType::Struct(_)
            | HiveType::Union(_) => EncodingKind::Direct,
            _ => EncodingKind::DirectV2,
        };
        let dictionary_size = dictionary.as_ref().map(|dictionary| dictionary.lengths.len() as u32);
        if let Some(dictionary) = dictionary {
            let (mut bytes, mut lengths) = (
                StreamWriter::new(Content::Bytes, compression),
                StreamWriter::new(Content::Runs, compression),
            );
            bytes.plain = dictionary.bytes;
            lengths.push_integers(&dictionary.lengths, false);
            streams.extend([(StreamKind::Length, lengths), (StreamKind::DictionaryData, bytes)]);
        }
        let streams = streams
            .into_iter()
            .map(|(kind, stream)| Ok((kind, stream.finish()?)))
            .collect::<FileResult<_>>()?;
        finished.push(FinishedColumn {
            encoding: ColumnEncoding { kind: Some(kind as i32), dictionary_size },
            index,
            streams,
            summary,
            hive,
        });
        children.into_iter().try_for_each(|child| child.finish(finished))
    }
}

//! Numbers the distinct keys of a grouping, in the order in which they first come.

use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, internal_datafusion_err, resources_err};

use super::column::{KeyColumn, LANES, Lane};
use super::layout::Layout;
use super::slots::{STRIDE, Slots};
use crate::mix;

/// Each possible key has an entry of its own if that takes no more than one of these.
const OWN_ENTRIES: usize = 1 << 17;
const OWN_ENTRIES_PER_GROUP: usize = 16;
const REPACKED_ROWS: usize = 4096;

pub(crate) struct Groups {
    columns: Vec<KeyColumn>,
    layout: Layout,
    /// Packed, by number.
    keys: Vec<u64>,
    index: Index,
}

enum Index {
    /// By key, its number plus one.
    Direct(Vec<u32>),
    Hashed(Slots),
}

impl Groups {
    pub fn new(types: &[DataType]) -> Self {
        let (columns, layout) =
            (types.iter().map(KeyColumn::new).collect(), Layout::new(LANES * types.len()));
        Self { columns, layout, keys: Vec::new(), index: Index::Hashed(Slots::default()) }
    }

    pub fn len(&self) -> usize {
        self.keys.len() / self.layout.words
    }

    /// Sets `numbers` to the group of each row.
    pub fn assign(&mut self, keys: &[ArrayRef], rows: usize, numbers: &mut Vec<usize>) -> Result<()> {
        if self.len() + rows >= 1 << 31 {
            return resources_err!("an aggregate must hold {} groups at once", self.len());
        }
        let mut lanes = Vec::new();
        for (column, array) in self.columns.iter_mut().zip(keys) {
            lanes.extend(column.lanes(array)?);
        }
        let packed = match self.layout.pack(&lanes, rows) {
            Some(packed) => packed,
            None => {
                self.widen(&lanes)?;
                self.index(rows);
                pack(&self.layout, &lanes, rows)?
            }
        };
        let (most, is_dense) = (self.len() + rows, self.is_dense(rows));
        match &mut self.index {
            Index::Hashed(slots) if !slots.has_room(most) && is_dense => self.index(rows),
            Index::Hashed(slots) => slots.reserve(most),
            Index::Direct(_) => {}
        }
        numbers.resize(rows, 0);
        self.look_up(&packed, numbers);
        Ok(())
    }

    fn is_dense(&self, more: usize) -> bool {
        let entries = OWN_ENTRIES.max((self.len() + more) * OWN_ENTRIES_PER_GROUP);
        self.layout.bits() <= entries.ilog2()
    }

    /// Packs the keys again, leaving room for the values of `lanes`.
    fn widen(&mut self, lanes: &[Lane]) -> Result<()> {
        self.index = Index::Hashed(Slots::default());
        let wider = self.layout.widened(&self.keys, lanes);
        let mut keys = Vec::with_capacity(self.len() * wider.words);
        for some in self.keys.chunks(REPACKED_ROWS * self.layout.words) {
            let lanes: Vec<_> = (0..lanes.len()).map(|lane| self.layout.unpack(some, lane)).collect();
            keys.extend(pack(&wider, &lanes, some.len() / self.layout.words)?);
        }
        (self.layout, self.keys) = (wider, keys);
        Ok(())
    }

    /// Makes a new index, with room for `more` groups.
    fn index(&mut self, more: usize) {
        self.index = Index::Hashed(Slots::default());
        if self.is_dense(more) {
            let mut entries = vec![0; 1 << self.layout.bits()];
            self.keys.iter().zip(1..).for_each(|(key, entry)| entries[*key as usize] = entry);
            self.index = Index::Direct(entries);
            return;
        }
        let (mut slots, words) = (Slots::default(), self.layout.words);
        slots.reserve(self.len() + more);
        for (stride, keys) in self.keys.chunks(STRIDE * words).enumerate() {
            let hashes = hashes(keys, words);
            slots.fetch(&hashes);
            for (number, hash) in (stride * STRIDE..).zip(hashes) {
                slots.find_or_add(hash, number as u32, |_| false);
            }
        }
        self.index = Index::Hashed(slots);
    }

    fn look_up(&mut self, packed: &[u64], numbers: &mut [usize]) {
        let (mut count, keys, words) = (self.len() as u32, &mut self.keys, self.layout.words);
        match &mut self.index {
            Index::Direct(entries) => {
                for (key, number) in packed.iter().zip(numbers) {
                    let entry = &mut entries[*key as usize];
                    if *entry == 0 {
                        keys.push(*key);
                        *entry = keys.len() as u32;
                    }
                    *number = *entry as usize - 1;
                }
            }
            Index::Hashed(slots) => {
                for (packed, numbers) in packed.chunks(STRIDE * words).zip(numbers.chunks_mut(STRIDE)) {
                    let hashes = hashes(packed, words);
                    slots.fetch(&hashes);
                    for ((key, hash), number) in packed.chunks_exact(words).zip(hashes).zip(numbers) {
                        let is_same =
                            |other: u32| key.iter().zip(&keys[other as usize * words..]).all(|(a, b)| a == b);
                        let found = slots.find_or_add(hash, count, is_same);
                        if found == count {
                            key.iter().for_each(|word| keys.push(*word));
                            count += 1;
                        }
                        *number = found as usize;
                    }
                }
            }
        }
    }

    /// Frees what only [`assign`](Self::assign) needs.
    pub fn close(&mut self) {
        self.index = Index::Hashed(Slots::default());
        let groups = self.len();
        self.columns.iter_mut().for_each(|column| column.close(groups));
    }

    pub fn keys(&self, groups: Range<usize>) -> Result<Vec<ArrayRef>> {
        let packed = &self.keys[groups.start * self.layout.words..groups.end * self.layout.words];
        let lanes = |first: usize| std::array::from_fn(|next| self.layout.unpack(packed, first + next));
        let columns = self.columns.iter().enumerate();
        columns.map(|(number, column)| column.array(lanes(number * LANES), groups.len())).collect()
    }

    pub fn size(&self) -> usize {
        let index = match &self.index {
            Index::Direct(entries) => size_of_val(&entries[..]),
            Index::Hashed(slots) => slots.size(),
        };
        index
            + size_of::<u64>() * self.keys.capacity()
            + self.columns.iter().map(KeyColumn::size).sum::<usize>()
    }
}

fn pack(layout: &Layout, lanes: &[Lane], rows: usize) -> Result<Vec<u64>> {
    layout
        .pack(lanes, rows)
        .ok_or_else(|| internal_datafusion_err!("a key does not fit the layout made for it"))
}

fn hashes(packed: &[u64], words: usize) -> Vec<u64> {
    match words {
        1 => packed.iter().map(|key| mix(*key)).collect(),
        _ => {
            packed.chunks_exact(words).map(|key| key.iter().fold(0, |hash, word| mix(hash ^ word))).collect()
        }
    }
}

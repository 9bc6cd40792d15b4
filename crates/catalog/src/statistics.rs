//! Statistics of a table or partition. They guide plans and never answer a query.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Statistics {
    pub rows: Option<u64>,
    /// The size of the files.
    pub bytes: Option<u64>,
    pub files: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, ColumnStatistics>,
}

impl Statistics {
    /// The statistics of a directory that holds nothing.
    pub fn empty() -> Self {
        Self { rows: Some(0), bytes: Some(0), files: Some(0), columns: BTreeMap::new() }
    }

    /// Accounts for appended files. A total that either side does not know becomes unknown; column
    /// statistics stay as estimates.
    pub fn add(&mut self, appended: &Self) {
        let sum = |old: Option<u64>, new: Option<u64>| old?.checked_add(new?);
        self.rows = sum(self.rows, appended.rows);
        self.bytes = sum(self.bytes, appended.bytes);
        self.files = sum(self.files, appended.files);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnStatistics {
    pub nulls: Option<u64>,
    pub distinct: Option<u64>,
    /// The least value, as a cast to STRING prints it.
    pub min: Option<String>,
    pub max: Option<String>,
    pub average_length: Option<f64>,
    pub max_length: Option<u64>,
}

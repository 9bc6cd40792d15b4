//! Hive's `ngrams` and `context_ngrams`: the most frequent runs of words. Here the counts are exact.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, ListBuilder, StringViewBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, plan_err};
use itertools::Itertools;

use super::grouped::{Grouped, list_array};
use super::{Collection, Recipe};
use crate::aggregate::function::Setup;
use crate::types::{STRING, list_of, struct_of};

const LONGEST_NGRAM: i32 = 1000;

/// Words that must match, with `None` for each word that is to be counted.
type Pattern = Vec<Option<String>>;

pub(in crate::aggregate) const NGRAMS: Collection = Collection {
    kept: &[0],
    result_type: |text, _| {
        let entry = struct_of([("ngram", list_of(STRING)), ("estfrequency", DataType::Float64)]);
        (*text == list_of(STRING) || *text == list_of(list_of(STRING))).then(|| list_of(entry))
    },
    starts_empty: false,
    recipe: |setup| match setup.constant(1, "length")? {
        &ScalarValue::Int32(Some(length @ 1..=LONGEST_NGRAM)) => recipe(setup, vec![None; length as usize]),
        _ => plan_err!("The length of ngrams must be from 1 to {LONGEST_NGRAM}"),
    },
};

pub(in crate::aggregate) const IN_CONTEXT: Collection = Collection {
    recipe: |setup| {
        let words = setup.constant(1, "context")?.to_array()?.as_list::<i32>().value(0);
        let pattern: Pattern = words.as_string_view().iter().map(|word| word.map(str::to_owned)).collect();
        match pattern.contains(&None) {
            true => recipe(setup, pattern),
            false => plan_err!("The context of context_ngrams needs a NULL for each word to find"),
        }
    },
    ..NGRAMS
};

fn recipe(setup: &Setup, pattern: Pattern) -> Result<Recipe> {
    let &ScalarValue::Int32(Some(wanted @ 1..)) = setup.constant(2, "number of results")? else {
        return plan_err!("The number of results of {} must be positive", setup.name);
    };
    let finish = move |rows: &Grouped| most_frequent(rows, &pattern, wanted as usize);
    Ok(Recipe { required: Some(0), compact: None, finish: Box::new(finish) })
}

fn most_frequent(rows: &Grouped, pattern: &Pattern, wanted: usize) -> Result<ArrayRef> {
    let texts = rows.columns[0].as_list::<i32>();
    let nested = texts.values().as_list_opt::<i32>();
    let sentences = nested.unwrap_or(texts);
    let words = sentences.values().as_string_view().iter().map(Option::unwrap_or_default).collect_vec();
    let (mut ngrams, mut frequencies, mut sizes) =
        (ListBuilder::new(StringViewBuilder::new()), Vec::new(), Vec::new());
    for mut group in rows.ranges() {
        if nested.is_some() {
            group = texts.offsets()[group.start] as usize..texts.offsets()[group.end] as usize;
        }
        let mut tally: HashMap<Vec<&str>, usize> = HashMap::new();
        for ends in sentences.offsets()[group.start..=group.end].windows(2) {
            for run in words[ends[0] as usize..ends[1] as usize].windows(pattern.len()) {
                let pairs = || run.iter().zip(pattern);
                if pairs().all(|(word, fixed)| fixed.as_ref().is_none_or(|fixed| fixed == word)) {
                    let blanks = pairs().filter(|(_, fixed)| fixed.is_none()).map(|(word, _)| *word);
                    *tally.entry(blanks.collect()).or_default() += 1;
                }
            }
        }
        sizes.push(tally.len().min(wanted));
        for (ngram, count) in
            tally.into_iter().k_smallest_by(wanted, |a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)))
        {
            ngrams.append_value(ngram.into_iter().map(Some));
            frequencies.push(count as f64);
        }
    }
    let fields =
        vec![Field::new("ngram", list_of(STRING), true), Field::new("estfrequency", DataType::Float64, true)];
    let columns: Vec<ArrayRef> = vec![Arc::new(ngrams.finish()), Arc::new(Float64Array::from(frequencies))];
    let nulls = sizes.iter().map(|size| *size > 0).collect();
    let entries = StructArray::try_new(fields.into(), columns, None)?;
    list_array(OffsetBuffer::from_lengths(sizes), Arc::new(entries), Some(nulls))
}

//! Arrays as sets. Elements keep the order in which they first appear, and NULL is an element.

use datafusion::common::HashSet;

use super::compare::Keys;
use super::gather::{from, gather};
use super::presence;
use crate::scalar::prelude::*;

pub fn functions() -> Vec<Function> {
    let of_two =
        |name, description, kernel| Function::new(name, description).takes(&[Items, Items], Like(0), kernel);
    vec![
        Function::new("array_distinct", "An array without repeated elements.").takes(&[List], Like(0), union),
        of_two("array_union", "The distinct elements of either array.", union),
        of_two("array_intersect", "The distinct elements of both arrays.", |call| sift(call, true)),
        of_two("array_except", "The distinct elements of the first array that the second lacks.", |call| {
            sift(call, false)
        }),
        Function::new(
            "arrays_overlap",
            "Whether two arrays share an element; NULL if only a NULL leaves it open.",
        )
        .takes(&[Items, Items], Boolean, overlap),
    ]
}

fn union(call: &Call) -> Result<ArrayRef> {
    let lists = (0..call.arity()).map(|index| call.lists(index)).collect::<Result<Vec<_>>>()?;
    let sources: Vec<_> = lists.iter().map(|list| list.array().values()).collect();
    let keys = Keys::try_new(&sources)?;
    let mut seen = HashSet::new();
    let gathered = gather(call, &mut |row, picks| {
        seen.clear();
        for (source, list) in lists.iter().enumerate() {
            picks.extend(from(source, list.range(row)?).filter(|pick| seen.insert(keys.get(*pick))));
        }
        Some(())
    })?;
    gathered.lists(&sources)
}

/// The distinct elements of the first array that are, or are not, in the second.
fn sift(call: &Call, shared: bool) -> Result<ArrayRef> {
    let (lefts, rights) = (call.lists(0)?, call.lists(1)?);
    let keys = Keys::try_new(&[lefts.array().values(), rights.array().values()])?;
    let mut others = HashSet::new();
    let gathered = gather(call, &mut |row, picks| {
        others.clear();
        others.extend(from(1, rights.range(row)?).map(|pick| keys.get(pick)));
        let mut is_new = |key| if shared { others.remove(key) } else { others.insert(key) };
        picks.extend(from(0, lefts.range(row)?).filter(|pick| is_new(keys.get(*pick))));
        Some(())
    })?;
    gathered.lists(&[lefts.array().values()])
}

fn overlap(call: &Call) -> Result<ArrayRef> {
    let (lefts, rights) = (call.lists(0)?, call.lists(1)?);
    let keys = Keys::try_new(&[lefts.array().values(), rights.array().values()])?;
    let (in_left, in_right) = (presence(lefts.array().values()), presence(rights.array().values()));
    let mut others = HashSet::new();
    call.boolean(|row| {
        let (mut left, mut right) = (lefts.range(row)?, rights.range(row)?);
        others.clear();
        others.extend(from(1, right.clone()).map(|pick| keys.get(pick)));
        let found = left.clone().any(|index| in_left(index) && others.contains(keys.get((0, index))));
        let certain =
            found || left.is_empty() || right.is_empty() || (left.all(&in_left) && right.all(&in_right));
        certain.then_some(found)
    })
}

//! Operators that run subgraphs.

mod branch;
mod carried;
mod repeat;
mod scan;
mod sequence_map;

use sardonyx_tensor::Value;

use crate::prelude::*;
use crate::registry::{Entry, entry};

fn truth_of(condition: &Value) -> Result<bool> {
    match condition.as_tensor()?.as_slice::<bool>()? {
        [truth] => Ok(*truth),
        all => bail!(Invalid, "its condition has {} elements, but needs one", all.len()),
    }
}

fn set_all(cx: &mut Run, outputs: impl IntoIterator<Item = Value>) -> Result<()> {
    outputs.into_iter().enumerate().try_for_each(|(index, output)| cx.set(index, output))
}

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<branch::If>("If"),
    entry::<repeat::Loop>("Loop"),
    entry::<scan::Scan>("Scan"),
    entry::<sequence_map::SequenceMap>("SequenceMap"),
];

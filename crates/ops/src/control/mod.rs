//! Control flow: the operators that run subgraphs.

mod carried;
mod gradient;
pub(crate) mod if_op;
pub(crate) mod loop_op;
pub(crate) mod scan;
pub(crate) mod sequence_map;

use sardonyx_tensor::Value;

use crate::prelude::*;

fn truth_of(condition: &Value) -> Result<bool> {
    match condition.as_tensor()?.as_slice::<bool>()? {
        [truth] => Ok(*truth),
        all => bail!(Invalid, "its condition has {} elements, but needs one", all.len()),
    }
}

fn set_all(cx: &mut Run, outputs: impl IntoIterator<Item = Value>) -> Result<()> {
    outputs.into_iter().enumerate().try_for_each(|(index, output)| cx.set(index, output))
}

fn facts(cx: &Rewrite, names: &[String]) -> Result<Vec<Fact>> {
    let fact = |name: &String| {
        cx.fact(name)
            .map(Fact::portable)
            .ok_or_else(|| err!(Unsupported, "the type of {name:?} is not known"))
    };
    names.iter().map(fact).collect()
}

//! Control flow: the operators that run subgraphs.

mod carried;
mod gradient;
pub(crate) mod if_op;
pub(crate) mod loop_op;
pub(crate) mod scan;
pub(crate) mod sequence_map;

use crate::container::only_element;
use crate::prelude::*;

fn truth_of(condition: &Value) -> Result<bool> {
    only_element(condition.as_tensor()?.as_slice()?, "condition")
}

fn facts(cx: &Rewrite, names: &[String]) -> Result<Vec<Fact>> {
    let fact = |name: &String| {
        cx.fact(name)
            .map(Fact::portable)
            .ok_or_else(|| err!(Unsupported, "the type of {name:?} is not known"))
    };
    names.iter().map(fact).collect()
}

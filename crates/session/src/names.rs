//! Errors for names that a model does not have.

pub use sardonyx_graph::wording::{its, list, suggest};
use sardonyx_tensor::{Error, err};

use crate::Port;

pub fn unknown_input(name: &str, required: &[Port], optional: &[Port]) -> Error {
    let error = err!(Input, "the model has no input named {name:?}").with_detail(its("inputs", required));
    suggest(error, name, required.iter().chain(optional).map(Port::name))
}

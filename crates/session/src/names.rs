//! Errors for names that a model does not have.

pub use sardonyx_graph::wording::{its, list, no_such, suggest};
use sardonyx_tensor::Error;

use crate::Port;

pub fn unknown_input(name: &str, required: &[Port], optional: &[Port]) -> Error {
    no_such("input", name, required.iter().chain(optional).map(Port::name))
        .with_detail(its("inputs", required))
}

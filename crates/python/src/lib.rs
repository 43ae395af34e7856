//! `sardonyx._native`: what `python/sardonyx` needs from Rust, and no more. Its types are in `_native.pyi`.

mod arrays;
mod builder;
mod callbacks;
mod custom;
mod decoder;
mod diff;
mod draw;
mod errors;
mod graph;
mod limits;
mod model;
mod ops;
mod session;
mod sizes;
mod tokenizer;
mod train;
mod transform;
mod values;
mod verify;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::arrays::{describe_dtype, dtype_of_code};
    #[pymodule_export]
    use crate::builder::{Builder, Subgraph, Var};
    #[pymodule_export]
    use crate::decoder::{Decoder, KeyValueCache};
    #[pymodule_export]
    use crate::diff::diff;
    #[pymodule_export]
    use crate::draw::{draw, to_dot, to_html, to_svg, to_text};
    #[pymodule_export]
    use crate::graph::Graph;
    #[pymodule_export]
    use crate::limits::{limits, set_limit};
    #[pymodule_export]
    use crate::model::{Model, Port};
    #[pymodule_export]
    use crate::ops::ops;
    #[pymodule_export]
    use crate::session::{CancelToken, Session};
    #[pymodule_export]
    use crate::sizes::Dim;
    #[pymodule_export]
    use crate::tokenizer::tokenizer;
    #[pymodule_export]
    use crate::train::Trainer;
    #[pymodule_export]
    use crate::transform::{
        add_outputs, check, compose, convert, drop_outputs, extract, grad, infer_shapes, problems, rename,
        replace_node, replace_node_with, simplify, with_axis, with_dims, with_overrides, with_type,
        with_weights,
    };

    #[pymodule_export]
    use crate::verify::{load_test_data, verify};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn set_verbosity(verbosity: u8) {
        sardonyx_cli::set_verbosity(verbosity);
    }

    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| sardonyx_cli::run(arguments))
    }

    /// Like `run_command`, but it takes over the signals that end the process.
    #[pyfunction]
    fn run_as_main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| sardonyx_cli::main(arguments))
    }
}

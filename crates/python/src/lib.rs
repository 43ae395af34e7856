//! `sardonyx._native`: what `python/sardonyx` needs from Rust, and no more. Its types are in `_native.pyi`.

mod arrays;
mod builder;
mod callbacks;
mod custom;
mod decoder;
mod diff;
mod errors;
mod graph;
mod limits;
mod model;
mod quantize;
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
    use crate::{
        arrays::{describe_dtype, dtype_of_code, dtype_of_name},
        builder::{Builder, Subgraph, Var},
        decoder::{Decoder, KeyValueCache},
        diff::diff,
        graph::Graph,
        limits::{limits, set_limit},
        model::{Model, Port},
        quantize::quantize,
        session::{CancelToken, Session, check_config_entry, read_config},
        sizes::Dim,
        tokenizer::tokenizer,
        train::Trainer,
        transform::{
            add_outputs, check, compose, convert, drop_outputs, extract, grad, infer_shapes, problems,
            rename, replace_node, replace_node_with, simplify, with_axis, with_dims, with_overrides,
            with_type, with_weights,
        },
        verify::{load_test_data, verify},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn ops(py: Python<'_>) -> crate::errors::Result<Bound<'_, PyAny>> {
        crate::values::serialized(py, &sardonyx::ops())
    }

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

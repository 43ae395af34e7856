//! `sardonyx._native`: what `python/sardonyx` needs from Rust, and no more. Its types are in `_native.pyi`.

mod arrays;
mod errors;
mod model;
mod ops;
mod session;
mod values;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::model::{Model, Port};
    #[pymodule_export]
    use crate::ops::ops;
    #[pymodule_export]
    use crate::session::{CancelToken, Session};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| sardonyx_cli::main(arguments))
    }
}

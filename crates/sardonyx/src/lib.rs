//! Loads, inspects, verifies and runs ONNX models on a CPU.
//!
//! ```
//! use sardonyx::ndarray::Array4;
//! use sardonyx::{Model, Session};
//!
//! # std::env::set_current_dir("../..").unwrap();
//! let model = Model::load("examples/digits.onnx")?;
//! let session = Session::new(&model)?;
//!
//! let images = Array4::<f32>::zeros((2, 1, 8, 8));
//! let outputs = session.run([("image", images.view())])?;
//! assert_eq!(outputs["probabilities"].view::<f32>()?.shape(), [2, 10]);
//! # Ok::<(), sardonyx::Error>(())
//! ```
//!
//! - A [`Model`] is the contents of a file. It can be looked at and saved, whether or not it can run.
//! - A [`Session`] is a model made ready to run. Build it once, and share it between threads.
//! - A [`Value`] is what goes in and comes out: nearly always a [`Tensor`].
//! - [`Inputs`] reads values from data files and pictures, and [`Outputs::save`] writes them.
//! - [`verify`] checks a model against the test data that came with it.
//! - [`ops()`] lists the operators that are built in, and a [`CustomOperator`] is one of your own.
//!
//! Every failure is an [`Error`] that says what is wrong, where, and what to do.
//!
//! This is the only crate of the project whose API is stable. Items hidden from this documentation
//! are not part of it.
//!
//! # Features
//!
//! `images`, on by default, lets [`Inputs`] and [`Outputs::save`] read and write pictures, and adds the
//! operator `ImageDecoder`.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod custom;
mod inputs;
mod model;
mod names;
mod ops;
mod session;
mod test_data;
mod types;
mod verify;

pub use custom::{CustomOperator, Operands};
pub use inputs::Inputs;
pub use model::{AttributeType, Model, Node, SaveOptions, Weight};
pub use ndarray;
pub use ops::{Operator, OperatorUse, Support, ops};
pub use sardonyx_format::data::{Normalization, read_labels};
pub use sardonyx_runtime::instruction_set;
pub use sardonyx_tensor::{
    DType, Element, Error, ErrorKind, ForeignMemory, Map, Number, Result, Sequence, Tensor, TypeClass, Value,
    bf16, f16,
};
pub use session::{CancelToken, IntoValue, Outputs, RunOptions, Session, SessionOptions, Step};
pub use test_data::{TestData, find_models, load_test_data};
pub use types::{Dim, Port, Type, TypeKind};
pub use verify::{Difference, Mismatch, ModelReport, Report, SetReport, VerifyOptions, verify, verify_with};

/// A value as JSON text: nested lists for a tensor, a list for a sequence, and an object for a map.
///
/// NaN and the infinities, which JSON lacks, become the strings `"NaN"`, `"Infinity"` and `"-Infinity"`.
pub fn to_json(value: &Value) -> Result<String> {
    sardonyx_format::data::to_json(value).map(|json| json.to_string())
}

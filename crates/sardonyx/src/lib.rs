//! Loads, inspects, edits, verifies and runs ONNX models on a CPU.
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
//! - Its methods check, convert, simplify, cut and edit it, [`compose`] joins several, and a [`Builder`] writes one.
//! - A [`Session`] is a model made ready to run. Build it once, and share it between threads.
//! - A [`Decoder`] runs a language model step by step, and keeps its keys and values in place.
//! - [`Model::grad`] differentiates a model, and a [`Trainer`] fits its weights to data.
//! - A [`Value`] is what goes in and comes out: nearly always a [`Tensor`].
//! - [`Inputs`] reads values from data files and pictures, and [`Outputs::save`] writes them.
//! - [`verify`] checks a model against the test data that came with it.
//! - [`ops()`] lists the operators that are built in, and a [`CustomOperator`] is one of your own.
//!
//! Every failure is an [`Error`] that says what is wrong, where, and what to do. Each [`Limit`] bounds
//! what a file may ask for.
//!
//! This is the only crate of the project whose API is stable. Items hidden from this documentation
//! are not part of it.
//!
//! # Features
//!
//! `images`, on by default, lets [`Inputs`] and [`Outputs::save`] read and write pictures, and adds the
//! operator `ImageDecoder`.
//!
//! `tokenizers`, on by default, adds `tokenizer` and the operator that its models use.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod builder;
mod compose;
mod custom;
mod diff;
mod draw;
mod inputs;
mod model;
mod names;
mod ops;
mod session;
mod test_data;
#[cfg(feature = "tokenizers")]
mod tokenizer;
mod train;
mod types;
mod verify;

pub use builder::{AttributeValue, Builder, NodeBuilder, Operand, Subgraph, Var};
pub use compose::{ComposeOptions, compose, compose_with};
pub use custom::{CustomOperator, Operands};
pub use diff::{Change, ChangeKind, Diff, DiffOptions, Gap, RunDiff};
pub use inputs::Inputs;
pub use model::{Attribute, AttributeType, Graph, Model, Node, SaveOptions, ValueInfo, ValueKind, Weight};
pub use ndarray;
pub use ops::{Operator, OperatorUse, Support, ops};
pub use sardonyx_format::clean_up_on_signals;
pub use sardonyx_format::data::{
    DecimalMark, Delimiter, Encoding, Normalization, PixelRange, TableOptions, read_labels, read_labels_with,
    save_picture,
};
pub use sardonyx_passes::{Problem, Severity};
pub use sardonyx_runtime::instruction_set;
pub use sardonyx_tensor::{
    DType, Element, Error, ErrorKind, ForeignMemory, Limit, Map, Number, Result, Sequence, Tensor, TypeClass,
    Value, bf16, f16,
};
pub use session::{
    CancelToken, Decoder, IntoValue, KeyValueCache, Outputs, RunOptions, Session, SessionOptions, Step,
};
pub use test_data::{TestData, find_models, load_test_data};
#[cfg(feature = "tokenizers")]
pub use tokenizer::{Side, TokenizerOptions, Truncation, tokenizer, tokenizer_from_bytes, tokenizer_with};
pub use train::{Epoch, Loss, Optimizer, Progress, TrainOptions, Trainer};
pub use types::{Dim, Port, Type, TypeKind};
pub use verify::{Difference, Mismatch, ModelReport, Report, SetReport, VerifyOptions, verify, verify_with};

/// A value as JSON text: nested lists for a tensor, a list for a sequence, and an object for a map.
///
/// NaN and the infinities, which JSON lacks, become the strings `"NaN"`, `"Infinity"` and `"-Infinity"`.
pub fn to_json(value: &Value) -> Result<String> {
    sardonyx_format::data::to_json(value).map(|json| json.to_string())
}

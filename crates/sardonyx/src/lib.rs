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
//! - [`Model::quantize`] and a [`Quantizer`] make a model smaller and faster.
//! - A [`Value`] is what goes in and comes out: nearly always a [`Tensor`].
//! - [`Inputs`] reads values from data files and pictures, and [`Outputs::save`] writes them.
//! - A [`BatchJob`] streams folders and large tables through a model.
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
//! All but `serve` are on by default. Without them, the crate only loads, saves and runs models.
//!
//! - `tools` adds checking, editing, building, drawing, diff, verify, training, quantising, data files and the operator `Gradient`.
//! - `images` adds the operator `ImageDecoder`, and lets [`Inputs`] and [`Outputs::save`] read and write pictures.
//! - `tokenizers` adds the operator that tokenizer models use and, with `tools`, the function `tokenizer`.
//! - `parquet` and `sound` add those kinds of data files to `tools`.
//! - `hub` lets a model be `hf://OWNER/NAME`. Nothing else opens a connection.
//! - `serve` adds `Server`, which answers the Open Inference Protocol over HTTP.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "tools")]
mod builder;
#[cfg(feature = "tools")]
mod compose;
mod locate;
mod model;
#[cfg(feature = "tools")]
mod quantize;
#[cfg(feature = "tools")]
mod tools;

pub use locate::{locate_model, locate_model_with};
pub use model::Model;
pub use ndarray;
pub use sardonyx_format::{LoadOptions, SaveOptions, clean_up_on_signals};
#[cfg(feature = "serve")]
pub use sardonyx_serve::{Server, ServerOptions};
pub use sardonyx_session::{
    AsModel, Attribute, AttributeType, CancelToken, CustomOperator, Decoder, Dim, Graph, IntoValue,
    KeyValueCache, Metadata, Node, Operands, Operator, OperatorUse, OutputBuffer, Outputs, PlanStep, Port,
    RunOptions, Session, SessionOptions, Step, Support, Type, TypeKind, ValueInfo, ValueKind, Weight,
    instruction_set, ops,
};
pub use sardonyx_tensor::{
    DType, Element, Error, ErrorKind, ForeignMemory, Limit, Map, Number, Result, Sequence, Tensor, TypeClass,
    Value, bf16, f16,
};
#[cfg(feature = "tools")]
#[doc(hidden)]
pub use sardonyx_tools::reports;
#[cfg(feature = "tools")]
pub use {
    builder::{AttributeValue, Builder, NodeBuilder, Operand, Subgraph, Var},
    compose::{compose, compose_with},
    quantize::Quantizer,
    sardonyx_data::results::Destination,
    sardonyx_data::{
        DecimalMark, Delimiter, Encoding, Filter, Fit, Normalization, PictureOptions, PixelRange,
        TableOptions, data_files, read_labels, read_labels_with, save_picture, save_sound,
    },
    sardonyx_passes::{ComposeOptions, Problem, Severity},
    sardonyx_session::Overrides,
    sardonyx_tools::{
        BatchEvent, BatchJob, BatchOptions, BatchReport, Change, ChangeKind, Diff, DiffOptions, Difference,
        Epoch, Gap, Inputs, Loss, MeasuredOn, Measurement, Mismatch, ModelReport, Optimizer, Pooling,
        Precision, Progress, QuantizeOptions, QuantizeProgress, QuantizeReport, RankedLayer, Report, RunDiff,
        SetReport, TestData, TrainOptions, VerifyOptions, find_models, load_test_data, verify, verify_with,
    },
    tools::{Trainer, to_json},
};
#[doc(hidden)]
pub use {sardonyx_format::packing, sardonyx_session::config, sardonyx_tensor::element_count};
#[cfg(all(feature = "tools", feature = "tokenizers"))]
pub use {
    sardonyx_tools::tokenizer::{Side, TokenizerOptions, Truncation},
    tools::{tokenizer, tokenizer_from_bytes, tokenizer_with},
};

//! The jobs that are built on a session: batch jobs, diff, verify, train, quantize, reading inputs, and making tokenizer
//! models.
//!
//! The crate `sardonyx` re-exports this API, and makes methods of `Model` out of the functions.
#![forbid(unsafe_code)]

mod batch;
mod diff;
mod distance;
mod inputs;
mod quantize;
mod ranking;
pub mod reports;
mod test_data;
#[cfg(feature = "tokenizers")]
pub mod tokenizer;
mod train;
mod verify;

pub use batch::{BatchEvent, BatchJob, BatchOptions, BatchReport, Pooling};
pub use diff::{Change, ChangeKind, Diff, DiffOptions, Gap, RankedLayer, RunDiff, diff};
pub use inputs::Inputs;
pub use quantize::{
    MeasuredOn, Measurement, Precision, QuantizeOptions, QuantizeProgress, QuantizeReport, Quantizer,
};
use sardonyx_data::TableOptions;
pub use sardonyx_data::zoo::TestData;
pub use sardonyx_passes::train::Loss;
use sardonyx_session::*;
pub use test_data::{find_models, load_test_data};
pub use train::{Epoch, Optimizer, Progress, TrainOptions, Trainer};
pub use verify::{Difference, Mismatch, ModelReport, Report, SetReport, VerifyOptions, verify, verify_with};

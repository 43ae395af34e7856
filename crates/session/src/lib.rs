//! The session that the library, the command and every binding share: it checks a caller's inputs, runs the engine,
//! and hands back the outputs. A binding adds only the conversion of its language's values.
//!
//! The crate `sardonyx` re-exports this API.
#![forbid(unsafe_code)]

pub mod config;
mod custom;
mod decoder;
#[cfg(feature = "tools")]
mod inferred;
mod input_check;
mod metadata;
mod model;
pub mod names;
mod ops;
mod options;
mod output_buffer;
mod outputs;
#[cfg(feature = "tools")]
mod overrides;
mod session;
mod signature;
mod trace;
mod types;

pub use custom::{CustomOperator, Operands};
pub use decoder::{Decoder, KeyValueCache};
pub use metadata::Metadata;
pub use model::{AsModel, Attribute, AttributeType, Graph, ModelData, Node, ValueInfo, ValueKind, Weight};
pub use ops::{Operator, OperatorUse, Support, operator_uses, ops};
pub use options::{CancelToken, RunOptions, SessionOptions};
pub use output_buffer::OutputBuffer;
pub use outputs::Outputs;
#[cfg(feature = "tools")]
pub use overrides::Overrides;
pub use sardonyx_runtime::{PlanStep, StepProfile as Step, instruction_set};
pub use session::{IntoValue, Session};
pub use types::{Dim, Port, Type, TypeKind};

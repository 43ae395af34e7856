//! The in-memory form of an ONNX file, and the algebra of symbolic dimensions.
//!
//! A [`Model`] is plain data that refers to values by name, as a file does. It can therefore hold
//! whatever a file can, including unknown operators and undefined inputs, so loading and saving
//! are lossless and an invalid model can be loaded for repair.

mod attribute;
pub mod dim;
mod function;
mod graph;
mod model;
mod node;
mod types;
mod unfolding;
mod use_def;
mod view;
mod weight;
pub mod wording;

pub use attribute::{Attribute, AttributeValue};
pub use dim::{Dim, Dims, ShowDims, Symbol};
pub use function::{Function, FunctionIndex};
pub use graph::{Graph, Initializer, SparseInitializer, ValueInfo};
pub use model::{Annotations, Model, OpsetImport, canonical_domain, domain_name, version_in};
pub use node::Node;
pub use types::{Axis, AxisSize, TensorType, Type, TypeKind, fits};
pub use unfolding::Unfolding;
pub use use_def::UseDef;
pub use view::GraphView;
pub use weight::{RowSource, Weight, WeightIdentity, WeightSource};

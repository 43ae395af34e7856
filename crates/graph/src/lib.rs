//! The one representation of a model, and the algebra of symbolic sizes.
//!
//! A [`Model`] is plain data in which values are known by name, as they are in a file. It can
//! therefore hold whatever a file can, including unknown operators and broken wiring, so loading and
//! saving lose nothing and an invalid model can be loaded in order to mend it.

mod dim;
mod graph;
mod model;
mod node;
mod types;
mod weight;

pub use dim::{Dim, Dims, ShowDims, Symbol};
pub use graph::{Graph, Initializer, SparseInitializer, ValueInfo};
pub use model::{Annotations, Function, Model, OpsetImport, canonical_domain};
pub use node::{Attribute, AttributeValue, Node};
pub use types::{Axis, AxisSize, TensorType, Type, TypeKind};
pub use weight::{Weight, WeightIdentity, WeightSource};

//! The one representation of a model, and the algebra of symbolic sizes.
//!
//! A [`Model`] is plain data in which values are known by name, as they are in a file. It can
//! therefore hold whatever a file can, including unknown operators and broken wiring, so loading and
//! saving lose nothing and an invalid model can be loaded in order to mend it.

mod attribute;
mod dim;
mod function;
mod graph;
mod model;
mod node;
mod types;
mod unfolding;
mod weight;
pub mod wording;

pub use attribute::{Attribute, AttributeValue};
pub use dim::{Dim, Dims, ShowDims, Symbol};
pub use function::{Function, FunctionIndex};
pub use graph::{Graph, Initializer, SparseInitializer, ValueInfo};
pub use model::{Annotations, Model, OpsetImport, canonical_domain, version_in};
pub use node::Node;
pub use types::{Axis, AxisSize, TensorType, Type, TypeKind, fits};
pub use unfolding::Unfolding;
pub use weight::{Weight, WeightIdentity, WeightSource};

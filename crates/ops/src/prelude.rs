//! What nearly every operator's file needs, and the types in the signatures of [`Build`].

pub use std::borrow::Cow;
pub use std::sync::Arc;

pub use sardonyx_graph::{Attribute, AttributeValue, Graph, Node};
pub use sardonyx_ir::op;
pub use sardonyx_ir::prelude::*;
pub use sardonyx_kernels::copy::Region;
pub use sardonyx_kernels::pointwise::UnaryFn;
pub use sardonyx_kernels::strided::{self, Walk};
pub use sardonyx_kernels::{Arithmetic, Cpu, Scratch, Threads, vectorized};
pub use sardonyx_tensor::{Error, ErrorKind, Number, Rounding, TypeClass, Value, with_type};
pub use smallvec::{SmallVec, smallvec};

pub use crate::builder::{Build, Term};
pub use crate::operator::*;
pub use crate::reduce::Reduction;
pub use crate::shape::Require;
pub use crate::sizes;

//! What nearly every operator's file needs.

pub use sardonyx_graph::{Attribute, AttributeValue, Graph, Node};
pub use sardonyx_ir::op;
pub use sardonyx_ir::prelude::*;

pub use crate::builder::Build;
pub use crate::operator::*;

//! What nearly every rewrite needs.

pub use itertools::Itertools;
pub use sardonyx_graph::{Dim, Dims};
pub use sardonyx_ir::program::{Node, NodeId, ValueId};
pub use sardonyx_ir::*;
pub use sardonyx_tensor::{DType, Result, Tensor, ensure, err};

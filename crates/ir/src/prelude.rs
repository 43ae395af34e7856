//! What nearly every op needs.

pub use sardonyx_graph::{Dim, Dims, ShowDims};
pub use sardonyx_kernels::check_cancelled;
pub use sardonyx_tensor::memory::{VALUE_OVERHEAD, ensure_memory, mean_size, push_value};
pub use sardonyx_tensor::{DType, Result, Tensor, bail, ensure, err};

pub use crate::op::*;
pub use crate::program::{Program, ValueId};

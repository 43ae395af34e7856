//! What nearly every operator's file needs.

pub use sardonyx_graph::{Dim, Dims, ShowDims};
pub use sardonyx_kernels::checkpoint;
pub use sardonyx_tensor::memory::{VALUE_OVERHEAD, check_room, mean_size, push_value};
pub use sardonyx_tensor::{DType, Result, Tensor, bail, ensure, err};

pub use crate::op::*;
pub use crate::program::{Program, ValueId};

//! The values that flow through a model, and the error type that every other crate shares.
//!
//! A [`Tensor`] is always contiguous and row-major, and cheap to clone: clones, reshapes and
//! contiguous slices share storage. Elements narrower than a byte take a whole byte in memory and
//! are packed only in files, so moving data needs to know nothing but an element's width.

mod array;
mod buffer;
mod buffer_cache;
mod cast;
mod dtype;
mod element;
mod error;
mod limit;
pub mod memory;
mod storage;
mod tensor;
mod value;

pub use buffer::Buffer;
pub use buffer_cache::BufferCache;
pub use cast::{PowerRounding, Rounding};
pub use dtype::{DType, TypeClass};
pub use element::{Element, Number, round_to_odd};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use limit::{Limit, check_pixels, check_rank};
pub use storage::ForeignMemory;
pub use tensor::{Shape, Tensor, element_count};
pub use value::{Map, Sequence, Value};

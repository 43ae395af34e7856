//! Convolutions, pools and other sliding-window operators.
//!
//! Their primitive ops work in NHWC, between two transposes that the runtime mostly cancels.

mod attributes;
mod bytes;
pub(crate) mod col2im;
pub mod conv;
mod conv_backward;
pub(crate) mod deform;
pub(crate) mod norm_pool;
pub(crate) mod pool;
pub(crate) mod unpool;

pub(crate) use bytes::ByteConv;
pub(crate) use conv::{Conv, ConvNhwc};
pub(crate) use pool::Pool;
pub use pool::WindowPool;

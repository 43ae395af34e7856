//! Sound, mixed down and resampled for an input, and made from an output.

mod decode;
mod log_mel;
mod read;
mod write;

pub(super) use read::read;
pub(super) use write::encode;

//! Pictures, resized and laid out for an input, and made from an output.

mod layout;
mod read;
mod write;

pub(super) use read::read;
pub(super) use write::encode;

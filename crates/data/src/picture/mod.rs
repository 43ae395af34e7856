//! Pictures, resized and laid out for an input, and made from an output.

mod frame;
mod layout;
mod read;
mod resample;
mod steps;
mod write;

pub(super) use read::read;
pub(super) use write::encode;

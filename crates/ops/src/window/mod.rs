//! Operators that slide a window over an image.
//!
//! Their ops take and give channels-last images, between two transposes that the runtime mostly cancels.

mod bytes;
mod conv;
mod pool;
mod sliding;

pub(crate) use bytes::ByteConv;
pub(crate) use conv::Conv;
pub(crate) use pool::Pool;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<conv::Conv>("Conv"),
    entry::<conv::Conv>("ConvTranspose"),
    entry::<pool::Pool>("AveragePool"),
    entry::<pool::Pool>("MaxPool"),
];

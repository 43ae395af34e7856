//! Operators that slide a window over an image.
//!
//! Their ops take and give channels-last images, between two transposes that the runtime mostly cancels.

mod attributes;
mod bytes;
mod conv;
mod deform;
mod fold;
mod norm_pool;
mod pool;
mod unpool;

pub(crate) use bytes::ByteConv;
pub(crate) use conv::{Conv, ConvNhwc};
pub(crate) use pool::Pool;

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<pool::Pool>("AveragePool"),
    entry::<fold::Col2Im>("Col2Im"),
    entry::<conv::Conv>("Conv"),
    entry::<conv::Conv>("ConvTranspose"),
    entry::<deform::DeformConv>("DeformConv"),
    entry::<norm_pool::LpPool>("GlobalLpPool"),
    entry::<norm_pool::LpPool>("LpPool"),
    entry::<pool::Pool>("MaxPool"),
    entry::<unpool::MaxUnpool>("MaxUnpool"),
];

//! Operators that sample an image at coordinates from another input, such as GridSample and RoiAlign.
//!
//! Their primitive ops work in NHWC, so that one set of interpolation taps serves all the channels.

pub(crate) mod affine_grid;
mod blend;
pub(crate) mod crop;
pub(crate) mod grid;
pub(crate) mod roi_align;
pub(crate) mod roi_pool;

pub(crate) use blend::{Blend, linear_taps};

use crate::movement::Transpose;
use crate::prelude::*;

/// Adds `op` in NHWC, with transposes of the image (the first input) and of the result.
fn on_channels_last(to: &mut Program, op: impl Op, inputs: &Inputs) -> Result<ValueId> {
    let mut inputs = inputs.clone();
    inputs.0[0] = Some(to.add(Transpose::ChannelsLast, [inputs.get(0)?])?);
    let result = to.add(op, inputs.0)?;
    to.add(Transpose::ChannelsFirst, [result])
}

/// Shape inference for an op that pools each RoI, a row of `columns` numbers, to `bins` rows and columns.
fn infer_regions(cx: &mut Infer, columns: i64, bins: [usize; 2]) -> Result<()> {
    cx.set_rank(0, 4);
    let (image, regions) = (cx.shape(0)?, cx.shape(1)?);
    ensure!(image.len() == 4, "its input has rank {}, but needs rank 4", image.len());
    check_shape(regions, &[Dim::Unknown, Dim::Known(columns)], "its table of regions")?;
    cx.set_shape(0, &[regions[0].clone(), bins[0].into(), bins[1].into(), image[3].clone()][..])
}

fn check_bins(bins: &[i64]) -> Result<[usize; 2]> {
    match *bins {
        [rows @ 1..=i64::MAX, columns @ 1..=i64::MAX] => Ok([rows as usize, columns as usize]),
        _ => bail!(Invalid, "it cannot pool a region to the size {bins:?}"),
    }
}

/// The elements of one image of a batch.
fn image_at<T: Number>(batch: &Tensor, index: i64) -> Result<&[T]> {
    let count = batch.shape()[0];
    ensure!((0..count as i64).contains(&index), "a region is in image {index}, but there are {count} images");
    let len = batch.len() / count;
    Ok(&batch.as_slice()?[index as usize * len..][..len])
}

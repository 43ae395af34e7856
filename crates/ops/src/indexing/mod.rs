//! Gathers, scatters and other operators whose indices come from a tensor.

pub(crate) mod compress;
pub(crate) mod gather;
pub(crate) mod gather_elements;
pub(crate) mod gather_nd;
mod gradient;
pub(crate) mod non_zero;
mod paged;
pub(crate) mod reverse_sequence;
pub(crate) mod scatter_elements;
pub(crate) mod scatter_nd;
pub(crate) mod tensor_scatter;
mod update;
mod versions;

pub use gather::Gather;
pub use gather_elements::GatherElements;
pub use gather_nd::GatherND;
pub(crate) use gradient::{add_along, grad_by_tracing, grad_from_sources, scatter_back};
pub use non_zero::NonZero;
pub use scatter_elements::ScatterElements;
pub use scatter_nd::ScatterND;
pub use update::ScatterReduction;

use crate::prelude::*;

/// Bounds-checks an index on an axis of `size`. A negative index counts from the end.
#[inline]
fn resolve_index(index: i64, size: usize) -> Result<usize> {
    let place = if index < 0 { index + size as i64 } else { index };
    ensure!((place as u64) < size as u64, "the index {index} is out of range for an axis of size {size}");
    Ok(place as usize)
}

/// Converts `count` index tuples, each with an index for every axis of `shape`, to row-major flat offsets.
pub(crate) fn resolve_tuples(indices: &Tensor, count: usize, shape: &[usize]) -> Result<Scratch<usize>> {
    let (indices, mut places) = (indices.cast(DType::I64)?, Scratch::new(count)?);
    let indices = indices.as_slice::<i64>()?;
    if let &[size] = shape {
        // The top bit stays clear if no index is negative or too large. Having no branch, this loop is vectorised.
        let mut outside = 0;
        for (place, &index) in places.iter_mut().zip(indices) {
            outside |= index | (size as i64 - 1).wrapping_sub(index);
            *place = index as usize;
        }
        if outside >= 0 {
            return Ok(places);
        }
    }
    places.fill(0);
    for (axis, &size) in shape.iter().enumerate() {
        for (place, tuple) in places.iter_mut().zip(indices.chunks_exact(shape.len())) {
            *place = *place * size + resolve_index(tuple[axis], size)?;
        }
    }
    Ok(places)
}

/// Splits the shape of a tensor of index tuples into the shape of the tuples and their length.
fn split_tuples(indices: &[Dim]) -> Result<(&[Dim], usize)> {
    let Some((length, tuples)) = indices.split_last() else { bail!(Invalid, "its indices are a scalar") };
    Ok((tuples, length.size().ok_or_else(undetermined)?))
}

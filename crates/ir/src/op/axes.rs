//! Axis helpers that all operators share: negative axes, broadcasting and permutations.

use smallvec::SmallVec;

use crate::prelude::*;

/// The index of an axis, which counts from the end if it is negative.
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let index = if axis < 0 { axis.saturating_add(rank as i64) } else { axis };
    ensure!((0..rank as i64).contains(&index), "axis {axis} is out of range for rank {rank}");
    Ok(index as usize)
}

/// The indices of several axes. A repeated axis is an error.
pub fn resolve_axes(axes: &[i64], rank: usize) -> Result<SmallVec<[usize; 6]>> {
    sardonyx_tensor::check_rank(rank)?;
    let mut resolved = SmallVec::new();
    for &axis in axes {
        let index = resolve_axis(axis, rank)?;
        ensure!(!resolved.contains(&index), "the axes {axes:?} name axis {index} twice");
        resolved.push(index);
    }
    Ok(resolved)
}

/// The shape that NumPy's broadcasting gives.
pub fn broadcast_shapes(a: &[Dim], b: &[Dim]) -> Result<Dims> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Dims::from(long);
    for (size, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match size.broadcast(other) {
            Some(common) => *size = common,
            None => bail!(Invalid, "the shapes {} and {} do not broadcast", ShowDims(a), ShowDims(b)),
        }
    }
    Ok(shape)
}

/// The number of elements before, along and after an axis.
pub fn around_axis(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// Where an axis is after a transposition.
pub fn transposed_axis(axis: i64, permutation: &[usize]) -> Result<i64> {
    let axis = resolve_axis(axis, permutation.len())?;
    Ok(permutation.iter().take_while(|&&source| source != axis).count() as i64)
}

/// A constant operand that lists where `axes` are after a transposition.
pub fn transposed_axes(axes: impl IntoIterator<Item = i64>, permutation: &[usize]) -> Result<Operand> {
    let moved = axes.into_iter().map(|axis| transposed_axis(axis, permutation));
    Ok(Operand::Constant(Tensor::vector(moved.collect::<Result<_>>()?)))
}

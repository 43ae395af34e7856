//! Operators that rearrange elements by position, whatever their type.

pub(crate) mod blocks;
pub(crate) mod center;
pub(crate) mod concat;
pub(crate) mod expand;
pub(crate) mod pad;
pub(crate) mod slice;
pub(crate) mod split;
pub(crate) mod tile;
pub(crate) mod transpose;

pub use concat::Concat;
pub use expand::Expand;
pub use pad::{Pad, PadMode};
pub use slice::Slice;
pub use split::Split;
pub use transpose::{Permutation, Transpose};

use crate::prelude::*;

/// Sets the output to a strided copy of the first input, from the offset `start`.
/// If the elements are contiguous, the output is a view instead.
fn set_strided(cx: &mut Run, start: usize, strides: &[isize]) -> Result<()> {
    let (input, shape) = (cx.input(0)?, cx.output_shape(0)?);
    let contiguous = strided::contiguous(shape);
    if (0..shape.len()).all(|axis| shape[axis] == 1 || strides[axis] == contiguous[axis]) {
        return cx.set_view(start);
    }
    let mut output = cx.allocate(0)?;
    Region::gathering(shape, start, strides).copy_tensor(cx.cpu, input, &mut output)?;
    cx.set(0, output)
}

/// The axes that an optional input lists, or else the first `count`.
fn axes_or_first(cx: &Infer, input: usize, count: usize) -> Result<Ints> {
    if cx.has(input) { cx.ints(input) } else { Ok((0..count as i64).collect()) }
}

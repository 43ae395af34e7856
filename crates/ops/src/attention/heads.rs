//! Splits `[batch, position, heads * features]` into `[batch, head, position, feature]`, and merges it back.

use crate::prelude::*;

/// The sizes of a value that must have `N` axes.
pub fn sizes_of<const N: usize>(to: &mut Program, x: ValueId, name: &'static str) -> Result<[ValueId; N]> {
    let x = to.add(Require::Shape(name, vec![None; N]), [x])?;
    let mut sizes = [x; N];
    for (axis, size) in sizes.iter_mut().enumerate() {
        *size = to.size_of(x, axis as i64)?;
    }
    Ok(sizes)
}

/// Reshapes `[batch, position, heads * features]` to `[batch, position, head, feature]`.
pub fn unpack(to: &mut Program, x: ValueId, heads: impl Into<Term> + Copy) -> Result<ValueId> {
    let [batch, positions, width] = sizes_of(to, x, "an input with its heads side by side")?;
    let features = to.over(width, heads)?;
    to.reshape(x, sizes![batch, positions, heads.into(), features])
}

pub fn swap_heads_and_positions(to: &mut Program, x: ValueId) -> Result<ValueId> {
    to.permute(x, &[0, 2, 1, 3])
}

pub fn split(to: &mut Program, x: ValueId, heads: impl Into<Term> + Copy) -> Result<ValueId> {
    let unpacked = unpack(to, x, heads)?;
    swap_heads_and_positions(to, unpacked)
}

pub fn merge(to: &mut Program, x: ValueId) -> Result<ValueId> {
    let x = swap_heads_and_positions(to, x)?;
    let [batch, positions, heads, features] = sizes_of(to, x, "its output")?;
    let width = to.times(heads, features)?;
    to.reshape(x, [batch, positions, width])
}

/// Repeats each head of `x` until there are as many as `like` has.
pub fn repeat(to: &mut Program, x: ValueId, like: ValueId) -> Result<ValueId> {
    let ([batch, own, rows, columns], [_, wanted, _, _]) =
        (sizes_of(to, x, "K or V")?, sizes_of(to, like, "Q")?);
    if to.shape(x).zip(to.shape(like)).is_some_and(|(own, wanted)| own[1] == wanted[1]) {
        return Ok(x);
    }
    let (repeats, opened) = (to.over(wanted, own)?, to.unsqueeze(x, [2])?);
    let repeated = to.expand(opened, sizes![1, 1, repeats, 1, 1])?;
    to.reshape(repeated, [batch, wanted, rows, columns])
}

/// The keys or values of earlier steps, if there are any, followed by the new ones.
pub fn after(to: &mut Program, past: Option<ValueId>, new: ValueId) -> Result<ValueId> {
    past.map_or(Ok(new), |past| to.concat([past, new], 2))
}

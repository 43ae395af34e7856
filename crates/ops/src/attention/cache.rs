//! The KV cache update of GroupQueryAttention.

use crate::prelude::*;

/// Inputs: new keys or values, each sequence's write position, the minimum length, and optionally the past.
/// The output holds the past up to the write position, then the new entries, then zeros.
#[derive(Clone, Debug, PartialEq)]
pub struct Append {
    /// Whether the layout is `[position, batch, head, feature]`, as in a decoder's own KV cache.
    pub by_position: bool,
}

impl Append {
    /// The axes of the batch and of the positions.
    fn axes(&self) -> (usize, usize) {
        if self.by_position { (1, 0) } else { (0, 2) }
    }
}

impl Op for Append {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut shape = Dims::from(cx.shape(0)?);
        ensure!(shape.len() == 4, "its new keys have the shape {}", ShowDims(&shape));
        let (batch, positions) = self.axes();
        check_shape(cx.shape(1)?, &shape[batch..=batch], "seqlens_k")?;
        shape[positions] = Dim::Unknown;
        cx.set_shape(0, shape.clone())?;
        if cx.has(3) {
            check_shape(cx.shape(3)?, &shape, "its past")?;
        }
        let [least] = &cx.dims(2)?[..] else {
            bail!(Invalid, "its total_sequence_length must be one number")
        };
        shape[positions] = if cx.has(3) { least.max(&cx.shape(3)?[positions]) } else { least.clone() };
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (new, past, firsts, shape) = (cx.input(0)?, cx.optional(3), cx.ints(1)?, cx.output_shape(0)?);
        let (batch, positions) = self.axes();
        let (heads, count, capacity) = (shape[batch + 1], new.shape()[positions], shape[positions]);
        let (row, held) = (shape[3] * new.dtype().size(), past.map_or(0, |past| past.shape()[positions]));
        let fits = |&first: &i64| (0..=held as i64).contains(&first) && first as usize + count <= capacity;
        ensure!(
            firsts.iter().all(fits),
            "{count} new keys do not fit at {firsts:?} in a cache that grows from {held} to {capacity}"
        );
        let only_appends = self.by_position
            && held + count == capacity
            && firsts.iter().all(|&first| first as usize == held);
        if let Some(past) = past.filter(|past| only_appends && past.is_append_only()) {
            return cx.set(0, past.appended(new.bytes(), shape)?);
        }
        let (mut output, lines) = (cx.allocate(0)?, shape[batch] * heads);
        let (past, by_position) = (past.map_or(&[][..], Tensor::bytes), self.by_position);
        cx.cpu.threads.for_rows(output.bytes_mut()?, row, row / 4, |range, output| {
            for (at, target) in range.zip(output.chunks_exact_mut(row)) {
                let (line, position) =
                    if by_position { (at % lines, at / lines) } else { (at / capacity, at % capacity) };
                let start = |position, len| {
                    row * if by_position { position * lines + line } else { line * len + position }
                };
                match position.checked_sub(firsts[line / heads] as usize) {
                    None => target.copy_from_slice(&past[start(position, held)..][..row]),
                    Some(added) if added < count => {
                        target.copy_from_slice(&new.bytes()[start(added, count)..][..row])
                    }
                    Some(_) => target.fill(0),
                }
            }
            Ok(())
        })?;
        cx.set(0, output)
    }

    fn propagate_layout(&self, _: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        use Operand::{Input, Transposed};
        let variant =
            Replacement::new(Self { by_position: true }, [Transposed(0), Input(1), Input(2), Transposed(3)]);
        Ok(variant.filter(|_| !self.by_position && permutation == [2, 0, 1, 3]))
    }
}

use crate::prelude::*;

/// Takes new keys or values, where they go in each batch, the least length, and optionally the past ones.
///
/// Gives a cache of the past up to that place, then the new, and then zeros.
#[derive(Clone, Debug, PartialEq)]
pub struct Append;

impl Op for Append {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut shape = Dims::from(cx.shape(0)?);
        ensure!(shape.len() == 4, "its new keys have the shape {}", ShowDims(&shape));
        check_shape(cx.shape(1)?, &shape[..1], "seqlens_k")?;
        shape[2] = Dim::Unknown;
        cx.set_shape(0, shape.clone())?;
        if cx.has(3) {
            check_shape(cx.shape(3)?, &shape, "its past")?;
        }
        let [least] = &cx.dims(2)?[..] else {
            bail!(Invalid, "its total_sequence_length must be one number")
        };
        shape[2] = if cx.has(3) { least.max(&cx.shape(3)?[2]) } else { least.clone() };
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (new, past, firsts, mut output) = (cx.input(0)?, cx.optional(3), cx.ints(1)?, cx.allocate(0)?);
        let (heads, count, capacity) = (new.shape()[1], new.shape()[2], output.shape()[2]);
        let (row, held) = (new.shape()[3] * new.dtype().size(), past.map_or(0, |past| past.shape()[2]));
        let fits = |&first: &i64| (0..=held as i64).contains(&first) && first as usize + count <= capacity;
        ensure!(
            firsts.iter().all(fits),
            "{count} new keys do not fit at {firsts:?} in a cache that grows from {held} to {capacity}"
        );
        cx.cpu.threads.for_rows(
            output.bytes_mut()?,
            capacity * row,
            capacity * row / 4,
            |range, output| {
                for (head, cache) in range.zip(output.chunks_exact_mut(capacity * row)) {
                    let (kept, rest) = cache.split_at_mut(firsts[head / heads] as usize * row);
                    let (added, unused) = rest.split_at_mut(count * row);
                    kept.copy_from_slice(
                        &past.map_or(&[][..], Tensor::bytes)[head * held * row..][..kept.len()],
                    );
                    added.copy_from_slice(&new.bytes()[head * count * row..][..count * row]);
                    unused.fill(0);
                }
                Ok(())
            },
        )?;
        cx.set(0, output)
    }
}

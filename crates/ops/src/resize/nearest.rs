//! Nearest-neighbour resizing, which only copies elements and so works for every type.

use super::{Nearest, ResizedAxis};
use crate::prelude::*;

pub fn resize(
    threads: Threads,
    rounding: Nearest,
    axes: &[ResizedAxis],
    input: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    let Some((last, outer)) = axes.split_last() else { return Ok(()) };
    let mut sources: Vec<Option<Scratch<usize>>> = (0..last.index).map(|_| None).collect();
    for axis in outer {
        sources[axis.index] = Some(sources_along(axis, rounding)?);
    }
    let columns = sources_along(last, rounding)?;
    let (old, new) = (input.shape(), output.shape().to_vec());
    let [_, size, inner] = around_axis(old, last.index);
    // A row is the last resized axis and all after it.
    let row_start = |mut row: usize| {
        let (mut start, mut stride) = (0, size * inner);
        for (axis, sources) in sources.iter().enumerate().rev() {
            let index = row % new[axis];
            start += stride * sources.as_ref().map_or(index, |sources| sources[index]);
            (row, stride) = (row / new[axis], stride * old[axis]);
        }
        start
    };
    with_movable!(input.dtype(), T => pick(threads, T::of(input)?, &row_start, &columns, inner, T::of_mut(output)?))
}

fn sources_along(axis: &ResizedAxis, rounding: Nearest) -> Result<Scratch<usize>> {
    let mut sources = Scratch::new(axis.new_size)?;
    for (output, source) in sources.iter_mut().enumerate() {
        let x = axis.source(output);
        *source = axis.clamp(match rounding {
            Nearest::HalfDown => (x - 0.5).ceil(),
            Nearest::HalfUp => (x + 0.5).floor(),
            Nearest::ByDirection if axis.scale.value() < 1.0 => x.ceil(),
            Nearest::ByDirection | Nearest::Floor => x.floor(),
            Nearest::Ceil => x.ceil(),
        });
    }
    Ok(sources)
}

fn pick<T: Movable>(
    threads: Threads,
    input: &[T],
    row_start: &(dyn Fn(usize) -> usize + Sync),
    columns: &[usize],
    inner: usize,
    output: &mut [T],
) -> Result<()> {
    let row_len = columns.len() * inner;
    threads.for_rows(output, row_len, row_len, |rows, output| {
        let mut previous: Option<(usize, &[T])> = None;
        for (start, to) in rows.map(row_start).zip(output.chunks_exact_mut(row_len)) {
            let from = &input[start..];
            match previous {
                Some((same, done)) if same == start => to.clone_from_slice(done),
                _ if inner == 1 => {
                    to.iter_mut().zip(columns).for_each(|(to, &column)| to.clone_from(&from[column]))
                }
                _ => {
                    for (to, &column) in to.chunks_exact_mut(inner).zip(columns) {
                        to.clone_from_slice(&from[column * inner..][..inner]);
                    }
                }
            }
            previous = Some((start, to));
        }
        Ok(())
    })
}

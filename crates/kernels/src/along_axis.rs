//! Runs an operation along one axis of an array, with vectors along that axis or across it, as the shape allows.
//!
//! An operation gives two kernels: one for a long contiguous line, and one for many lines side by side. Lines that are
//! short, or strided with few neighbours, are transposed into one of those forms.

use bytemuck::Pod;
use sardonyx_tensor::Result;

use crate::copy::Region;
use crate::threads::Disjoint;
use crate::{Cpu, Scratch, check_cancelled};

/// A line is long from here on. Below it, the horizontal steps at its end would cost more than transposing it.
pub(crate) const LONG: usize = 64;

/// The fewest adjacent lines that are worth vectorising across.
pub(crate) const WIDE: usize = 32;

/// The elements of a tile of lines, which should stay in cache between passes.
const TILE: usize = 8 << 10;

/// Lines side by side: each row holds one element of every line.
#[derive(Clone, Copy)]
pub struct Columns<'a, T> {
    elements: &'a [T],
    stride: usize,
    pub len: usize,
    pub width: usize,
}

impl<'a, T> Columns<'a, T> {
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [T] {
        &self.elements[row * self.stride..][..self.width]
    }

    /// The elements from the first row's start to the last row's end, and the rows' stride.
    pub fn rows(&self) -> (&'a [T], usize) {
        (&self.elements[..(self.len - 1) * self.stride + self.width], self.stride)
    }
}

/// An operation that makes `results` elements of each line.
pub struct AlongAxis<'a, T, U> {
    pub results: usize,
    /// The element-wise steps that one element of the input costs.
    pub cost: usize,
    /// Fills the results of one line.
    pub line: &'a (dyn Fn(&[T], &mut [U]) -> Result<()> + Sync),
    /// Fills the results of many lines, which are side by side too.
    pub columns: &'a (dyn Fn(Columns<T>, &mut [U]) -> Result<()> + Sync),
}

impl<T: Pod + Sync, U: Pod + Send + Sync> AlongAxis<'_, T, U> {
    /// Computes `[outer, results, inner]` from `[outer, len, inner]`. No size may be zero.
    pub fn run(
        &self,
        cpu: Cpu,
        input: &[T],
        shape @ [outer, len, inner]: [usize; 3],
        output: &mut [U],
    ) -> Result<()> {
        let results = self.results;
        assert!(input.len() == outer * len * inner && output.len() == outer * results * inner);
        if inner >= WIDE || (len < LONG && outer * inner >= WIDE / 2) {
            self.by_columns(cpu, input, shape, &Disjoint::new(output))
        } else if inner == 1 {
            cpu.threads.for_rows(output, results, len * self.cost, |lines, output| {
                let lines = input[lines.start * len..].chunks_exact(len);
                lines
                    .zip(output.chunks_exact_mut(results))
                    .try_for_each(|(line, results)| (self.line)(line, results))
            })
        } else {
            let (mut lines, mut found) = (Scratch::new(input.len())?, Scratch::new(output.len())?);
            Region::transposing(shape).copy(cpu, input, &mut lines)?;
            self.run(cpu, &lines, [outer * inner, len, 1], &mut found)?;
            Region::transposing([outer, inner, results]).copy(cpu, &found, output)
        }
    }

    fn by_columns(
        &self,
        cpu: Cpu,
        input: &[T],
        [outer, len, inner]: [usize; 3],
        output: &Disjoint<U>,
    ) -> Result<()> {
        // A tile is a part of one wide slab `[len, inner]`, or several narrow ones.
        let most = (TILE / len).clamp(4 * WIDE, 1024);
        let parts = inner.div_ceil(most);
        let (slabs, span) = if inner >= WIDE {
            (1, inner.div_ceil(parts).next_multiple_of(16))
        } else {
            (most / inner, inner)
        };
        let (parts, results) = (inner.div_ceil(span), self.results);
        let (tiles, threads) = (outer.div_ceil(slabs) * parts, cpu.threads.for_work(input.len() * self.cost));
        threads.try_for_each(tiles, |tile| {
            let (slab, column) = (tile / parts * slabs, tile % parts * span);
            let (count, span) = (slabs.min(outer - slab), span.min(inner - column));
            let (width, source) = (count * span, &input[slab * len * inner + column..]);
            check_cancelled(width * len * self.cost)?;
            let (packed, strided) =
                ([span, width, 1].map(|by| by as isize), |len| [len * inner, inner, 1].map(|by| by as isize));
            let mut gathered = (count > 1).then(|| Scratch::new(len * width)).transpose()?;
            if let Some(gathered) = &mut gathered {
                Region::new(&[count, len, span], [0; 2], [&strided(len), &packed]).copy(
                    cpu.serial(),
                    source,
                    gathered,
                )?;
            }
            let (elements, stride) =
                gathered.as_deref().map_or((source, inner), |gathered| (gathered, width));
            let (columns, first) =
                (Columns { elements, stride, len, width }, slab * results * inner + column);
            if results == 1 || width == inner {
                // SAFETY: these are the tile's results, and no other task has this tile.
                return (self.columns)(columns, unsafe { output.slice(first..first + results * width) });
            }
            let mut found = Scratch::new(results * width)?;
            (self.columns)(columns, &mut found)?;
            let region = Region::new(&[count, results, span], [0, first], [&packed, &strided(results)]);
            // SAFETY: likewise.
            unsafe { region.copy_shared(cpu.serial(), &found, output) }
        })
    }
}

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

/// The results of lines that are side by side. Other threads may have the rest of each row.
pub struct Results<'a, U> {
    elements: Disjoint<'a, U>,
    stride: usize,
    width: usize,
}

impl<U> Results<'_, U> {
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [U] {
        // SAFETY: these columns are one tile's own, and `self` lends one row at a time.
        unsafe { self.elements.slice(row * self.stride..row * self.stride + self.width) }
    }
}

/// An operation that makes `results` elements of each line.
#[allow(clippy::type_complexity, reason = "the kernels' types are named here")]
pub struct AlongAxis<'a, T, U> {
    pub results: usize,
    /// The element-wise steps that one element of the input costs.
    pub cost: usize,
    /// Fills the results of one line.
    pub line: &'a (dyn Fn(&[T], &mut [U]) -> Result<()> + Sync),
    /// Fills the results of many lines, which are side by side too.
    pub columns: &'a (dyn Fn(Columns<T>, Results<U>) -> Result<()> + Sync),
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
        // A tile is a part of one wide slab `[len, inner]`, or several narrow ones. A cheap operation does best
        // with long rows, which the processor prefetches, and a dear one with a tile that stays in cache.
        let (most, threads) =
            ((TILE / len).clamp(4 * WIDE, 1024), cpu.threads.for_work(input.len() * self.cost));
        let parts = if self.cost <= 2 {
            inner.div_ceil(1024).next_multiple_of(threads.count().div_ceil(outer)).min(inner.div_ceil(most))
        } else {
            inner.div_ceil(most)
        };
        let (slabs, span) = if inner >= WIDE {
            (1, inner.div_ceil(parts).next_multiple_of(16))
        } else {
            (most / inner, inner)
        };
        let (parts, results) = (inner.div_ceil(span), self.results);
        threads.try_for_each(outer.div_ceil(slabs) * parts, |tile| {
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
            if results == 1 || count == 1 {
                return (self.columns)(
                    columns,
                    Results { elements: output.from(first), stride: inner, width },
                );
            }
            let mut found = Scratch::new(results * width)?;
            (self.columns)(columns, Results { elements: Disjoint::new(&mut found), stride: width, width })?;
            let region = Region::new(&[count, results, span], [0, first], [&packed, &strided(results)]);
            // SAFETY: these are the tile's results, and no other task has this tile.
            unsafe { region.copy_shared(cpu.serial(), &found, output) }
        })
    }
}

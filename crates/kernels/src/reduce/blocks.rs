//! The levels of a blocked reduction, and the choice of each level's vector axis.

use bytemuck::Pod;
use sardonyx_tensor::Result;

use super::short::GROUP;
use crate::along_axis::{AlongAxis, LONG, WIDE};
use crate::{Cpu, Scratch};

/// The block length when the reduced axis is contiguous.
const LINE_BLOCK: usize = 4096;

/// The block length when each SIMD lane reduces its own column.
const COLUMN_BLOCK: usize = 64;

/// A reduction's two kernels. The index that each takes is that of its first result in `[outer, inner]`.
#[allow(clippy::type_complexity, reason = "the types are named here")]
pub struct Reducer<'a, T, A> {
    /// It takes consecutive lines, the index and a result for each line.
    pub lines: &'a (dyn Fn(&[T], usize, &mut [A]) + Sync),
    /// It takes rows, their stride, the index and the results.
    pub columns: &'a (dyn Fn(&[T], usize, usize, &mut [A]) + Sync),
}

/// One level, from `[outer, len, inner]` to `[outer, count * abreast, inner]`.
#[derive(Clone, Copy)]
pub struct Level {
    len: usize,
    inner: usize,
    block_len: usize,
    count: usize,
    /// The rows that count as one, so that a narrow array fills the vectors.
    abreast: usize,
    /// Whether lines are so short, and so few abreast, that they are transposed. The kernels then get no index.
    transposes: bool,
}

impl Level {
    pub fn new([len, inner]: [usize; 2], may_transpose: bool) -> Self {
        let abreast =
            if (2..2 * WIDE).contains(&inner) && len >= LONG { (4 * WIDE / inner).min(len / 4) } else { 1 };
        let block_len = len.min(if inner == 1 { LINE_BLOCK } else { COLUMN_BLOCK * abreast });
        let transposes = may_transpose && len < if inner == 1 { GROUP } else { LONG } && inner < WIDE;
        Self { len, inner, block_len, count: len.div_ceil(block_len), abreast, transposes }
    }

    /// Reduces this level with `own`, and then its partial results and the `later` runs with `merge`.
    pub fn reduce<T: Pod + Sync, A: Pod + Send + Sync>(
        self,
        cpu: Cpu,
        own: &Reducer<T, A>,
        merge: &Reducer<A, A>,
        input: &[T],
        later: &[[usize; 2]],
        output: &mut [A],
    ) -> Result<()> {
        let (next, later) = match (self.count * self.abreast, later) {
            (1, []) => return self.run(cpu, own, input, output),
            (1, [next, later @ ..]) => (*next, later),
            (count, _) => ([count, self.inner], later),
        };
        let mut parts = Scratch::new(input.len() / self.len * self.count * self.abreast)?;
        self.run(cpu, own, input, &mut parts)?;
        Self::new(next, true).reduce(cpu, merge, merge, &parts, later, output)
    }

    fn run<T: Pod + Sync, A: Pod + Send + Sync>(
        self,
        cpu: Cpu,
        kernels: &Reducer<T, A>,
        input: &[T],
        output: &mut [A],
    ) -> Result<()> {
        let Self { len, inner, block_len, count, abreast, transposes } = self;
        if transposes {
            let operation = AlongAxis {
                results: 1,
                cost: 1,
                line: &|line, result| {
                    (kernels.lines)(line, 0, result);
                    Ok(())
                },
                columns: &|columns, mut results| {
                    let (rows, stride) = columns.rows();
                    (kernels.columns)(rows, stride, 0, results.row(0));
                    Ok(())
                },
            };
            return operation.run(cpu, input, [output.len() / inner, len, inner], output);
        }
        if (inner, count) == (1, 1) {
            return cpu.threads.for_rows(output, 1, len.div_ceil(2) + 2, |lines, results| {
                (kernels.lines)(&input[lines.start * len..lines.end * len], lines.start, results);
                Ok(())
            });
        }
        /// The columns whose totals stay in L1.
        const STRIP: usize = 1024;
        let width = abreast * inner;
        let unit = if width <= 4 * WIDE { width } else { 1 };
        cpu.threads.for_rows(output, unit, unit * block_len.div_ceil(2 * abreast), |range, mut output| {
            let (first, mut column) = (range.start * unit / width, range.start * unit % width);
            let (mut outer, mut along) = (first / count, first % count * block_len);
            while !output.is_empty() {
                let block = &input[(outer * len + along) * inner..][..block_len.min(len - along) * inner];
                let (results, rest) = output.split_at_mut(output.len().min(width - column).min(STRIP));
                match inner {
                    1 => (kernels.lines)(block, outer, results),
                    _ => (kernels.columns)(&block[column..], width, outer * inner + column, results),
                }
                (column, output) = (column + results.len(), rest);
                if column == width {
                    column = 0;
                    (outer, along) =
                        if along + block_len < len { (outer, along + block_len) } else { (outer + 1, 0) };
                }
            }
            Ok(())
        })
    }
}

//! Evaluates one step of a fused element-wise formula on one cache-sized block.

use std::array::from_fn;

use super::{BinaryFn, Step};
use crate::reduce::{is_nearly_flat, sum_wide};
use crate::simd::{MAX_LANES, Vector};

/// The address and layout of one register's values in the current block.
#[derive(Clone, Copy)]
pub struct Block {
    pub start: *const f32,
    /// Zero if one row is broadcast to all.
    pub row_stride: usize,
    /// Whether there is a value for each column. If not, there is one for each row, and `row_stride` is 0 or 1.
    pub wide: bool,
}

/// Writes `rows` by `columns` results if they are `wide`, and otherwise `rows`.
///
/// # Safety
/// The step's registers must be readable over the block. The target must be writable, and must not overlap them.
#[inline(always)]
pub unsafe fn compute<V: Vector>(
    step: &Step,
    registers: &[Block],
    target: *mut f32,
    rows: usize,
    columns: usize,
    wide: bool,
) {
    let (zero, one) = (V::zero(), V::splat(1.0));
    let area = Area { target, rows, columns, wide };
    macro_rules! zip {
        ($operands:expr, |$($x:ident),+| $y:expr) => {
            area.zip::<V, _>($operands.map(|operand| registers[operand]), #[inline(always)] |[$($x),+]| $y)
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match *step {
            Step::Unary(function, operand) => {
                let (area, [source]) = area.flattened([registers[operand]]);
                if !source.wide {
                    area.zip::<V, 1>(
                        [source],
                        #[inline(always)]
                        |[x]| x,
                    );
                }
                for row in 0..area.rows {
                    let to = target.add(row * area.columns);
                    let from = if source.wide { source.start.add(row * source.row_stride) } else { to };
                    function.map_rows::<V>(&[(from, to)], area.columns);
                }
            }
            Step::Binary(function, operands) => match function {
                BinaryFn::Add => zip!(operands, |a, b| a + b),
                BinaryFn::Sub => zip!(operands, |a, b| a - b),
                BinaryFn::Mul => zip!(operands, |a, b| a * b),
                BinaryFn::Div => zip!(operands, |a, b| a / b),
                BinaryFn::Min => zip!(operands, |a, b| V::select(a.equals(a), a.min(b), a)),
                BinaryFn::Max => zip!(operands, |a, b| V::select(a.equals(a), a.max(b), a)),
                BinaryFn::Pow => zip!(operands, |a, b| {
                    let exponents = b.to_array();
                    a.map_lanes(|lane, base| base.powf(exponents[lane]))
                }),
                BinaryFn::Less => zip!(operands, |a, b| V::select(a.less(b), one, zero)),
                BinaryFn::AtMost => zip!(operands, |a, b| V::select(a.at_most(b), one, zero)),
                BinaryFn::Equal => zip!(operands, |a, b| V::select(a.equals(b), one, zero)),
            },
            Step::Select(operands) => {
                zip!(operands, |condition, yes, no| V::select(condition.equals(zero), no, yes))
            }
            Step::Sum(operand) | Step::Mean(operand) => {
                let source = registers[operand];
                let len = if source.wide { columns } else { 1 };
                for row in 0..rows {
                    let values = std::slice::from_raw_parts(source.start.add(row * source.row_stride), len);
                    *target.add(row) =
                        if matches!(step, Step::Mean(_)) { mean::<V>(values) } else { sum::<V>(values) };
                }
            }
        }
    }
}

#[inline(always)]
fn mean<V: Vector>(values: &[f32]) -> f32 {
    let mean = sum::<V>(values) / values.len() as f32;
    match *values {
        [first, .., last] if is_nearly_flat(mean, [first, last]) => {
            (sum_wide(values) / values.len() as f64) as f32
        }
        _ => mean,
    }
}

/// Blocked summation, so that the rounding error does not grow with the length.
#[inline(always)]
fn sum<V: Vector>(values: &[f32]) -> f32 {
    let mut total = 0.0;
    for block in values.chunks(128 * V::LANES) {
        let (mut even, mut odd) = (V::zero(), V::zero());
        let mut pairs = block.chunks_exact(2 * V::LANES);
        for pair in &mut pairs {
            (even, odd) = (even + V::load(pair), odd + V::load(&pair[V::LANES..]));
        }
        for rest in pairs.remainder().chunks(V::LANES) {
            even = even + V::load(rest);
        }
        total += f64::from((even + odd).sum());
    }
    total as f32
}

#[derive(Clone, Copy)]
struct Area {
    target: *mut f32,
    rows: usize,
    columns: usize,
    wide: bool,
}

impl Area {
    /// Collapses the area into one long row, if the operands' strides allow it.
    #[inline(always)]
    fn flattened<const N: usize>(self, operands: [Block; N]) -> (Self, [Block; N]) {
        if !self.wide {
            let transposed = operands.map(|operand| Block { wide: operand.row_stride != 0, ..operand });
            (Self { rows: 1, columns: self.rows, ..self }, transposed)
        } else if operands
            .iter()
            .all(|operand| operand.row_stride == if operand.wide { self.columns } else { 0 })
        {
            (Self { rows: 1, columns: self.rows * self.columns, ..self }, operands)
        } else {
            (self, operands)
        }
    }

    /// # Safety
    /// As for [`compute`].
    #[inline(always)]
    unsafe fn zip<V: Vector, const N: usize>(self, operands: [Block; N], function: impl Fn([V; N]) -> V) {
        let (Self { mut target, rows, columns, .. }, operands) = self.flattened(operands);
        // A value that is broadcast along a row is splatted here and read with stride 0, so one loop fits all operands.
        let mut repeated = [[0.0; MAX_LANES]; N];
        let steps: [usize; N] = from_fn(|n| if operands[n].wide { V::LANES } else { 0 });
        // SAFETY: each row of an operand has `columns` values if it is wide, and otherwise one.
        unsafe {
            for row in 0..rows {
                let mut sources: [_; N] = from_fn(|n| operands[n].start.add(row * operands[n].row_stride));
                for n in (0..N).filter(|&n| !operands[n].wide) {
                    V::splat(*sources[n]).write(repeated[n].as_mut_ptr());
                    sources[n] = repeated[n].as_ptr();
                }
                let mut lanes = [V::zero(); N];
                for _ in 0..columns / V::LANES {
                    for n in 0..N {
                        lanes[n] = V::read(sources[n]);
                        sources[n] = sources[n].add(steps[n]);
                    }
                    function(lanes).write(target);
                    target = target.add(V::LANES);
                }
                if let rest @ 1.. = columns % V::LANES {
                    for n in 0..N {
                        lanes[n] = V::read_first(sources[n], rest);
                    }
                    function(lanes).write_first(target, rest);
                    target = target.add(rest);
                }
            }
        }
    }
}

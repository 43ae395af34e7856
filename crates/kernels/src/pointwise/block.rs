//! Evaluates one step of a fused element-wise formula on one cache-sized block.

use std::array::from_fn;
use std::convert::identity;

use sardonyx_tensor::Number;

use super::{BinaryFn, Step};
use crate::Isa;
use crate::simd::{Float, Lanes, Pair, math};

/// The most operands of a step.
pub const OPERANDS: usize = 4;

/// The address and layout of one register's values in the current block.
#[derive(Clone, Copy)]
pub struct Block<T> {
    pub start: *const T,
    /// Zero if one row is broadcast to all.
    pub row_stride: usize,
    /// Whether there is a value for each column. If not, there is one for each row, and `row_stride` is 0 or 1.
    pub wide: bool,
}

impl<T: Float> Block<T> {
    /// Writes the block out in full, with what it broadcasts.
    ///
    /// # Safety
    /// The block must be readable, and `target` must have room for it and one vector more.
    #[inline(always)]
    pub unsafe fn spread<V: Lanes<Element = T>>(self, target: *mut T, rows: usize, columns: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            for row in 0..rows {
                let (from, to) = (self.start.add(row * self.row_stride), target.add(row * columns));
                let mut at = 0;
                while at < columns {
                    if self.wide { V::read_up_to(from.add(at), columns - at) } else { V::splat(*from) }
                        .write(to.add(at));
                    at += V::LANES;
                }
            }
        }
    }
}

/// Where a step writes: `rows` by `columns` results if they are `wide`, and otherwise `rows`.
#[derive(Clone, Copy)]
pub struct Area<T> {
    pub target: *mut T,
    pub rows: usize,
    pub columns: usize,
    pub wide: bool,
    /// Slots into which operands may be [spread](Block::spread).
    pub spare: Option<[*mut T; OPERANDS]>,
}

impl<T: Float> Area<T> {
    /// # Safety
    /// The step's registers must be readable over the block. The target must be writable, and may overlap a register
    /// only by being it.
    #[inline(always)]
    pub unsafe fn compute<V: Lanes<Element = T>>(self, isa: Isa, step: &Step, registers: &[Block<T>]) {
        let (zero, one) = (Pair::<V>::zero(), Pair::<V>::of(1.0));
        macro_rules! zip {
            ($operands:expr, |$($x:ident),+| $y:expr) => {{
                let (area, operands) = self.flattened::<V, _>($operands.map(|operand| registers[operand]));
                area.zip::<Pair<V>, _>(operands, #[inline(always)] |[$($x),+]| $y)
            }};
        }
        // SAFETY: the caller's promise.
        unsafe {
            match *step {
                Step::Unary(function, operand) => {
                    let (area, [source]) = self.flattened::<V, 1>([registers[operand]]);
                    if !source.wide {
                        area.zip::<V, 1>(
                            [source],
                            #[inline(always)]
                            |[x]| x,
                        );
                    }
                    for row in 0..area.rows {
                        let to = self.target.add(row * area.columns);
                        let from = if source.wide { source.start.add(row * source.row_stride) } else { to };
                        function.map_rows(isa, &[(from, to)], area.columns);
                    }
                }
                Step::Binary(function, operands) => match function {
                    BinaryFn::Add => zip!(operands, |a, b| a + b),
                    BinaryFn::Sub => zip!(operands, |a, b| a - b),
                    BinaryFn::Mul => zip!(operands, |a, b| a * b),
                    BinaryFn::Div => zip!(operands, |a, b| a / b),
                    BinaryFn::Min => zip!(operands, |a, b| Pair::select(a.equals(a), a.min(b), a)),
                    BinaryFn::Max => zip!(operands, |a, b| Pair::select(a.equals(a), a.max(b), a)),
                    BinaryFn::Pow if V::HAS_FMA => V::outlined(
                        #[inline(always)]
                        || zip!(operands, |a, b| math::pow(a, b)),
                    ),
                    BinaryFn::Pow => zip!(operands, |a, b| {
                        a.map_lanes(|lane, base| {
                            T::from_f64(crate::scalar::pow(base.to_f64(), b.to_array()[lane].to_f64()))
                        })
                    }),
                    BinaryFn::Less => zip!(operands, |a, b| Pair::select(a.less(b), one, zero)),
                    BinaryFn::AtMost => zip!(operands, |a, b| Pair::select(a.at_most(b), one, zero)),
                    BinaryFn::Equal => zip!(operands, |a, b| Pair::select(a.equals(b), one, zero)),
                },
                Step::Select(operands) => {
                    zip!(operands, |test, yes, no| Pair::select(test.equals(zero), no, yes))
                }
                Step::Scaled(BinaryFn::Sub, operands) => zip!(operands, |x, y, scale| (x - y) * scale),
                Step::Scaled(_, operands) => zip!(operands, |x, y, scale| x * y * scale),
                Step::Clamped(operands) => zip!(operands, |x, low, high| {
                    let raised = Pair::select(x.equals(x), x.max(low), x);
                    Pair::select(raised.equals(raised), raised.min(high), raised)
                }),
                Step::Shifted(operands) => zip!(operands, |x, y, bias| x * y + bias),
                Step::Affine(BinaryFn::Sub, operands) => {
                    zip!(operands, |x, y, scale, bias| (x - y) * scale + bias)
                }
                Step::Affine(_, operands) => zip!(operands, |x, y, scale, bias| x * y * scale + bias),
                Step::Sum(operand) | Step::Mean(operand) => {
                    let source = registers[operand];
                    let len = if source.wide { self.columns } else { 1 };
                    for row in 0..self.rows {
                        let values =
                            std::slice::from_raw_parts(source.start.add(row * source.row_stride), len);
                        *self.target.add(row) = match step {
                            Step::Mean(_) => mean::<V>(values),
                            _ => sum::<V>(values, None),
                        };
                    }
                }
            }
        }
    }

    /// Collapses the area into one long row, if the operands' strides allow it or they can be spread.
    #[inline(always)]
    unsafe fn flattened<V: Lanes<Element = T>, const N: usize>(
        self,
        mut operands: [Block<T>; N],
    ) -> (Self, [Block<T>; N]) {
        if !self.wide {
            let transposed = operands.map(|operand| Block { wide: operand.row_stride != 0, ..operand });
            return (Self { rows: 1, columns: self.rows, ..self }, transposed);
        }
        for (index, operand) in operands.iter_mut().enumerate() {
            if operand.row_stride != if operand.wide { self.columns } else { 0 } {
                let Some(spare) = self.spare else { return (self, operands) };
                // SAFETY: as for `compute`, and a spare slot has room for a block and a vector.
                unsafe { operand.spread::<V>(spare[index], self.rows, self.columns) };
                *operand = Block { start: spare[index], row_stride: self.columns, wide: true };
            }
        }
        (Self { rows: 1, columns: self.rows * self.columns, ..self }, operands)
    }

    #[inline(always)]
    unsafe fn zip<V: Lanes<Element = T>, const N: usize>(
        self,
        operands: [Block<T>; N],
        function: impl Fn([V; N]) -> V,
    ) {
        let Self { target, rows, columns, .. } = self;
        // A value that is broadcast along a row is splatted here and read with stride 0, so one loop fits all operands.
        let mut repeated = [V::zero(); N];
        let masks: [usize; N] = from_fn(|n| if operands[n].wide { usize::MAX } else { 0 });
        // SAFETY: as for `compute`. Each row of an operand has `columns` values if it is wide, and otherwise one.
        unsafe {
            for row in 0..rows {
                let mut sources: [_; N] = from_fn(|n| operands[n].start.add(row * operands[n].row_stride));
                for n in 0..N {
                    if !operands[n].wide {
                        repeated[n] = V::splat(*sources[n]);
                        sources[n] = (&raw const repeated[n]).cast();
                    }
                }
                let (mut lanes, mut at, target) = ([V::zero(); N], 0, target.add(row * columns));
                while at + V::LANES <= columns {
                    for n in 0..N {
                        lanes[n] = V::read(sources[n].add(at & masks[n]));
                    }
                    function(lanes).write(target.add(at));
                    at += V::LANES;
                }
                if at < columns {
                    for n in 0..N {
                        lanes[n] = V::read_first(sources[n].add(at & masks[n]), columns - at);
                    }
                    function(lanes).write_first(target.add(at), columns - at);
                }
            }
        }
    }
}

/// Where the numbers lie so close to their mean that its rounding error could dominate `x - mean`, a second pass
/// corrects it. Normalising equal numbers thus gives exact zeros.
#[inline(always)]
fn mean<V: Lanes>(values: &[V::Element]) -> V::Element {
    let count = V::Element::from_i64(values.len() as i64);
    let mean = sum::<V>(values, None) / count;
    let is_near = |x: V::Element| (x - mean).to_f64().abs() < mean.to_f64().abs() / 8.0;
    match *values {
        [first, .., last] if is_near(first) && is_near(last) => mean + sum::<V>(values, Some(mean)) / count,
        _ => mean,
    }
}

/// Sums the values, less a centre. It goes in blocks, so that the rounding error does not grow with the length.
#[inline(always)]
fn sum<V: Lanes>(values: &[V::Element], centre: Option<V::Element>) -> V::Element {
    let origin = V::splat(centre.unwrap_or_default());
    let term = identity(
        #[inline(always)]
        |x: V| if centre.is_some() { x - origin } else { x },
    );
    let (mut total, mut rest) = (0.0, values);
    while rest.len() >= 4 * V::LANES {
        let (block, later) = rest.split_at((rest.len() / (4 * V::LANES)).min(64) * 4 * V::LANES);
        let mut sums = [V::zero(); 4];
        for group in block.chunks_exact(4 * V::LANES) {
            crate::simd::unrolled!(at < 4 => sums[at] = sums[at] + term(V::load(&group[at * V::LANES..])));
        }
        (total, rest) = (total + ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum().to_f64(), later);
    }
    if !rest.is_empty() {
        let mut sum = V::zero();
        for values in rest.chunks(V::LANES) {
            sum = sum + term(if centre.is_some() { V::load_or(values, origin) } else { V::load(values) });
        }
        total += sum.sum().to_f64();
    }
    V::Element::from_f64(total)
}

//! Fused element-wise kernels: an interpreter for element-wise steps and row reductions, over blocks that fit in L1.
//!
//! A whole normalisation or gate is one [`Formula`], which reads its inputs and writes its output once. A single
//! operator is a formula of one step.

mod block;
mod chains;
#[cfg(test)]
mod tests;
mod unary;

use std::ops::Range;

use block::Block;
use sardonyx_tensor::{Result, Shape, Tensor, with_type};
use smallvec::SmallVec;
pub use unary::UnaryFn;

use crate::simd::{Float, Lanes, MAX_LANES, with_vector};
use crate::strided::{self, Strides};
use crate::{Cpu, Isa, Scratch};

/// The number of elements in a block. A longer row that is reduced makes one block.
const BLOCK: usize = 2048;

/// Rows up to this long are too short for a loop each.
const NARROW: usize = 48;

/// The room after each slot, for stores of whole vectors.
const SLACK: usize = MAX_LANES;

/// A function of two numbers. Comparisons give 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryFn {
    Add,
    Sub,
    Mul,
    Div,
    /// `Min` and `Max` propagate a NaN from either operand.
    Min,
    Max,
    Pow,
    Less,
    AtMost,
    Equal,
}

/// One instruction. Its operands index registers: first the inputs, and then the results of earlier steps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Unary(UnaryFn, usize),
    Binary(BinaryFn, [usize; 2]),
    /// `[condition, a, b]` gives `a` where the condition is not zero, and `b` elsewhere.
    Select([usize; 3]),
    /// `Sum` and `Mean` reduce the last axis, and keep it with size 1.
    Sum(usize),
    Mean(usize),
    /// `function(x, y) * scale`, where the function is `Sub` or `Mul`. [`Formula::new`] makes this and the next three.
    Scaled(BinaryFn, [usize; 3]),
    /// `x * y + bias`, rounded twice.
    Shifted([usize; 3]),
    /// `function(x, y) * scale + bias`.
    Affine(BinaryFn, [usize; 4]),
    /// `min(max(x, low), high)`.
    Clamped([usize; 3]),
}

impl Step {
    pub fn operands(&self) -> &[usize] {
        match self {
            Step::Unary(_, operand) | Step::Sum(operand) | Step::Mean(operand) => {
                std::slice::from_ref(operand)
            }
            Step::Binary(_, operands) => operands,
            Step::Select(operands)
            | Step::Scaled(_, operands)
            | Step::Shifted(operands)
            | Step::Clamped(operands) => operands,
            Step::Affine(_, operands) => operands,
        }
    }

    #[must_use]
    pub fn map_operands(self, map: impl Fn(usize) -> usize) -> Self {
        match self {
            Step::Unary(function, operand) => Step::Unary(function, map(operand)),
            Step::Binary(function, operands) => Step::Binary(function, operands.map(map)),
            Step::Select(operands) => Step::Select(operands.map(map)),
            Step::Scaled(function, operands) => Step::Scaled(function, operands.map(map)),
            Step::Clamped(operands) => Step::Clamped(operands.map(map)),
            Step::Shifted(operands) => Step::Shifted(operands.map(map)),
            Step::Affine(function, operands) => Step::Affine(function, operands.map(map)),
            Step::Sum(operand) => Step::Sum(map(operand)),
            Step::Mean(operand) => Step::Mean(map(operand)),
        }
    }

    pub fn reduces(&self) -> bool {
        matches!(self, Step::Sum(_) | Step::Mean(_))
    }
}

/// A straight-line program whose last step gives the result.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    input_count: usize,
    steps: SmallVec<[Step; 1]>,
    /// The scratch slot that each step writes. The last step has none, because it writes the output.
    slots: Vec<usize>,
    slot_count: usize,
}

/// An input's elements and shape. Without elements, the input is what the output holds at first.
pub(crate) type Array<'a, T> = (Option<&'a [T]>, &'a [usize]);

impl Formula {
    pub fn new(input_count: usize, steps: &[Step]) -> Self {
        assert!(!steps.is_empty());
        let steps = chains::join(input_count, steps);
        let (mut slots, mut free, mut slot_count) = (Vec::<usize>::new(), Vec::new(), 0);
        for (index, step) in steps.iter().enumerate() {
            assert!(step.operands().iter().all(|&operand| operand < input_count + index));
            let later = &steps[index + 1..];
            if later.is_empty() {
                break;
            }
            slots.push(free.pop().unwrap_or(slot_count));
            slot_count = slot_count.max(slots[index] + 1);
            for operand in step.operands().iter().filter(|&&operand| operand >= input_count) {
                let slot = slots[operand - input_count];
                if !later.iter().any(|step| step.operands().contains(operand)) && !free.contains(&slot) {
                    free.push(slot);
                }
            }
        }
        Self { input_count, steps, slots, slot_count }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The operations for each element.
    pub fn operation_count(&self) -> usize {
        self.steps
            .iter()
            .map(|step| if matches!(step, Step::Select(_)) { 1 } else { (step.operands().len() - 1).max(1) })
            .sum()
    }

    /// Computes the result from inputs of `f32` or `f64` whose shapes broadcast together. An input that is `None` is
    /// what the output holds at first, and is overwritten.
    pub fn run(&self, cpu: Cpu, inputs: &[Option<&Tensor>], output: &mut Tensor) -> Result<()> {
        let own = Shape::from_slice(output.shape());
        with_type!(output.dtype(), T in [f32, f64] => {
            let mut arrays = SmallVec::<[Array<T>; 8]>::new();
            for input in inputs {
                arrays.push((input.map(Tensor::as_slice).transpose()?, input.map_or(&own, Tensor::shape)));
            }
            self.of(cpu, &arrays, output.as_mut_slice()?)
        })
    }

    pub(crate) fn of<T: Float>(&self, cpu: Cpu, inputs: &[Array<T>], output: &mut [T]) -> Result<()> {
        assert_eq!(inputs.len(), self.input_count);
        let grid = Grid::new(inputs, self.steps.iter().any(Step::reduces));
        let mut wide: SmallVec<[bool; 16]> = grid.strides.iter().map(|[_, column]| *column != 0).collect();
        for step in &self.steps {
            wide.push(!step.reduces() && step.operands().iter().any(|&operand| wide[operand]));
        }
        let width = if wide[wide.len() - 1] { grid.columns } else { 1 };
        assert_eq!(output.len(), grid.outer.iter().product::<usize>() * grid.rows * width);

        // Rows longer than a block are split, unless the formula reduces them.
        let cuts_rows = grid.columns > BLOCK && !self.steps.iter().any(Step::reduces);
        let (unit, work) = if cuts_rows { (1, 1) } else { (width, grid.columns) };
        let cost: usize =
            self.steps.iter().map(|step| if matches!(step, Step::Unary(..)) { 2 } else { 1 }).sum();
        cpu.threads.for_rows(output, unit, work.saturating_mul(cost), |part, output| {
            let slot_len = if cuts_rows { BLOCK } else { BLOCK.max(grid.columns) };
            let spreads = grid.columns <= NARROW && grid.rows >= NARROW;
            let slot_count = self.slot_count + if spreads { inputs.len() + block::OPERANDS } else { 0 };
            let mut scratch =
                (slot_count > 0).then(|| Scratch::new(slot_count * (slot_len + SLACK))).transpose()?;
            let scratch = scratch.as_deref_mut().unwrap_or_default();
            let task =
                Task { isa: cpu.isa, formula: self, grid: &grid, inputs, wide: &wide, slot_len, spreads };
            with_vector!(cpu.isa, V => task.run::<T::Lanes<V>>(part, cuts_rows, scratch, output));
            Ok(())
        })
    }
}

/// The inputs' broadcast shape, coalesced to `[outer.., rows, columns]` so that every input has constant strides.
struct Grid {
    outer: Shape,
    rows: usize,
    columns: usize,
    outer_strides: SmallVec<[Strides; 4]>,
    /// Each input's row stride and column stride. The column stride is 0 or 1.
    strides: SmallVec<[[usize; 2]; 4]>,
}

impl Grid {
    fn new<T>(inputs: &[Array<T>], keeps_last_axis: bool) -> Self {
        let rank = inputs.iter().map(|(_, shape)| shape.len()).max().unwrap_or(0);
        let mut shape = Shape::from_elem(1, rank);
        for (elements, own) in inputs {
            assert!(elements.is_none_or(|elements| elements.len() == own.iter().product()));
            for (size, &own) in shape.iter_mut().rev().zip(own.iter().rev()).filter(|(_, own)| **own != 1) {
                assert!(*size == 1 || *size == own);
                *size = own;
            }
        }
        let all: SmallVec<[Strides; 4]> =
            inputs.iter().map(|(_, own)| strided::broadcast(own, rank)).collect();
        let mut take_axes = |most: usize| {
            let (mut size, mut first) = (1, None);
            for axis in (0..shape.len()).rev().take(most) {
                if shape[axis] != 1 {
                    let first = *first.get_or_insert(axis);
                    if all.iter().any(|strides| strides[axis] != strides[first] * size as isize) {
                        break;
                    }
                    size *= shape[axis];
                }
                shape.pop();
            }
            (size, move |strides: &Strides| first.map_or(0, |axis| strides[axis] as usize))
        };
        let (columns, column_stride) = take_axes(if keeps_last_axis { 1 } else { rank });
        let (rows, row_stride) = take_axes(rank);
        let strides = all.iter().map(|strides| [row_stride(strides), column_stride(strides)]).collect();
        Self { outer: shape, rows, columns, outer_strides: all, strides }
    }

    fn offset(&self, input: usize, mut plane: usize, row: usize, column: usize) -> usize {
        let mut offset = row * self.strides[input][0] + column * self.strides[input][1];
        for (axis, &size) in self.outer.iter().enumerate().rev() {
            offset += plane % size * self.outer_strides[input][axis] as usize;
            plane /= size;
        }
        offset
    }
}

struct Task<'a, T> {
    isa: Isa,
    formula: &'a Formula,
    grid: &'a Grid,
    inputs: &'a [Array<'a, T>],
    /// For each register, whether it has a value for each column rather than one for each row.
    wide: &'a [bool],
    slot_len: usize,
    /// Whether rows are so short that what is broadcast is first written out, to make each step one long loop.
    spreads: bool,
}

impl<T: Float> Task<'_, T> {
    /// `part` counts elements if rows are cut, and otherwise rows.
    #[inline(always)]
    fn run<V: Lanes<Element = T>>(
        &self,
        part: Range<usize>,
        cuts_rows: bool,
        scratch: &mut [T],
        output: &mut [T],
    ) {
        let Self { formula, grid, .. } = *self;
        let (scratch, mut output) = (scratch.as_mut_ptr(), output.as_mut_ptr());
        let mut registers = SmallVec::<[Block<T>; 16]>::new();
        let slot = |slot: usize| scratch.wrapping_add(slot * (self.slot_len + SLACK));
        let spare = self.spreads.then(|| std::array::from_fn(|operand| slot(formula.slot_count + operand)));
        // For each input, the row that its slot holds many times over.
        let mut repeated = SmallVec::<[*const T; 8]>::from_elem(std::ptr::null(), self.inputs.len());
        let mut at = part.start;
        while at < part.end {
            let (line, column) = if cuts_rows { (at / grid.columns, at % grid.columns) } else { (at, 0) };
            let (plane, row) = (line / grid.rows, line % grid.rows);
            let (rows, columns) = match cuts_rows {
                true => (1, BLOCK.min(grid.columns - column).min(part.end - at)),
                false => (
                    (self.slot_len / grid.columns.max(1)).min(grid.rows - row).min(part.end - at),
                    grid.columns,
                ),
            };
            at += if cuts_rows { columns } else { rows };

            registers.clear();
            for (input, (elements, _)) in self.inputs.iter().enumerate() {
                let ([row_stride, _], wide) = (grid.strides[input], self.wide[input]);
                let place =
                    |elements: &[T]| elements.as_ptr().wrapping_add(grid.offset(input, plane, row, column));
                let mut block =
                    Block { start: elements.map_or(output.cast_const(), place), row_stride, wide };
                if self.spreads && wide && row_stride == 0 {
                    let copies = slot(formula.slot_count + block::OPERANDS + input);
                    if std::mem::replace(&mut repeated[input], block.start) != block.start {
                        // SAFETY: the input has this row, and a slot holds this many rows.
                        unsafe {
                            block.spread::<V>(
                                copies,
                                (self.slot_len / columns.max(1)).min(grid.rows),
                                columns,
                            )
                        };
                    }
                    block = Block { start: copies, row_stride: columns, wide };
                }
                registers.push(block);
            }
            for (index, step) in formula.steps.iter().enumerate() {
                let target = formula.slots.get(index).map_or(output, |&own| slot(own));
                let wide = self.wide[registers.len()];
                // SAFETY: `Grid::new` checked the inputs against the grid that contains this block, and `Formula::run`
                // checked the output. A slot holds a whole block, and an operand is the target or lies apart from it.
                unsafe {
                    block::Area { target, rows, columns, wide, spare }
                        .compute::<V>(self.isa, step, &registers)
                };
                registers.push(Block { start: target, row_stride: if wide { columns } else { 1 }, wide });
            }
            output = output.wrapping_add(rows * registers[registers.len() - 1].row_stride);
        }
    }
}

//! Matrix products, and with them every convolution.
//!
//! The right side is packed into panels a few vectors wide. The left side is never packed: a tile of
//! six rows broadcasts its elements from where they lie. A row is any start plus the same list of runs,
//! so a window of a channels-last image is a row too, and convolution needs no unrolled copy.

mod blocks;
mod driver;
mod epilogue;
mod integer;
pub(crate) mod microkernel;
mod narrow;
mod pack;
mod strips;
#[cfg(test)]
mod tests;

pub use blocks::{Blocks, PackedBlocks};
pub(crate) use driver::{Gemm, PackedB, Rows};
pub use epilogue::Epilogue;
pub(crate) use epilogue::Finish;
pub use integer::{Bytes, PackedBytes, Sums, multiply_bytes};
pub use narrow::NarrowMatrix;
pub(crate) use pack::Panels;
pub use pack::{Matrix, PackedMatrix};
use sardonyx_tensor::Result;

use crate::threads::Disjoint;
use crate::{Cpu, Scratch};

/// `output = epilogue(left * right)`, where `left` and `output` are row-major.
pub fn multiply_packed(
    cpu: Cpu,
    left: &[f32],
    right: &PackedMatrix,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    multiply_panels(cpu, left, right.panels(), epilogue, output)
}

/// Like [`multiply_packed`], for each `turn` of a loop over one right side. Every other turn reads it backwards,
/// and so begins with what the turn before left in the cache.
pub fn multiply_in_turn(
    cpu: Cpu,
    turn: usize,
    left: &[f32],
    right: &PackedMatrix,
    output: &mut [f32],
) -> Result<()> {
    let rows = Rows::dense(output.len() / right.columns().max(1), right.rows(), right.columns());
    multiply_rows(
        cpu,
        left,
        &Rows { backwards: turn % 2 == 1, ..rows },
        &right.panels(),
        Epilogue::default(),
        output,
    )
}

/// Like [`multiply_packed`], for a right side that is used once.
pub fn multiply(
    cpu: Cpu,
    left: &[f32],
    right: Matrix<f32>,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    let mut scratch = Scratch::new(Panels::len(cpu.isa, right.rows, right.columns))?;
    multiply_panels(cpu, left, right.pack_into(cpu, &mut scratch), epilogue, output)
}

pub(crate) fn multiply_panels(
    cpu: Cpu,
    left: &[f32],
    right: Panels,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    let rows = Rows::dense(output.len() / right.columns.max(1), right.depth, right.columns);
    multiply_rows(cpu, left, &rows, &right, epilogue, output)
}

/// The rows of the output must be dense.
pub(crate) fn multiply_rows(
    cpu: Cpu,
    left: &[f32],
    rows: &Rows,
    right: &impl PackedB,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    let product = Gemm { left, rows, right, epilogue, output: &Disjoint::new(output) };
    // SAFETY: dense rows do not overlap, and the output is borrowed exclusively.
    unsafe { product.run(cpu) }
}

//! GEMM, `C = epilogue(A * B)`, for matrix products and convolutions. A is `left`, B is `right` and K is `depth`.
//!
//! B is packed into panels a few vectors wide. A is never packed: the micro-kernel broadcasts its elements in place. A
//! row of A is a start offset plus a list of contiguous runs that all rows share. A window of an NHWC image has that
//! form too (indirect convolution), so there is no im2col.

mod driver;
mod epilogue;
mod half_weights;
mod integer;
pub(crate) mod microkernel;
mod nbits;
mod pack;
mod strips;
#[cfg(test)]
mod tests;

pub(crate) use driver::{Gemm, PackedB, Rows};
pub use epilogue::Epilogue;
pub(crate) use epilogue::EpilogueRegisters;
pub use half_weights::PackedHalf;
pub use integer::{Bytes, PackedInt8, Sums, gemm_int8};
pub use nbits::{Blocks, PackedNBits};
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

/// Like [`multiply_packed`], for iteration `step` of a loop that reuses one B, as an RNN does. Odd iterations read the
/// panels in reverse, so each starts with the panels that are still in cache.
pub fn multiply_recurrent(
    cpu: Cpu,
    step: usize,
    left: &[f32],
    right: &PackedMatrix,
    output: &mut [f32],
) -> Result<()> {
    let right = right.panels();
    let rows = Rows { backwards: step % 2 == 1, ..right.dense_rows(output) };
    multiply_rows(cpu, left, &rows, &right, Epilogue::default(), output)
}

/// Like [`multiply_packed`], but packs B into scratch memory for a single use.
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
    multiply_rows(cpu, left, &right.dense_rows(output), &right, epilogue, output)
}

/// Runs a GEMM over `rows`, which must be dense in the output.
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

//! GEMM, `C = epilogue(A * B)`, for matrix products and convolutions. A is `left`, B is `right` and K is `depth`.
//!
//! B is packed into panels a few vectors wide. A is never packed: the micro-kernel broadcasts its elements in place. A
//! row of A is a start offset plus a list of contiguous runs that all rows share. A window of an NHWC image has that
//! form too (indirect convolution), so there is no im2col.

mod bfloat16;
mod dots;
mod doubles;
mod driver;
mod epilogue;
mod gemv;
mod half_weights;
pub(crate) mod int8;
pub(crate) mod microkernel;
mod nbits;
mod pack;
mod rows;
mod sparse;
mod streamed;
mod strips;
#[cfg(test)]
mod tests;
mod unpacked;

pub use bfloat16::PackedBFloat16;
pub(crate) use dots::dots_cost;
pub use doubles::PackedDoubles;
pub(crate) use driver::{Gemm, PackedB};
pub use epilogue::Epilogue;
pub(crate) use epilogue::EpilogueRegisters;
pub use half_weights::PackedHalf;
pub use int8::{Bytes, Grid, PackedInt8, Requantization, Residual, Sums, gemm_int8};
pub use nbits::{Blocks, PackedNBits};
pub(crate) use pack::Panels;
pub use pack::{Matrix, PackedMatrix};
pub(crate) use rows::{Rows, Starts, Sweep};
use sardonyx_tensor::Result;
pub(crate) use unpacked::Unpacked;
pub use unpacked::multiply;

use crate::Cpu;
use crate::threads::Disjoint;

/// Fewer rows than this do not repay rearranging a packed B.
pub(crate) const FEW_ROWS: usize = 32;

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
    let sweep = if step % 2 == 1 { Sweep::Backwards } else { Sweep::Forwards };
    let rows = Rows { sweep, ..right.dense_rows(output) };
    multiply_windows(cpu, left, &rows, right, Epilogue::default(), output)
}

pub(crate) fn multiply_panels(
    cpu: Cpu,
    left: &[f32],
    right: Panels,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    multiply_windows(cpu, left, &right.dense_rows(output), right, epilogue, output)
}

/// Like [`multiply_rows`], but as a GEMV for one row, and with vectors along K where B has too few columns to fill them.
pub(crate) fn multiply_windows(
    cpu: Cpu,
    left: &[f32],
    rows: &Rows,
    right: Panels,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    let (Panels { elements, depth, columns, .. }, lanes) = (right, cpu.isa.lanes());
    if let (true, &[run]) = (rows.are_all && rows.starts.count() == 1, &rows.runs[..])
        && columns > 2 * cpu.isa.tile_width()
    {
        gemv::multiply(cpu, &left[run..], &right, rows.sweep, epilogue, output);
        return Ok(());
    } else if columns >= lanes
        || output.len() != rows.starts.count() * columns
        || dots_cost(lanes, columns, rows.runs.len(), rows.run_len) >= depth
        || rows.starts.count() < FEW_ROWS
    {
        return multiply_rows(cpu, left, rows, &right, epilogue, output);
    }
    Matrix { elements, rows: columns, columns: depth, strides: [1, lanes] }
        .with_row_major(cpu, |few| dots::multiply(cpu, left, rows, few, 1, output))?;
    epilogue.apply(cpu, [output.len() / columns, columns, 1], output)
}

/// Runs a GEMM over `rows`, which must not overlap in the output.
pub(crate) fn multiply_rows(
    cpu: Cpu,
    left: &[f32],
    rows: &Rows,
    right: &impl PackedB,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<()> {
    let product = Gemm { left, rows, right, epilogue, output: &Disjoint::new(output) };
    // SAFETY: the rows do not overlap, and the output is borrowed exclusively.
    unsafe { product.run(cpu) }
}

//! Convolution in `f64`, as an indirect GEMM for each phase and group. The offsets count words of 32 bits.

use bytemuck::{cast_slice, cast_slice_mut};
use sardonyx_tensor::{Result, Shape};

use super::filters::{first_matrix, taps_by_phase};
use super::layout::Layout;
use super::{ConvParams, WindowAxis};
use crate::gemm::{Epilogue, Gemm, Matrix, Unpacked};
use crate::threads::Disjoint;
use crate::{Cpu, Scratch};

/// Convolves channels-last images. The weights have this `shape`, in the layout of ONNX.
pub fn convolve_doubles(
    cpu: Cpu,
    params: ConvParams,
    axes: &[WindowAxis],
    input: &[f64],
    weights: &[f64],
    shape: &[usize],
    output: &mut [f64],
) -> Result<()> {
    if params.transposed || input.is_empty() {
        output.fill(0.0);
    }
    if input.is_empty() {
        return Ok(());
    }
    let (first, groups) = (first_matrix(weights, shape, params), params.groups);
    let channels = [first.rows, first.columns].map(|each| 2 * each * groups);
    let batch = 2 * input.len() / channels[0] / axes.iter().map(|axis| axis.input).product::<usize>();
    let has_phases = params.transposed && axes.iter().any(|axis| axis.stride > 1);
    let forward =
        |axis: &WindowAxis| if params.transposed && !has_phases { axis.as_forward() } else { *axis };
    let axes: Vec<_> = axes.iter().map(forward).collect();
    let layout = Layout::new(batch, &axes, has_phases, channels)?;
    let padded = layout.has_border().then(|| layout.pad(cpu, cast_slice(input), 0.0)).transpose()?;
    let (input, output) =
        (padded.as_deref().unwrap_or(cast_slice(input)), Disjoint::new(cast_slice_mut(output)));
    for (remainders, taps) in taps_by_phase(&shape[2..], params)? {
        let (numbers, taps): (Vec<usize>, Vec<Shape>) = taps.into_iter().unzip();
        let Some((mut rows, start)) = layout.rows(&remainders, &taps, Some(2 * first.rows)) else { continue };
        rows.run_len /= 2;
        cpu.divide(groups, |group, cpu| {
            let mut stacked = Scratch::new(taps.len() * first.rows * first.columns)?;
            for (number, target) in numbers.iter().zip(stacked.chunks_exact_mut(first.rows * first.columns)) {
                let tap = Matrix { elements: &weights[group * weights.len() / groups + number..], ..first };
                tap.copy_part(cpu, 0..first.rows, 0..first.columns, target, first.columns)?;
            }
            let matrix = Matrix::row_major(&stacked, taps.len() * first.rows, first.columns);
            let (left, output) =
                (&input[2 * group * first.rows..], &output.from(start + 2 * group * first.columns));
            let right = &Unpacked { matrix, isa: cpu.isa };
            // SAFETY: no two groups share an output channel.
            unsafe { Gemm { left, rows: &rows, right, epilogue: Epilogue::default(), output }.run(cpu) }
        })?;
    }
    Ok(())
}

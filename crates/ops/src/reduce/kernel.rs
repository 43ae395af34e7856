//! The reduction kernels: SIMD for float32, and a generic path that widens other types to 64 bits.

use sardonyx_kernels::reduce::{Fold, mean};
use sardonyx_tensor::Shape;

use super::Reduction::{self, *};
use crate::prelude::*;

/// Reduces `input` into `output`, which must not be empty. `axes` must be sorted.
pub fn reduce(cpu: Cpu, kind: Reduction, input: &Tensor, axes: &[usize], output: &mut Tensor) -> Result<()> {
    let fold = match kind {
        _ if input.dtype() != DType::F32 => None,
        Mean => return mean(cpu, input.as_slice()?, input.shape(), axes, output.as_mut_slice()?),
        Sum | LogSum => Some(Fold::Sum),
        L1 => Some(Fold::SumOfMagnitudes),
        L2 | SumSquare => Some(Fold::SumOfSquares),
        Prod => Some(Fold::Product),
        Max => Some(Fold::Max),
        Min => Some(Fold::Min),
        LogSumExp => None,
    };
    let Some(fold) = fold else { return reduce_wide(cpu, kind, input, axes, output) };
    let results = output.as_mut_slice::<f32>()?;
    sardonyx_kernels::reduce::reduce(cpu, fold, input.as_slice()?, input.shape(), axes, results)?;
    match kind {
        L2 => results.iter_mut().for_each(|sum| *sum = sum.sqrt()),
        LogSum => results.iter_mut().for_each(|sum| *sum = libm::logf(*sum)),
        _ => {}
    }
    Ok(())
}

fn reduce_wide(cpu: Cpu, kind: Reduction, input: &Tensor, axes: &[usize], output: &mut Tensor) -> Result<()> {
    let dtype = input.dtype();
    let wide =
        if dtype.is_float() || matches!(kind, L2 | LogSum | LogSumExp) { DType::F64 } else { DType::I64 };
    let rows = moved_last(cpu, input.cast(wide)?, axes)?;
    let (rows, len) = (rows.bits::<u64>()?, input.len() / output.len());
    let mut results = Tensor::zeros(wide, output.shape())?;
    cpu.threads.for_rows(results.bits_mut::<u64>()?, 1, len, |range, results| {
        for (result, row) in results.iter_mut().zip(range.map(|row| &rows[row * len..][..len])) {
            *result = match wide {
                DType::F64 => of_floats(kind, bytemuck::cast_slice(row)).to_bits(),
                _ => of_integers(kind, dtype, row),
            };
        }
        Ok(())
    })?;
    results.cast_into(output)
}

/// Transposes 64-bit elements so that `axes` come last.
fn moved_last(cpu: Cpu, input: Tensor, axes: &[usize]) -> Result<Tensor> {
    if input.is_empty() || axes.first().is_none_or(|first| first + axes.len() == input.rank()) {
        return Ok(input);
    }
    let order = (0..input.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied());
    let contiguous = strided::contiguous(input.shape());
    let (shape, strides): (Shape, strided::Strides) =
        order.map(|axis| (input.shape()[axis], contiguous[axis])).unzip();
    let mut moved = Tensor::zeros(input.dtype(), &shape)?;
    strided::copy::<u64>(cpu.threads, input.bits()?, 0, &shape, &strides, moved.bits_mut()?)?;
    Ok(moved)
}

fn of_floats(kind: Reduction, row: &[f64]) -> f64 {
    match kind {
        Sum => sum(row, |x| x),
        Mean => sum(row, |x| x) / row.len() as f64,
        Max => row.iter().fold(f64::NEG_INFINITY, |max, &x| if x > max || x.is_nan() { x } else { max }),
        Min => row.iter().fold(f64::INFINITY, |min, &x| if x < min || x.is_nan() { x } else { min }),
        Prod => row.iter().product(),
        L1 => sum(row, f64::abs),
        L2 => of_floats(SumSquare, row).sqrt(),
        LogSum => libm::log(sum(row, |x| x)),
        LogSumExp => match of_floats(Max, row) {
            max if max.is_finite() => max + libm::log(sum(row, |x| libm::exp(x - max))),
            max => max,
        },
        SumSquare => sum(row, |x| x * x),
    }
}

/// Pairwise summation, whose error grows only with the logarithm of the length.
fn sum(row: &[f64], term: impl Fn(f64) -> f64 + Copy) -> f64 {
    if row.len() <= 64 {
        return row.iter().fold(0.0, |sum, &x| sum + term(x));
    }
    let (first, second) = row.split_at(row.len() / 2);
    sum(first, term) + sum(second, term)
}

/// Reduces integers that were widened from `dtype`, passed as raw bits. Overflow wraps.
fn of_integers(kind: Reduction, dtype: DType, row: &[u64]) -> u64 {
    let (lowest, highest) = match dtype.class() {
        TypeClass::Signed => (-1i128 << (dtype.bits() - 1), (1i128 << (dtype.bits() - 1)) - 1),
        TypeClass::Bool => (0, 1),
        _ => (0, (1 << dtype.bits()) - 1),
    };
    let values = row.iter().map(|&bits| if lowest < 0 { i128::from(bits as i64) } else { i128::from(bits) });
    match kind {
        Mean => (values.sum::<i128>() / row.len().max(1) as i128) as u64,
        Max => values.max().unwrap_or(lowest) as u64,
        Min => values.min().unwrap_or(highest) as u64,
        L1 => values.map(i128::abs).sum::<i128>() as u64,
        Prod => row.iter().fold(1, |product, &x| product.wrapping_mul(x)),
        SumSquare => row.iter().fold(0, |sum, &x| sum.wrapping_add(x.wrapping_mul(x))),
        _ => row.iter().fold(0, |sum, &x| sum.wrapping_add(x)),
    }
}

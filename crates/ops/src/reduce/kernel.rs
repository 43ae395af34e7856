//! Maps each reduction to the kernels, with the casts and last steps that it needs.

use sardonyx_kernels::cast::cast;
use sardonyx_kernels::reduce::{Fold, runs};
use sardonyx_kernels::softmax::Softmax;

use super::Reduction::{self, *};
use crate::prelude::*;

/// Reduces `input` into `output`, which must not be empty. `axes` must be sorted.
pub fn reduce(cpu: Cpu, kind: Reduction, input: &Tensor, axes: &[usize], output: &mut Tensor) -> Result<()> {
    let (fold, last) = match kind {
        Sum => (Fold::Sum, None),
        Mean => (Fold::Mean, None),
        Max => (Fold::Max, None),
        Min => (Fold::Min, None),
        Prod => (Fold::Product, None),
        L1 => (Fold::SumOfMagnitudes, None),
        SumSquare => (Fold::SumOfSquares, None),
        L2 => (Fold::SumOfSquares, Some(UnaryFn::Sqrt)),
        LogSum | LogSumExp => (Fold::Sum, Some(UnaryFn::Log)),
    };
    let dtype = input.dtype();
    let working = match dtype {
        DType::F32 | DType::F64 => dtype,
        _ if dtype.is_float() || last.is_some() => DType::F64,
        _ if fold.takes(dtype) => dtype,
        DType::Bool if fold.takes(DType::U8) => DType::U8,
        _ => DType::I64,
    };
    if working != dtype {
        let (mut wide, mut results) =
            (Tensor::zeros(working, input.shape())?, Tensor::zeros(working, output.shape())?);
        cast(cpu, input, Rounding::default(), &mut wide)?;
        reduce(cpu, kind, &wide, axes, &mut results)?;
        if input.is_empty() && working == DType::I64 && matches!(kind, Max | Min) {
            // The extreme of nothing is the end of the narrow type's range.
            let end =
                Tensor::scalar(if kind == Max { f64::MIN } else { f64::MAX }).cast(dtype)?.cast(working)?;
            results.as_mut_slice::<i64>()?.fill(end.as_slice()?[0]);
        }
        return cast(cpu, &results, Rounding::default(), output);
    }
    if kind == LogSumExp && !input.is_empty() {
        return log_sum_exp(cpu, input, &runs(input.shape(), axes), output);
    }
    fold.reduce(cpu, input, axes, output)?;
    let Some(last) = last else { return Ok(()) };
    with_type!(dtype, T in [f32, f64] => cpu.threads.for_rows(output.as_mut_slice::<T>()?, 1, 2, |_, sums| {
        last.apply(cpu.isa, sums);
        Ok(())
    }))
}

/// Reduces one run of axes after another, as the LogSumExp of such results is that of all their terms.
fn log_sum_exp(cpu: Cpu, input: &Tensor, runs: &[[usize; 2]], output: &mut Tensor) -> Result<()> {
    let [len, inner] = runs[0];
    let shape = [input.len() / len / inner, len, inner];
    if runs.len() == 1 {
        return Softmax::LogSumExp.run(cpu, input, shape, output);
    }
    let mut parts = Tensor::zeros(input.dtype(), &[input.len() / len])?;
    Softmax::LogSumExp.run(cpu, input, shape, &mut parts)?;
    log_sum_exp(cpu, &parts, &runs[1..], output)
}

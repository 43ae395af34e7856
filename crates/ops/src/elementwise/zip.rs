//! Runs an op's element-wise function on its inputs, with broadcasting.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use sardonyx_kernels::pointwise::Formula;

use crate::prelude::*;

/// Applies `function` to the elements of the two inputs, in a loop that the compiler vectorises.
pub fn zip<T: Pod, U: Pod>(cx: &Run, output: &mut Tensor, function: impl Fn(T, T) -> U + Sync) -> Result<()> {
    let isa = cx.cpu.isa;
    sardonyx_kernels::zip::zip(cx.cpu, [cx.input(0)?, cx.input(1)?], output, &|[a, b], output| {
        let (pairs, output) = (std::iter::zip(cast_slice(a), cast_slice(b)), cast_slice_mut(output));
        vectorized!(
            isa,
            for (to, (&a, &b)) in std::iter::zip(output, pairs) {
                *to = function(a, b);
            }
        );
    })
}

/// Like [`zip`], for inputs of strings. `output` holds the output's elements.
pub fn zip_strings<U>(cx: &Run, output: &mut [U], function: impl Fn(&String, &String) -> U) -> Result<()> {
    let (a, b, shape) = (cx.input(0)?, cx.input(1)?, cx.output_shape(0)?);
    let strides = [a, b].map(|input| strided::broadcast(input.shape(), shape.len()));
    let (a, b, places) = (a.as_strings()?, b.as_strings()?, Walk::new(shape, [&strides[0], &strides[1]]));
    output
        .iter_mut()
        .zip(places.from(0))
        .for_each(|(to, [i, j])| *to = function(&a[i as usize], &b[j as usize]));
    Ok(())
}

/// Computes a formula of floats, in the place of an input if the run gives one up.
pub fn run_formula(cx: &mut Run, formula: &Formula) -> Result<()> {
    let mut output = match cx.take_overwritten() {
        Some(value) => value.into_tensor()?,
        None => cx.allocate(0)?,
    };
    let inputs: SmallVec<[_; 8]> = (0..cx.input_count()).map(|input| cx.optional(input)).collect();
    formula.run(cx.cpu, &inputs, &mut output)?;
    cx.set(0, output)
}

/// Whether a formula may write its result over this input.
pub fn formula_overwrites(cx: &Infer, input: usize) -> bool {
    matches!(cx.output(0).dtype, DType::F32 | DType::F64) && cx.keeps_shape(input, 0)
}

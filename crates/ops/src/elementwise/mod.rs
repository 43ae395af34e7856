//! Element-wise operators.

pub(crate) mod activation;
pub(crate) mod binary;
mod binary_op;
pub(crate) mod bitwise;
pub(crate) mod clip;
pub(crate) mod logic;
mod norm;
pub(crate) mod remainder;
pub(crate) mod select;
pub(crate) mod unary;
pub(crate) mod variadic;
mod zip;

pub(crate) use binary::LEGACY_BROADCAST;
pub use binary_op::Binary;
pub use select::Where;
pub use unary::Unary;
pub(crate) use unary::function_named;
pub(crate) use variadic::is_extreme;
pub(crate) use zip::zip_strings;
pub use zip::{formula_overwrites, run_formula};

use crate::prelude::*;

/// The shape that all the inputs broadcast to.
pub fn broadcast_inputs(cx: &Infer) -> Result<Dims> {
    (0..cx.input_count()).try_fold(Dims::new(), |shape, input| broadcast_shapes(&shape, cx.shape(input)?))
}

/// Layout propagation for an element-wise op: the op is unchanged, and all its inputs are transposed.
fn on_transposed_inputs(op: impl Op, cx: &Infer) -> Result<Option<Replacement>> {
    Ok(Replacement::new(op, (0..cx.input_count()).map(Operand::Transposed)))
}

/// Applies `function` element-wise to symbolic shape values. Each input has one element, or as many as the output.
fn zip_sizes<const N: usize>(cx: &Infer, function: impl Fn([&Dim; N]) -> Dim) -> Result<ShapeValues> {
    let count = cx.output(0).count().ok_or_else(undetermined)?;
    let inputs = (0..N).map(|input| cx.dims(input)).collect::<Result<Vec<_>>>()?;
    if inputs.iter().any(|sizes| sizes.len() != 1 && sizes.len() != count) {
        return Ok(ShapeValues::Unknown);
    }
    let operands = |index: usize| std::array::from_fn(|n| &inputs[n][index % inputs[n].len()]);
    Ok(ShapeValues::Computed((0..count).map(|index| function(operands(index))).collect()))
}

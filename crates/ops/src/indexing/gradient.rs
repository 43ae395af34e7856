//! The gradients of gathers (scatter-add) and of scatters, which many operators share.

use super::update::ScatterReduction;
use crate::prelude::*;

/// The gradient of any operator that only moves elements: applying it to flat indices finds each element's source.
pub fn grad_by_tracing(cx: &mut Backward) -> Result<String> {
    let x = cx.input(0);
    let numbers = op!(cx, Range(0, op!(cx, Size(x))?, 1))?;
    let numbers = cx.reshape_like(&numbers, x)?;
    // Pad's float `constant_value` is dropped: it is unused in the modes that come here, and the indices are integers.
    let sources = cx.reapply(&[(0, numbers.as_str()), (2, "")][..1 + usize::from(cx.node.is("Pad"))])?;
    grad_from_sources(cx, &sources)
}

/// The gradient of the first input, given the flat index in that input of each output element.
pub fn grad_from_sources(cx: &mut Backward, sources: &str) -> Result<String> {
    let (x, _, g) = cx.input_output_and_grad()?;
    let zeros = cx.zeros_like(x)?;
    let flat = [&zeros, sources, &g].map(|value| op!(cx, Reshape(value, [-1])));
    let sums = op!(cx, ScatterElements(..flat.into_iter().collect::<Result<Vec<_>>>()?; reduction = "add"))?;
    cx.reshape_like(&sums, x)
}

pub fn scatter_back(cx: &mut Backward, indices: &str, axis: i64) -> Result<String> {
    let (x, _, g) = cx.input_output_and_grad()?;
    op!(cx, ScatterElements(cx.zeros_like(x)?, indices, g; axis = axis, reduction = "add"))
}

/// Adds each slice of `terms` along `axis` to the slice of `sums` at the matching index, like PyTorch's `index_add`.
pub fn add_along(cx: &mut Backward, sums: &str, axis: usize, indices: &str, terms: &str) -> Result<String> {
    let shape: Vec<i64> = (0..cx.rank(sums)?).map(|each| if each == axis { -1 } else { 1 }).collect();
    let spread = op!(cx, Expand(op!(cx, Reshape(indices, shape))?, op!(cx, Shape(terms))?))?;
    op!(cx, ScatterElements(sums, spread, terms; axis = axis as i64, reduction = "add"))
}

/// The gradient of a scatter. `gather` picks the output's gradient at the indices.
pub fn scatter_backward(
    cx: &mut Backward,
    reduction: ScatterReduction,
    gather: impl FnOnce(&mut Backward, &str) -> Result<String>,
) -> Result<()> {
    let (g, updates) = (cx.output_grad(0)?, cx.input(2));
    cx.set_grad(2, |cx| gather(cx, &g))?;
    match reduction {
        ScatterReduction::Add => cx.set_grad(0, |_| Ok(g)),
        ScatterReduction::Replace => {
            cx.set_grad(0, |cx| cx.zeros_like(updates).and_then(|zeros| cx.reapply(&[(0, &g), (2, &zeros)])))
        }
        _ => bail!(
            Unsupported,
            "it has no gradient with the reduction {:?}",
            format!("{reduction:?}").to_lowercase()
        ),
    }
}

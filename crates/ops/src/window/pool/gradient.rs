//! The gradients of MaxPool and AveragePool.

use super::{Order, Pool};
use crate::indexing::grad_from_sources;
use crate::prelude::*;
use crate::window::conv_backward::ConvGeometry;

pub fn save_indices(to: &mut dyn Writer, node: &mut Node) -> Result<()> {
    if node.output(1).is_none() {
        // `storage_order` had no effect while the indices were unused, and the gradient needs them row-major.
        node.remove_attribute("storage_order");
    }
    add_second_output(to, node)
}

pub fn max_pool(cx: &mut Backward) -> Result<String> {
    if cx.parse::<Pool>()?.0.indices == Some(Order::ColumnMajor) {
        bail!(Unsupported, "it has no gradient while its indices are column-major");
    }
    grad_from_sources(cx, cx.output(1))
}

/// A ConvTranspose of each channel with a kernel of ones. Pooling an image of ones reveals each window's divisor.
pub fn average_pool(cx: &mut Backward) -> Result<String> {
    let (x, y, g) = cx.input_output_and_grad()?;
    let window = cx.parse::<Pool>()?.0.window;
    let geometry = ConvGeometry::of(cx, &window, &window.kernel, 1, [y, x])?;
    let one = Tensor::scalar(1.0).cast(cx.dtype(x)?)?;
    let one = cx.constant(one);
    let taps = op!(cx, Expand(one, [vec![1, 1], geometry.kernel.clone()].concat()))?;
    let ones = op!(cx, Expand(one, op!(cx, Concat([1, 1], op!(cx, Shape(x; start = 2i64))?; axis = 0i64))?))?;
    let inside = op!(cx, Max(geometry.forward(cx, &ones, &taps)?, 1.0))?;
    let shares = op!(cx, Mul(g, op!(cx, Div(cx.reapply(&[(0, &ones)])?, inside))?))?;
    let planes =
        op!(cx, Reshape(shares, op!(cx, Concat([-1, 1], op!(cx, Shape(y; start = 2i64))?; axis = 0i64))?))?;
    let spread = geometry.backward_data(cx, &planes, &taps)?;
    cx.reshape_like(&spread, x)
}

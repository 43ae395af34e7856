//! Conv's gradient, and ConvTranspose's. Each operator computes the other's gradient with respect to the data.

use sardonyx_tensor::Shape;

use super::ConvNhwc;
use crate::prelude::*;
use crate::window::conv_backward::ConvGeometry;

pub fn backward(cx: &mut Backward) -> Result<()> {
    let ((x, y, g), weights, ConvNhwc { window, groups }) =
        (cx.input_output_and_grad()?, cx.input(1), cx.parse()?);
    let kernel: Option<Shape> = cx.dims(weights)?.iter().skip(2).map(Dim::size).collect();
    let (kernel, is_transposed) = (kernel.unwrap_or(window.kernel.clone()), window.transposed);
    if kernel.is_empty() {
        bail!(Unsupported, "the size of its kernel is not known");
    }
    let mut geometry =
        ConvGeometry::of(cx, &window, &kernel, groups, if is_transposed { [x, y] } else { [y, x] })?;
    let may_be_empty = is_transposed && !cx.dims(x)?.iter().skip(2).all(|size| size.known() > Some(0));
    let image = if may_be_empty { geometry.pad_empty_axes(cx, x)? } else { x.into() };
    cx.set_grad(0, |cx| {
        let mut gradient = if is_transposed {
            geometry.forward(cx, &g, weights)
        } else {
            geometry.backward_data(cx, &g, weights)
        }?;
        if may_be_empty {
            let (starts, ends) = (vec![0i64; geometry.kernel.len()], op!(cx, Shape(x; start = 2i64))?);
            gradient = op!(cx, Slice(gradient, starts, ends, geometry.axes()))?;
        }
        cx.reshape_like(&gradient, x)
    })?;
    cx.set_grad(1, |cx| {
        let (output, input) = if is_transposed { (&image, &g) } else { (&g, &image) };
        let gradient = geometry.backward_weights(cx, output, input)?;
        cx.reshape_like(&gradient, weights)
    })?;
    cx.set_grad(2, |cx| op!(cx, ReduceSum(g, [vec![0], geometry.axes()].concat(); keepdims = 0i64)))
}

//! Slice's version adapters, and its one quirk.

use crate::prelude::*;

/// The attributes that became inputs in opset 10, and their places.
const BOUNDS: [(&str, usize); 3] = [("starts", 1), ("ends", 2), ("axes", 3)];

pub const ADAPTERS: &[Adapter] = &[
    up(10, |cx| BOUNDS.into_iter().try_for_each(|(name, index)| cx.list_to_input(name, index))),
    down(10, slice_by_attributes),
    down(11, |cx| match cx.ints(&cx.input(3)) {
        Ok(axes) if axes.iter().any(|&axis| axis < 0) => {
            cx.set_input(3, Tensor::vector(cx.counted_from_front(&axes, 0)?).cast(cx.dtype(&cx.input(3))?)?)
        }
        _ => Ok(()),
    }),
];

fn slice_by_attributes(cx: &mut Rewrite) -> Result<()> {
    if cx.take_ints(4)?.is_some_and(|steps| steps.iter().any(|&step| step != 1)) {
        return cx.lacks("steps");
    }
    BOUNDS.into_iter().try_for_each(|(name, index)| cx.input_to_list(index, name))
}

fn runs_back_to_the_largest_integer(end: i64, step: i64) -> bool {
    step < 0 && [i64::MAX, i32::MAX.into()].contains(&end)
}

pub fn open_end(graph: &dyn Writer, node: &Node) -> Option<&'static str> {
    let [ends, steps] = [2, 4].map(|input| graph.fact(node.input(input)?)?.sizes());
    let mut pairs = std::iter::zip(ends?, steps?).filter_map(|(end, step)| end.known().zip(step.known()));
    pairs.any(|(end, step)| runs_back_to_the_largest_integer(end, step)).then_some(
        "it steps backwards to the largest integer, which gives nothing by the standard; \
         sardonyx and ONNX Runtime go to the start of the axis",
    )
}

pub fn end_at_the_start(cx: &mut Rewrite) -> Result<bool> {
    let (Some(_), Ok(ends), Ok(steps)) =
        (open_end(&**cx, cx.node), cx.ints(&cx.input(2)), cx.ints(&cx.input(4)))
    else {
        return Ok(false);
    };
    let dtype = cx.dtype(&cx.input(2))?;
    let start = if dtype == DType::I32 { i32::MIN.into() } else { i64::MIN };
    let end = |(end, step)| if runs_back_to_the_largest_integer(end, step) { start } else { end };
    cx.set_input(2, Tensor::vector(ends.into_iter().zip(steps).map(end).collect()).cast(dtype)?)?;
    Ok(true)
}

//! The version adapters of Upsample, and of Resize, which took its place.

use super::{REGION, SCALES, SIZES};
use crate::prelude::*;

const COORDINATES: &str = "coordinate_transformation_mode";

pub const UPSAMPLE: &[Adapter] = &[
    up(7, |cx| {
        cx.set("scales", vec![1.0, 1.0, cx.float("height_scale")?, cx.float("width_scale")?]);
        ["height_scale", "width_scale"].into_iter().for_each(|name| cx.remove(name));
        if cx.text("mode")? == "bilinear" {
            cx.set("mode", "linear");
        }
        Ok(())
    }),
    up(9, |cx| match cx.node.remove_attribute("scales") {
        Some(AttributeValue::Floats(scales)) => cx.set_input(1, Tensor::vector(scales)),
        _ => Ok(()),
    }),
    down(9, |cx| {
        let scales = floats(cx, &cx.input(1))?;
        cx.set("scales", scales);
        cx.set_input(1, "")
    }),
    up(10, upsample_as_resize),
];

pub const RESIZE: &[Adapter] = &[
    down(10, |cx| {
        if floats(cx, &cx.input(1))?.iter().any(|&scale| scale < 1.0) {
            return cx.lacks("way to shrink");
        }
        cx.rename("Upsample")
    }),
    up(11, with_asymmetric_coordinates),
    down(11, by_scales_alone),
    up(13, without_empty_inputs),
    down(13, |cx| {
        let absent: Vec<_> =
            [REGION, SCALES].into_iter().filter(|&index| cx.node.input(index).is_none()).collect();
        absent.into_iter().try_for_each(|index| cx.set_input(index, nothing()))
    }),
    down(18, on_every_axis),
    down(19, |cx| match cx.text(COORDINATES)?.as_str() {
        // This differs from `half_pixel` only where a scale gives a size that has to be rounded.
        "half_pixel_symmetric"
            if cx.has_input(SIZES) && cx.text("keep_aspect_ratio_policy")? == "stretch" =>
        {
            cx.remove(COORDINATES);
            Ok(())
        }
        "half_pixel_symmetric" => cx.lacks("coordinates of \"half_pixel_symmetric\""),
        _ => Ok(()),
    }),
];

fn nothing() -> Tensor {
    Tensor::vector(Vec::<f32>::new())
}

fn floats(cx: &Rewrite, name: &str) -> Result<Vec<f32>> {
    Ok(cx.tensor(name)?.as_slice::<f32>()?.to_vec())
}

fn upsample_as_resize(cx: &mut Rewrite) -> Result<()> {
    cx.node.op_type = "Resize".into();
    let resized = match cx.opset("") {
        Some(10) => cx.emit()?.remove(0),
        _ => resize(cx, &cx.input(0), &cx.input(1), "floor")?,
    };
    cx.replace_with([resized])
}

fn resize(cx: &mut Rewrite, x: &str, scales: &str, rounding: &str) -> Result<String> {
    let mode = cx.text("mode")?.replace("bilinear", "linear");
    op!(cx, Resize(x, "", scales; mode = mode.as_str(), coordinate_transformation_mode = "asymmetric", nearest_mode = rounding))
}

/// Upgrades Resize-10, whose nearest mode rounds down on an axis that grows and up on an axis that shrinks.
fn with_asymmetric_coordinates(cx: &mut Rewrite) -> Result<()> {
    let (x, scales) = (cx.input(0), cx.input(1));
    let known = floats(cx, &scales);
    let all = |holds: fn(&f32) -> bool| known.as_ref().is_ok_and(|known| known.iter().all(holds));
    let resized = if cx.text("mode")? != "nearest" || all(|&scale| scale >= 1.0) {
        resize(cx, &x, &scales, "floor")?
    } else if all(|&scale| scale <= 1.0) {
        resize(cx, &x, &scales, "ceil")?
    } else {
        let (shrinking, growing) = (op!(cx, Min(scales, 1))?, op!(cx, Max(scales, 1))?);
        let shrunk = resize(cx, &x, &shrinking, "ceil")?;
        // A Resize that changes no size is a plain copy, so this one also doubles a spare axis.
        let (column, growing) = (
            op!(cx, Unsqueeze(shrunk, [0]))?,
            op!(cx, Concat(Tensor::vector(vec![2f32]), growing; axis = 0))?,
        );
        op!(cx, Gather(resize(cx, &column, &growing, "floor")?, 0))?
    };
    cx.replace_with([resized])
}

fn by_scales_alone(cx: &mut Rewrite) -> Result<()> {
    let (mode, coordinates) = (cx.text("mode")?, cx.text(COORDINATES)?);
    if mode == "cubic" {
        return cx.lacks("cubic mode");
    }
    if cx.has_input(SIZES) {
        let (sizes, shape) = (cx.ints(&cx.input(SIZES))?, cx.dims(&cx.input(0))?);
        let scale = |(new, old): (i64, &Dim)| {
            old.known().filter(|&old| old > 0 && new % old == 0).map(|old| (new / old) as f32)
        };
        let scales = sizes.into_iter().zip(&shape).map(scale).collect::<Option<Vec<_>>>();
        cx.set_input(SCALES, Tensor::vector(scales.map_or_else(|| cx.lacks("sizes"), Ok)?))?;
    }
    // With an integer scale, rounding half-pixel coordinates just repeats each element, as opset 10 does.
    let (rounding, is_whole) = (cx.text("nearest_mode")?, |scale: &f32| scale.fract() == 0.0);
    let is_centred =
        ["half_pixel", "pytorch_half_pixel"].contains(&coordinates.as_str()) && rounding.starts_with("round");
    let repeats = mode == "nearest"
        && is_centred
        && floats(cx, &cx.input(SCALES)).is_ok_and(|all| all.iter().all(is_whole));
    if coordinates != "asymmetric" && !repeats {
        return cx.lacks(&format!("coordinates of {coordinates:?}"));
    }
    if mode == "nearest" && !repeats {
        let agrees = |&scale: &f32| scale == 1.0 || rounding == if scale > 1.0 { "floor" } else { "ceil" };
        if !floats(cx, &cx.input(SCALES))?.iter().all(agrees) {
            return cx.lacks("choice of nearest_mode");
        }
    }
    cx.node.inputs = vec![cx.input(0), cx.input(SCALES)];
    cx.node.attributes.retain(|attribute| attribute.name == "mode");
    Ok(())
}

fn without_empty_inputs(cx: &mut Rewrite) -> Result<()> {
    // From opset 13, only one of `scales` and `sizes` may be present, even as an empty tensor.
    let is_unused =
        [(REGION, !cx.has_input(REGION)), (SCALES, cx.has_input(SIZES)), (SIZES, !cx.has_input(SIZES))];
    is_unused.into_iter().filter(|(_, unused)| *unused).try_for_each(|(index, _)| cx.set_input(index, ""))?;
    if cx.text(COORDINATES)? == "tf_half_pixel_for_nn" {
        if (cx.text("mode")?.as_str(), cx.text("nearest_mode")?.as_str()) != ("nearest", "floor") {
            return cx.lacks("coordinates of \"tf_half_pixel_for_nn\"");
        }
        cx.set(COORDINATES, "half_pixel");
        cx.set("nearest_mode", "round_prefer_ceil");
    }
    Ok(())
}

fn on_every_axis(cx: &mut Rewrite) -> Result<()> {
    if !cx.has_input(SIZES) {
        cx.remove("keep_aspect_ratio_policy");
    }
    if cx.text("mode")? == "nearest" {
        cx.remove("antialias");
    }
    let listed = cx.list("axes").filter(|axes| !axes.is_empty());
    cx.remove("axes");
    let Some(axes) = listed else { return Ok(()) };
    let (x, rank) = (cx.input(0), cx.rank(&cx.input(0))?);
    let axes = signed(resolve_axes(&axes, rank)?);
    if cx.has_input(REGION) {
        let whole = Tensor::vector([vec![0f32; rank], vec![1.0; rank]].concat())
            .cast(cx.dtype(&cx.input(REGION))?)?;
        let places: Vec<i64> =
            axes.iter().copied().chain(axes.iter().map(|axis| axis + rank as i64)).collect();
        let region = op!(cx, ScatterElements(whole, places, cx.input(REGION)))?;
        cx.set_input(REGION, region)?;
    }
    if cx.has_input(SIZES) {
        let sizes = op!(cx, ScatterElements(op!(cx, Shape(x))?, axes, cx.input(SIZES)))?;
        cx.set_input(SIZES, sizes)
    } else {
        let scales = op!(cx, ScatterElements(Tensor::vector(vec![1f32; rank]), axes, cx.input(SCALES)))?;
        cx.set_input(SCALES, scales)
    }
}

pub fn scales_to_the_same_shape(graph: &dyn Writer, node: &Node) -> Option<&'static str> {
    let [before, after] = [node.input(0), node.output(0)].map(|name| graph.fact(name?)?.shape.as_ref());
    let scales = node
        .input(node.inputs.len().clamp(2, 3) - 1)
        .and_then(|name| graph.fact(name)?.weight()?.tensor().ok());
    let resamples =
        |scales: Tensor| scales.as_slice::<f32>().is_ok_and(|all| all.iter().any(|scale| *scale != 1.0));
    (before.is_some_and(|shape| shape.iter().all(|size| size.known().is_some()))
        && before == after
        && scales.is_some_and(resamples)).then_some("its scales change no size, but the standard resamples by them; sardonyx and ONNX Runtime copy its input")
}

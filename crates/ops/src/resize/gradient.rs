//! Resize's gradient. A resize is linear and separable, so resizing an identity matrix gives each axis's weights.

use super::{AnyResize, Aspect, Coordinates, Method, REGION, SCALES, SIZES};
use crate::indexing::add_along;
use crate::prelude::*;

pub fn input_grad(cx: &mut Backward) -> Result<String> {
    let (x, y, mut g) = cx.input_output_and_grad()?;
    let (before, after, dtype) = (cx.dims(x)?, cx.dims(y)?, cx.dtype(x)?);
    let resize = cx.parse::<AnyResize>()?.resize;
    let (rank, crops) = (before.len(), resize.coordinates == Coordinates::Crop);
    let has_scales =
        cx.node.input(SCALES).is_some_and(|scales| cx.fact(scales).and_then(Fact::count) != Some(0));
    if !has_scales && resize.aspect != Aspect::Stretch {
        bail!(Unsupported, "it has no gradient where it keeps the aspect ratio");
    }
    let scales = cx.tensor(cx.input(SCALES)).ok().filter(|_| has_scales);
    let axes = resize.axes.unwrap_or_else(|| signed(0..rank).into());
    for (place, &axis) in axes.iter().enumerate() {
        let (axis, mut probe) = (resolve_axis(axis, rank)?, cx.node.clone());
        let is_kept = match &scales {
            Some(scales) => scales.as_slice::<f32>()?.get(place) == Some(&1.0),
            None => !has_scales && !before[axis].is_unknown() && after.get(axis) == Some(&before[axis]),
        };
        if is_kept && !crops {
            continue;
        }
        let [place, count] = [place as i64, axes.len() as i64];
        probe.inputs = vec![String::new(); if has_scales { SCALES } else { SIZES } + 1];
        let setting = probe.inputs.len() - 1;
        probe.inputs[setting] = op!(cx, Gather(cx.input(setting), [place]))?;
        if crops {
            probe.inputs[REGION] = op!(cx, Gather(cx.input(REGION), [place, place + count]))?;
        }
        probe.set_attribute("axes", vec![2i64]);
        probe.remove_attribute("extrapolation_value");
        // Resize is a plain copy if no axis changes size. So the probe has a spare axis, which grows if any does.
        let changes_size = |scales: &Tensor| {
            scales
                .as_slice::<f32>()
                .is_ok_and(|all| all.get(place as usize).is_some_and(|scale| !(1.0..2.0).contains(scale)))
        };
        let has_spare = has_scales && !crops && !scales.as_ref().is_some_and(changes_size);
        if has_spare {
            let change =
                op!(cx, ReduceMax(op!(cx, Abs(op!(cx, Sub(op!(cx, Shape(y))?, op!(cx, Shape(x))?))?))?))?;
            let spare = op!(cx, Cast(op!(cx, Add(op!(cx, Min(change, 1))?, 1))?; to = DType::F32))?;
            probe.inputs[setting] = op!(cx, Concat(probe.inputs[setting], spare; axis = 0i64))?;
            probe.set_attribute("axes", vec![2i64, 3]);
        }
        let positions = op!(cx, Range(0, cx.size(x, axis as i64)?, 1))?;
        let mut resized = |cx: &mut Backward, matrix: String| {
            let opset = cx.opset("").unwrap_or_default();
            if has_spare {
                probe.inputs[0] = op!(cx, Unsqueeze(op!(cx, Transpose(matrix))?, [0, 3]))?;
                let columns = op!(cx, Gather(cx.add(probe.clone(), opset)?[0], 0; axis = 3i64))?;
                return op!(cx, Transpose(op!(cx, Squeeze(columns, [0]))?));
            }
            probe.inputs[0] = op!(cx, Unsqueeze(matrix, [0, 1]))?;
            op!(cx, Squeeze(cx.add(probe.clone(), opset)?[0], [0, 1]))
        };
        let column = op!(cx, Unsqueeze(positions, [1]))?;
        g = if matches!(resize.method, Method::Nearest(_)) && !crops {
            let numbers = cx.cast(&column, DType::F32)?;
            let sources = op!(cx, Cast(resized(cx, numbers)?; to = DType::I64))?;
            let parts = [
                op!(cx, Shape(g; end = axis as i64))?,
                op!(cx, Shape(positions))?,
                op!(cx, Shape(g; start = axis as i64 + 1))?,
            ];
            let zeros = op!(cx, Expand(Tensor::zeros(dtype, &[])?, op!(cx, Concat(..parts; axis = 0i64))?))?;
            add_along(cx, &zeros, axis, &sources, &g)?
        } else {
            let identity = op!(cx, Cast(op!(cx, Equal(column, positions))?; to = dtype))?;
            let (weights, mut order) = (resized(cx, identity)?, signed(0..rank));
            order.swap(axis, rank - 1);
            let product = op!(cx, MatMul(op!(cx, Transpose(g; perm = order.clone()))?, weights))?;
            op!(cx, Transpose(product; perm = order))?
        };
    }
    cx.reshape_like(&g, x)
}

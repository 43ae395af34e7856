//! A resize is linear, and works on each axis by itself. So its gradient needs only what it makes of a probe.

use super::Rule;
use super::indexing::add_along;
use crate::grad::backward::Backward;
use crate::prelude::*;

const REGION: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;

pub fn rule(op_type: &str) -> Option<Rule> {
    (op_type == "Resize").then_some(|r| r.give(0, resize))
}

fn resize(r: &mut Backward) -> Result<String> {
    let (x, y, mut g) = r.xyg()?;
    let (before, after, dtype) = (r.dims(x)?, r.dims(y)?, r.dtype(x)?);
    let (rank, crops) = (before.len(), r.text("coordinate_transformation_mode")? == "tf_crop_and_resize");
    let has_scales =
        r.node.input(SCALES).is_some_and(|scales| r.fact(scales).and_then(Fact::count) != Some(0));
    if !has_scales && r.text("keep_aspect_ratio_policy")? != "stretch" {
        bail!(Unsupported, "it has no gradient where it keeps the aspect ratio");
    }
    let scales = r.tensor(r.input(SCALES)).ok().filter(|_| has_scales);
    let axes = Some(r.list("axes", 0, 0)).filter(|axes| !axes.is_empty()).unwrap_or_else(|| signed(0..rank));
    for (place, &axis) in axes.iter().enumerate() {
        let (axis, mut probe) = (resolve_axis(axis, rank)?, r.node.clone());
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
        probe.inputs[setting] = op!(r, Gather(r.input(setting), [place]))?;
        if crops {
            probe.inputs[REGION] = op!(r, Gather(r.input(REGION), [place, place + count]))?;
        }
        probe.set_attribute("axes", vec![2i64]);
        probe.remove_attribute("extrapolation_value");
        // A Resize copies only if no axis changes size. So the probe has a spare axis, which grows if any does.
        let changes_size = |scales: &Tensor| {
            scales
                .as_slice::<f32>()
                .is_ok_and(|all| all.get(place as usize).is_some_and(|scale| !(1.0..2.0).contains(scale)))
        };
        let has_spare = has_scales && !crops && !scales.as_ref().is_some_and(changes_size);
        if has_spare {
            let change = op!(r, ReduceMax(op!(r, Abs(op!(r, Sub(op!(r, Shape(y))?, op!(r, Shape(x))?))?))?))?;
            let spare = op!(r, Cast(op!(r, Add(op!(r, Min(change, 1))?, 1))?; to = DType::F32))?;
            probe.inputs[setting] = op!(r, Concat(probe.inputs[setting], spare; axis = 0i64))?;
            probe.set_attribute("axes", vec![2i64, 3]);
        }
        let positions = op!(r, Range(0, r.size(x, axis as i64)?, 1))?;
        let mut resized = |r: &mut Backward, matrix: String| {
            let opset = r.target("").unwrap_or_default();
            if has_spare {
                probe.inputs[0] = op!(r, Unsqueeze(op!(r, Transpose(matrix))?, [0, 3]))?;
                let columns = op!(r, Gather(r.add(probe.clone(), opset)?[0], 0; axis = 3i64))?;
                return op!(r, Transpose(op!(r, Squeeze(columns, [0]))?));
            }
            probe.inputs[0] = op!(r, Unsqueeze(matrix, [0, 1]))?;
            op!(r, Squeeze(r.add(probe.clone(), opset)?[0], [0, 1]))
        };
        let column = op!(r, Unsqueeze(positions, [1]))?;
        g = if r.text("mode")? == "nearest" && !crops {
            let numbers = r.cast(&column, DType::F32)?;
            let sources = op!(r, Cast(resized(r, numbers)?; to = DType::I64))?;
            let parts = [
                op!(r, Shape(g; end = axis as i64))?,
                op!(r, Shape(positions))?,
                op!(r, Shape(g; start = axis as i64 + 1))?,
            ];
            let zeros = op!(r, Expand(Tensor::zeros(dtype, &[])?, op!(r, Concat(..parts; axis = 0i64))?))?;
            add_along(r, &zeros, axis, &sources, &g)?
        } else {
            let identity = op!(r, Cast(op!(r, Equal(column, positions))?; to = dtype))?;
            let (weights, mut order) = (resized(r, identity)?, signed(0..rank));
            order.swap(axis, rank - 1);
            let product = op!(r, MatMul(op!(r, Transpose(g; perm = order.clone()))?, weights))?;
            op!(r, Transpose(product; perm = order))?
        };
    }
    r.shaped_like(&g, x)
}

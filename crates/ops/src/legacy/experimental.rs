//! The experimental operators that opset 10 dropped. Models converted from Core ML and Keras at that time use them.

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("Crop", crop),
    composite("ImageScaler", image_scaler),
    composite("ParametricSoftplus", parametric_softplus),
    composite("Scale", image_scaler),
];

/// `scale * x`, plus optionally a bias for each channel of an image.
fn image_scaler(node: &mut NodeReader) -> Result<Lowering> {
    let bias = node.floats("bias")?.unwrap_or_default().to_vec();
    let scale = node.float("scale")?.unwrap_or(1.0);
    lowering_in_f32(move |to, inputs| {
        let x = inputs.get(0)?;
        let mut y = to.times(x, scale)?;
        if let channels @ 1.. = bias.len() {
            y = to.add(Require::Shape("its input", vec![None, Some(channels), None, None]), [y])?;
            let bias = to.constant(Tensor::new(&[channels, 1, 1], bias)?.cast(to.dtype(x))?);
            y = to.plus(y, bias)?;
        }
        Ok(y)
    })
}

/// Crops the borders of an image. If `size` is given, that many pixels are kept, starting at the top left border.
fn crop(node: &mut NodeReader) -> Result<Lowering> {
    let is_size = |size: &i64| (0..1 << 31).contains(size);

    let borders = match node.required("border", NodeReader::ints)? {
        all @ &[left, top, right, bottom] if all.iter().all(is_size) => [[top, bottom], [left, right]],
        other => bail!(Invalid, "its border is {other:?}, but must be four sizes"),
    };
    let size = match node.ints("scale")?.unwrap_or_default() {
        [] => None,
        all @ &[height, width] if all.iter().all(is_size) => Some([height, width]),
        other => bail!(Invalid, "its scale is {other:?}, but must be a height and a width"),
    };
    lowering(move |to, inputs| {
        let mut x = to.add(Require::Shape("its input", vec![None; 4]), [inputs.get(0)?])?;
        for (side, [before, after]) in borders.into_iter().enumerate() {
            let axis = 2 + side as i64;
            let length = match size {
                Some(size) => to.constant(Tensor::scalar(size[side])),
                None => to.size_of(x, axis).and_then(|size| to.minus(size, before + after))?,
            };
            // Unlike Slice, which clamps, Range and Gather fail here if the crop does not fit.
            let positions = to.positions(length, 0)?;
            let positions = to.plus(positions, before)?;
            x = to.gather(x, positions, axis)?;
        }
        Ok(x)
    })
}

/// `alpha * softplus(beta * x)`.
fn parametric_softplus(node: &mut NodeReader) -> Result<Lowering> {
    let alpha = node.required("alpha", NodeReader::float)?;
    let beta = node.required("beta", NodeReader::float)?;
    lowering_in_f32(move |to, inputs| {
        let scaled = to.times(inputs.get(0)?, beta)?;
        let curve = to.map(UnaryFn::Softplus, scaled)?;
        to.times(curve, alpha)
    })
}

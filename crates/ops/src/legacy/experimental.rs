//! The experimental operators that opset 10 dropped. Models converted from Core ML and Keras at that time use them.

use sardonyx_kernels::pointwise::UnaryFn;
use smallvec::smallvec;

use crate::prelude::*;
use crate::shape::Require;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<Crop>("Crop"),
    operator::<ImageScaler>("ImageScaler"),
    operator::<ParametricSoftplus>("ParametricSoftplus"),
    operator::<ImageScaler>("Scale"),
];

/// `scale * x`, plus optionally a bias for each channel of an image.
pub struct ImageScaler {
    scale: f32,
    bias: Vec<f32>,
}

impl Read for ImageScaler {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let bias = node.floats("bias")?.unwrap_or_default().to_vec();
        Ok(Self { scale: node.float("scale")?.unwrap_or(1.0), bias })
    }
}

impl Lower for ImageScaler {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.widen(inputs.get(0)?)?;
        let mut y = to.times(x, self.scale)?;
        if let channels @ 1.. = self.bias.len() {
            y = to.add(Require::Shape("its input", vec![None, Some(channels), None, None]), [y])?;
            let bias = to.constant(Tensor::new(&[channels, 1, 1], self.bias)?.cast(to.dtype(x))?);
            y = to.plus(y, bias)?;
        }
        Ok(smallvec![to.cast(y, to.dtype(inputs.get(0)?))?])
    }
}

/// Crops the borders of an image. If `size` is given, that many pixels are kept, starting at the top left border.
pub struct Crop {
    /// `[[top, bottom], [left, right]]`.
    borders: [[i64; 2]; 2],
    size: Option<[i64; 2]>,
}

impl Read for Crop {
    fn read(node: &mut NodeReader) -> Result<Self> {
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
        Ok(Self { borders, size })
    }
}

impl Lower for Crop {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let mut x = to.add(Require::Shape("its input", vec![None; 4]), [inputs.get(0)?])?;
        for (side, [before, after]) in self.borders.into_iter().enumerate() {
            let axis = 2 + side as i64;
            let length = match self.size {
                Some(size) => to.constant(Tensor::scalar(size[side])),
                None => to.size_of(x, axis).and_then(|size| to.minus(size, before + after))?,
            };
            // Unlike Slice, which clamps, Range and Gather fail here if the crop does not fit.
            let positions = to.positions(length, 0)?;
            let positions = to.plus(positions, before)?;
            x = to.gather(x, positions, axis)?;
        }
        Ok(smallvec![x])
    }
}

/// `alpha * softplus(beta * x)`.
pub struct ParametricSoftplus {
    alpha: f32,
    beta: f32,
}

impl Read for ParametricSoftplus {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self {
            alpha: node.required("alpha", NodeReader::float)?,
            beta: node.required("beta", NodeReader::float)?,
        })
    }
}

impl Lower for ParametricSoftplus {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.widen(inputs.get(0)?)?;
        let scaled = to.times(x, self.beta)?;
        let curve = to.map(UnaryFn::Softplus, scaled)?;
        let y = to.times(curve, self.alpha)?;
        Ok(smallvec![to.cast(y, to.dtype(inputs.get(0)?))?])
    }
}

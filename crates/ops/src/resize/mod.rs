//! Resampling to another size: `Resize`, and `Upsample`, which it replaced.

pub(crate) mod attributes;
mod axis;
mod gradient;
mod interpolate;
mod nearest;
#[cfg(test)]
mod tests;
mod versions;

use attributes::AnyResize;
use axis::{ResizedAxis, Scale};

use crate::prelude::*;

const REGION: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;

/// Inputs: the data, optionally the `roi` to crop, and either the scales or the sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub method: Method,
    pub coordinates: Coordinates,
    /// The axes that `roi`, `scales` and `sizes` refer to. `None` means all axes.
    pub axes: Option<Ints>,
    pub aspect: Aspect,
    /// The value where a cropped region lies outside the data.
    pub extrapolation: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Nearest(Nearest),
    Interpolate(Filter),
}

/// `nearest_mode`: how a coordinate is rounded to an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nearest {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
    /// Down when enlarging and up when shrinking, as before opset 11.
    ByDirection,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filter {
    /// `cubic_coeff_a` for a cubic filter, or `None` for a linear one.
    pub cubic: Option<f32>,
    /// Whether the filter widens when downsampling.
    pub antialias: bool,
    /// Whether taps past an edge get zero weight. Otherwise they repeat the edge.
    pub exclude_outside: bool,
}

/// `coordinate_transformation_mode`: how an output index maps to an input coordinate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TensorflowHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop,
}

/// `keep_aspect_ratio_policy`: whether `sizes` are met exactly, or bound an output with the input's aspect ratio.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Stretch,
    NotLarger,
    NotSmaller,
}

impl Resize {
    fn resolve_axes(&self, rank: usize) -> Result<SmallVec<[usize; 6]>> {
        self.axes.as_ref().map_or(Ok((0..rank).collect()), |axes| resolve_axes(axes, rank))
    }

    /// The scale that all axes share, if the aspect ratio is kept. `sizes` holds each axis's old and requested size.
    fn common_scale(&self, sizes: impl Iterator<Item = (usize, usize)>) -> Option<Scale> {
        let scales = sizes.filter(|(size, _)| *size > 0).map(|(size, asked)| Scale::between(size, asked));
        let order = |a: &Scale, b: &Scale| a.value().total_cmp(&b.value());
        match self.aspect {
            Aspect::Stretch => None,
            Aspect::NotLarger => scales.min_by(order),
            Aspect::NotSmaller => scales.max_by(order),
        }
    }

    fn sizes_by_scales(cx: &Infer, old: &[Dim]) -> Result<Dims> {
        let scales = cx.constant(SCALES)?;
        let scaled = |(size, &scale): (&Dim, &f32)| {
            ensure!(scale > 0.0 && scale.is_finite(), "it cannot scale by {scale}");
            Ok(axis::scaled_size(size, scale))
        };
        old.iter().zip(scales.as_slice()?).map(scaled).collect()
    }

    fn sizes_as_asked(&self, cx: &Infer, old: &[Dim]) -> Result<Dims> {
        let asked = cx.dims(SIZES)?;
        let is_negative = |size: &Dim| size.is_negative() == Some(true);
        ensure!(!asked.iter().any(is_negative), "it cannot resize to {}", ShowDims(&asked));
        if self.aspect == Aspect::Stretch {
            return Ok(asked);
        }
        let pairs = old.iter().zip(&asked).map(|(size, asked)| size.size().zip(asked.size()));
        let Some(pairs) = pairs.collect::<Option<Vec<_>>>() else {
            return Ok(Dims::from_elem(Dim::Unknown, old.len()));
        };
        let scale = self.common_scale(pairs.iter().copied());
        Ok(pairs
            .iter()
            .map(|&(size, _)| scale.map_or(size, |scale| scale.rounded_size(size)).into())
            .collect())
    }

    /// The axes along which anything changes, in order.
    fn resized_axes(&self, cx: &Run) -> Result<SmallVec<[ResizedAxis; 3]>> {
        let (old, new) = (cx.input(0)?.shape(), cx.output_shape(0)?);
        let axes = self.resolve_axes(old.len())?;
        let given = |input: usize| cx.optional(input).filter(|tensor| !tensor.is_empty());
        let region = given(REGION).filter(|_| self.coordinates == Coordinates::Crop);
        let region = region.map(|region| region.cast(DType::F64)).transpose()?;
        let (region, scales) =
            (region.as_ref().map(Tensor::as_slice::<f64>), given(SCALES).map(Tensor::as_slice::<f32>));
        let (region, scales) = (region.transpose()?, scales.transpose()?);
        let asked = given(SIZES).map_or(Ok(&[][..]), Tensor::as_slice::<i64>)?;
        let common =
            self.common_scale(axes.iter().zip(asked).map(|(&axis, &size)| (old[axis], size as usize)));

        let mut resized = SmallVec::<[ResizedAxis; 3]>::new();
        for (place, &index) in axes.iter().enumerate() {
            let (size, new_size) = (old[index], new[index]);
            let scale = scales.map(|scales| Scale::given(scales[place])).or(common);
            let scale = scale.unwrap_or(Scale::between(size, new_size));
            let region = region.map_or([0.0, 1.0], |region| [region[place], region[axes.len() + place]]);
            ensure!(region.iter().all(|end| end.is_finite()), "it cannot crop to {region:?}");
            if scale.value() != 1.0 || region != [0.0, 1.0] {
                resized.push(ResizedAxis {
                    index,
                    size,
                    new_size,
                    scale,
                    region,
                    coordinates: self.coordinates,
                });
            }
        }
        resized.sort_unstable_by_key(|axis| axis.index);
        Ok(resized)
    }

    /// Overwrites the elements that lie outside the data along an axis.
    fn extrapolate(&self, axis: &ResizedAxis, output: &mut Tensor) -> Result<()> {
        let (dtype, [_, size, inner]) = (output.dtype(), around_axis(output.shape(), axis.index));
        let value = match dtype {
            DType::Complex64 => {
                Tensor::from_bytes(dtype, &[], bytemuck::bytes_of(&[self.extrapolation, 0.0]))?
            }
            DType::Complex128 => {
                Tensor::from_bytes(dtype, &[], bytemuck::bytes_of(&[f64::from(self.extrapolation), 0.0]))?
            }
            _ => Tensor::scalar(self.extrapolation).cast(dtype)?,
        };
        for outside in (0..size).filter(|&index| axis.is_outside(index)) {
            with_movable!(dtype, T => {
                let value = &T::of(&value)?[0];
                for row in T::of_mut(output)?.chunks_exact_mut(inner).skip(outside).step_by(size) {
                    row.fill(T::clone(value));
                }
            });
        }
        Ok(())
    }
}

impl Op for Resize {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let dtype = cx.dtype(0)?;
        let is_number = !matches!(dtype, DType::String | DType::Bool);
        ensure!(is_number || matches!(self.method, Method::Nearest(_)), "it cannot interpolate {dtype}");
        let mut shape = Dims::from(cx.shape(0)?);
        cx.set_rank(0, shape.len());
        let axes = self.resolve_axes(shape.len())?;
        // An empty tensor counts as an omitted input.
        let count = |input: usize| cx.fact(input).map_or(Some(0), Fact::count).ok_or_else(undetermined);
        let (scales, sizes) = (count(SCALES)?, count(SIZES)?);
        ensure!(scales == 0 || sizes == 0, "it has both scales and sizes");
        let (given, name) = if sizes > 0 { (sizes, "sizes") } else { (scales, "scales") };
        ensure!(given == axes.len(), "it has {given} {name} for {} axes", axes.len());
        if let (Coordinates::Crop, Ok(ends @ 1..)) = (self.coordinates, count(REGION)) {
            ensure!(ends == 2 * given, "its region has {ends} elements for {given} axes, not two each");
        }
        let old: Dims = axes.iter().map(|&axis| shape[axis].clone()).collect();
        let new = match (scales, sizes) {
            (0, 0) => Dims::new(),
            (_, 0) => Self::sizes_by_scales(cx, &old)?,
            _ => self.sizes_as_asked(cx, &old)?,
        };
        for (&axis, size) in axes.iter().zip(new) {
            ensure!(
                shape[axis] != Dim::ZERO || size.equals(&Dim::ZERO) != Some(false),
                "it cannot resize the empty axis {axis} to {size}"
            );
            shape[axis] = size;
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, axes) = (cx.input(0)?, self.resized_axes(cx)?);
        // ONNX Runtime and PyTorch do not resample for a scale that is too near 1 to change any size.
        if axes.is_empty() || (cx.output_shape(0)? == input.shape() && self.coordinates != Coordinates::Crop)
        {
            return cx.set_view(0);
        }
        let mut output = cx.allocate_for_repeats()?;
        match self.method {
            Method::Nearest(rounding) => {
                nearest::resize(cx.cpu.threads, rounding, &axes, input, &mut output)?
            }
            Method::Interpolate(filter) => interpolate::resize(cx.cpu, filter, &axes, input, &mut output)?,
        }
        if self.coordinates == Coordinates::Crop {
            axes.iter().try_for_each(|axis| self.extrapolate(axis, &mut output))?;
        }
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        let Some(index) = self.resolve_axes(cx.rank(0)?)?.iter().position(|&scaled| scaled == axis) else {
            return BatchAxis::stays_if(input == 0, axis);
        };
        // At a scale of 1, the other rules of coordinates give each index its own element.
        let is_shifted = matches!(self.coordinates, Coordinates::Crop | Coordinates::TensorflowHalfPixel);
        let is_unscaled = match cx.fact(SIZES).ok().and_then(Fact::count) {
            Some(1..) => self.aspect == Aspect::Stretch && cx.dims(SIZES)?[index] == cx.shape(0)?[axis],
            _ => cx.constant(SCALES)?.cast(DType::F64)?.as_slice::<f64>()?.get(index) == Some(&1.0),
        };
        BatchAxis::stays_if(input == 0 && is_unscaled && !is_shifted, axis)
    }

    fn shape_input(&self) -> Option<usize> {
        Some(SIZES)
    }

    fn propagate_layout(&self, _: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        use Operand::{Input, Transposed};
        let axes = self.resolve_axes(permutation.len())?;
        let axes =
            axes.iter().map(|&axis| transposed_axis(axis as i64, permutation)).collect::<Result<_>>()?;
        let inputs = [Transposed(0), Input(REGION), Input(SCALES), Input(SIZES)];
        Ok(Replacement::new(Self { axes: Some(axes), ..*self }, inputs))
    }
}

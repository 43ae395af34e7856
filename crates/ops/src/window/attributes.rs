//! The attributes that convolutions and pools share: kernel shape, strides, dilations and padding.

use sardonyx_kernels::conv::WindowAxis;
use sardonyx_tensor::Shape;

use crate::prelude::*;

/// The limit on each attribute. No real image needs more, and products of smaller values cannot overflow.
const LARGEST: i64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Padding {
    #[default]
    Explicit,
    /// Pads so that the output size is `ceil(input / stride)`. An odd pad goes at the end (upper) or start (lower).
    SameUpper,
    SameLower,
    None,
}

/// The geometry of a sliding window. An empty list means the default on every axis.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WindowAttributes {
    pub kernel: Shape,
    pub transposed: bool,
    strides: Shape,
    dilations: Shape,
    padding: Padding,
    /// The pads at the start of each axis, and then those at the end.
    pads: Shape,
    pub ceil_mode: bool,
    pub output_padding: Shape,
    pub output_shape: Shape,
}

impl Read for WindowAttributes {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let choices = [
            ("NOTSET", Padding::Explicit),
            ("", Padding::Explicit),
            ("SAME_UPPER", Padding::SameUpper),
            ("SAME_LOWER", Padding::SameLower),
            ("VALID", Padding::None),
        ];
        let window = Self {
            kernel: sizes(node, "kernel_shape", 1)?,
            transposed: node.op_type().starts_with("ConvTranspose"),
            strides: sizes(node, "strides", 1)?,
            dilations: sizes(node, "dilations", 1)?,
            padding: node.choice("auto_pad", &choices)?,
            pads: sizes(node, "pads", 0)?,
            ceil_mode: node.flag("ceil_mode", false)?,
            output_padding: sizes(node, "output_padding", 0)?,
            output_shape: sizes(node, "output_shape", 0)?,
        };
        let conflicts = window.padding == Padding::None && window.pads.iter().any(|&pad| pad != 0);
        ensure!(!conflicts, "it has pads, but its auto_pad is VALID");
        Ok(window)
    }
}

fn sizes(node: &mut NodeReader, name: &str, least: i64) -> Result<Shape> {
    let values = node.ints(name)?.unwrap_or_default();
    let in_range = values.iter().all(|value| (least..=LARGEST).contains(value));
    ensure!(in_range, "its {name} are {values:?}, but each must be from {least} to {LARGEST}");
    Ok(values.iter().map(|&value| value as usize).collect())
}

fn too_small(axis: usize, size: &Dim) -> Error {
    err!(Invalid, "axis {} of its input has size {size}, which is too small for its kernel", axis + 2)
}

impl WindowAttributes {
    pub fn dilated(dilations: &[usize]) -> Self {
        Self { dilations: dilations.into(), ..Self::default() }
    }

    pub fn only_dilates(&self) -> bool {
        *self == Self::dilated(&self.dilations)
    }

    pub fn stride(&self, axis: usize) -> usize {
        self.strides.get(axis).copied().unwrap_or(1)
    }

    pub fn dilation(&self, axis: usize) -> usize {
        self.dilations.get(axis).copied().unwrap_or(1)
    }

    pub fn pads(&self, axis: usize) -> [i64; 2] {
        [axis, axis + self.pads.len() / 2].map(|at| self.pads.get(at).map_or(0, |&pad| pad as i64))
    }

    pub fn is_same(&self) -> bool {
        matches!(self.padding, Padding::SameUpper | Padding::SameLower)
    }

    /// Whether an odd element of automatic padding goes before the data.
    pub fn pads_more_before(&self) -> bool {
        self.padding != Padding::SameUpper
    }

    /// The effective (dilated) kernel size along an axis.
    pub fn extent(&self, axis: usize, kernel: usize) -> i64 {
        (kernel as i64 - 1) * self.dilation(axis) as i64 + 1
    }

    pub fn check(&self, kernel: &[Dim]) -> Result<()> {
        let rank = kernel.len();
        let lists = [
            ("strides", self.strides.len(), rank),
            ("dilations", self.dilations.len(), rank),
            ("pads", self.pads.len(), 2 * rank),
            ("output paddings", self.output_padding.len(), rank),
            // Some exporters list the batch and the channels too.
            (
                "output sizes",
                self.output_shape.len(),
                rank + if self.output_shape.len() > rank { 2 } else { 0 },
            ),
        ];
        for (name, count, wanted) in lists {
            ensure!(count == 0 || count == wanted, "it has {count} {name} for a kernel of {rank} axes");
        }
        let agrees = self.kernel.is_empty() || may_be_equal(&dims_of(&self.kernel), kernel);
        ensure!(agrees, "its kernel_shape is {:?}, but its weights have {}", self.kernel, ShowDims(kernel));
        let in_range = kernel.iter().filter_map(Dim::known).all(|size| (1..=LARGEST).contains(&size));
        ensure!(rank > 0 && in_range, "its kernel cannot have the shape {}", ShowDims(kernel));
        Ok(())
    }

    /// The image shape for a pool: an axis that one window overhangs by less than a stride is enlarged to fit it.
    /// The standard's formula gives an empty output there, but its shape inference and ONNX Runtime give one window.
    pub fn pooled_image(&self, cx: &mut Infer, image: &[Dim]) -> Result<Dims> {
        let mut image = Dims::from(image);
        for (axis, (size, &kernel)) in image.iter_mut().skip(1).zip(&self.kernel).enumerate() {
            let (stride, [before, after]) = (self.stride(axis) as i64, self.pads(axis));
            let least = self.extent(axis, kernel) - before - after;
            let may_overhang = !self.is_same() && !self.ceil_mode && stride > 1 && least > 1;
            if may_overhang && !cx.assume_at_most(&Dim::Known(least), size) {
                if size.known().is_some_and(|size| size <= (least - stride).max(0)) {
                    return Err(too_small(axis, size));
                }
                *size = Dim::max(size, &Dim::Known(least));
            }
        }
        Ok(image)
    }

    /// The NHWC output shape for an NHWC image.
    pub fn output_shape(&self, image: &[Dim], kernel: &[Dim], channels: Dim) -> Result<Dims> {
        self.check(kernel)?;
        let rank = kernel.len();
        ensure!(
            image.len() == rank + 2,
            "its input has rank {}, but its kernel needs rank {}",
            image.len(),
            rank + 2
        );
        let mut shape = Dims::from(image);
        for (axis, kernel) in kernel.iter().enumerate() {
            let input = &image[axis + 1];
            shape[axis + 1] =
                self.output_size(axis, rank, input, &((kernel - 1) * self.dilation(axis) as i64 + 1));
            // An empty output is an error, as a later sum or mean would hide it by returning a number.
            let output = &shape[axis + 1];
            if output.is_negative() == Some(true) || (*output == Dim::ZERO && *input != Dim::ZERO) {
                return Err(too_small(axis, input));
            }
        }
        shape[rank + 1] = channels;
        Ok(shape)
    }

    fn output_size(&self, axis: usize, rank: usize, input: &Dim, span: &Dim) -> Dim {
        let (stride, [before, after]) = (self.stride(axis) as i64, self.pads(axis));
        let slack = || input + before + after - span;
        match (self.transposed, self.is_same()) {
            (true, _) if !self.output_shape.is_empty() => {
                self.output_shape[self.output_shape.len() - rank + axis].into()
            }
            (true, true) => input * stride,
            (true, false) => (input - 1) * stride + span + self.extra(axis) - before - after,
            (false, true) => input.div_ceil(stride),
            // A window that would start in the padding after the input is left out.
            (false, false) if self.ceil_mode => {
                (slack().div_ceil(stride) + 1).min(&(input + before).div_ceil(stride))
            }
            (false, false) => slack().div_floor(&stride.into()) + 1,
        }
    }

    pub fn extra(&self, axis: usize) -> i64 {
        self.output_padding.get(axis).map_or(0, |&extra| extra as i64)
    }

    /// The geometry of each spatial axis, given the NHWC input shape and its [`output_shape`](Self::output_shape).
    pub fn window_axes(
        &self,
        input: &[usize],
        kernel: &[usize],
        output: &[usize],
    ) -> SmallVec<[WindowAxis; 3]> {
        let window_axis = |(axis, &kernel): (usize, &usize)| {
            let (input, output) = (input[axis + 1], output[axis + 1]);
            let (stride, dilation) = (self.stride(axis), self.dilation(axis));
            let mut padding = self.pads(axis);
            if self.is_same() || !self.output_shape.is_empty() {
                let (windows, image) = if self.transposed { (input, output) } else { (output, input) };
                let reach = (windows as i64 - 1) * stride as i64 + self.extent(axis, kernel);
                let total = (reach + self.extra(axis) - image as i64).max(0);
                let before = (total + i64::from(self.pads_more_before())) / 2;
                padding = [before, total - before];
            }
            WindowAxis { input, output, kernel, stride, dilation, padding: padding.map(|pad| pad as isize) }
        };
        kernel.iter().enumerate().map(window_axis).collect()
    }
}

/// The image coordinates of a window's tap, which may lie in the padding. `window` and `tap` are row-major indices.
pub fn tap_indices(window_axes: &[WindowAxis], mut window: usize, mut tap: usize) -> SmallVec<[isize; 4]> {
    let mut indices = SmallVec::from_elem(0, window_axes.len());
    for (index, axis) in indices.iter_mut().zip(window_axes).rev() {
        *index = (window % axis.output * axis.stride + tap % axis.kernel * axis.dilation) as isize
            - axis.padding[0];
        (window, tap) = (window / axis.output, tap / axis.kernel);
    }
    indices
}

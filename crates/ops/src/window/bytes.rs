//! Exact convolutions of 8-bit images.

use sardonyx_kernels::conv::Slide;
use sardonyx_tensor::Shape;
use smallvec::{SmallVec, smallvec};

use super::conv::Convolve;
use crate::linear::MatMulInteger;
use crate::movement::Transpose;
use crate::prelude::*;
use crate::shape::Require;

/// Float32 holds every sum of this many products of two bytes.
const DEEPEST_EXACT: usize = (1 << 24) / (255 * 255);

/// With fewer channels in a group, copying out the windows costs more than the integer kernel saves.
const FEWEST_CHANNELS: usize = 16;

/// Each group is a product of its own, so more than this are left to the plain kernel of float64.
const MOST_PRODUCTS: usize = 256;

/// Gives sums of `i32`, channels last. It takes a channels-last image, weights as ONNX lays them out, and
/// optionally a scalar zero point for the image, and one for the weights or for each filter.
pub struct ByteConv(Convolve);

impl Read for ByteConv {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Convolve::read(node).map(Self)
    }
}

impl Lower for ByteConv {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let (image, weights) = (inputs.get(0)?, inputs.get(1)?);
        let axes = 0..to.rank(weights)? as i64;
        let shape: Shape = axes.map(|axis| to.known_size(weights, axis)).collect::<Result<_>>()?;
        sardonyx_tensor::element_count(&shape)?;
        let unknown = Dims::from_elem(Dim::Unknown, shape.len());
        self.0.output_shape(to.shape(image).unwrap_or(&unknown), &dims_of(&shape))?;

        let zero = inputs.optional(2).map_or_else(|| to.scalar(0.0, to.dtype(image)), Ok)?;
        let zeros = inputs.optional(3).map_or_else(|| to.scalar(0.0, to.dtype(weights)), Ok)?;
        let zeros = to.reshape(zeros, [-1])?;
        let zeros = to.expand(zeros, [shape[0] as i64])?;
        let zeros = to.add(Require::Shape("w_zero_point", vec![Some(shape[0])]), [zeros])?;

        let (operands, is_shallow) =
            ([image, weights, zero, zeros], shape[1..].iter().product::<usize>() <= DEEPEST_EXACT);
        Ok(smallvec![match self.0.groups {
            groups if is_shallow && (groups > 1 || shape[1] < FEWEST_CHANNELS) =>
                self.in_floats(to, operands, DType::F32)?,
            ..=MOST_PRODUCTS => self.in_products(to, operands, &shape)?,
            _ => self.in_floats(to, operands, DType::F64)?,
        }])
    }
}

impl ByteConv {
    fn in_floats(self, to: &mut Program, operands: [ValueId; 4], dtype: DType) -> Result<ValueId> {
        let [image, weights, zero, zeros] = operands.map(|operand| to.cast(operand, dtype));
        let (image, weights) = (to.minus(image?, zero?)?, weights?);
        let zeros = to.unsqueeze(zeros?, 1..to.rank(weights)? as i64)?;
        let weights = to.minus(weights, zeros)?;
        let sums = to.add(self.0, [image, weights])?;
        to.cast(sums, DType::I32)
    }

    fn in_products(self, to: &mut Program, operands: [ValueId; 4], shape: &[usize]) -> Result<ValueId> {
        let [image, weights, zero, zeros] = operands;
        let (filters, depth) = (shape[0] / self.0.groups, shape[1..].iter().product::<usize>());
        let rows = to.add(Transpose::ChannelsLast, [weights])?;
        let rows = to.reshape(rows, [shape[0] as i64, depth as i64])?;
        let mut products = Vec::new();
        for group in 0..self.0.groups {
            let (first, end) = ((group * filters) as i64, ((group + 1) * filters) as i64);
            let (rows, zeros) = (to.slice(rows, 0, first, end)?, to.slice(zeros, 0, first, end)?);
            let columns = to.permute(rows, &[1, 0])?;
            let windows =
                to.add(Windows { conv: self.0.clone(), weights: shape.into(), group }, [image, zero])?;
            products.push(to.add(MatMulInteger, [windows, columns, zero, zeros])?);
        }
        if let [only] = products[..] { Ok(only) } else { to.concat(products, -1) }
    }
}

/// Gives each output pixel all that its window covers of one group's channels. The second input is the padding.
#[derive(Clone, Debug, PartialEq)]
struct Windows {
    conv: Convolve,
    weights: Shape,
    group: usize,
}

impl Op for Windows {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let unknown = Dims::from_elem(Dim::Unknown, self.weights.len());
        let mut shape = self.conv.output_shape(cx.shape(0).unwrap_or(&unknown), &dims_of(&self.weights))?;
        shape[self.weights.len() - 1] = self.weights[1..].iter().product::<usize>().into();
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (image, padding, mut output) = (cx.input(0)?, cx.input(1)?.bytes()[0], cx.allocate(0)?);
        let slides = self.conv.sliding.slides(image.shape(), &self.weights[2..], output.shape());
        let (channels, depth) = (self.weights[1], output.shape()[slides.len() + 1]);
        let pixel_len = channels * self.conv.groups;
        cx.cpu.threads.for_rows(output.bytes_mut()?, depth, depth / 8, |pixels, output| {
            let mut corner = SmallVec::<[isize; 3]>::from_elem(0, slides.len());
            for (mut pixel, window) in pixels.zip(output.chunks_exact_mut(depth)) {
                for (start, slide) in corner.iter_mut().zip(&slides).rev() {
                    *start = (pixel % slide.output * slide.stride) as isize - slide.padding[0];
                    pixel /= slide.output;
                }
                let source =
                    Source { bytes: image.bytes(), pixel_len, first: self.group * channels, padding };
                source.copy(&slides, &corner, pixel, window);
            }
            Ok(())
        })?;
        cx.set(0, output)
    }
}

struct Source<'a> {
    bytes: &'a [u8],
    pixel_len: usize,
    /// The group's first channel.
    first: usize,
    padding: u8,
}

impl Source<'_> {
    /// Fills a window along the remaining axes. `outer` is the row-major number of the place along those before.
    fn copy(&self, slides: &[Slide], corner: &[isize], outer: usize, window: &mut [u8]) {
        let [slide, inner @ ..] = slides else {
            return window
                .copy_from_slice(&self.bytes[outer * self.pixel_len + self.first..][..window.len()]);
        };
        for (tap, part) in window.chunks_exact_mut(window.len() / slide.kernel).enumerate() {
            match usize::try_from(corner[0] + (tap * slide.dilation) as isize) {
                Ok(place) if place < slide.input => {
                    self.copy(inner, &corner[1..], outer * slide.input + place, part)
                }
                _ => part.fill(self.padding),
            }
        }
    }
}

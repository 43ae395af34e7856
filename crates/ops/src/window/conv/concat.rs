//! A Concat of channels, with the convolutions before it writing straight into its output.

use super::PackedConv;
use crate::linear::Layer;
use crate::movement::Concat;
use crate::prelude::*;

/// For each part, the convolution that makes it, or `None` if it is copied. The op has [`Layer::INPUTS`] inputs for
/// each part, of which the first is the image.
#[derive(Clone, Debug, PartialEq)]
pub struct ConvConcat(pub Vec<Option<Layer>>);

impl ConvConcat {
    /// Whether a layer can make a part. It must have no residual either.
    pub fn takes(layer: &Layer) -> bool {
        layer.convolution().is_some_and(|conv| !conv.planar.output && conv.filters.takes_any_pitch())
    }

    /// Each part's first input, and its layer and weights.
    fn parts(&self) -> impl Iterator<Item = (usize, Option<(&Layer, &PackedConv)>)> {
        let layers =
            self.0.iter().map(|layer| layer.as_ref().and_then(|layer| Some((layer, layer.convolution()?))));
        (0..).step_by(Layer::INPUTS).zip(layers)
    }
}

impl Op for ConvConcat {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::F32);
        let mut shapes = Vec::new();
        for (first, made_by) in self.parts() {
            let mut shape = Dims::from(cx.shape(first)?);
            if let Some((layer, conv)) = made_by {
                shape = conv.shape_for(Some(&shape))?;
                layer.check_terms(cx, first, &shape)?;
            }
            shapes.push(shape);
        }
        cx.set_shape(0, Concat { axis: -1 }.joined_shape(shapes.iter().map(|shape| Some(&shape[..])))?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (mut output, shape, mut channel) = (cx.allocate(0)?, cx.output_shape(0)?, 0);
        let pitch = shape[shape.len() - 1];
        for (first, made_by) in self.parts() {
            let (image, pixels) = (cx.input(first)?, output.len() / pitch);
            let target = &mut output.as_mut_slice()?[channel..];
            let width = made_by.map_or(image.len() / pixels, |(_, conv)| conv.filters.output_channels());
            if let Some((layer, conv)) = made_by {
                let cpu = Cpu { strict: cx.cpu.strict || layer.strict, ..cx.cpu };
                conv.convolve(cpu, image, layer.terms(cx, first, width)?.epilogue(), shape, target)?;
            } else {
                let strides = [width, pitch].map(|stride| [stride as isize, 1]);
                Region::new(&[pixels, width], [0; 2], [&strides[0], &strides[1]]).copy(
                    cx.cpu,
                    image.as_slice()?,
                    target,
                )?;
            }
            channel += width;
        }
        cx.set(0, output)
    }

    fn flops(&self, cx: &Run) -> u64 {
        let count = |(first, made_by): (usize, Option<(&Layer, &PackedConv)>)| {
            Some(made_by?.1.multiplications_for(cx.input(first).ok()?.shape(), cx.output_shape(0).ok()?))
        };
        self.parts().filter_map(count).map(|count| 2 * count as u64).sum()
    }

    fn held_bytes(&self) -> usize {
        self.0.iter().flatten().map(Layer::held_bytes).sum()
    }
}

//! A depthwise convolution with the pointwise ones around it, as one op that keeps the images between them in cache.

use sardonyx_kernels::conv::{self, Planar, Stage, WindowAxis};

use super::PackedConv;
use crate::linear::Layer;
use crate::prelude::*;

/// Each task reads all the weights again for every few rows, so they must stay in cache too.
const MAX_POINTWISE_WEIGHTS: usize = 32 << 10;

/// The layers are the one that expands the channels, the depthwise one, and the one that projects them.
///
/// The op has [`Layer::INPUTS`] inputs for each of the three. Only the first that is present has an image, and
/// only the last a residual.
#[derive(Clone, Debug, PartialEq)]
pub struct Bottleneck(pub [Option<Layer>; 3]);

fn channels_last_2d(layer: &Layer) -> Option<&PackedConv> {
    layer.convolution().filter(|conv| conv.shape.len() == 4 && conv.planar == Planar::default())
}

impl Bottleneck {
    /// Whether a layer can come first or last.
    pub fn takes_pointwise(layer: &Layer) -> bool {
        channels_last_2d(layer).is_some_and(|PackedConv { op, shape, .. }| {
            op.is_ungrouped_forward()
                && (0..2).all(|axis| {
                    shape[2 + axis] == 1 && op.window.stride(axis) == 1 && op.window.pads(axis) == [0; 2]
                })
                && (1..=MAX_POINTWISE_WEIGHTS).contains(&(shape[0] * shape[1]))
        })
    }

    pub fn takes_depthwise(layer: &Layer) -> bool {
        channels_last_2d(layer).filter(|conv| conv.is_depthwise()).is_some_and(
            |PackedConv { op, shape, .. }| {
                conv::Bottleneck::takes(&[0, 1].map(|axis| WindowAxis {
                    kernel: shape[2 + axis],
                    stride: op.window.stride(axis),
                    dilation: op.window.dilation(axis),
                    ..WindowAxis::FLAT
                }))
            },
        )
    }

    /// Each layer's stage, the layer and its weights.
    fn layers(&self) -> impl Iterator<Item = (usize, &Layer, &PackedConv)> {
        (0..)
            .zip(&self.0)
            .filter_map(|(stage, layer)| Some((stage, layer.as_ref()?, layer.as_ref()?.convolution()?)))
    }

    fn image_input(&self) -> usize {
        if self.0[0].is_some() { 0 } else { Layer::INPUTS }
    }
}

impl Op for Bottleneck {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::F32);
        let mut shape = Dims::from(cx.shape(self.image_input())?);
        for (stage, layer, conv) in self.layers() {
            shape = conv.shape_for(Some(&shape))?;
            layer.check_terms(cx, stage * Layer::INPUTS, &shape)?;
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (image, mut output) = (cx.input(self.image_input())?, cx.allocate(0)?);
        let (mut parts, mut axes) = ([None, None, None], [WindowAxis::FLAT; 2]);
        for (stage, layer, conv) in self.layers() {
            parts[stage] = Some((conv, layer.terms(cx, stage * Layer::INPUTS, conv.shape[0])?));
            if stage == 1 {
                axes.copy_from_slice(&conv.op.window.window_axes(
                    image.shape(),
                    &conv.shape[2..],
                    output.shape(),
                ));
            }
        }
        let stages = parts.each_ref().map(|part| {
            part.as_ref().map(|(conv, terms)| Stage { filters: &conv.filters, epilogue: terms.epilogue() })
        });
        let [expand, Some(depthwise), project] = stages else {
            bail!(Invalid, "it has no depthwise convolution")
        };
        conv::Bottleneck { expand, depthwise, project, batch: image.shape()[0], axes }.run(
            cx.cpu,
            image.as_slice()?,
            output.as_mut_slice()?,
        )?;
        cx.set(0, output)
    }

    fn name(&self) -> Cow<'static, str> {
        "ConvBottleneck".into()
    }

    fn flops(&self, cx: &Run) -> u64 {
        let (Ok(image), Ok(output)) = (cx.input(self.image_input()), cx.output_shape(0)) else { return 0 };
        let result = |stage: usize| if stage == 0 { image.shape() } else { output };
        self.layers()
            .map(|(stage, _, conv)| 2 * conv.multiplications_for(image.shape(), result(stage)) as u64)
            .sum()
    }

    fn held_bytes(&self) -> usize {
        self.layers().map(|(_, layer, _)| layer.held_bytes()).sum()
    }

    fn is_contraction(&self) -> bool {
        true
    }
}

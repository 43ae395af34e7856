//! A float convolution whose weights are packed.

use sardonyx_kernels::conv::{Filters, Geometry, Planar};
use sardonyx_kernels::gemm::Epilogue;
use sardonyx_tensor::Shape;

use super::ConvNhwc;
use crate::linear::{Layer, Weights};
use crate::prelude::*;

#[derive(Clone)]
pub(super) struct PackedConv {
    pub op: ConvNhwc,
    /// That of the weights.
    pub shape: Shape,
    pub filters: Arc<Filters>,
    pub planar: Planar,
}

/// The sizes of an image in the order of NHWC.
fn channels_last<T: Clone>(shape: &[T], is_planar: bool) -> SmallVec<[T; 6]> {
    let mut sizes = SmallVec::<[T; 6]>::from(shape);
    if is_planar && shape.len() > 2 {
        sizes[1..].rotate_left(1);
    }
    sizes
}

impl PackedConv {
    pub fn new(cpu: Cpu, op: &ConvNhwc, weights: &Tensor) -> Result<Self> {
        let shape = weights.shape();
        let filters =
            op.with_params(shape, |params| Filters::new(cpu, weights.as_slice()?, shape, params))?;
        Ok(Self { op: op.clone(), shape: shape.into(), filters: filters.into(), planar: Planar::default() })
    }

    pub fn is_depthwise(&self) -> bool {
        !self.op.window.transposed && self.op.groups > 1 && self.shape[..2] == [self.op.groups, 1]
    }

    /// The shape of the output, for an image whose rank may be unknown.
    pub fn shape_for(&self, image: Option<&[Dim]>) -> Result<Dims> {
        let image = image.map(|image| channels_last(image, self.planar.input));
        let mut shape = self.op.output_shape(image.as_deref(), &dims_of(&self.shape))?;
        shape[1..].rotate_right(self.planar.output.into());
        Ok(shape)
    }

    /// Convolves into `output`, which has this `shape`. If its pixels have more channels than the convolution gives, it
    /// begins at the first of those.
    pub fn convolve(
        &self,
        cpu: Cpu,
        image: &Tensor,
        epilogue: Epilogue,
        shape: &[usize],
        output: &mut [f32],
    ) -> Result<()> {
        let sizes =
            [channels_last(image.shape(), self.planar.input), channels_last(shape, self.planar.output)];
        let axes = &self.op.window.window_axes(&sizes[0], &self.shape[2..], &sizes[1]);
        let geometry =
            Geometry { batch: shape[0], axes, planar: self.planar, pitch: sizes[1][shape.len() - 1] };
        self.filters.apply(cpu, geometry, image.as_slice()?, epilogue, output)
    }

    /// The multiplications for images of these shapes, of which the output's channels do not count.
    pub fn multiplications_for(&self, image: &[usize], output: &[usize]) -> usize {
        let (shape, is_planar) =
            if self.op.window.transposed { (image, self.planar.input) } else { (output, self.planar.output) };
        let pixels = channels_last(shape, is_planar).iter().rev().skip(1).product::<usize>();
        pixels.saturating_mul(self.shape.iter().product())
    }
}

impl Layer {
    /// The weights, if they are those of a float convolution.
    pub(super) fn convolution(&self) -> Option<&PackedConv> {
        self.weights()
    }

    /// The same convolution with its input or its output in NCHW, if it can be. It then takes no more of an epilogue.
    pub fn made_planar(&self, sides: Planar) -> Option<Self> {
        let conv = self.convolution()?;
        let old =
            Some(conv.planar).filter(|old| !(old.input && sides.input || old.output && sides.output))?;
        let planar = Planar { input: old.input || sides.input, output: old.output || sides.output };
        Some(self.with_weights(PackedConv { planar, ..conv.clone() }))
    }
}

impl Weights for PackedConv {
    fn name(&self) -> &'static str {
        match (self.op.window.transposed, self.op.groups) {
            (true, _) => "ConvTranspose",
            (false, 1) => "Conv",
            _ if self.is_depthwise() => "ConvDepthwise",
            _ => "ConvGrouped",
        }
    }

    fn output_shape(&self, cx: &Infer) -> Result<Dims> {
        self.shape_for(cx.shape(0).ok())
    }

    fn apply(&self, cx: &Run, epilogue: Epilogue, output: &mut Tensor) -> Result<()> {
        self.convolve(cx.cpu, cx.input(0)?, epilogue, cx.output_shape(0)?, output.as_mut_slice()?)
    }

    fn multiplications(&self, cx: &Run) -> Result<usize> {
        Ok(self.multiplications_for(cx.input(0)?.shape(), cx.output_shape(0)?))
    }

    fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * size_of::<f32>()
    }

    fn has_planar_output(&self) -> bool {
        self.planar.output
    }
}

//! The op that an 8-bit GEMM or convolution becomes once its constant weights are prepacked.

use sardonyx_kernels::gemm::{Grid, Requantization, Residual, Sums};

use super::prepacked::repeated;
use crate::prelude::*;

/// Constant 8-bit weights, prepacked for a GEMM or for a convolution with NHWC output.
pub(crate) trait IntegerWeights: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    fn output_shape(&self, cx: &Infer) -> Result<Dims>;

    /// Multiplies the first input, less its zero point, by the weights.
    fn apply(&self, cx: &Run, zero_point: Option<&Tensor>, stages: Requantization, sums: Sums) -> Result<()>;

    /// The shape of the weights as a matrix: the terms in each sum, and the output's channels.
    fn matrix_shape(&self) -> [usize; 2];
}

/// A prepacked integer product, with the fused stages of a [`Requantization`].
///
/// Its inputs are the data and those that the constants name. Each term but the residual has one element, or one for
/// each channel.
#[derive(Clone, Debug, PartialEq)]
pub struct IntegerLayer {
    weights: Shared<dyn IntegerWeights>,
    /// The output type: `i32` at first, `f32` once a Cast has been fused, and then perhaps the 8 bits of `output`.
    pub dtype: DType,
    pub rounding: Option<Grid>,
    /// The quantisation of the residual, if that is `u8`.
    pub residual: Option<Grid>,
    pub activation: Option<UnaryFn>,
    pub output: Option<Grid>,
}

impl IntegerLayer {
    pub const ZERO_POINT: usize = 1;
    pub const SUM_BIAS: usize = 2;
    pub const SCALE: usize = 3;
    pub const BIAS: usize = 4;
    pub const ROUNDED_SCALE: usize = 5;
    pub const LATE_BIAS: usize = 6;
    pub const RESIDUAL: usize = 7;
    pub const LATE_SCALE: usize = 8;
    pub const INPUTS: usize = 9;

    /// The layer, as the replacement of an op whose inputs 0 and 2 are the data and its zero point.
    pub(crate) fn replacement(weights: impl IntegerWeights) -> Option<Replacement> {
        let weights = Shared::from(Arc::new(weights) as Arc<dyn IntegerWeights>);
        let layer = Self {
            weights,
            dtype: DType::I32,
            rounding: None,
            residual: None,
            activation: None,
            output: None,
        };
        Replacement::new(layer, [Operand::Input(0), Operand::Input(2)])
    }

    pub fn channels(&self) -> usize {
        self.weights.matrix_shape()[1]
    }
}

impl Op for IntegerLayer {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.dtype);
        let shape = self.weights.output_shape(cx)?;
        if let Ok(residual) = cx.shape(Self::RESIDUAL) {
            ensure!(
                may_be_equal(residual, &shape),
                "cannot add {} to {}",
                ShowDims(residual),
                ShowDims(&shape)
            );
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (mut output, channels) = (cx.allocate(0)?, self.channels());
        let inputs =
            [Self::SUM_BIAS, Self::SCALE, Self::BIAS, Self::ROUNDED_SCALE, Self::LATE_BIAS, Self::LATE_SCALE];
        let (mut given, mut copies) = ([None; 6], [const { None }; 6]);
        for (at, input) in inputs.into_iter().enumerate() {
            given[at] = cx.optional(input).map(Tensor::bits::<f32>).transpose()?;
            copies[at] = repeated(given[at], channels)?;
        }
        let [sum_bias, scale, bias, rounded_scale, late_bias, late_scale] =
            std::array::from_fn(|at| copies[at].as_deref().or(given[at]));
        let residual = match (cx.optional(Self::RESIDUAL), self.residual) {
            (Some(codes), Some(grid)) => Some(Residual::Codes(grid, codes.as_slice()?)),
            (floats, _) => floats.map(Tensor::as_slice).transpose()?.map(Residual::Floats),
        };
        let (&Self { rounding, activation, .. }, sum_bias) = (self, sum_bias.map(bytemuck::cast_slice));
        let stages = Requantization {
            sum_bias,
            scale,
            bias,
            rounding,
            rounded_scale,
            late_bias,
            residual,
            activation,
            late_scale,
        };
        let sums = match (self.output, self.dtype) {
            (Some(grid), _) => Sums::Codes(grid, output.bits_mut()?),
            (None, DType::I32) => Sums::Exact(output.as_mut_slice()?),
            (None, _) => Sums::Floats(output.as_mut_slice()?),
        };
        self.weights.apply(cx, cx.optional(Self::ZERO_POINT), stages, sums)?;
        cx.set(0, output)
    }

    fn name(&self) -> Cow<'static, str> {
        self.weights.name().into()
    }

    fn flops(&self, cx: &Run) -> u64 {
        let outputs = cx.output_shape(0).map_or(0, |shape| shape.iter().product::<usize>());
        2 * outputs.saturating_mul(self.weights.matrix_shape()[0]) as u64
    }

    fn held_bytes(&self) -> usize {
        self.weights.matrix_shape().iter().product()
    }

    fn is_contraction(&self) -> bool {
        true
    }

    /// Its rounding does not count as a discontinuity, because a quantised model is built to tolerate it.
    fn is_discontinuous(&self, _: &Infer) -> bool {
        false
    }
}

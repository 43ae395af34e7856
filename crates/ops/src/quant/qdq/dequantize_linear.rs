use sardonyx_kernels::quantize::Parameters;

use super::versions::{FIRST, OTHER_TYPES, PER_AXIS};
use super::{Granularity, optional_dtype, zero_points};
use crate::prelude::*;
use sardonyx_kernels::cast::cast;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<DequantizeLinear>("DequantizeLinear")
        .adapters(&[FIRST, PER_AXIS, OTHER_TYPES])
        .settings_from(1)
        .mixes(mixes_nothing),
    operator::<DequantizeLinear>("DequantizeLinear").in_domain(MICROSOFT),
];

/// Computes `(x - zero_point) * scale`. The zero point is optional.
#[derive(Clone, Debug, PartialEq)]
pub struct DequantizeLinear {
    pub granularity: Granularity,
    /// The output type. The default is the scale's type.
    pub output: Option<DType>,
}

impl Read for DequantizeLinear {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { granularity: Granularity::read(node)?, output: optional_dtype(node, "output_dtype")? })
    }
}

impl Op for DequantizeLinear {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let dtype = self.output.unwrap_or(cx.dtype(1)?);
        if !matches!(dtype, DType::F32 | DType::F16 | DType::BF16) {
            return Err(err!(Invalid, "its output cannot be {dtype}")
                .with_hint("set its attribute \"output_dtype\" to float32, float16 or bfloat16"));
        }
        cx.set_dtype(0, dtype);
        self.granularity.infer(cx)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let (scales, zeros) = (cx.input(1)?.cast(DType::F32)?, zero_points(cx, DType::F32)?);
        let grouping = self.granularity.grouping(cx)?;
        let parameters = Parameters { grouping, scales: scales.as_slice()?, zeros: zeros.as_slice()? };
        let dequantize = |output: &mut [f32]| {
            with_type!(input.dtype(), T in [u8, i8] => parameters.dequantize(cx.cpu, input.as_slice::<T>()?, output),
                _ => parameters.dequantize(cx.cpu, input.cast(DType::F32)?.as_slice::<f32>()?, output))
        };
        if output.dtype() == DType::F32 {
            dequantize(output.as_mut_slice()?)?;
        } else {
            let mut wide = Tensor::zeros(DType::F32, input.shape())?;
            dequantize(wide.as_mut_slice()?)?;
            cast(cx.cpu, &wide, Rounding::default(), &mut output)?;
        }
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        self.granularity.batch_axis(cx, input, axis)
    }

    fn propagate_layout(&self, cx: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        let moved = self.granularity.transposed(cx, permutation)?;
        Ok(moved.and_then(|(granularity, inputs)| Replacement::new(Self { granularity, ..*self }, inputs)))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn has_three_granularities() {
        let (case, data) = (node("DequantizeLinear", 21), || tensor(&[2, 3], [0i8, 1, 2, 3, 4, -5]));
        let cases = [
            (case.clone(), Tensor::scalar(2f32), vector([1i8]), [-2f32, 0., 2., 4., 6., -12.]),
            (
                case.clone().with("axis", 0),
                vector([2f32, 3.]),
                vector([1i8, 0]),
                [-2., 0., 2., 9., 12., -15.],
            ),
            (
                case.with("block_size", 2),
                tensor(&[2, 2], [1f32, 2., 3., 4.]),
                tensor(&[2, 2], [0i8, 0, 0, 1]),
                [0., 1., 4., 9., 12., -24.],
            ),
        ];
        for (case, scales, zeros, expected) in cases {
            assert_eq!(case.output([data(), scales, zeros]), tensor(&[2, 3], expected));
        }
    }

    #[test]
    fn takes_narrow_types() {
        let inputs = [vector([-8, 7]).cast(DType::I4).unwrap(), vector([0.5]).cast(DType::F8E8M0).unwrap()];
        let case = node("DequantizeLinear", 24);
        case.fails(inputs.clone(), "its output cannot be float8_e8m0fnu");
        let expected = vector([-4.0, 3.5]).cast(DType::F16).unwrap();
        assert_eq!(case.with("output_dtype", DType::F16).output(inputs), expected);
    }

    #[test]
    fn refuses_scales_that_do_not_fit() {
        let (case, data) = (node("DequantizeLinear", 21), || tensor(&[1, 3], [0u8; 3]));
        case.fails([data(), vector([1f32; 2])], "needs one of shape [3]");
        case.fails([data(), vector([1f32; 3]), vector([0u8])], "its zero point has shape [1]");
    }
}

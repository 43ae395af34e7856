use sardonyx_kernels::quantize::quantize_dynamically;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<DynamicQuantizeLinear>("DynamicQuantizeLinear")];

/// Quantises the input to uint8, and also outputs the scale and zero point that it chose from the input's range.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DynamicQuantizeLinear;

impl Op for DynamicQuantizeLinear {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::U8);
        cx.set_dtype(2, DType::U8);
        cx.set_rank(1, 0);
        cx.set_rank(2, 0);
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (mut output, mut scale, mut zero) = (cx.allocate(0)?, cx.allocate(1)?, cx.allocate(2)?);
        (scale.as_mut_slice()?[0], zero.as_mut_slice()?[0]) =
            quantize_dynamically(cx.cpu, cx.input(0)?.as_slice()?, output.as_mut_slice()?)?;
        cx.set_all([output, scale, zero])
    }

    fn output_count(&self) -> usize {
        3
    }

    /// The rounding does not count as a discontinuity, because a quantised model is built to tolerate it.
    fn is_discontinuous(&self, _: &Infer) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_range_always_holds_zero() {
        let cases: [(&[f32], &[u8], f32, u8); 5] = [
            (&[-3.0, 2.0, 0.0], &[0, 255, 153], 5.0 / 255.0, 153),
            (&[255.0, 510.0], &[128, 255], 2.0, 0),
            (&[-255.0, -1.0], &[0, 254], 1.0, 255),
            (&[0.0], &[0], 1.0, 0),
            (&[], &[], 1.0, 0),
        ];
        for (input, output, scale, zero) in cases {
            let expected = [vector(output), Tensor::scalar(scale), Tensor::scalar(zero)].map(Into::into);
            assert_eq!(node("DynamicQuantizeLinear", 11).outputs(3).run([vector(input)]).unwrap(), expected);
        }
    }
}

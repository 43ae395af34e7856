use sardonyx_kernels::quantize::{Grouping, Parameters};

use super::versions::{FIRST, OTHER_TYPES, PER_AXIS};
use super::{Granularity, optional_dtype, zero_points};
use crate::prelude::*;
use sardonyx_kernels::cast::cast;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<QuantizeLinear>("QuantizeLinear")
        .adapters(&[
            FIRST,
            PER_AXIS,
            down(19, |cx| cx.discard("saturate")),
            down(21, type_by_zero_point),
            OTHER_TYPES,
        ])
        .settings_from(1)
        .mixes(mixes_nothing),
    operator::<QuantizeLinear>("QuantizeLinear").in_domain(MICROSOFT),
];

/// Computes `saturate(round(x / scale) + zero_point)`. The zero point is optional.
#[derive(Clone, Debug, PartialEq)]
pub struct QuantizeLinear {
    pub granularity: Granularity,
    /// The output type. The default is the zero point's type, or else uint8.
    pub output: Option<DType>,
    /// The type in which the division is done. The default is the scale's type.
    pub precision: Option<DType>,
    /// Whether overflow saturates. This affects only float8 outputs.
    pub saturate: bool,
}

impl Read for QuantizeLinear {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let precision = optional_dtype(node, "precision")?;
        if let Some(dtype) = precision.filter(|dtype| !dtype.is_float()) {
            bail!(Invalid, "its attribute \"precision\" is {dtype}, which is no float");
        }
        Ok(Self {
            granularity: Granularity::read(node)?,
            output: optional_dtype(node, "output_dtype")?,
            precision,
            saturate: node.flag("saturate", true)?,
        })
    }
}

impl QuantizeLinear {
    /// The general path for any type: divides in float64, and rounds to `precision` before and after.
    fn run_exactly(&self, cx: &Run, grouping: Grouping, precision: DType, output: &mut Tensor) -> Result<()> {
        let rounded = |tensor: &Tensor| tensor.cast(precision)?.cast(DType::F64);
        let (scales, zeros) = (rounded(cx.input(1)?)?, zero_points(cx, DType::F64)?);
        let parameters = Parameters::<f64> { grouping, scales: scales.as_slice()?, zeros: zeros.as_slice()? };
        let (input, mut wide) = (rounded(cx.input(0)?)?, Tensor::zeros(DType::F64, output.shape())?);
        parameters.map(cx.cpu, input.as_slice()?, wide.as_mut_slice()?, |x: f64, scale, _| x / scale)?;

        let (quotients, limits) = (rounded(&wide)?, limits(output.dtype()));
        parameters.map(
            cx.cpu,
            quotients.as_slice()?,
            wide.as_mut_slice()?,
            |x: f64, _, zero| match limits {
                Some([low, high]) => (x.round_ties_even() + zero).max(low.into()).min(high.into()),
                // Adding zero would drop the sign of -0.
                None if zero == 0.0 => x,
                None => x + zero,
            },
        )?;
        cast(cx.cpu, &wide, Rounding { saturate: self.saturate, ..Rounding::default() }, output)
    }
}

/// The least and the greatest value of a narrow integer type.
fn limits(dtype: DType) -> Option<[f32; 2]> {
    let count = (1 << dtype.bits()) as f32;
    match dtype.class() {
        TypeClass::Signed => Some([-count / 2.0, count / 2.0 - 1.0]),
        TypeClass::Unsigned => Some([0.0, count - 1.0]),
        _ => None,
    }
}

impl Op for QuantizeLinear {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let of_zeros = cx.dtype(2).ok();
        let dtype = of_zeros.or(self.output).unwrap_or(DType::U8);
        if let Some(asked) = self.output.filter(|&asked| asked != dtype) {
            bail!(Invalid, "its attribute \"output_dtype\" is {asked}, but its zero point is {dtype}");
        }
        let is_narrow =
            if dtype.is_float() { dtype.bits() <= 8 } else { dtype.is_integer() && dtype.bits() <= 16 };
        ensure!(is_narrow && dtype != DType::F8E8M0, "it cannot quantize to {dtype}");
        cx.set_dtype(0, dtype);
        self.granularity.infer(cx)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (grouping, mut output) = (self.granularity.grouping(cx)?, cx.allocate(0)?);
        // The standard names no precision for scales that are not floats with a mantissa.
        let precision = self.precision.unwrap_or(match cx.input(1)?.dtype() {
            DType::I32 => DType::F64,
            DType::F8E8M0 => DType::F32,
            dtype => dtype,
        });
        let (DType::F32, Some(limits)) = (precision, limits(output.dtype())) else {
            self.run_exactly(cx, grouping, precision, &mut output)?;
            return cx.set(0, output);
        };
        let (input, scales) = (cx.input(0)?.cast(DType::F32)?, cx.input(1)?.cast(DType::F32)?);
        let zeros = zero_points(cx, DType::F32)?;
        let parameters = Parameters { grouping, scales: scales.as_slice()?, zeros: zeros.as_slice()? };
        match output.dtype().size() {
            1 => parameters.quantize::<u8>(cx.cpu, input.as_slice()?, limits, output.bits_mut()?)?,
            _ => parameters.quantize::<u16>(cx.cpu, input.as_slice()?, limits, output.bits_mut()?)?,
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

    /// The rounding does not count as a discontinuity, because a quantised model is built to tolerate it.
    fn is_discontinuous(&self, _: &Infer) -> bool {
        false
    }
}

/// Before opset 21, only a zero point can give the output's type.
fn type_by_zero_point(cx: &mut Rewrite) -> Result<()> {
    if let (Some(dtype), None) = (DType::from_code(cx.int("output_dtype")?), cx.node.input(2)) {
        let shape: Option<Vec<usize>> = cx.dims(&cx.input(1))?.iter().map(Dim::size).collect();
        cx.set_input(2, Tensor::zeros(dtype, &shape.map_or_else(|| cx.lacks("output_dtype"), Ok)?)?)?;
    }
    cx.discard("output_dtype")
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn rounds_to_even_before_adding_the_zero_point() {
        let cases = [
            (DType::U8, [1, 3, 3, 0, 0, 255]),
            (DType::I8, [1, 3, 3, -1, -128, 127]),
            (DType::I16, [1, 3, 3, -1, -499, 32767]),
            (DType::I4, [1, 3, 3, -1, -8, 7]),
            (DType::U2, [1, 3, 3, 0, 0, 3]),
        ];
        for ((dtype, expected), real) in
            cases.into_iter().flat_map(|case| [(case, DType::F32), (case, DType::F16)])
        {
            let data = vector([1.0, 3.0, 5.0, -3.0, -1000.0, f32::INFINITY]);
            let inputs = [data.cast(real), Tensor::scalar(2).cast(real), Tensor::scalar(1).cast(dtype)];
            let output = node("QuantizeLinear", 25).output(inputs.map(Result::unwrap));
            assert_eq!(output, vector(expected).cast(dtype).unwrap(), "{real} to {dtype}");
        }
    }

    #[test]
    fn divides_in_the_precision_asked_for() {
        let (case, inputs) = (node("QuantizeLinear", 23), || [vector([100.51f32]), Tensor::scalar(1f32)]);
        assert_eq!(case.output(inputs()), vector([101u8]));
        assert_eq!(case.with("precision", DType::F16).output(inputs()), vector([100u8]));
    }

    #[test]
    fn floats_are_not_rounded_to_integers() {
        let case = node("QuantizeLinear", 21).with("output_dtype", DType::F8E4M3Fn);
        let output = case.output([vector([1f32, 1e6]), Tensor::scalar(4f32)]);
        assert_eq!(output.cast(DType::F32).unwrap(), vector([0.25f32, 448.0]));
        case.fails([vector([1f32]), Tensor::scalar(4f32), Tensor::scalar(0u8)], "its zero point is uint8");
        case.with("output_dtype", DType::I64)
            .fails([vector([1f32]), Tensor::scalar(4f32)], "cannot quantize");
    }
}

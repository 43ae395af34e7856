use super::Cumulative;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<LogCumSumExp>("LogCumSumExp")];

/// The logarithms of the running sums of exponentials, in double precision.
#[derive(Clone, Debug, PartialEq)]
pub struct LogCumSumExp {
    axis: i64,
}

impl Read for LogCumSumExp {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { axis: node.int("axis")?.unwrap_or(0) })
    }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    // The difference of two equal infinities would be NaN.
    let gap = if a == b { 0.0 } else { (a - b).abs() };
    a.max(b) + (-gap).exp().ln_1p()
}

impl Op for LogCumSumExp {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        resolve_axis(self.axis, cx.rank(0)?)?;
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let input = cx.input(0)?.cast(DType::F64)?;
        let (along, mut totals) =
            ((&input, resolve_axis(self.axis, input.rank())?), Tensor::zeros(DType::F64, input.shape())?);
        let forward = Cumulative { multiplies: false, exclusive: false, reverse: false };
        forward.scan(cx.cpu, along, &mut totals, f64::NEG_INFINITY, log_add_exp)?;
        cx.set(0, totals.cast(cx.output_dtype(0))?)
    }
}

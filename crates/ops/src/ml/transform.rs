use std::f64::consts::{FRAC_1_SQRT_2, PI};

use sardonyx_kernels::Isa;
use sardonyx_tensor::f16;

use crate::prelude::*;

/// The `post_transform` that is applied to each row of scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax in which scores of zero take no part, and stay zero.
    SoftmaxZero,
    /// The quantile function of the normal distribution.
    Probit,
}

impl Transform {
    /// The transforms by name, in the order of TreeEnsemble's integer codes.
    pub const NAMES: [(&str, Self); 5] = [
        ("NONE", Self::None),
        ("SOFTMAX", Self::Softmax),
        ("LOGISTIC", Self::Logistic),
        ("SOFTMAX_ZERO", Self::SoftmaxZero),
        ("PROBIT", Self::Probit),
    ];

    /// Transforms rows of `width` scores into `output`.
    pub fn write_into(self, cpu: Cpu, scores: &mut [f64], width: usize, output: &mut Tensor) -> Result<()> {
        if self != Self::None {
            cpu.threads.for_rows(scores, width, 8 * width, |_, rows| {
                self.apply(cpu.isa, rows, width);
                Ok(())
            })?;
        }
        with_type!(output.dtype(), T in [f32, f64, f16] => {
            output.as_mut_slice::<T>()?.iter_mut().zip(scores).for_each(|(to, score)| *to = score.cast());
        }, _ => bail!(Unsupported, "cannot give scores as {}", output.dtype()));
        Ok(())
    }

    fn apply(self, isa: Isa, rows: &mut [f64], width: usize) {
        match self {
            Self::None => {}
            Self::Logistic => UnaryFn::Sigmoid.apply(isa, rows),
            Self::Probit => rows.iter_mut().for_each(|x| *x = probit(*x)),
            Self::Softmax => softmax(isa, rows, width, |_| false),
            Self::SoftmaxZero => softmax(isa, rows, width, |x| x.abs() <= 1e-7),
        }
    }
}

/// As an op, the transform takes a matrix of scores of any float type and outputs float32.
impl Op for Transform {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::F32);
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (mut scores, mut output) = (cx.input(0)?.cast(DType::F64)?, cx.allocate(0)?);
        self.write_into(cx.cpu, scores.as_mut_slice()?, output.shape()[1], &mut output)?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        *self == Self::None && cx.dtype(0) == Ok(DType::F32)
    }
}

/// A softmax over the scores that are not left out. If all are left out, the result is uniform.
fn softmax(isa: Isa, rows: &mut [f64], width: usize, is_left_out: impl Fn(f64) -> bool) {
    for row in rows.chunks_exact_mut(width) {
        let most = row.iter().copied().filter(|&x| !is_left_out(x)).fold(f64::NEG_INFINITY, f64::max);
        row.iter_mut().for_each(|x| *x = if is_left_out(*x) { f64::NEG_INFINITY } else { *x - most });
    }
    UnaryFn::Exp.apply(isa, rows);
    for row in rows.chunks_exact_mut(width) {
        let total = row.iter().sum::<f64>();
        row.iter_mut().for_each(|x| *x = if total == 0.0 { 1.0 / width as f64 } else { *x / total });
    }
}

/// The inverse normal CDF, by Newton's method on the lower tail's logarithm, which is concave, from a lower bound.
fn probit(probability: f64) -> f64 {
    let tail = probability.min(1.0 - probability);
    let mut x = -(-2.0 * (2.0 * tail).ln()).sqrt();
    for _ in 0..if x.is_finite() { 6 } else { 0 } {
        let (mass, density) =
            (libm::erfc(-x * FRAC_1_SQRT_2) / 2.0, (-x * x / 2.0).exp() / (2.0 * PI).sqrt());
        x -= (mass / tail).ln() * mass / density;
    }
    if probability > 0.5 { -x } else { x }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_values_of_the_definitions() {
        let cases = [
            (Transform::Softmax, [0.0, 1.0, 1.0], [0.155362403496964, 0.422318798251518, 0.422318798251518]),
            (Transform::SoftmaxZero, [0.0, -900.0, -900.0], [0.0, 0.5, 0.5]),
            (Transform::Logistic, [0.0, 1.0, -900.0], [0.5, 0.731058578630005, 0.0]),
            (Transform::Probit, [0.5, 0.975, 1e-10], [0.0, 1.959963984540054, -6.361340902404056]),
        ];
        for (transform, mut row, expected) in cases {
            transform.apply(Isa::current().unwrap(), &mut row, 3);
            assert!(row.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12), "{transform:?}: {row:?}");
        }
        assert_eq!(format!("{:?}", [0.0, 1.0, 2.0].map(probit)), "[-inf, inf, NaN]");
    }
}

//! SVM decision functions: weighted sums of kernel values. Their terms mostly cancel, so they use float64.

use crate::ml::rows::{Rows, infer_rows, map_rows};
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

pub struct SupportVectors {
    /// The vectors in feature-major order, so that the inner loop runs over all the vectors' sums.
    by_feature: Vec<f64>,
    count: usize,
    kernel: Kernel,
    gamma: f64,
    offset: f64,
    degree: f64,
}

impl SupportVectors {
    pub fn read(node: &mut NodeReader, count: usize) -> Result<Self> {
        let kernels = [
            ("LINEAR", Kernel::Linear),
            ("POLY", Kernel::Polynomial),
            ("RBF", Kernel::Radial),
            ("SIGMOID", Kernel::Sigmoid),
        ];
        let [gamma, offset, degree] = match *node.floats("kernel_params")?.unwrap_or_default() {
            [] => [0.0; 3],
            [gamma, offset, degree] => [gamma, offset, degree].map(f64::from),
            _ => bail!(Invalid, "its kernel_params must be three numbers: gamma, coef0 and degree"),
        };
        let elements = node.required("support_vectors", NodeReader::floats)?;
        let (len, width) = (elements.len(), elements.len() / count);
        ensure!(
            len > 0 && len == width * count,
            "its support_vectors of {len} elements are not {count} vectors"
        );
        let by_feature = (0..len).map(|at| elements[at % count * width + at / count].into()).collect();
        Ok(Self { by_feature, count, kernel: node.choice("kernel_type", &kernels)?, gamma, offset, degree })
    }

    /// Evaluates the kernel function between a row and each support vector.
    fn compare(&self, row: &[f64], results: &mut Vec<f64>) {
        results.clear();
        results.resize(self.count, 0.0);
        for (&x, features) in row.iter().zip(self.by_feature.chunks_exact(self.count)) {
            let terms = results.iter_mut().zip(features);
            if self.kernel == Kernel::Radial {
                terms.for_each(|(sum, feature)| *sum += (x - feature) * (x - feature));
            } else {
                terms.for_each(|(sum, feature)| *sum += x * feature);
            }
        }
        for sum in results {
            *sum = match self.kernel {
                Kernel::Linear => *sum,
                Kernel::Polynomial => (self.gamma * *sum + self.offset).powf(self.degree),
                Kernel::Radial => (-self.gamma * *sum).exp(),
                Kernel::Sigmoid => (self.gamma * *sum + self.offset).tanh(),
            };
        }
    }
}

/// The dual coefficients of a run of support vectors that starts at `first`.
pub struct Sum {
    first: usize,
    weights: Vec<f32>,
}

impl Sum {
    pub fn new(first: usize, weights: &[f32]) -> Self {
        Self { first, weights: weights.into() }
    }

    fn of(&self, kernels: &[f64]) -> f64 {
        self.weights
            .iter()
            .zip(&kernels[self.first..])
            .map(|(&weight, kernel)| f64::from(weight) * kernel)
            .sum()
    }
}

/// Computes each row's decision values. Each is an intercept plus some [`Sum`]s.
#[derive(Clone, Debug, PartialEq)]
pub struct Decisions {
    vectors: Shared<SupportVectors>,
    terms: Shared<Vec<(f32, Vec<Sum>)>>,
}

impl Decisions {
    pub fn new(vectors: SupportVectors, terms: impl IntoIterator<Item = (f32, Vec<Sum>)>) -> Self {
        Self { vectors: Shared::new(vectors), terms: Shared::new(terms.into_iter().collect()) }
    }

    pub fn apply(self, to: &mut Program, x: ValueId) -> Result<ValueId> {
        let rows = to.add(Rows(self.vectors.by_feature.len() / self.vectors.count), [x])?;
        to.add(self, [rows])
    }
}

impl Op for Decisions {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        infer_rows(cx, self.terms.len())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        map_rows(cx, self.vectors.by_feature.len() + 32 * self.vectors.count, |row, decisions, kernels| {
            self.vectors.compare(row, kernels);
            for (decision, (offset, sums)) in decisions.iter_mut().zip(self.terms.iter()) {
                *decision = f64::from(*offset) + sums.iter().map(|sum| sum.of(kernels)).sum::<f64>();
            }
        })
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn held_bytes(&self) -> usize {
        size_of_val(&self.vectors.by_feature[..])
    }
}

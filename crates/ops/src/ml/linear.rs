use super::read_labels;
use super::rows::{Rows, best_labels};
use super::transform::Transform;
use crate::linear::MatMul;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<LinearClassifier>("LinearClassifier").in_domain(ML),
    composite("LinearRegressor", linear_regressor).in_domain(ML),
];

/// A weighted sum of the features for each score.
pub struct Affine {
    /// The coefficients, with one row per score.
    weights: Tensor,
    /// Empty, or one intercept for all scores, or one per score.
    intercepts: Vec<f32>,
}

impl Affine {
    pub fn read(node: &mut NodeReader, intercepts: &[f32], scores: usize) -> Result<Self> {
        let weights = node.required("coefficients", NodeReader::floats)?;
        let (count, given) = (weights.len(), intercepts.len());
        let divides = count > 0 && count.is_multiple_of(scores);
        ensure!(divides, "its {count} coefficients do not divide among {scores} scores");
        ensure!(given <= 1 || given == scores, "it has {given} intercepts for {scores} scores");
        let weights = Tensor::new(&[scores, count / scores], weights.to_vec())?;
        Ok(Self { weights, intercepts: intercepts.to_vec() })
    }

    pub fn apply(self, to: &mut Program, x: ValueId) -> Result<ValueId> {
        let rows = to.add(Rows(self.weights.shape()[1]), [x])?;
        let rows = to.to_real(rows)?;
        let weights = to.constant(self.weights.cast(to.dtype(rows))?);
        let weights = to.permute(weights, &[1, 0])?;
        let sums = to.add(MatMul, [rows, weights])?;
        if self.intercepts.is_empty() {
            return Ok(sums);
        }
        let intercepts = to.constant(Tensor::vector(self.intercepts).cast(to.dtype(rows))?);
        to.plus(sums, intercepts)
    }
}

/// The scores of two classes, from the margin of the second.
pub fn both_sides(to: &mut Program, margin: ValueId) -> Result<ValueId> {
    let opposite = to.map(UnaryFn::Neg, margin)?;
    to.concat([opposite, margin], 1)
}

/// Outputs: the label of each row's best class, and the scores of all classes.
pub struct LinearClassifier {
    pub affine: Affine,
    pub labels: Tensor,
    pub transform: Transform,
}

impl Read for LinearClassifier {
    fn read(node: &mut NodeReader) -> Result<Self> {
        // `multi_class` only records how the model was trained. Inference depends on `post_transform` alone.
        node.int("multi_class")?;
        let (labels, intercepts) = (read_labels(node)?, node.floats("intercepts")?.unwrap_or_default());
        let scores = if (labels.len(), intercepts.len()) == (2, 1) { 1 } else { labels.len() };
        let transform = node.choice("post_transform", &Transform::NAMES)?;
        Ok(Self { affine: Affine::read(node, intercepts, scores)?, labels, transform })
    }
}

impl Lower for LinearClassifier {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let is_margin = self.affine.weights.shape()[0] < self.labels.len();
        let mut scores = self.affine.apply(to, inputs.get(0)?)?;
        if is_margin {
            scores = both_sides(to, scores)?;
        }
        Ok(smallvec![best_labels(to, scores, self.labels)?, to.add(self.transform, [scores])?])
    }
}

fn linear_regressor(node: &mut NodeReader) -> Result<Lowering> {
    let targets = node.int("targets")?.unwrap_or(1);
    ensure!(targets > 0, "it has {targets} targets");
    let intercepts = node.floats("intercepts")?.unwrap_or_default();
    let transform = node.choice("post_transform", &Transform::NAMES)?;
    let affine = Affine::read(node, intercepts, targets as usize)?;
    lowering(move |to, inputs| {
        let sums = affine.apply(to, inputs.get(0)?)?;
        to.add(transform, [sums])
    })
}

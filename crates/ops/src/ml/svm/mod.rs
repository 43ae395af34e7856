//! Support vector machines, laid out as libsvm has them.

mod decisions;
mod pairs;

use decisions::{Decisions, Sum, SupportVectors};
use pairs::{Probabilities, Votes, pairs};

use super::linear::{Affine, LinearClassifier, both_sides};
use super::read_labels;
use super::rows::best_labels;
use super::transform::Transform;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("SVMClassifier", classifier).in_domain(ML),
    composite("SVMRegressor", regressor).in_domain(ML),
];

/// A list of floats that must have this length.
fn read_exactly<'a>(node: &mut NodeReader<'a>, name: &str, count: usize) -> Result<&'a [f32]> {
    let list = node.floats(name)?.unwrap_or_default();
    ensure!(list.len() == count, "its attribute {name:?} has {} elements, not {count}", list.len());
    Ok(list)
}

/// An SVM with no support vectors is a linear model, and its kernel attributes are ignored.
fn read_linear(node: &mut NodeReader, scores: usize) -> Result<Affine> {
    for unused in ["kernel_type", "kernel_params", "prob_a", "prob_b"] {
        node.attribute(unused);
    }
    read_exactly(node, "support_vectors", 0)?;
    let intercepts = node.floats("rho")?.unwrap_or_default();
    Affine::read(node, intercepts, scores)
}

/// Outputs: each row's label, and its class probabilities or else its one-vs-one decision values.
fn classifier(node: &mut NodeReader) -> Result<Lowering> {
    let (labels, transform) = (read_labels(node)?, node.choice("post_transform", &Transform::NAMES)?);
    let (classes, counts) = (labels.len(), node.ints("vectors_per_class")?.unwrap_or_default());
    if counts.iter().all(|&count| count == 0) {
        return Ok(Box::new(LinearClassifier { affine: read_linear(node, classes)?, labels, transform }));
    }
    let fits = classes > 1 && counts.len() == classes;
    ensure!(
        fits,
        "it has {classes} labels and vectors for {} classes, but needs two or more of both",
        counts.len()
    );
    let mut starts = vec![0usize];
    for &count in counts {
        ensure!(count >= 0, "one of its classes has {count} vectors");
        starts.push(starts[starts.len() - 1].saturating_add(count as usize));
    }
    let (total, pair_count) = (starts[classes], classes * (classes - 1) / 2);
    let vectors = SupportVectors::read(node, total)?;
    let coefficients = read_exactly(node, "coefficients", total.saturating_mul(classes - 1))?;
    // Each vector has a coefficient against each class but its own.
    let sum = |class: usize, rival: usize| {
        let row = &coefficients[(rival - usize::from(rival > class)) * total..];
        Sum::new(starts[class], &row[starts[class]..starts[class + 1]])
    };
    let offsets = read_exactly(node, "rho", pair_count)?;
    let terms = pairs(classes).zip(offsets).map(|((a, b), &offset)| (offset, vec![sum(a, b), sum(b, a)]));
    let decisions = Decisions::new(vectors, terms);

    let given = if node.floats("prob_a")?.unwrap_or_default().is_empty() { 0 } else { pair_count };
    let (slopes, shifts) = (read_exactly(node, "prob_a", given)?, read_exactly(node, "prob_b", given)?);
    let probabilities =
        (given > 0).then(|| Probabilities { classes, slopes: slopes.into(), shifts: shifts.into() });
    lowering(move |to, inputs| {
        let decisions = decisions.apply(to, inputs.get(0)?)?;
        let votes = to.add(Votes { classes }, [decisions])?;
        let scores = match probabilities {
            Some(probabilities) => to.add(probabilities, [decisions])?,
            None if classes == 2 => both_sides(to, decisions)?,
            None => decisions,
        };
        Ok([best_labels(to, votes, labels)?, to.add(transform, [scores])?])
    })
}

/// Outputs one number per row. For a one-class SVM, that is 1 for an inlier and -1 for an outlier.
fn regressor(node: &mut NodeReader) -> Result<Lowering> {
    let machine = match node.int("n_supports")?.unwrap_or(0) {
        0 => Machine::Linear(read_linear(node, 1)?),
        count @ ..0 => bail!(Invalid, "it has {count} support vectors"),
        count => {
            let vectors = SupportVectors::read(node, count as usize)?;
            let sum = Sum::new(0, read_exactly(node, "coefficients", count as usize)?);
            Machine::Kernel(Decisions::new(vectors, [(read_exactly(node, "rho", 1)?[0], vec![sum])]))
        }
    };
    let transform = node.choice("post_transform", &Transform::NAMES)?;
    let is_one_class = node.flag("one_class", false)?;
    lowering(move |to, inputs| {
        let mut y = match machine {
            Machine::Linear(affine) => affine.apply(to, inputs.get(0)?)?,
            Machine::Kernel(decisions) => decisions.apply(to, inputs.get(0)?)?,
        };
        if is_one_class {
            let is_inside = to.less(0, y)?;
            y = to.select(is_inside, 1.0, -1.0)?;
        }
        to.add(transform, [y])
    })
}

enum Machine {
    Linear(Affine),
    Kernel(Decisions),
}

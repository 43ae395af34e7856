use sardonyx_kernels::forest::{Aggregate, Votes};

use super::{Trees, check_len, numbered, reals};
use crate::ml::read_labels;
use crate::ml::rows::best;
use crate::ml::transform::Transform;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("TreeEnsembleClassifier", classifier).in_domain(ML)];

/// `TreeEnsembleClassifier`, which gives the label of each row's best class, and the scores of all.
fn classifier(node: &mut NodeReader) -> Result<Lowering> {
    let (labels, transform) = (read_labels(node)?, node.choice("post_transform", &Transform::NAMES)?);
    let description = numbered::read(node, "class", labels.len())?;
    let binary = BinaryCase::of(&description.votes, transform).filter(|_| labels.len() == 2);
    let base = reals(node, "base_values")?;
    if base.len() > usize::from(binary.is_some()) {
        check_len("base_values", base.len(), labels.len())?;
    }
    let classes = Classes { labels, base, binary, transform };
    lowering(move |to, inputs| {
        let (trees, features) = description.compile(to, inputs.get(0)?)?;
        to.add_all(TreeClassifier { trees, classes }, [features])
    })
}

#[derive(Clone, Debug, PartialEq)]
struct Classes {
    labels: Tensor,
    /// Added to the scores, unless empty.
    base: Vec<f64>,
    binary: Option<BinaryCase>,
    transform: Transform,
}

/// Binary classification with one score. The standard is silent on this, so it is read as converters mean it:
/// the score is that of the second class, whichever class the votes name.
#[derive(Clone, Copy, Debug, PartialEq)]
struct BinaryCase {
    named: usize,
    /// The sum of the two scores: 1 for a probability, and 0 for a margin.
    total: f64,
}

impl BinaryCase {
    fn of(votes: &Votes, transform: Transform) -> Option<Self> {
        let named =
            *votes.targets.first().filter(|first| votes.targets.iter().all(|target| target == *first))?;
        let is_probability = match transform {
            Transform::None => votes.weights.iter().all(|&weight| weight >= 0.0),
            _ => transform == Transform::Probit,
        };
        Some(Self { named: named as usize, total: u8::from(is_probability).into() })
    }
}

#[derive(Clone, Debug, PartialEq)]
struct TreeClassifier {
    trees: Trees,
    classes: Classes,
}

impl Op for TreeClassifier {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.classes.labels.dtype());
        cx.set_dtype(1, DType::F32);
        cx.set_rank(0, 1);
        cx.set_rank(1, 2);
        let rows = self.trees.rows(cx)?;
        cx.set_shape(0, Dims::from_iter([rows.clone()]))?;
        cx.set_shape(1, Dims::from_iter([rows, self.classes.labels.len().into()]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let Classes { labels, base, binary, transform } = &self.classes;
        let (mut chosen, mut output) = (cx.allocate(0)?, cx.allocate(1)?);
        let mut scores = self.trees.score(cx, Aggregate::Sum, labels.len())?;
        scores.iter_mut().zip(base.iter().cycle()).for_each(|(score, base)| *score += base);
        if let Some(BinaryCase { named, total }) = *binary {
            for pair in scores.chunks_exact_mut(2) {
                let score = f64::from(pair[named] as f32);
                pair.copy_from_slice(&[total - score, score]);
            }
        }
        with_movable!(labels.dtype(), T => {
            let labels = T::of(labels)?;
            let winners = scores.chunks_exact(labels.len()).map(|row| &labels[best(row)]);
            T::ensure_memory_for(winners.clone())?;
            T::of_mut(&mut chosen)?.iter_mut().zip(winners).for_each(|(label, winner)| label.clone_from(winner));
        });
        transform.write_into(cx.cpu, &mut scores, labels.len(), &mut output)?;
        cx.set_all([chosen, output])
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn output_count(&self) -> usize {
        2
    }
}

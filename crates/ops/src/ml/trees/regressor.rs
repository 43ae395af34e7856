use sardonyx_kernels::forest::Aggregate;

use super::{Trees, check_len, indexed, numbered, reals};
use crate::ml::transform::Transform;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("TreeEnsemble", regressor).in_domain(ML),
    composite("TreeEnsembleRegressor", regressor).in_domain(ML).quirk(repeats_votes),
];

/// `TreeEnsembleRegressor`, or `TreeEnsemble`, which replaced it.
fn regressor(node: &mut NodeReader) -> Result<Lowering> {
    let targets = node.int("n_targets")?.unwrap_or(1);
    ensure!((1..=u32::MAX.into()).contains(&targets), "its attribute \"n_targets\" is {targets}");
    let (targets, is_indexed) = (targets as usize, node.op_type() == "TreeEnsemble");
    let (average, sum, min, max) = (None, Some(Aggregate::Sum), Some(Aggregate::Min), Some(Aggregate::Max));
    let (description, aggregate, transform) = if is_indexed {
        let aggregate = by_number(node, "aggregate_function", 1, &[average, sum, min, max])?;
        let (_, transform) = by_number(node, "post_transform", 0, &Transform::NAMES)?;
        (indexed::read(node, targets)?, aggregate, transform)
    } else {
        let names = [("SUM", sum), ("AVERAGE", average), ("MIN", min), ("MAX", max)];
        let aggregate = node.choice("aggregate_function", &names)?;
        let description = numbered::read(node, "target", targets)?;
        (description, aggregate, node.choice("post_transform", &Transform::NAMES)?)
    };
    let base = reals(node, "base_values")?;
    if !base.is_empty() {
        check_len("base_values", base.len(), targets)?;
    }
    let divisor = if aggregate == average { description.roots.len().max(1) as f64 } else { 1.0 };
    let scoring =
        Scoring { targets, aggregate: aggregate.unwrap_or(Aggregate::Sum), divisor, base, transform };

    lowering(move |to, inputs| {
        let dtype = if is_indexed { to.dtype(inputs.get(0)?) } else { DType::F32 };
        let (trees, features) = description.compile(to, inputs.get(0)?)?;
        to.add(TreeRegressor { trees, scoring, dtype }, [features])
    })
}

#[derive(Clone, Debug, PartialEq)]
struct Scoring {
    targets: usize,
    aggregate: Aggregate,
    divisor: f64,
    /// Added to the scores, unless empty.
    base: Vec<f64>,
    transform: Transform,
}

fn by_number<T: Copy>(node: &mut NodeReader, name: &str, default: i64, choices: &[T]) -> Result<T> {
    Ok(choices[super::index_under(choices.len(), name, node.int(name)?.unwrap_or(default))? as usize])
}

#[derive(Clone, Debug, PartialEq)]
struct TreeRegressor {
    trees: Trees,
    scoring: Scoring,
    dtype: DType,
}

impl Op for TreeRegressor {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, self.dtype);
        cx.set_rank(0, 2);
        cx.set_shape(0, Dims::from_iter([self.trees.rows(cx)?, self.scoring.targets.into()]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let Scoring { targets, aggregate, divisor, ref base, transform } = self.scoring;
        let (mut output, mut scores) = (cx.allocate(0)?, self.trees.score(cx, aggregate, targets)?);
        scores.iter_mut().for_each(|score| *score /= divisor);
        scores.iter_mut().zip(base.iter().cycle()).for_each(|(score, base)| *score += base);
        transform.write_into(cx.cpu, &mut scores, targets, &mut output)?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::leading(cx, input, axis)
    }

    fn is_discontinuous(&self, _: &Infer) -> bool {
        true
    }
}

fn repeats_votes(graph: &dyn Writer, node: &Node) -> Option<&'static str> {
    let (mut node, mut seen) = (NodeReader::in_graph(graph, node).ok()?, std::collections::HashSet::new());
    let mut leaves = std::iter::zip(node.ints("target_treeids").ok()??, node.ints("target_nodeids").ok()??);
    (node.int("n_targets").ok()?.unwrap_or(1) == 1 && !leaves.all(|leaf| seen.insert(leaf))).then_some(
        "a leaf has several weights for its one target; sardonyx and ONNX Runtime take the first, and others the sum",
    )
}

use crate::indexing::GatherElements;
use crate::normalize::log_softmax;
use crate::prelude::*;
use crate::reduce::Reduce;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("NegativeLogLikelihoodLoss", loss).with_properties(Properties::REDUCES),
    composite("SoftmaxCrossEntropyLoss", loss).with_properties(Properties::REDUCES),
];

/// Inputs: scores with the classes on axis 1, the target classes, and optionally a weight per class.
/// Outputs: the negative log-likelihood loss, and the log-probabilities.
fn loss(node: &mut NodeReader) -> Result<Lowering> {
    let reductions = [("mean", Some(Reduction::Mean)), ("sum", Some(Reduction::Sum)), ("none", None)];
    // Whether the scores are logits. Otherwise they are log-probabilities already.
    let takes_logits = node.op_type() == "SoftmaxCrossEntropyLoss";
    let ignored_class = node.int("ignore_index")?;
    let reduction = node.choice("reduction", &reductions)?;
    lowering(move |to, inputs| {
        let (dtype, scores) = (to.dtype(inputs.get(0)?), to.widen(inputs.get(0)?)?);
        let scores = to.add(Require::Image, [scores])?;
        let logarithms = if takes_logits { log_softmax(to, scores, 1)? } else { scores };
        let (targets, one_class) = (to.cast(inputs.get(1)?, DType::I64)?, to.gather(scores, 0, 1)?);
        let targets = to.add(Require::SameShape("each class of its scores"), [targets, one_class])?;
        let is_ignored = match ignored_class {
            Some(class) => to.equal(targets, class)?,
            None => to.less(targets, targets)?,
        };
        let classes = to.select(is_ignored, 0, targets)?;
        let (logarithms, weights) = match inputs.optional(2) {
            Some(weights) => {
                let weights = to.widen(weights)?;
                let checked = to.add(Require::OnePer("its list of weights", 1), [logarithms, weights])?;
                (checked, to.gather(weights, classes, 0)?)
            }
            None => (logarithms, to.scalar(1.0, to.dtype(scores))?),
        };
        let places = to.unsqueeze(classes, [1])?;
        let picked = to.add(GatherElements { axis: 1 }, [logarithms, places])?;
        let (picked, negated) = (to.squeeze(picked, [1])?, to.map(UnaryFn::Neg, weights)?);
        let losses = to.times(picked, negated)?;
        let losses = to.select(is_ignored, 0, losses)?;
        let loss = match reduction {
            None => losses,
            Some(Reduction::Sum) => total(to, losses)?,
            Some(_) => {
                let counted = to.select(is_ignored, 0, weights)?;
                let (sum, weight) = (total(to, losses)?, total(to, counted)?);
                to.over(sum, weight)?
            }
        };
        Ok(smallvec![to.cast(loss, dtype)?, to.cast(logarithms, dtype)?])
    })
}

fn total(to: &mut Program, x: ValueId) -> Result<ValueId> {
    to.add(Reduce { kind: Reduction::Sum, keep_dims: false, noop_with_empty_axes: false }, [x])
}

//! Loss functions, and the evaluation and gradient models that are built from them.

use crate::convert::set_ir_version;
use crate::extract::{Ports, remove_port_value_infos};
use crate::grad::{normalize_for_grad, with_gradients};
use crate::prelude::*;
use crate::rewriter::Keep;
use crate::wiring::eliminate_dead_code;

/// The loss function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The targets are class indices. The output is treated as logits. If the model ends in Softmax, that node's input
    /// is used.
    CrossEntropy,
    /// The targets have the output's shape.
    MeanSquaredError,
    /// The mean of this value of the model. There are no targets but its own inputs.
    Value(String),
}

impl Loss {
    /// `cross_entropy` or `mse`, or else the name of a value.
    pub fn named(name: &str) -> Self {
        match name.replace('-', "_").as_str() {
            "cross_entropy" => Self::CrossEntropy,
            "mse" | "mean_squared_error" => Self::MeanSquaredError,
            _ => Self::Value(name.into()),
        }
    }
}

/// The two models that training runs. Their inputs are the original's, the trained weights and the target.
pub struct Objective {
    /// Outputs the loss, and for cross-entropy the accuracy.
    pub evaluation: Model,
    /// Outputs the loss, and then the gradient of each weight that has one.
    pub gradients: Model,
    /// For each weight, whether the loss has a gradient with respect to it.
    pub is_differentiable: Vec<bool>,
    pub target: Option<ValueInfo>,
}

pub fn objective(source: &Model, output: &str, loss: &Loss, weights: &[String]) -> Result<Objective> {
    let (ports, weights): (_, Vec<&str>) =
        (Ports::new(source)?, weights.iter().map(String::as_str).collect());
    let mut model = source.clone();
    set_ir_version(&mut model, source.ir_version.max(4));
    let graph = &mut model.graph;
    graph.outputs = ports.declare(&[output])?;
    // The weights that are not trained are frozen, so no run may override them.
    let stored: HashSet<String> = graph.weight_names().map(String::from).collect();
    graph.inputs.retain(|input| !stored.contains(&input.name));
    let trained = graph.initializers.extract_if(.., |stored| weights.contains(&stored.name.as_str()));
    let trained: Vec<_> = trained.map(|stored| ValueInfo::new(stored.name, stored.weight.ty())).collect();
    graph.inputs.extend(trained);
    remove_port_value_infos(graph);

    let mut model = normalize_for_grad(&model)?;
    let mut rewriter = GraphRewriter::reopen(&mut model, Trust::Ranks)?;
    rewriter.stem = "loss".into();
    let (results, target) = match loss {
        Loss::CrossEntropy => cross_entropy(&mut rewriter, output)?,
        Loss::MeanSquaredError => squared_error(&mut rewriter, output)?,
        Loss::Value(_) => (vec![op!(rewriter, ReduceMean(output; keepdims = 0i64))?], None),
    };
    let graph = &mut model.graph;
    graph.outputs =
        results.iter().map(|name| ValueInfo::new(name, rewriter.fact(name).map(Fact::to_type))).collect();
    graph.inputs.extend(target.clone());
    rewriter.close(&mut Keep, graph)?;
    eliminate_dead_code(graph, |_| false);
    let (gradients, is_differentiable) = with_gradients(&model, &results[0], &weights)?;
    Ok(Objective { evaluation: model, gradients, is_differentiable, target })
}

fn add_target(to: &mut GraphRewriter, dtype: DType, shape: impl IntoIterator<Item = Dim>) -> ValueInfo {
    let shape = shape.into_iter().map(|size| size.known().map_or(Dim::Unknown, Dim::Known)).collect();
    let target = ValueInfo::new(to.names.fresh("target"), Fact::tensor(dtype, Some(shape)).to_type());
    to.env.declare(&target);
    target
}

fn squared_error(to: &mut GraphRewriter, output: &str) -> Result<(Vec<String>, Option<ValueInfo>)> {
    let target = add_target(to, to.dtype(output)?, to.dims(output)?);
    // The target is reshaped to the output's shape, so that the two cannot broadcast.
    let errors = op!(to, Sub(output, op!(to, Reshape(target.name, op!(to, Shape(output))?))?))?;
    Ok((vec![op!(to, ReduceMean(op!(to, Mul(errors, errors))?; keepdims = 0i64))?], Some(target)))
}

/// The output is treated as logits. If the model ends in Softmax or LogSoftmax, that node's input and axis are used.
/// Otherwise the classes are on the last axis, or for images on the channel axis.
fn cross_entropy(to: &mut GraphRewriter, output: &str) -> Result<(Vec<String>, Option<ValueInfo>)> {
    let source = |node: &&Node| to.producer(node.input(0)?).filter(|_| node.is("Identity"));
    let chain = std::iter::successors(to.producer(output), source);
    let softmax = chain.last().filter(|node| node.is("Softmax") || node.is("LogSoftmax"));
    let scores = softmax.and_then(|node| node.input(0)).unwrap_or(output).to_owned();
    let mut shape = to.dims(&scores)?;
    let own_axis = softmax.map(|node| node.attribute("axis").and_then(AttributeValue::as_int).unwrap_or(-1));
    let axis = resolve_axis(own_axis.unwrap_or(if shape.len() > 3 { 1 } else { -1 }), shape.len())?;
    if axis == 0 || shape.remove(axis) == Dim::ONE {
        bail!(
            Input,
            "cross-entropy needs a score for each of several classes, which {output:?} does not have"
        );
    }
    let (target, axis) = (add_target(to, DType::I64, shape), axis as i64);
    let best = op!(to, ArgMax(scores; axis = axis))?;
    let labels = op!(to, Reshape(target.name, op!(to, Shape(best))?))?;
    let chosen = op!(to, GatherElements(op!(to, LogSoftmax(scores; axis = axis))?, labels; axis = axis))?;
    let right = op!(to, Cast(op!(to, Equal(best, labels))?; to = DType::F32))?;
    let results = [op!(to, Neg(chosen))?, right].map(|each| op!(to, ReduceMean(each; keepdims = 0i64)));
    Ok((results.into_iter().collect::<Result<_>>()?, Some(target)))
}

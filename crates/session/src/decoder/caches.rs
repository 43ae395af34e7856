//! The KV cache inputs of a model, which each decoding step gets from the step before.

use std::collections::HashSet;

use sardonyx_graph::{Node, ValueInfo};
use sardonyx_tensor::{DType, Result, Tensor, Value, bail, err};

use crate::{Dim, ModelData, Port, Type, names};

/// A cache input, and the output that feeds it in the next step.
///
/// A decoder stores it with the sequence axis first, so that adding positions is an append.
pub struct Slot {
    pub input: String,
    pub output: String,
    pub kind: Kind,
    /// The input's name in the caller's model.
    name: String,
    /// The axis of positions, which starts empty.
    positions: Option<usize>,
    dtype: DType,
    /// The axes, in the order in which the decoder stores them.
    axes: Vec<Dim>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The keys or values of the decoder's own positions, to which each step adds.
    SelfAttention,
    /// The keys or values of an encoder's output, which the first step computes. Later steps return them again, or
    /// return an empty tensor.
    CrossAttention,
    /// A recurrent state: it has no sequence axis, and each step replaces it.
    State,
}

/// The inputs that have `past` in their names, each with the output that has `present` in its place.
pub fn pairs_by_name(model: &ModelData) -> Result<Vec<(String, String)>> {
    let pair = |input: &Port| {
        let name = input.name();
        let wanted = [name.replacen("past_key_values", "present", 1), name.replacen("past", "present", 1)];
        let is_output = |own: &String| own != name && model.outputs().iter().any(|port| port.name() == own);
        Some((name.to_owned(), wanted.into_iter().find(is_output)?))
    };
    match model.inputs().iter().filter_map(pair).collect::<Vec<_>>() {
        pairs if pairs.is_empty() => {
            Err(err!(Input, "the model has no input `past...` with an output `present...`")
                .with_detail(names::its("inputs", model.inputs()))
                .with_hint("name the pairs of inputs and outputs, or export the model with its cache"))
        }
        pairs => Ok(pairs),
    }
}

/// Wraps the model in transposes, so that each cache has its sequence axis first. Layout propagation then moves the
/// transposes into the attention ops.
pub fn with_positions_first(model: &ModelData, pairs: &[(String, String)]) -> Result<(ModelData, Vec<Slot>)> {
    let others = model.inputs().iter().filter(|port| pairs.iter().all(|(input, _)| input != port.name()));
    let batches: Vec<Dim> = others.filter_map(|port| port.shape()?.into_iter().next()).collect();
    let (mut ir, mut slots, mut seen) = (model.ir().clone(), Vec::new(), HashSet::new());
    let graph = &mut ir.graph;
    let mut taken: HashSet<String> = graph.defined_names().map(str::to_owned).collect();
    for (input, output) in pairs {
        if !seen.insert(input) || !seen.insert(output) {
            bail!(Input, "the pair of {input:?} and {output:?} repeats a name");
        }
        let port = model.inputs().iter().find(|port| port.name() == input);
        let port = port.ok_or_else(|| names::unknown_input(input, model.inputs(), &[]))?;
        let (Some(dtype), Some(mut axes)) =
            (port.dtype().filter(|&dtype| dtype != DType::String), port.shape())
        else {
            bail!(Input, "the input {port} is no tensor of numbers with a known rank, as a cache is");
        };
        let declared = graph.outputs.iter_mut().find(|port| port.name == *output).ok_or_else(|| {
            err!(Input, "the model has no output named {output:?}")
                .with_detail(names::its("outputs", model.outputs()))
        })?;
        let positions = growing_axis(&axes, &batches).ok_or_else(|| {
            err!(Input, "it is not clear which axis of the input {port} grows")
                .with_hint("fix the sizes of the others")
        })?;
        let (mut input, mut output) = (input.clone(), output.clone());
        let name = input.clone();
        let kind = match positions {
            // These are optimum's and ONNX Runtime's names. Such a cache is kept as the model has it.
            _ if name.split(['.', '_']).any(|word| word == "encoder" || word == "cross") => {
                Kind::CrossAttention
            }
            Some(_) => Kind::SelfAttention,
            None => Kind::State,
        };
        if let (Kind::SelfAttention, Some(axis @ 1..)) = (kind, positions) {
            let mut fresh = |name: &str| {
                let mut name = format!("{name} by position");
                while !taken.insert(name.clone()) {
                    name.push('\'');
                }
                name
            };
            let (kept, given) = (fresh(&input), fresh(&output));
            let [mut forward, mut back] = [0; 2].map(|_| (0..axes.len() as i64).collect::<Vec<_>>());
            forward[..=axis].rotate_right(1);
            back[..=axis].rotate_left(1);
            axes[..=axis].rotate_right(1);
            let transpose = |from: &str, to: &str, permutation: Vec<i64>| {
                Node::new("Transpose", vec![from.into()], vec![to.into()]).with_attribute("perm", permutation)
            };
            graph.nodes.insert(0, transpose(&kept, &input, back));
            graph.nodes.push(transpose(&output, &given, forward));
            *declared = ValueInfo::new(&given, None);
            for port in graph.inputs.iter_mut().filter(|port| port.name == input) {
                *port = ValueInfo::new(&kept, Type::tensor(dtype, axes.clone()).0);
            }
            (input, output) = (kept, given);
        }
        let positions = if kind == Kind::SelfAttention { Some(0) } else { positions };
        slots.push(Slot { input, output, kind, name, positions, dtype, axes });
    }
    Ok((ModelData::new(ir), slots))
}

/// The sequence axis, which is the one that is neither fixed nor a batch, if there is one. `None` if several qualify.
fn growing_axis(axes: &[Dim], batches: &[Dim]) -> Option<Option<usize>> {
    let is_free = |&axis: &usize| match &axes[axis] {
        Dim::Fixed(_) => false,
        Dim::Named(_) => !batches.contains(&axes[axis]),
        Dim::Unknown => true,
    };
    match (0..axes.len()).filter(is_free).collect::<Vec<_>>()[..] {
        [] => Some(None),
        [axis] | [0, axis] => Some(Some(axis)),
        _ => None,
    }
}

impl Slot {
    /// The cache for the first step: no positions, or a state of zeros. `inputs` are that step's other inputs.
    pub fn blank(&self, inputs: &[(&Port, &Value)]) -> Result<Tensor> {
        let batch = |size: &Dim| {
            let named =
                inputs.iter().find(|(port, _)| port.shape().is_some_and(|shape| shape.first() == Some(size)));
            named.or(inputs.first()).and_then(|(_, value)| value.as_tensor().ok()?.shape().first().copied())
        };
        let size = |(axis, size): (usize, &Dim)| match size {
            _ if self.positions == Some(axis) => 0,
            Dim::Fixed(size) => *size,
            _ => batch(size).unwrap_or(1),
        };
        Tensor::zeros(self.dtype, &self.axes.iter().enumerate().map(size).collect::<Vec<_>>())
    }

    /// The cache for the next step, from this step's `past` and `present`. `has_input` says whether the step had any
    /// positions.
    pub fn next(&self, past: &Tensor, present: Tensor, has_input: bool) -> Result<Tensor> {
        if self.kind == Kind::CrossAttention {
            return Ok(if present.is_empty() { past.clone() } else { present });
        }
        let name = &self.name;
        if present.is_empty() && (has_input || !past.is_empty()) {
            return Err(err!(
                Input,
                "the output that follows {name:?} is empty, so it is not the next step's cache"
            )
            .with_hint("name the other pairs, and give this input to each step"));
        }
        // If another axis changes, that axis was the sequence axis, and it did not start empty as it should have.
        let kept = usize::from(self.positions.is_some());
        if past.shape().get(kept..) != present.shape().get(kept..) {
            return Err(err!(
                Input,
                "the cache {name:?} changes size along an axis that was taken for a batch or a feature"
            )
            .with_hint("give its axis of positions a name that no other input has, with `with_axis`"));
        }
        Ok(present)
    }
}

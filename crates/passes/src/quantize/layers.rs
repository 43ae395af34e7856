//! Finds the layers of a model: the nodes whose operators say that they have weights.

use sardonyx_ops::operator::{Quantization, WeightKind, WeightUse};

use crate::prelude::*;

/// With fewer weights to a scale, or a smaller table, 8 bits would save little.
const MIN_PER_SCALE: usize = 8;
const MIN_TABLE: usize = 1 << 12;

/// A stored `f32` tensor, and the axis along which its layers need scales.
pub struct Weights {
    pub name: String,
    pub weight: Weight,
    pub axis: usize,
    /// The layers that use it, by position.
    pub layers: Vec<usize>,
}

/// One use of weights by one node.
pub struct Layer {
    /// The node, for messages.
    pub label: String,
    /// What the node multiplies or looks up, and its first output.
    pub data: String,
    pub output: String,
    pub usage: WeightUse,
    /// The position of its weights. If their axis is not the usage's, the node takes their transpose.
    pub weights: usize,
    pub bias: Option<Bias>,
}

/// A bias that may be corrected: a constant with an element for each channel, or one that a node may be given.
pub struct Bias {
    pub values: Option<Weight>,
    /// The output of the node that adds it, and which of its inputs it is.
    pub node: String,
    pub input: usize,
}

#[derive(Default)]
pub struct Layers {
    pub layers: Vec<Layer>,
    pub weights: Vec<Weights>,
    /// Why some weights have no layer, if any are left out.
    pub left_out: Option<String>,
}

impl Layer {
    /// Whether the layer multiplies its first input by its weights.
    pub fn is_product(&self) -> bool {
        matches!(self.usage.kind, WeightKind::Matrix { .. } | WeightKind::Filters(_))
    }

    pub fn is_convolution(&self) -> bool {
        matches!(self.usage.kind, WeightKind::Filters(_))
    }

    pub fn groups(&self) -> usize {
        if let WeightKind::Filters(window) = &self.usage.kind { window.groups } else { 1 }
    }
}

impl Weights {
    pub fn channels(&self) -> usize {
        self.weight.shape()[self.axis]
    }

    /// The weights in each output's sum.
    pub fn depth(&self) -> usize {
        self.weight.len() / self.channels()
    }
}

impl Layers {
    /// The layers of a [prepared](super::prepare) model whose weights `fit` the new type.
    ///
    /// A weight that is also an input is left alone, as a run may replace it.
    pub fn of(model: &Model, fit: impl Fn(&Weight) -> Result<bool>) -> Result<Self> {
        let inputs: HashSet<&str> =
            model.all_graphs().flat_map(|graph| &graph.inputs).map(|input| &*input.name).collect();
        let stored = model.all_graphs().flat_map(|graph| &graph.initializers);
        let constants: HashMap<&str, &Weight> = stored
            .filter(|stored| {
                stored.weight.dtype() == DType::F32
                    && !stored.weight.is_empty()
                    && !inputs.contains(&*stored.name)
            })
            .map(|stored| (&*stored.name, &stored.weight))
            .collect();
        // A language model's last layer often takes its embedding table, transposed.
        let is_transposed = |node: &&Node| {
            node.is("Transpose")
                && node
                    .input(0)
                    .and_then(|name| constants.get(name))
                    .is_some_and(|weight| weight.shape().len() == 2)
                && node.attribute("perm").is_none_or(|order| order.as_ints() == Some(&[1, 0]))
        };
        let transposes: HashMap<&str, &str> = model
            .all_nodes()
            .filter(is_transposed)
            .filter_map(|node| node.output(0).zip(node.input(0)))
            .collect();
        let root = |name| constants.get_key_value(transposes.get(name).copied().unwrap_or(name));

        let (mut found, mut positions) = (Self::default(), HashMap::new());
        for graph in model.all_graphs() {
            let index = UseDef::new(&graph.nodes);
            for node in &graph.nodes {
                let (Quantization::Weighted(uses), Some(data), Some(output)) =
                    (Quantization::of(node), node.input(0), node.named_outputs().next())
                else {
                    continue;
                };
                let ranks = node.inputs.iter().map(|name| Some(root(&**name)?.1.shape().len())).collect_vec();
                for usage in uses(node, &ranks) {
                    let Some((&name, &weight)) = root(&node.inputs[usage.input]) else { continue };
                    let axis = if name == node.inputs[usage.input] { usage.axis } else { 1 - usage.axis };
                    let weights =
                        Weights { name: name.into(), weight: weight.clone(), axis, layers: Vec::new() };
                    let bias = bias_of(node, &usage, graph, &index, &constants, weights.channels());
                    let label = node.to_string();
                    let data = node.input(1).filter(|_| usage.kind == WeightKind::Table).unwrap_or(data);
                    let mut layer =
                        Layer { label, data: data.into(), output: output.into(), usage, weights: 0, bias };
                    let is_worth_it = match layer.usage.kind {
                        WeightKind::Filters(_) => weights.channels().is_multiple_of(layer.groups()),
                        WeightKind::Matrix { .. } => true,
                        WeightKind::Stored => weights.depth() >= MIN_PER_SCALE,
                        WeightKind::Table => weights.depth() >= MIN_PER_SCALE && weight.len() >= MIN_TABLE,
                    };
                    if is_worth_it && (positions.contains_key(&(name, axis, layer.groups())) || fit(weight)?)
                    {
                        // A scale is chosen for the order in which a convolution sums, so its groups are part of the key.
                        layer.weights = *positions.entry((name, axis, layer.groups())).or_insert_with(|| {
                            found.weights.push(weights);
                            found.weights.len() - 1
                        });
                        found.weights[layer.weights].layers.push(found.layers.len());
                        found.layers.push(layer);
                    } else if is_worth_it {
                        found.left_out = Some(format!("the weights {name:?} do not fit the new type"));
                    } else {
                        found.left_out = Some(format!("the weights {name:?} are too few to gain by it"));
                    }
                }
            }
        }
        found.left_out = found.left_out.take().or_else(|| unsuited_weights(model, &inputs));
        Ok(found)
    }

    pub fn weights_of(&self, layer: usize) -> &Weights {
        &self.weights[self.layers[layer].weights]
    }
}

/// What rules out the model's largest weights, if it is their type or that they are an input.
fn unsuited_weights(model: &Model, inputs: &HashSet<&str>) -> Option<String> {
    let stored =
        model.all_graphs().flat_map(|graph| &graph.initializers).filter(|it| it.weight.shape().len() > 1);
    let Initializer { name, weight, .. } = stored.max_by_key(|stored| stored.weight.len())?;
    if weight.dtype() != DType::F32 {
        return Some(format!(
            "the weights {name:?} are {} already; start from a float32 model",
            weight.dtype()
        ));
    }
    let message = format!(
        "the weights {name:?} are also an input, which a run may replace; remove them from the inputs"
    );
    inputs.contains(&**name).then_some(message)
}

fn bias_of(
    node: &Node,
    usage: &WeightUse,
    graph: &Graph,
    index: &UseDef,
    constants: &HashMap<&str, &Weight>,
    channels: usize,
) -> Option<Bias> {
    let output = node.output(0)?;
    let (adder, input) = match (&usage.kind, index.consumers(output)) {
        (WeightKind::Filters(_) | WeightKind::Matrix { adds_bias: true }, _) => (node, 2),
        (WeightKind::Matrix { .. }, &[user]) if graph.outputs.iter().all(|port| port.name != output) => {
            let user = Some(&graph.nodes[user])
                .filter(|user| matches!(Quantization::of(user), Quantization::Sums))?;
            (user, user.inputs.iter().position(|name| name != output)?)
        }
        _ => return None,
    };
    let values = match adder.input(input) {
        Some(name) => Some((*constants.get(name).filter(|bias| bias.shape() == [channels])?).clone()),
        None => None,
    };
    Some(Bias { values, node: adder.output(0)?.into(), input })
}

//! Writes a model in float16 or bfloat16. Its inputs and outputs stay float32.
//!
//! Half precision starts at the layers and spreads downstream. What is computed from sizes and positions alone, such as
//! a rotary embedding's angles, stays float32.

use sardonyx_ops::operator::WeightKind;
use sardonyx_ops::schema;

use super::Layers;
use super::editor::Editor;
use crate::check::validate;
use crate::convert::{least_ir_version, set_ir_version};
use crate::describe;
use crate::prelude::*;

/// The names of a model's float32 tensors, other than constants.
pub fn float_values(model: &Model) -> Result<Vec<String>> {
    let described = describe(model)?;
    let is_float = |value: &&ValueInfo| {
        value.ty.as_ref().and_then(Type::as_tensor).is_some_and(|ty| ty.dtype == Some(DType::F32))
    };
    let own = |graph: &Graph| {
        let constants: HashSet<&str> = graph.weight_names().collect();
        let floats = graph.declarations().filter(is_float).filter(|value| !constants.contains(&*value.name));
        floats.map(|value| value.name.clone()).collect_vec()
    };
    Ok(described.all_graphs().flat_map(own).unique().collect())
}

/// A constant in half precision, unless it would overflow or lose more than rounding does.
pub fn narrowed(weight: &Weight, dtype: DType) -> Result<Option<Tensor>> {
    /// The rounding error of bfloat16, which is the larger.
    const ROUNDING: f64 = 1.0 / 256.0;
    let exact = weight.tensor()?;
    let half = exact.cast(dtype)?;
    let (rounded, mut gap, mut norm) = (half.cast(DType::F32)?, 0.0, 0.0);
    for (&exact, &rounded) in
        exact.as_slice::<f32>()?.iter().zip(rounded.as_slice::<f32>()?).filter(|pair| pair.0.is_finite())
    {
        (gap, norm) = (gap + f64::from(exact - rounded).powi(2), norm + f64::from(exact).powi(2));
    }
    Ok((gap.sqrt() <= norm.sqrt() * ROUNDING).then_some(half))
}

/// `values` says for each of the [`float_values`] whether it fits `dtype`. Only the `chosen` layers change.
pub fn write_half(
    source: &Model,
    layers: &Layers,
    chosen: &[usize],
    dtype: DType,
    values: &HashMap<&str, bool>,
) -> Result<Model> {
    let mut model = source.clone();
    let mut is_chosen: HashMap<&str, bool> =
        layers.layers.iter().map(|layer| (&*layer.output, false)).collect();
    is_chosen.extend(chosen.iter().map(|&layer| (&*layers.layers[layer].output, true)));
    let inputs: HashSet<&str> = source.graph.inputs.iter().map(|input| &*input.name).collect();
    let stored = source.all_graphs().flat_map(|graph| &graph.initializers);
    let floats =
        stored.filter(|stored| stored.weight.dtype() == DType::F32 && !inputs.contains(&*stored.name));
    let mut writer = HalfWriter {
        dtype,
        opset: source.opset("").unwrap_or_default(),
        values,
        constants: floats.map(|stored| (&*stored.name, &stored.weight)).collect(),
        narrowed: HashMap::new(),
        forms: HashMap::new(),
    };
    let by_output = chosen.iter().map(|&layer| (&*layers.layers[layer].output, layer)).into_group_map();
    Editor::edit(&mut model, &mut |to, graph| {
        writer.forms.clear();
        let captured = graph.nodes.iter().flat_map(Node::captures);
        let exposed: HashSet<String> =
            captured.chain(graph.outputs.iter().map(|port| &*port.name)).map(String::from).collect();
        // A value that takes in a constant too small or large for the type, as a norm does its epsilon, is `guarded`.
        // It stays float32 up to the next layer.
        let (mut changed, mut guarded) = (HashSet::new(), HashSet::new());
        for mut node in std::mem::take(&mut graph.nodes) {
            let output = node.named_outputs().next().unwrap_or_default().to_owned();
            // A node that only combines halves and constants follows them.
            let is_guarded = node.named_inputs().any(|name| guarded.contains(name));
            let has_half = !is_guarded && node.named_inputs().any(|name| changed.contains(name));
            let mut weights = Vec::new();
            for &index in by_output.get(&*output).into_iter().flatten() {
                let layer = &layers.layers[index];
                weights.extend(writer.weights(to, layers, index)?.map(|name| (layer, name)));
            }
            let is_wanted =
                is_chosen.get(&*output).map_or(has_half, |&is_chosen| is_chosen && !weights.is_empty());
            weights.iter().for_each(|(layer, name)| {
                _ = writer.forms.insert((node.inputs[layer.usage.input].clone(), dtype), name.clone())
            });
            if is_wanted && let Some(floats) = writer.float_inputs(to, &node)? {
                floats.into_iter().for_each(|at| node.inputs[at] = writer.form(to, &node.inputs[at], dtype));
                changed
                    .extend(node.named_outputs().filter(|name| values.contains_key(name)).map(String::from));
                writer.push_half(to, node, |name| exposed.contains(name));
                continue;
            }
            if is_guarded || node.named_inputs().any(|name| writer.narrowed.get(name) == Some(&None)) {
                guarded
                    .extend(node.named_outputs().filter(|name| values.contains_key(name)).map(String::from));
            }
            for input in
                node.inputs.iter_mut().filter(|name| changed.contains(&**name) && !exposed.contains(&**name))
            {
                *input = writer.form(to, input, DType::F32);
            }
            for (layer, name) in weights {
                if layer.usage.kind == WeightKind::Table {
                    node.inputs[0] = name;
                    writer.push_half(to, std::mem::take(&mut node), |_| true);
                } else {
                    node.inputs[layer.usage.input] = to.cast(&name, DType::F32);
                }
            }
            to.nodes.extend((!node.op_type.is_empty()).then_some(node));
        }
        graph.value_infos.retain(|info| !changed.contains(&info.name));
        Ok(())
    })?;
    let version = least_ir_version(&model).max(model.ir_version);
    set_ir_version(&mut model, version);
    validate(model, [source])
}

struct HalfWriter<'a> {
    dtype: DType,
    opset: i64,
    values: &'a HashMap<&'a str, bool>,
    constants: HashMap<&'a str, &'a Weight>,
    /// The name of each constant in half precision, or `None` if it does not fit.
    narrowed: HashMap<String, Option<String>>,
    /// The name under which the current graph has a value in a type.
    forms: HashMap<(String, DType), String>,
}

impl HalfWriter<'_> {
    /// Stores a constant in half precision, if it fits.
    fn narrow(&mut self, to: &mut Editor, name: &str) -> Result<Option<String>> {
        if !self.narrowed.contains_key(name) {
            let half = narrowed(self.constants[name], self.dtype)?;
            self.narrowed
                .insert(name.into(), half.map(|half| to.weight(&format!("{name}/{}", self.dtype), half)));
        }
        Ok(self.narrowed[name].clone())
    }

    /// A layer's weights in half precision, as its node takes them.
    fn weights(&mut self, to: &mut Editor, layers: &Layers, index: usize) -> Result<Option<String>> {
        let weights = layers.weights_of(index);
        let is_transposed = weights.axis != layers.layers[index].usage.axis;
        let half = self.narrow(to, &weights.name)?;
        Ok(half.map(|name| {
            if is_transposed { to.add("Transpose", &[&name], &format!("{name}/transposed")) } else { name }
        }))
    }

    /// The inputs to narrow so that the node computes in half precision, if it can and all its values fit.
    fn float_inputs(&mut self, to: &mut Editor, node: &Node) -> Result<Option<Vec<usize>>> {
        let is_unsuited =
            [Properties::FIXES_TYPES, Properties::IS_RANDOM].iter().any(|property| property.hold_for(node));
        let schema = schema::find("", &node.op_type, self.opset).filter(|_| node.is(&node.op_type));
        let Some(schema) = schema.filter(|_| !is_unsuited && node.subgraphs().next().is_none()) else {
            return Ok(None);
        };
        let Some(group) =
            schema.output(0).filter(|output| output.allows(self.dtype)).map(|output| output.group)
        else {
            return Ok(None);
        };
        let is_tied = |at: usize| schema.input(at).is_some_and(|input| group != 0 && input.group == group);
        let outputs_fit =
            node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()).all(|(at, name)| {
                let is_tied = schema.output(at).is_some_and(|output| output.group == group);
                self.values.get(&**name).map_or(!is_tied, |&fits| fits && is_tied)
            });
        let tied = (0..node.inputs.len()).filter(|&at| is_tied(at) && node.input(at).is_some()).collect_vec();
        for name in tied.iter().map(|&at| &node.inputs[at]).filter(|_| outputs_fit) {
            let key = (name.clone(), self.dtype);
            if self.constants.contains_key(&**name) {
                let Some(half) = self.narrow(to, name)? else { return Ok(None) };
                self.forms.insert(key, half);
            } else if !self.forms.contains_key(&key) && self.values.get(&**name) != Some(&true) {
                return Ok(None);
            }
        }
        // Any other float input, such as Resize's scales, would have to be float32 already.
        let others_stay = (0..node.inputs.len())
            .filter(|at| !tied.contains(at))
            .all(|at| !self.values.contains_key(&*node.inputs[at]));
        Ok((outputs_fit && others_stay && !tied.is_empty()).then_some(tied))
    }

    fn form(&mut self, to: &mut Editor, value: &str, dtype: DType) -> String {
        self.forms.entry((value.into(), dtype)).or_insert_with(|| to.cast(value, dtype)).clone()
    }

    /// Adds a node with half-precision outputs. They keep their names, except those that must stay float32.
    fn push_half(&mut self, to: &mut Editor, mut node: Node, stays: impl Fn(&str) -> bool) {
        let mut casts = Vec::new();
        for output in node.outputs.iter_mut().filter(|name| self.values.contains_key(&***name)) {
            let name = output.clone();
            if stays(&name) {
                *output = to.names.fresh(&format!("{name}/{}", self.dtype));
                casts.push(
                    Node::new("Cast", vec![output.clone()], vec![name.clone()])
                        .with_attribute("to", DType::F32),
                );
            }
            self.forms.insert((name, self.dtype), output.clone());
        }
        to.nodes.extend([node].into_iter().chain(casts));
    }
}

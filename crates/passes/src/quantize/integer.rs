//! Writes a model with integer weights: QDQ for 8 bits, and MatMulNBits for 4.

use sardonyx_ops::operator::{MICROSOFT, WeightKind};

use super::editor::Editor;
use super::{Layer, Layers, Placement, SMOOTHED, Weights};
use crate::check::validate;
use crate::prelude::*;

/// The quantisation of an activation to `u8`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub scale: f32,
    pub zero_point: u8,
}

impl Grid {
    /// The grid without the codes that a clamp leaves unused. Runtimes then drop the clamp.
    #[must_use]
    pub fn within(self, [low, high]: [f32; 2]) -> Self {
        let (below, above) =
            (f32::from(self.zero_point) * self.scale, f32::from(u8::MAX - self.zero_point) * self.scale);
        let (below, above) = (below.min(-low).max(0.0), above.min(high).max(0.0));
        let zero_point = (255.0 * below / (below + above)).round();
        let scale = (below / zero_point).min(above / (255.0 - zero_point));
        if scale.is_normal() { Self { scale, zero_point: zero_point as u8 } } else { self }
    }
}

/// Rounded weights.
#[derive(Clone)]
pub enum Codes {
    /// `i8` in the shape of the weights, with a scale for each channel.
    Channels { codes: Tensor, scales: Vec<f32> },
    /// MatMulNBits' `[channels, blocks, block / 2]` bytes, and its scales.
    Blocks { codes: Tensor, scales: Tensor },
}

#[derive(Clone)]
pub struct LayerEncoding {
    /// The weights, multiplied by the factors of the layer's input.
    pub codes: Codes,
    /// A new bias, for a layer that has a place for one.
    pub bias: Option<Vec<f32>>,
    /// Whether the layer quantises its input at run time.
    pub is_dynamic: bool,
}

/// All the numbers of a quantised model.
pub struct Encoding {
    pub placement: Placement,
    /// For each group, what each channel is divided by, unless that is one.
    pub factors: Vec<Option<Vec<f32>>>,
    /// For each point.
    pub grids: Vec<Grid>,
    /// By position. The other layers stay as they are.
    pub layers: HashMap<usize, LayerEncoding>,
}

pub fn write_integer(source: &Model, layers: &Layers, encoding: &Encoding) -> Result<Model> {
    let mut model = source.clone();
    let chosen = || encoding.layers.keys().copied().sorted().map(|index| (index, &layers.layers[index]));
    let mut writer = IntegerWriter {
        layers,
        encoding,
        by_output: chosen().map(|(index, layer)| (&*layer.output, index)).into_group_map(),
        by_adder: chosen().filter_map(|(index, layer)| Some((&*layer.bias.as_ref()?.node, index))).collect(),
        stored: HashMap::new(),
        computed: HashMap::new(),
    };
    Editor::edit(&mut model, &mut |to, graph| {
        writer.computed.clear();
        std::mem::take(&mut graph.nodes).into_iter().try_for_each(|node| writer.node(to, node))
    })?;
    let has_blocks = encoding.layers.values().any(|layer| matches!(layer.codes, Codes::Blocks { .. }));
    if has_blocks && model.opset(MICROSOFT).is_none() {
        model.opsets.push(OpsetImport::new(MICROSOFT, 1));
    }
    validate(model, [source])
}

/// What a new weight is for, so that it is stored once.
#[derive(PartialEq, Eq, Hash)]
enum Stored {
    Codes { weights: usize, in_blocks: bool },
    BlockScales(usize),
    Zeros(usize),
    Factors { group: usize, inverted: bool },
    Scale(usize),
    ZeroPoint(usize),
}

/// What a new value of the current graph is for.
#[derive(PartialEq, Eq, Hash)]
enum Computed {
    /// The form of a member that its group's nodes read.
    Member(String),
    Point(usize),
    Dynamic(String),
}

struct IntegerWriter<'a> {
    layers: &'a Layers,
    encoding: &'a Encoding,
    by_output: HashMap<&'a str, Vec<usize>>,
    by_adder: HashMap<&'a str, usize>,
    stored: HashMap<Stored, String>,
    computed: HashMap<Computed, Vec<String>>,
}

impl IntegerWriter<'_> {
    fn store(&mut self, to: &mut Editor, key: Stored, name: &str, tensor: impl FnOnce() -> Tensor) -> String {
        self.stored.entry(key).or_insert_with(|| to.weight(name, tensor())).clone()
    }

    fn node(&mut self, to: &mut Editor, mut node: Node) -> Result<()> {
        let (Encoding { placement, factors, .. }, output) =
            (self.encoding, node.named_outputs().next().unwrap_or_default().to_owned());
        let (member, own) =
            (placement.members.get(&output), self.by_output.get(&*output).cloned().unwrap_or_default());
        for input in &mut node.inputs {
            // Nodes outside a smoothed group read the original value.
            let reads_member = |found: &super::placement::Member| {
                factors[found.group].is_none() || member.is_some() && own.is_empty()
            };
            if placement.members.get(input).is_some_and(reads_member)
                && let Some(names) = self.computed.get(&Computed::Member(input.clone()))
            {
                input.clone_from(&names[0]);
            }
        }
        let divisors = member.and_then(|member| factors[member.group].as_deref());
        if let Some(&layer) = self.by_adder.get(&*output) {
            self.replace_bias(to, &mut node, layer, divisors);
        }
        for index in own {
            if self.layer(to, &mut node, index, divisors)? {
                return Ok(());
            }
        }
        let Some(member) = member else {
            to.nodes.push(node);
            return Ok(());
        };
        if divisors.is_some() {
            node.outputs[0] = to.names.fresh(&format!("{output}{SMOOTHED}"));
        }
        let mut value = node.outputs[0].clone();
        to.nodes.push(node);
        if let Some(point) = member.point {
            value = self.round(to, &value, point);
        }
        if let Some(factors) = self.factors(to, member.group, &output, false)? {
            to.define("Mul", &[&value, &factors], &output);
        }
        self.computed.insert(Computed::Member(output), vec![value]);
        Ok(())
    }

    /// The name of a group's factors or their inverses, shaped to broadcast along its channels.
    fn factors(
        &mut self,
        to: &mut Editor,
        group: usize,
        value: &str,
        inverted: bool,
    ) -> Result<Option<String>> {
        let Some(factors) = &self.encoding.factors[group] else { return Ok(None) };
        let shape =
            [vec![factors.len()], vec![1; self.encoding.placement.groups[group].trailing_axes]].concat();
        let tensor = Tensor::new(
            &shape,
            factors.iter().map(|&factor| if inverted { factor.recip() } else { factor }).collect(),
        )?;
        Ok(Some(self.store(to, Stored::Factors { group, inverted }, &format!("{value}/factors"), || tensor)))
    }

    /// Adds a point's QuantizeLinear and DequantizeLinear.
    fn round(&mut self, to: &mut Editor, value: &str, point: usize) -> String {
        let (leader, name) =
            (self.encoding.placement.leader(point), &self.encoding.placement.points[point].site.value);
        let Grid { scale, zero_point } = self.encoding.grids[leader];
        let scale = self.store(to, Stored::Scale(leader), &format!("{name}/scale"), || Tensor::scalar(scale));
        let zero = self.store(to, Stored::ZeroPoint(leader), &format!("{name}/zero_point"), || {
            Tensor::scalar(zero_point)
        });
        let codes = to.add("QuantizeLinear", &[value, &scale, &zero], &format!("{name}/quantized"));
        let rounded = to.add("DequantizeLinear", &[&codes, &scale, &zero], &format!("{name}/dequantized"));
        self.computed.insert(Computed::Point(point), vec![rounded.clone()]);
        rounded
    }

    /// The rounded value of a point, which is added here if it is only a layer's input.
    fn point(&mut self, to: &mut Editor, point: usize, data: &str) -> Result<String> {
        if let Some(names) = self.computed.get(&Computed::Point(point)) {
            return Ok(names[0].clone());
        }
        let own = &self.encoding.placement.points[point];
        let smoothed = match self.factors(to, own.group, &own.site.value, true)? {
            Some(inverses) => to.add("Mul", &[data, &inverses], &format!("{data}/scaled")),
            None => data.into(),
        };
        Ok(self.round(to, &smoothed, point))
    }

    /// The codes, the scale and the zero point of a value that is quantised at run time.
    fn dynamic(&mut self, to: &mut Editor, data: &str) -> Vec<String> {
        let quantize = || {
            let outputs =
                ["quantized", "scale", "zero_point"].map(|part| to.names.fresh(&format!("{data}/{part}")));
            to.nodes.push(Node::new("DynamicQuantizeLinear", vec![data.into()], outputs.to_vec()));
            outputs.to_vec()
        };
        self.computed.entry(Computed::Dynamic(data.into())).or_insert_with(quantize).clone()
    }

    fn replace_bias(&mut self, to: &mut Editor, node: &mut Node, index: usize, divisors: Option<&[f32]>) {
        let (layer, encoding) = (&self.layers.layers[index], &self.encoding.layers[&index]);
        let (Some(place), Some(bias)) = (&layer.bias, &encoding.bias) else { return };
        let name = node.input(place.input).map_or_else(|| format!("{}/bias", layer.output), String::from);
        // A fused operator takes its bias in the scale of its sums.
        let point = self.encoding.placement.layer_inputs.get(&index).filter(|_| place.node == layer.output);
        let in_sums = match (&encoding.codes, point) {
            (Codes::Channels { scales, .. }, Some(&point)) => {
                let input_scale = self.encoding.grids[self.encoding.placement.leader(point)].scale;
                let steps: Vec<f32> = bias
                    .iter()
                    .zip(scales)
                    .map(|(bias, scale)| (bias / (input_scale * scale)).round())
                    .collect();
                let units = divided(scales, divisors).iter().map(|scale| input_scale * scale).collect_vec();
                steps.iter().all(|steps| steps.abs() < 2f32.powi(30)).then_some((steps, units))
            }
            _ => None,
        };
        node.inputs.resize(node.inputs.len().max(place.input + 1), String::new());
        node.inputs[place.input] = match in_sums {
            Some((steps, units)) => {
                let codes = to.weight(
                    &format!("{name}/quantized"),
                    Tensor::vector(steps.iter().map(|&x| x as i32).collect()),
                );
                let units = to.weight(&format!("{name}/scale"), Tensor::vector(units));
                let value = to.add("DequantizeLinear", &[&codes, &units], &format!("{name}/dequantized"));
                to.set("axis", 0i64);
                value
            }
            None => to.weight(&format!("{name}/corrected"), Tensor::vector(divided(bias, divisors))),
        };
    }

    /// Gives a node its quantised weights and data. Returns true if it has added other nodes in its place.
    fn layer(
        &mut self,
        to: &mut Editor,
        node: &mut Node,
        index: usize,
        divisors: Option<&[f32]>,
    ) -> Result<bool> {
        let (layer, encoding) = (&self.layers.layers[index], &self.encoding.layers[&index]);
        let weights @ Weights { name, .. } = self.layers.weights_of(index);
        let (Codes::Channels { codes, .. } | Codes::Blocks { codes, .. }) = &encoding.codes;
        let key = Stored::Codes {
            weights: layer.weights,
            in_blocks: matches!(encoding.codes, Codes::Blocks { .. }),
        };
        let mut stored = self.store(to, key, &format!("{name}/quantized"), || codes.clone());
        let scales = match &encoding.codes {
            Codes::Channels { scales, .. } => Tensor::vector(divided(scales, divisors)),
            Codes::Blocks { scales, .. } => {
                let scales =
                    self.store(to, Stored::BlockScales(layer.weights), &format!("{name}/scale"), || {
                        scales.clone()
                    });
                if layer.usage.kind == WeightKind::Table {
                    look_up_blocks(to, node, [&stored, &scales], weights.depth())?;
                    return Ok(true);
                }
                let product = to.add(
                    "MatMulNBits",
                    &[&node.inputs[0], &stored, &scales],
                    &format!("{}/product", layer.output),
                );
                to.nodes.last_mut().into_iter().for_each(|node| node.domain = MICROSOFT.into());
                let sizes =
                    [("K", weights.depth()), ("N", weights.channels()), ("block_size", 2 * codes.shape()[2])];
                sizes
                    .into_iter()
                    .chain([("bits", 4), ("accuracy_level", 4)])
                    .for_each(|(name, size)| to.set(name, size as i64));
                finish_product(to, node, &product);
                return Ok(true);
            }
        };
        if layer.usage.kind == WeightKind::Table {
            let scales = to.weight(&format!("{name}/scale"), scales.reshape(&[weights.channels(), 1])?);
            let [rows, scales] = [stored, scales]
                .map(|table| to.add("Gather", &[&table, &node.inputs[1]], &format!("{table}/rows")));
            let rows = to.cast(&rows, DType::F32);
            to.define("Mul", &[&rows, &scales], &layer.output);
            take_identity(to, node);
            return Ok(true);
        }
        let is_integer_product = encoding.is_dynamic && !layer.is_convolution();
        if weights.axis != if is_integer_product { 1 } else { layer.usage.axis } {
            stored = to.add("Transpose", &[&stored], &format!("{stored}/transposed"));
        }
        let scales = to.weight(&format!("{name}/scale"), scales);
        let count = weights.channels();
        let zeros = self.store(to, Stored::Zeros(count), &format!("zero_points_{count}"), || {
            Tensor::vector(vec![0i8; count])
        });
        if is_integer_product {
            self.integer_product(to, node, layer, [&stored, &scales, &zeros]);
            return Ok(true);
        }
        node.inputs[layer.usage.input] =
            to.add("DequantizeLinear", &[&stored, &scales, &zeros], &format!("{name}/dequantized"));
        to.set("axis", layer.usage.axis as i64);
        if let Some(&point) = self.encoding.placement.layer_inputs.get(&index) {
            node.inputs[0] = self.point(to, point, &node.inputs[0])?;
        } else if encoding.is_dynamic {
            let data = self.dynamic(to, &node.inputs[0]);
            node.inputs[0] = to.add(
                "DequantizeLinear",
                &[&data[0], &data[1], &data[2]],
                &format!("{}/dequantized", layer.data),
            );
        }
        Ok(false)
    }

    /// The form of a product with a run-time scale that ONNX Runtime and OpenVINO fuse.
    fn integer_product(
        &mut self,
        to: &mut Editor,
        node: &Node,
        layer: &Layer,
        [codes, scales, zeros]: [&str; 3],
    ) {
        let (data, name) = (self.dynamic(to, &node.inputs[0]), &layer.output);
        let sums = to.add("MatMulInteger", &[&data[0], codes, &data[2], zeros], &format!("{name}/sums"));
        let (sums, units) =
            (to.cast(&sums, DType::F32), to.add("Mul", &[&data[1], scales], &format!("{name}/scale")));
        let product = to.add("Mul", &[&sums, &units], &format!("{name}/product"));
        finish_product(to, node, &product);
    }
}

fn divided(values: &[f32], divisors: Option<&[f32]>) -> Vec<f32> {
    values.iter().enumerate().map(|(at, value)| value / divisors.map_or(1.0, |all| all[at])).collect()
}

/// Replaces a Gather from a table in whole blocks. GatherBlockQuantized would give zeros for an index out of range.
fn look_up_blocks(to: &mut Editor, old: &Node, tables: [&str; 2], width: usize) -> Result<()> {
    let (indices, name) = (&old.inputs[1], &old.outputs[0]);
    let [bytes, scales] = tables.map(|table| to.add("Gather", &[table, indices], &format!("{table}/rows")));
    let pairs = (0..=u8::MAX).flat_map(|byte| [byte & 15, byte >> 4]).map(|code| f32::from(code) - 8.0);
    let pairs = to.weight("code_pairs", Tensor::new(&[256, 2], pairs.collect())?);
    let bytes = to.cast(&bytes, DType::I32);
    let codes = to.add("Gather", &[&pairs, &bytes], &format!("{name}/codes"));
    let [axes, width] = [("axes", vec![-2, -1]), ("width", vec![width as i64])]
        .map(|(part, values)| to.weight(&format!("{name}/{part}"), Tensor::vector(values)));
    let scales = to.add("Unsqueeze", &[&scales, &axes], &format!("{name}/scales"));
    let blocks = to.add("Mul", &[&codes, &scales], &format!("{name}/blocks"));
    let rows = to.add("Shape", &[indices], &format!("{name}/rows"));
    let shape = to.add("Concat", &[&rows, &width], &format!("{name}/shape"));
    to.set("axis", 0i64);
    to.define("Reshape", &[&blocks, &shape], name);
    take_identity(to, old);
    Ok(())
}

/// Makes `product`, the latest value, the output of the MatMul or Gemm that it replaces, with any bias of that.
fn finish_product(to: &mut Editor, old: &Node, product: &str) {
    match old.input(2) {
        Some(bias) => to.define("Add", &[product, bias], &old.outputs[0]),
        None => to.nodes.last_mut().into_iter().for_each(|node| node.outputs.clone_from(&old.outputs)),
    }
    take_identity(to, old);
}

/// Gives the latest node the name and metadata of the one that it replaces.
fn take_identity(to: &mut Editor, old: &Node) {
    if let Some(node) = to.nodes.last_mut() {
        (node.name, node.annotations) = (old.name.clone(), old.annotations.clone());
    }
}

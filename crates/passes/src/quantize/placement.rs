//! Decides which activations are quantised, and which of them must be smoothed by the same factors.
//!
//! A convolution's output is quantised, and so are the clamps, sums, pools and joins that lead from it to the next
//! convolution. Runtimes need that to stay in 8 bits. Any other layer gets only its input quantised, which leaves a
//! transformer's norms, attention and residual stream in floats.

use sardonyx_ops::operator::Quantization;

use super::Layers;
use crate::prelude::*;

/// An activation, and where its channels are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub value: String,
    /// Whether the channels are axis 1, and not the last.
    pub is_image: bool,
}

/// Activations that have one factor for each channel, since only ops that commute with it lie between them.
#[derive(Default)]
pub struct Group {
    /// Those that are quantised, as positions in [`Placement::points`].
    pub points: Vec<usize>,
    /// The layers that multiply one of those.
    pub consumers: Vec<usize>,
    /// Whether the factors must all be one.
    pub is_fixed: bool,
    /// The spatial axes after the channels.
    pub trailing_axes: usize,
}

/// A QuantizeLinear and its DequantizeLinear.
pub struct Point {
    pub site: Site,
    pub group: usize,
    /// The point whose scale and zero point this one takes, so that the op between them only moves codes.
    pub follows: Option<usize>,
    /// The least and the greatest value that a clamp lets through.
    pub bounds: [f32; 2],
}

/// A value that the quantised model computes in its smoothed form.
#[derive(Clone, Copy)]
pub struct Member {
    pub group: usize,
    pub point: Option<usize>,
    channels: usize,
}

#[derive(Default)]
pub struct Placement {
    pub groups: Vec<Group>,
    pub points: Vec<Point>,
    pub members: HashMap<String, Member>,
    /// The point that each layer multiplies.
    pub layer_inputs: HashMap<usize, usize>,
}

impl Placement {
    /// The placement for these layers, all of which are products.
    pub fn new(model: &Model, layers: &Layers, chosen: impl Iterator<Item = usize>) -> Self {
        let by_output: HashMap<&str, usize> =
            chosen.map(|layer| (&*layers.layers[layer].output, layer)).collect();
        let mut placement = Self::default();
        for graph in model.all_graphs() {
            let layer_of = |node: &Node| by_output.get(node.output(0)?).copied();
            placement.place(graph, layers, &layer_of);
        }
        for (index, point) in placement.points.iter().enumerate() {
            placement.groups[point.group].points.push(index);
        }
        for (&layer, &point) in placement.layer_inputs.iter().sorted() {
            let group = &mut placement.groups[placement.points[point].group];
            group.consumers.push(layer);
            group.is_fixed |= layers.weights_of(layer).layers.len() > 1;
        }
        placement
    }

    fn place(&mut self, graph: &Graph, layers: &Layers, layer_of: &dyn Fn(&Node) -> Option<usize>) {
        let is_convolution =
            |node: &Node| layer_of(node).is_some_and(|layer| layers.layers[layer].is_convolution());
        let is_carrier =
            |node: &Node| !matches!(Quantization::of(node), Quantization::None | Quantization::Weighted(_));
        let before_convolution = upstream(graph, is_convolution, |_| true);
        let near_convolution = upstream(graph, is_convolution, is_carrier);
        let near_layer = upstream(
            graph,
            |node| layer_of(node).is_some(),
            |node| is_carrier(node) || Properties::RESHAPES.hold_for(node),
        );
        let near_float_pool = upstream(graph, must_pool_floats, is_carrier);
        let mut uses = graph.used_names().counts();
        let (mut own, mut edges) = (HashMap::<&str, Member>::new(), HashMap::new());
        // The values whose quantisation is put off until after the clamp that alone uses them.
        let clamps =
            graph.nodes.iter().filter(|node| matches!(Quantization::of(node), Quantization::Clamps { .. }));
        let clamped: HashSet<&str> =
            clamps.filter_map(|node| node.input(0)).filter(|name| uses[name] == 1).collect();
        let mut deferred = HashSet::new();

        for node in &graph.nodes {
            let Ok(output) = node.named_outputs().exactly_one() else { continue };
            let (mut member, is_quantized) = if let Some(index) = layer_of(node) {
                let (layer, weights) = (&layers.layers[index], layers.weights_of(index));
                let (is_image, trailing_axes) = (layer.is_convolution(), weights.weight.shape().len() - 2);
                let carried = own.get(&*layer.data).and_then(|member| member.point).filter(|_| is_image);
                let point = carried.unwrap_or_else(|| {
                    let site = Site { value: layer.data.clone(), is_image };
                    *edges.entry(site.clone()).or_insert_with(|| {
                        let group = self.add_group(trailing_axes);
                        self.add_point(site, group)
                    })
                });
                self.layer_inputs.insert(index, point);
                let leads_on = before_convolution.contains(output) || near_layer.contains(output);
                if !is_image || !leads_on || near_float_pool.contains(output) {
                    continue;
                }
                let group = self.add_group(trailing_axes);
                self.groups[group].is_fixed = layer.bias.is_none();
                (Member { group, point: None, channels: weights.channels() }, true)
            } else if let Some((member, inputs)) = self.carry(node, &mut own) {
                let is_deferred = deferred.contains(&*node.inputs[0]);
                (
                    member,
                    is_deferred || near_convolution.contains(output) && inputs.iter().all(Option::is_some),
                )
            } else {
                continue;
            };
            if is_quantized && clamped.contains(output) {
                deferred.insert(output);
            } else if is_quantized {
                let point = self.add_point(Site { value: output.into(), is_image: true }, member.group);
                member.point = Some(point);
                let mut inputs = node.named_inputs().filter_map(|name| Some((name, own.get(name)?.point?)));
                match Quantization::of(node) {
                    Quantization::Selects => {
                        self.points[point].follows = inputs.next().map(|(_, input)| input)
                    }
                    Quantization::Clamps { .. } => {
                        for (bound, name) in self.points[point].bounds.iter_mut().zip(&node.inputs[1..]) {
                            let stored = graph.initializers.iter().find(|stored| stored.name == *name);
                            *bound = stored
                                .and_then(|stored| Fact::constant(stored.weight.clone()).scalar())
                                .map_or(*bound, |x| x as f32);
                        }
                    }
                    Quantization::Joins => {
                        inputs.filter(|(name, _)| uses.remove(name) == Some(1)).for_each(|(_, input)| {
                            self.points[input].follows.get_or_insert(point);
                        })
                    }
                    _ => {}
                }
            }
            own.insert(output, member);
        }
        self.members.extend(own.into_iter().map(|(name, member)| (name.into(), member)));
    }

    /// The output of a node whose data are all members, and their points. Their groups become one.
    fn carry(
        &mut self,
        node: &Node,
        own: &mut HashMap<&str, Member>,
    ) -> Option<(Member, Vec<Option<usize>>)> {
        let (count, commutes) = match Quantization::of(node) {
            Quantization::Clamps { commutes_with_scale } => (1, commutes_with_scale),
            Quantization::Averages | Quantization::Selects => (1, true),
            Quantization::Sums => (2, true),
            Quantization::Joins if node.attribute("axis")?.as_int() == Some(1) => (node.inputs.len(), false),
            _ => return None,
        };
        let inputs: Vec<Member> =
            node.inputs.get(..count)?.iter().map(|name| own.get(&**name).copied()).collect::<Option<_>>()?;
        let (first, is_join) = (*inputs.first()?, matches!(Quantization::of(node), Quantization::Joins));
        let is_alike = |other: &Member| {
            self.groups[other.group].trailing_axes == self.groups[first.group].trailing_axes
                && (is_join || other.channels == first.channels)
        };
        if !inputs.iter().all(is_alike) {
            return None;
        }
        let channels = if is_join { inputs.iter().map(|input| input.channels).sum() } else { first.channels };
        let is_fixed = !commutes || inputs.iter().any(|input| self.groups[input.group].is_fixed);
        self.groups[first.group].is_fixed = is_fixed;
        let groups = own
            .values_mut()
            .map(|member| &mut member.group)
            .chain(self.points.iter_mut().map(|point| &mut point.group));
        groups
            .filter(|group| inputs.iter().any(|input| input.group == **group))
            .for_each(|group| *group = first.group);
        Some((
            Member { group: first.group, point: None, channels },
            inputs.iter().map(|input| input.point).collect(),
        ))
    }

    fn add_group(&mut self, trailing_axes: usize) -> usize {
        self.groups.push(Group { trailing_axes, ..Group::default() });
        self.groups.len() - 1
    }

    fn add_point(&mut self, site: Site, group: usize) -> usize {
        self.points.push(Point { site, group, follows: None, bounds: [f32::NEG_INFINITY, f32::INFINITY] });
        self.points.len() - 1
    }

    /// The point whose grid this one has.
    pub fn leader(&self, point: usize) -> usize {
        std::iter::successors(Some(point), |&point| self.points[point].follows).last().unwrap_or(point)
    }

    /// Every activation that this placement, or one for some of its layers, may quantise.
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        self.points.iter().map(|point| point.site.clone())
    }
}

/// ONNX Runtime fuses any AveragePool between codes. Its 8-bit kernel refuses `dilations`, and miscounts a window that
/// overhangs the padding.
fn must_pool_floats(node: &Node) -> bool {
    let is_set = |name| node.attribute(name).and_then(AttributeValue::as_int).is_some_and(|flag| flag != 0);
    node.is("AveragePool")
        && (node.attribute("dilations").is_some() || is_set("ceil_mode") && is_set("count_include_pad"))
}

/// The values that reach the first input of a `target` node, through nodes that `passes` accepts.
fn upstream(graph: &Graph, target: impl Fn(&Node) -> bool, passes: impl Fn(&Node) -> bool) -> HashSet<&str> {
    let mut found = HashSet::new();
    for node in graph.nodes.iter().rev() {
        if target(node) {
            found.extend(node.input(0));
        } else if node.named_outputs().any(|name| found.contains(name)) && passes(node) {
            found.extend(node.named_inputs());
        }
    }
    found
}

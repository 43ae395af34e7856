//! Subgraph extraction: the part of a model between given values. The values that become inputs are called cuts.

use crate::check::validate;
use crate::infer::{describe, describe_with};
use crate::prelude::*;
use crate::rewriter::Keep;
use crate::wiring::{drop_uncalled, eliminate_dead_code, topological_sort};
use crate::wording::no_such;

/// The model that computes `outputs` (if empty, the model's own) from `inputs` and any original inputs that it needs.
pub fn extract(source: &Model, inputs: &[&str], outputs: &[&str]) -> Result<Model> {
    let (mut model, ports) = (source.clone(), Ports::new(source)?);
    if !outputs.is_empty() {
        model.graph.outputs = ports.declare(outputs)?;
    }
    let mut cuts = ports.declare(inputs)?;
    topological_sort(&mut model.graph.nodes)?;
    if !cuts.is_empty() {
        free_unproved_sizes(source, &mut cuts)?;
        shapes_from_cuts(&mut model, inputs)?;
    }

    let (graph, mut names) = (&mut model.graph, Names::of(&source.graph));
    let is_cut = |name: &str| inputs.contains(&name);
    detach_cuts(graph, inputs, &mut names);
    graph.retain_weights(|name| !is_cut(name));
    let mut old_inputs = std::mem::replace(&mut graph.inputs, cuts);
    eliminate_dead_code(graph, |_| false);

    let used: HashSet<&str> = graph.used_names().filter(|name| !is_cut(name)).collect();
    old_inputs.retain(|input| used.contains(input.name.as_str()));
    graph.inputs.extend(old_inputs);
    remove_port_value_infos(graph);
    drop_uncalled(&mut model);
    if model.ir_version < 4 {
        crate::convert::set_ir_version(&mut model, source.ir_version);
    }
    validate(model, [source])
}

/// The producer of a cut may have other outputs that are needed, so the cut output is only renamed.
fn detach_cuts(graph: &mut Graph, cuts: &[&str], names: &mut Names) {
    let outputs = graph.nodes.iter_mut().flat_map(|node| &mut node.outputs);
    outputs.filter(|name| cuts.contains(&name.as_str())).for_each(|name| *name = names.fresh(name));
}

/// Makes a cut's static dimensions dynamic unless they hold for empty tensors too: an input rejects other sizes.
fn free_unproved_sizes(source: &Model, cuts: &mut [ValueInfo]) -> Result<()> {
    let mut rewriter = GraphRewriter::new(source, Trust::Shapes)?;
    rewriter.env.doubt_reshapes();
    let proved = describe_with(source, rewriter)?.graph;
    for cut in cuts {
        let shape =
            proved.declarations().find(|value| value.name == cut.name).map_or(&[][..], ValueInfo::axes);
        for (axis, proved) in cut.ty.iter_mut().flat_map(Type::axes_mut).zip(shape) {
            if axis.fixed().is_some() && proved.fixed().is_none() {
                axis.size = AxisSize::Unknown;
            }
        }
    }
    Ok(())
}

pub fn remove_port_value_infos(graph: &mut Graph) {
    let ports: HashSet<&str> =
        graph.inputs.iter().chain(&graph.outputs).map(|port| port.name.as_str()).collect();
    graph.value_infos.retain(|info| !ports.contains(info.name.as_str()));
}

/// Creates typed graph inputs and outputs for a model's values.
pub struct Ports<'a> {
    source: &'a Model,
    described: Graph,
}

impl<'a> Ports<'a> {
    pub fn new(source: &'a Model) -> Result<Self> {
        Ok(Self { source, described: describe(source)?.graph })
    }

    pub fn declare(&self, names: &[&str]) -> Result<Vec<ValueInfo>> {
        let outputs = self.source.graph.outputs.iter().filter(|port| is_complete(port));
        let declared: HashMap<&str, &ValueInfo> =
            self.described.declarations().chain(outputs).map(|value| (value.name.as_str(), value)).collect();
        let (defined, mut seen): (HashSet<&str>, _) =
            (self.described.defined_names().collect(), HashSet::new());
        let declare = |&name: &&'_ str| {
            if !seen.insert(name.to_owned()) {
                bail!(Input, "the value {name:?} is named twice");
            }
            if !defined.contains(name) {
                return Err(no_such_value(self.source, name));
            }
            let port = declared.get(name).map(|&value| value.clone()).or_else(|| self.of_weight(name));
            port.filter(is_complete).ok_or_else(|| {
                err!(Unsupported, "{name:?} cannot be an input or an output: its type or rank is not known")
                    .with_hint("declare its type first, with `with_type`")
            })
        };
        names.iter().map(declare).collect()
    }

    fn of_weight(&self, name: &str) -> Option<ValueInfo> {
        let stored = self.described.initializers.iter().find(|stored| stored.name == name)?;
        Some(ValueInfo::new(name, stored.weight.ty()))
    }
}

/// Whether an input or output declares its element type and rank, which other tools require.
pub fn is_complete(port: &ValueInfo) -> bool {
    port.ty.as_ref().is_some_and(|ty| {
        ty.as_tensor().is_none_or(|tensor| tensor.dtype.is_some() && tensor.shape.is_some())
    })
}

pub fn no_such_value(model: &Model, name: &str) -> Error {
    let defines = |graph: &Graph| graph.defined_names().contains(&name);
    match model.all_nodes().find(|node| node.subgraphs().any(defines)) {
        Some(owner) => err!(Input, "the value {name:?} exists only inside {owner}")
            .with_hint("name a value that goes into that node, or comes out of it"),
        None => no_such("value", name, model.graph.defined_names()),
    }
}

/// Where only the shape of a value upstream of the cuts is needed, computes it from the cuts' shapes instead.
fn shapes_from_cuts(model: &mut Model, cuts: &[&str]) -> Result<()> {
    let mut before: HashSet<String> = model.graph.required_inputs().map(|input| input.name.clone()).collect();
    before.retain(|name| !cuts.contains(&name.as_str()));
    for node in &model.graph.nodes {
        if node.used_names().any(|name| before.contains(name)) {
            before.extend(node.named_outputs().filter(|name| !cuts.contains(name)).map(String::from));
        }
    }
    if !model.graph.outputs.iter().any(|output| before.contains(&output.name)) {
        return Ok(());
    }
    let mut rewriter = GraphRewriter::reopen(model, Trust::Inputs)?;
    let old_nodes = rewriter.nodes().to_vec();
    rewriter.truncate(0);
    for node in old_nodes {
        let first = rewriter.nodes().len();
        let recomputed = match &node.outputs[..] {
            [output] if before.contains(output) => size_from_cuts(&mut rewriter, output, cuts).ok().flatten(),
            _ => None,
        };
        if let Some(value) = recomputed {
            rewriter.substitute(&node, &[value], first)?;
        } else {
            rewriter.truncate(first);
            rewriter.push(node);
        }
    }
    rewriter.close(&mut Keep, &mut model.graph)?;
    // A size may now come from a cut that is computed later, so detach the cuts' producers and sort again.
    detach_cuts(&mut model.graph, cuts, &mut rewriter.names);
    topological_sort(&mut model.graph.nodes)
}

/// Recomputes a scalar or vector from the cuts' shapes, if each element is a constant or a dimension of a cut.
fn size_from_cuts(rewriter: &mut GraphRewriter, name: &str, cuts: &[&str]) -> Result<Option<String>> {
    let (Some(sizes), rank @ ..=1) = (rewriter.fact(name).and_then(Fact::sizes), rewriter.rank(name)?) else {
        return Ok(None);
    };
    if let Ok(constant) = rewriter.tensor(name) {
        return Ok(Some(rewriter.constant(constant)));
    }
    rewriter.stem = name.into();
    let mut parts = Vec::new();
    for size in &sizes {
        let axis_of = |cut: &str| rewriter.dims(cut).ok()?.iter().position(|own| own == size);
        parts.push(match (size.known(), cuts.iter().find_map(|&cut| Some((cut, axis_of(cut)?)))) {
            (Some(size), _) => [size].to_arg(),
            (None, Some((cut, axis))) => {
                op!(rewriter, Gather(op!(rewriter, Shape(cut))?, [axis as i64]))?.to_arg()
            }
            (None, None) => return Ok(None),
        });
    }
    let vector = op!(rewriter, Concat(..parts; axis = 0))?;
    if rank == 0 { op!(rewriter, Squeeze(vector, [0])).map(Some) } else { Ok(Some(vector)) }
}

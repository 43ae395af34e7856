//! Subgraph extraction: the part of a model between given values. The values that become inputs are called cuts.

use crate::check::validate;
use crate::infer::{describe, describe_with};
use crate::prelude::*;
use crate::rewriter::Keep;
use crate::wiring::{drop_uncalled, eliminate_dead_code, topological_sort};
use crate::wording::suggest;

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
    // The producer of a cut may have other outputs that are needed, so the cut output is only renamed.
    for output in graph.nodes.iter_mut().flat_map(|node| &mut node.outputs).filter(|output| is_cut(output)) {
        *output = names.fresh(output);
    }
    graph.initializers.retain(|weight| !is_cut(&weight.name));
    graph.sparse_initializers.retain(|sparse| !is_cut(&sparse.values.name));
    let old_inputs = std::mem::replace(&mut graph.inputs, cuts);
    eliminate_dead_code(graph, |_| false);

    let results = graph.outputs.iter().map(|output| output.name.as_str());
    let used: HashSet<String> =
        graph.nodes.iter().flat_map(Node::used_names).chain(results).map(String::from).collect();
    graph
        .inputs
        .extend(old_inputs.into_iter().filter(|input| used.contains(&input.name) && !is_cut(&input.name)));
    remove_port_value_infos(graph);
    drop_uncalled(&mut model);
    if model.ir_version < 4 {
        crate::convert::set_ir_version(&mut model, source.ir_version);
    }
    validate(model, [source])
}

/// Makes a cut's static dimensions dynamic unless they hold for empty tensors too: an input rejects other sizes.
fn free_unproved_sizes(source: &Model, cuts: &mut [ValueInfo]) -> Result<()> {
    let mut rewriter = GraphRewriter::new(source, Trust::Shapes)?;
    rewriter.env.doubt_reshapes();
    let proved = describe_with(source, rewriter)?.graph;
    for cut in cuts {
        let shape = proved.declarations().find(|value| value.name == cut.name);
        let shape = shape.and_then(|value| value.ty.as_ref()?.shape()).unwrap_or_default();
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
    graph.value_infos.retain(|claim| !ports.contains(claim.name.as_str()));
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
        let declared: HashMap<&str, &ValueInfo> = self
            .described
            .declarations()
            .chain(self.source.graph.outputs.iter().filter(|port| is_complete(port)))
            .map(|value| (value.name.as_str(), value))
            .collect();
        let (defined, mut seen): (HashSet<&str>, _) =
            (self.described.defined_names().collect(), HashSet::new());
        let declare = |&name: &&'_ str| {
            if !seen.insert(name.to_owned()) {
                bail!(Input, "the value {name:?} is named twice");
            }
            if !defined.contains(name) {
                return Err(no_such_value(self.source, name));
            }
            declared
                .get(name)
                .map(|&value| value.clone())
                .or_else(|| self.of_weight(name))
                .filter(is_complete)
                .ok_or_else(|| {
                    let error = err!(
                        Unsupported,
                        "{name:?} cannot be an input or an output: its type or rank is not known"
                    );
                    error.with_hint("declare its type first, with `with_type`")
                })
        };
        names.iter().map(declare).collect()
    }

    fn of_weight(&self, name: &str) -> Option<ValueInfo> {
        let stored = self.described.initializers.iter().find(|stored| stored.name == name)?;
        Some(ValueInfo::new(name, Fact::constant(stored.weight.clone()).to_type()))
    }
}

/// Whether an input or output declares its element type and rank, which other tools require.
pub fn is_complete(port: &ValueInfo) -> bool {
    port.ty.as_ref().is_some_and(|ty| {
        ty.as_tensor().is_none_or(|tensor| tensor.dtype.is_some() && tensor.shape.is_some())
    })
}

pub fn no_such_value(model: &Model, name: &str) -> Error {
    match model
        .all_nodes()
        .find(|node| node.subgraphs().any(|graph| graph.defined_names().any(|own| own == name)))
    {
        Some(owner) => err!(Input, "the value {name:?} exists only inside {owner}")
            .with_hint("name a value that goes into that node, or comes out of it"),
        None => {
            suggest(err!(Input, "the model has no value named {name:?}"), name, model.graph.defined_names())
        }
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
    let mut rewriter = GraphRewriter::new(model, Trust::Inputs)?;
    rewriter.begin(&mut Keep, model)?;
    let old_nodes = rewriter.nodes().to_vec();
    rewriter.truncate(0);
    for node in old_nodes {
        let first = rewriter.nodes().len();
        let measured = match &node.outputs[..] {
            [output] if before.contains(output) => measure(&mut rewriter, output, cuts).ok().flatten(),
            _ => None,
        };
        if let Some(value) = measured {
            rewriter.substitute(&node, &[value], first)?;
        } else {
            rewriter.truncate(first);
            rewriter.push(node);
        }
    }
    rewriter.close(&mut Keep, &mut model.graph)?;
    // A size may now come from a cut that is computed later, so detach the cuts' producers and sort again.
    let inputs: Vec<_> = model
        .graph
        .nodes
        .iter_mut()
        .flat_map(|node| &mut node.outputs)
        .filter(|name| cuts.contains(&name.as_str()))
        .collect();
    let mut names = rewriter.names;
    inputs.into_iter().for_each(|name| *name = names.fresh(name));
    topological_sort(&mut model.graph.nodes)
}

/// Recomputes a scalar or vector from the cuts' shapes, if each element is a constant or a dimension of a cut.
fn measure(rewriter: &mut GraphRewriter, name: &str, cuts: &[&str]) -> Result<Option<String>> {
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

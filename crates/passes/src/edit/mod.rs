//! Small edits of a model, each of which returns a new model.

mod axes;
mod free_axis;
mod replace;

pub use axes::{for_each_axis, with_axis, with_dims, with_type};
pub use replace::{input_types, replace_node};

use crate::check::validate;
use crate::extract::{Ports, no_such_value, remove_port_value_infos};
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wiring::{
    Renaming, as_graph, eliminate_dead_code, rename_everywhere, topological_sort, why_unavailable,
};
use crate::wording::{its, no_such};

/// Replaces initializers of any graph, or the values of Constant nodes, which are named by their outputs.
pub fn with_weights(source: &Model, replacements: &[(String, Tensor)]) -> Result<Model> {
    let new: HashMap<&str, &Tensor> =
        replacements.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    let (mut model, mut old) = (source.clone(), HashMap::new());
    let mut swap = |name: &str, weight: &mut Weight| {
        if let Some(&tensor) = new.get(name) {
            old.insert(name.to_owned(), std::mem::replace(weight, tensor.clone().into()));
        }
    };
    model.for_each_graph(&mut |graph| {
        graph.initializers.iter_mut().for_each(|stored| swap(&stored.name, &mut stored.weight))
    });
    model.for_each_node(&mut |node| {
        if let (true, [output], [Attribute { value: AttributeValue::Tensor(stored), .. }]) =
            (node.is("Constant"), &node.outputs[..], &mut node.attributes[..])
        {
            swap(output, &mut stored.weight);
        }
    });
    let mut reshaped = HashMap::new();
    for (name, tensor) in replacements {
        let unknown = || no_such("weight", name, source.all_graphs().flat_map(Graph::weight_names));
        let weight = old.get(name).ok_or_else(unknown)?;
        let (own, given) = (weight.dtype(), tensor.dtype());
        if own != given {
            let error = err!(Input, "the weight {name:?} is {own}, and cannot become {given}");
            return Err(error.with_hint(format!("cast the new elements to {own}")));
        }
        // Small tensors often hold shapes or scales, so new values can change other shapes.
        if weight.shape() != tensor.shape()
            || (tensor.dtype().is_integer() && tensor.len() <= 64)
            || tensor.rank() == 1 && tensor.len() <= 8
        {
            reshaped.insert(name, Fact::constant(tensor.clone().into()).to_type());
        }
    }
    if !reshaped.is_empty() {
        for input in &mut model.graph.inputs {
            reshaped.get(&input.name).into_iter().for_each(|ty| input.ty = Some(ty.clone()));
        }
        refresh_shapes(&mut model, false)?;
    }
    validate(model, [source])
}

/// Renames values at any depth. A value inside a function is renamed only if no graph has that name.
pub fn rename(source: &Model, renaming: &Renaming) -> Result<Model> {
    let (mut model, mut pending) = (source.clone(), renaming.clone());
    let mut apply = |graph: &mut Graph, is_main: bool| {
        let (names, mut claimed) = (Names::of(graph), HashSet::new());
        let mut own = pending.clone();
        own.retain(|old, _| names.contains(old));
        for (old, new) in &own {
            if new.is_empty() || !claimed.insert(new) || (names.contains(new) && !own.contains_key(new)) {
                bail!(Input, "{old:?} cannot be renamed to {new:?}: {}", why_unavailable(new));
            }
        }
        rename_everywhere(graph, &own);
        pending.retain(|old, _| !is_main || !own.contains_key(old));
        Ok(own)
    };
    let mut done: HashSet<String> = apply(&mut model.graph, true)?.into_keys().collect();
    for function in &mut model.functions {
        let mut body = as_graph(function, function.nodes.clone());
        done.extend(apply(&mut body, false)?.into_keys());
        let names = |ports: Vec<ValueInfo>| ports.into_iter().map(|port| port.name).collect();
        (function.inputs, function.outputs) = (names(body.inputs), names(body.outputs));
        (function.nodes, function.value_infos) = (body.nodes, body.value_infos);
    }
    match renaming.keys().filter(|old| old.is_empty() || !done.contains(*old)).min() {
        Some(old) => Err(no_such_value(source, old)),
        None => Ok(model),
    }
}

/// Appends these values to the model's outputs.
pub fn add_outputs(source: &Model, names: &[&str]) -> Result<Model> {
    let mut model = source.clone();
    let is_new = |name: &&str| source.graph.outputs.iter().all(|output| output.name != *name);
    let new: Vec<&str> = names.iter().copied().filter(is_new).collect();
    model.graph.outputs.extend(Ports::new(source)?.declare(&new)?);
    remove_port_value_infos(&mut model.graph);
    validate(model, [source])
}

/// Removes these outputs, and the nodes and initializers that only they needed.
pub fn drop_outputs(source: &Model, names: &[&str]) -> Result<Model> {
    let outputs: Vec<&str> = source.graph.outputs.iter().map(|output| output.name.as_str()).collect();
    if let Some(name) = names.iter().find(|name| !outputs.contains(name)) {
        return Err(no_such("output", name, outputs.iter().copied()).with_detail(its("outputs", &outputs)));
    }
    let mut model = source.clone();
    let graph = &mut model.graph;
    graph.value_infos.extend(graph.outputs.extract_if(.., |output| names.contains(&output.name.as_str())));
    if graph.outputs.is_empty() {
        bail!(Input, "that would leave the model with no output");
    }
    topological_sort(&mut graph.nodes)?;
    eliminate_dead_code(graph, |_| false);
    validate(model, [source])
}

//! Turning a model's graph into a program.

use std::collections::{BTreeMap, HashMap, HashSet};

use sardonyx_graph::{Model, Node, TypeKind, ValueInfo, canonical_domain};
use sardonyx_tensor::Error;

use super::Origin;
use crate::generate::densify;
use crate::prelude::*;
use crate::registry::{self, Reader};
use crate::schema::{self, Schema};

/// What a declared type guarantees. With `trust_names`, axes of one name are taken to be equal.
pub fn declared_fact(input: &ValueInfo, trust_names: bool) -> Result<Fact> {
    let untyped = || err!(Invalid, "the model does not say what type its input {:?} has", input.name);
    let ty = input.ty.as_ref().ok_or_else(untyped)?;
    match &ty.kind {
        TypeKind::Tensor(tensor) => {
            let size = |axis: &sardonyx_graph::Axis| match (axis.fixed(), axis.name()) {
                (Some(size), _) => size.into(),
                (_, Some(name)) if trust_names => Dim::named(name),
                _ => Dim::Unknown,
            };
            let shape = tensor.shape.as_ref().map(|shape| shape.iter().map(size).collect());
            Ok(Fact::tensor(tensor.dtype.ok_or_else(untyped)?, shape))
        }
        TypeKind::Unspecified => Err(untyped()),
        _ => Ok(Fact::container(ty.clone())),
    }
}

/// A program under construction, with the model's names for its values.
pub struct Import<'m> {
    pub program: Program,
    model: &'m Model,
    names: HashMap<&'m str, ValueId>,
}

impl<'m> Import<'m> {
    /// Starts with the model's weights.
    pub fn new(model: &'m Model, mut program: Program) -> Result<Self> {
        let mut names = HashMap::with_capacity(model.graph.nodes.len());
        for initializer in &model.graph.initializers {
            names.insert(initializer.name.as_str(), program.constant(initializer.weight.clone()));
        }
        for sparse in &model.graph.sparse_initializers {
            let name = sparse.values.name.as_str();
            let dense = densify(sparse).map_err(|error| error.at(format_args!("the weight {name:?}")))?;
            names.insert(name, program.constant(dense));
        }
        Ok(Self { program, model, names })
    }

    /// Adds an input of the program, which takes the place of any weight of that name.
    pub fn add_input(&mut self, name: &'m str, fact: Fact) {
        self.names.insert(name, self.program.add_input(fact));
    }

    pub fn value(&self, name: &str) -> Option<ValueId> {
        self.names.get(name).copied()
    }

    pub fn named_values(&self) -> impl Iterator<Item = (&'m str, ValueId)> {
        self.names.iter().map(|(name, value)| (*name, *value))
    }

    /// The positions of the nodes that `wanted` depends on, each after those that it depends on itself.
    pub fn nodes_for<'w>(&self, wanted: impl IntoIterator<Item = &'w str>) -> Result<Vec<usize>> {
        let nodes = &self.model.graph.nodes;
        let mut producers = HashMap::with_capacity(nodes.len());
        for (position, node) in nodes.iter().enumerate() {
            for name in node.outputs.iter().filter(|name| !name.is_empty()) {
                let is_new = producers.insert(name.as_str(), position).is_none()
                    && !self.names.contains_key(name.as_str());
                ensure!(is_new, "{node}: its output {name:?} is defined twice");
            }
        }
        let inputs_of =
            |position: usize| nodes[position].inputs.iter().filter_map(|name| producers.get(name.as_str()));
        let mut needed = HashSet::new();
        let mut pending: Vec<usize> =
            wanted.into_iter().filter_map(|name| producers.get(name).copied()).collect();
        while let Some(position) = pending.pop() {
            if needed.insert(position) {
                pending.extend(inputs_of(position));
            }
        }
        // Files should list nodes in order, but some do not. A cycle shows later, as an undefined input.
        let mut order = Vec::with_capacity(needed.len());
        let mut pending: Vec<_> = (0..nodes.len()).rev().map(|position| (position, false)).collect();
        while let Some((position, inputs_done)) = pending.pop() {
            if inputs_done {
                order.push(position);
            } else if needed.remove(&position) {
                pending.push((position, true));
                pending.extend(inputs_of(position).map(|&producer| (producer, false)));
            }
        }
        Ok(order)
    }

    /// Fails with every operator among these nodes that there is no code for.
    pub fn check_supported(&self, positions: &[usize]) -> Result<()> {
        let mut missing = BTreeMap::<_, (&Node, usize)>::new();
        for node in positions.iter().map(|&position| &self.model.graph.nodes[position]) {
            let domain = canonical_domain(&node.domain);
            if registry::find(domain, &node.op_type).is_none() {
                missing.entry((domain, &node.op_type)).or_insert((node, 0)).1 += 1;
            }
        }
        let error = match missing.len() {
            0 => return Ok(()),
            1 => err!(Unsupported, "1 operator in this model is not supported"),
            count => err!(Unsupported, "{count} operators in this model are not supported"),
        };
        let error = missing
            .into_values()
            .map(|(first, count)| self.describe_use(first, count))
            .fold(error, Error::with_detail);
        Err(error.with_hint("to run the part of the model before them, ask for its values as the outputs"))
    }

    fn describe_use(&self, first: &Node, count: usize) -> String {
        let name = match canonical_domain(&first.domain) {
            "" => first.op_type.clone(),
            domain => format!("{domain}:{}", first.op_type),
        };
        let opset =
            self.model.opset(&first.domain).map_or(String::new(), |opset| format!(" (opset {opset})"));
        let place = match (count, first.outputs.first().filter(|_| first.name.is_empty())) {
            (1, None) => format!("in node {:?}", first.name),
            (1, Some(output)) => format!("in the node that computes {output:?}"),
            (_, None) => format!("in {count} nodes, first {:?}", first.name),
            (_, Some(output)) => format!("in {count} nodes, first the one that computes {output:?}"),
        };
        format!("{}{opset}, {place}", name.escape_debug())
    }

    /// Adds the graph's node at this position.
    pub fn add_node(&mut self, position: usize) -> Result<()> {
        let node = &self.model.graph.nodes[position];
        self.program.origin = Origin { position, label: node.to_string().into() };
        self.lower(node).map_err(|error| error.at(node))
    }

    fn lower(&mut self, node: &'m Node) -> Result<()> {
        let (schema, read) = self.look_up(node)?;
        let mut inputs = Inputs::default();
        for name in &node.inputs {
            let value = self.value(name).filter(|_| !name.is_empty());
            ensure!(value.is_some() || name.is_empty(), "nothing before it defines its input {name:?}");
            inputs.0.push(value);
        }
        schema.check(node, &self.program.facts(&inputs))?;

        let mut reader = NodeReader::new(node, schema);
        let operator = read(&mut reader)?;
        reader.check_all_read()?;
        for (index, tensor) in reader.supplied {
            inputs.0.resize(inputs.0.len().max(index + 1), None);
            inputs.0[index] = Some(self.program.constant(tensor));
        }

        let outputs = operator.lower(&mut self.program, &inputs)?;
        for (index, name) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(&value) = outputs.get(index) else { bail!(Invalid, "it cannot give an output {index}") };
            self.names.insert(name, value);
        }
        Ok(())
    }

    fn look_up(&self, node: &Node) -> Result<(&'static Schema, Reader)> {
        let (domain, name) = (canonical_domain(&node.domain), node.op_type.as_str());
        let Some(read) = registry::find(domain, name) else {
            bail!(Unsupported, "the operator is not supported")
        };
        let Some(opset) = self.model.opset(domain) else {
            bail!(Invalid, "the model does not import its domain {:?}", node.domain)
        };
        let Some(schema) = schema::find(domain, name, opset) else {
            let first = schema::versions(domain, name).first().map_or(0, |schema| schema.since);
            bail!(Invalid, "the model has opset {opset}, but the operator first appeared in {first}")
        };
        Ok((schema, read))
    }
}

//! A model's own functions, which are written out at each call.

use std::collections::{HashMap, HashSet};

use sardonyx_graph::{AttributeValue, Function, Model, Node, canonical_domain};

use super::Import;
use crate::prelude::*;

/// By domain, name and overload.
pub(super) struct Functions<'m>(HashMap<[&'m str; 3], &'m Function>);

impl<'m> Functions<'m> {
    pub fn new(model: &'m Model) -> Self {
        let entry = |function: &'m Function| {
            ([canonical_domain(&function.domain), &function.name, &function.overload], function)
        };
        Self(model.functions.iter().map(entry).collect())
    }

    pub fn called_by(&self, node: &Node) -> Option<&'m Function> {
        let functions: &HashMap<[&str; 3], &'m Function> = &self.0;
        functions.get(&[canonical_domain(&node.domain), &node.op_type, &node.overload]).copied()
    }
}

impl<'m> Import<'m> {
    pub(super) fn inline(&mut self, function: &'m Function, call: &Node, inputs: &Inputs) -> Result<Values> {
        for (side, given, most) in [
            ("inputs", inputs.0.len(), function.inputs.len()),
            ("outputs", call.outputs.len(), function.outputs.len()),
        ] {
            ensure!(given <= most, "it has {given} {side}, but its function has {most}");
        }
        let parameters = || {
            function.inputs.iter().enumerate().map(|(index, name)| (name.as_str(), inputs.optional(index)))
        };
        let absent = parameters().filter(|(_, value)| value.is_none()).map(|(name, _)| name).collect();
        let mut nodes = function.nodes.clone();
        Arguments { function, call, absent }.bind(&mut nodes);

        let mut body = self.nested(&nodes)?;
        (body.opsets, body.caller) = (&function.opsets, Some(self.program.origin.clone()));
        body.names.extend(parameters().filter_map(|(name, value)| Some((name, value?))));
        // An output that the call leaves out may need an input that it left out too.
        let wanted = function.outputs.iter().zip(&call.outputs).filter(|(_, given)| !given.is_empty());
        std::mem::swap(&mut self.program, &mut body.program);
        let computed = body.compute(wanted.map(|(name, _)| name.as_str()));
        std::mem::swap(&mut self.program, &mut body.program);

        let computed = computed?;
        let value = |name: &String| body.value(name).or(computed.first().copied());
        Ok(function.outputs.iter().map_while(value).collect())
    }
}

struct Arguments<'a> {
    function: &'a Function,
    call: &'a Node,
    /// The function's inputs that the call leaves out.
    absent: HashSet<&'a str>,
}

impl Arguments<'_> {
    /// Gives the nodes the call's attributes in place of references, and takes away their absent inputs.
    fn bind(&self, nodes: &mut [Node]) {
        for node in nodes {
            node.inputs
                .iter_mut()
                .filter(|input| self.absent.contains(input.as_str()))
                .for_each(String::clear);
            node.attributes.retain_mut(|attribute| {
                match &mut attribute.value {
                    AttributeValue::Graph(graph) => self.bind(&mut graph.nodes),
                    AttributeValue::Graphs(graphs) => {
                        graphs.iter_mut().for_each(|graph| self.bind(&mut graph.nodes))
                    }
                    AttributeValue::Reference { name, .. } => match self.attribute(name) {
                        Some(value) => attribute.value = value.clone(),
                        None => return false,
                    },
                    _ => {}
                }
                true
            });
        }
    }

    fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        let default = || self.function.default_attributes.iter().find(|attribute| attribute.name == name);
        self.call.attribute(name).or_else(|| Some(&default()?.value))
    }
}

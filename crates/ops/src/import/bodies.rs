//! Imports subgraphs, each as a program of its own.

use std::collections::HashSet;

use super::Import;
use crate::prelude::*;

/// The outer scope of a node's subgraphs.
/// The subgraphs' implicit inputs become extra inputs, both of the node and of each subgraph.
/// Outer constants are shared with the subgraphs directly.
pub(crate) struct Enclosing<'a> {
    outer: &'a Import<'a>,
    pub facts: &'a [Option<&'a Fact>],
    captures: Vec<(&'a str, ValueId)>,
}

impl<'a> Enclosing<'a> {
    pub(super) fn new(outer: &'a Import<'a>, node: &'a Node, facts: &'a [Option<&'a Fact>]) -> Result<Self> {
        let captures = node.captures().into_iter().map(|name| Ok((name, outer.defined(name)?)));
        Ok(Self { outer, facts, captures: captures.collect::<Result<_>>()? })
    }

    pub(super) fn captured_values(&self) -> Vec<ValueId> {
        let values = self.captures.iter().map(|&(_, value)| value);
        values.filter(|&value| self.outer.program.fact(value).weight().is_none()).collect()
    }

    /// Charges a re-import of a loop body to the node budget. Each level of nested loops can double the imports.
    pub fn spend_on_reading_again(&self) -> Result<()> {
        const AS_MANY_NODES: usize = 512;
        self.outer.nodes_left.set(self.outer.nodes_left.get().spend(AS_MANY_NODES)?);
        Ok(())
    }

    pub fn import(&self, attribute: &str, graph: &Graph, inputs: &[Fact]) -> Result<Program> {
        if self.outer.depth == 0 {
            self.outer.context.body_inputs.borrow_mut().insert(attribute.into(), inputs.to_vec());
        }
        let mut body = self.outer.nested(&graph.nodes)?;
        body.add_weights(graph)?;
        // Old files list a subgraph's weights among its inputs.
        let declared: Vec<_> = if graph.inputs.len() == inputs.len() {
            graph.inputs.iter().collect()
        } else {
            graph.required_inputs().collect()
        };
        ensure!(
            declared.len() == inputs.len(),
            "it has {} inputs, but is given {}",
            declared.len(),
            inputs.len()
        );
        for (input, fact) in declared.into_iter().zip(inputs) {
            body.add_input(&input.name, fact.portable());
        }
        let own: HashSet<&str> =
            graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str).collect();
        for &(name, outer) in &self.captures {
            let fact = self.outer.program.fact(outer);
            let value = match fact.weight() {
                Some(weight) => body.program.constant(weight.clone()),
                None => body.program.add_input(fact.portable()),
            };
            // An implicit input of a sibling subgraph may have a name that this subgraph defines locally.
            if !own.contains(name) {
                body.names.entry(name).or_insert(value);
            }
        }
        for output in body.compute(graph.outputs.iter().map(|output| output.name.as_str()))? {
            body.program.add_output(output);
        }
        body.program.eliminate_dead_code();
        Ok(body.program)
    }
}

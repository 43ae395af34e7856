//! Building new subgraphs, and inlining other graphs into the current one.

use super::Keep;
use crate::prelude::*;
use crate::wiring::{densify_weights, eliminate_dead_code, topological_sort};

impl GraphRewriter {
    /// Inlines a [spliced](crate::wiring::splice) graph, which must be in the target opset.
    pub fn include(&mut self, mut part: Graph) -> Result<()> {
        self.include_weights(&mut part)?;
        topological_sort(&mut part.nodes)?;
        for node in part.nodes {
            // Inference errors are left for the final check to report.
            _ = self.env.infer_node(&node, self.opset(&node.domain));
            self.push(node);
        }
        Ok(())
    }

    /// Moves another graph's initializers into the current graph.
    pub fn include_weights(&mut self, part: &mut Graph) -> Result<()> {
        densify_weights(part)?;
        self.env.add_weights(part);
        part.initializers.drain(..).for_each(|weight| self.store(weight));
        Ok(())
    }

    /// Starts a new subgraph, and returns it with the names of its inputs.
    pub fn open_subgraph(&mut self, inputs: &[Type]) -> Result<(Graph, Vec<String>)> {
        let inputs: Vec<_> =
            inputs.iter().map(|ty| ValueInfo::new(self.fresh_name("body_input"), ty.clone())).collect();
        let graph = Graph { name: self.fresh_name("body"), inputs, ..Graph::default() };
        self.open(&graph, None, None)?;
        graph.inputs.iter().for_each(|input| self.env.declare(input));
        let names = graph.inputs.iter().map(|input| input.name.clone()).collect();
        Ok((graph, names))
    }

    pub fn close_subgraph(&mut self, mut graph: Graph, outputs: &[String]) -> Result<Graph> {
        // Each output must be a distinct value that a node of this subgraph computes.
        for value in outputs {
            let is_own = self.nodes().iter().any(|node| node.outputs.contains(value));
            let is_new = graph.outputs.iter().all(|output| output.name != *value);
            let name = if is_own && is_new { value.clone() } else { self.fresh_name("body_output") };
            if name != *value {
                self.copy(value, &name).inspect_err(|_| self.abandon())?;
            }
            graph.outputs.push(ValueInfo::new(name, self.fact(value).map(Fact::to_type)));
        }
        self.close(&mut Keep, &mut graph)?;
        eliminate_dead_code(&mut graph, |_| false);
        Ok(graph)
    }
}

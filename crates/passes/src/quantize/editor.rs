//! Adds nodes and weights to a [prepared](super::prepare) model.

use crate::prelude::*;
use crate::wiring::eliminate_dead_code;

pub struct Editor {
    pub names: Names,
    /// The new nodes of the graph that is being edited.
    pub nodes: Vec<Node>,
    /// New weights. They go into the main graph, so that all subgraphs can share them.
    weights: Vec<Initializer>,
}

impl Editor {
    /// Calls `rewrite` on each graph, inner ones first. It takes the graph's nodes and pushes those that replace them.
    pub fn edit(
        model: &mut Model,
        rewrite: &mut dyn FnMut(&mut Editor, &mut Graph) -> Result<()>,
    ) -> Result<()> {
        let mut editor = Self { names: Names::of(&model.graph), nodes: Vec::new(), weights: Vec::new() };
        editor.graph(&mut model.graph, rewrite)?;
        model.graph.initializers.append(&mut editor.weights);
        eliminate_dead_code(&mut model.graph, |_| false);
        Ok(())
    }

    fn graph(
        &mut self,
        graph: &mut Graph,
        rewrite: &mut dyn FnMut(&mut Editor, &mut Graph) -> Result<()>,
    ) -> Result<()> {
        graph
            .nodes
            .iter_mut()
            .flat_map(Node::subgraphs_mut)
            .try_for_each(|inner| self.graph(inner, rewrite))?;
        rewrite(self, graph)?;
        graph.nodes = std::mem::take(&mut self.nodes);
        eliminate_dead_code(graph, |_| false);
        Ok(())
    }

    pub fn weight(&mut self, name: &str, weight: impl Into<Weight>) -> String {
        let name = self.names.fresh(name);
        self.weights.push(Initializer::new(&name, weight));
        name
    }

    /// Adds a node whose output has about this name, and gives the name.
    pub fn add(&mut self, op_type: &str, inputs: &[&str], name: &str) -> String {
        let name = self.names.fresh(name);
        self.define(op_type, inputs, &name);
        name
    }

    /// Adds a node whose output has just this name.
    pub fn define(&mut self, op_type: &str, inputs: &[&str], output: &str) {
        self.nodes.push(Node::new(
            op_type,
            inputs.iter().map(|&name| name.into()).collect(),
            vec![output.into()],
        ));
    }

    /// Sets an attribute of the latest node.
    pub fn set(&mut self, name: &str, value: impl Into<AttributeValue>) {
        if let Some(node) = self.nodes.last_mut() {
            node.set_attribute(name, value);
        }
    }

    pub fn cast(&mut self, value: &str, dtype: DType) -> String {
        let name = self.add("Cast", &[value], &format!("{value}/{dtype}"));
        self.set("to", dtype);
        name
    }
}

//! The [`Pass`] trait, and the traversal that gives a pass the nodes of every graph in topological order.

use sardonyx_ir::program::ValueId;

use super::Frame;
use crate::prelude::*;
use crate::wiring::{as_graph, topological_sort};

pub trait Pass {
    /// Pushes a node's replacement. Must [visit](GraphRewriter::visit) the node, or else define its outputs.
    fn node(&mut self, rewriter: &mut GraphRewriter, node: Node) -> Result<()>;

    /// Called on a graph after its inputs and initializers are defined, and before its nodes.
    fn start(&mut self, _rewriter: &mut GraphRewriter, _graph: &Graph) -> Result<()> {
        Ok(())
    }

    /// Called on a graph with its new nodes, while its scope is still open.
    fn finish(&mut self, _rewriter: &mut GraphRewriter, _graph: &mut Graph) -> Result<()> {
        Ok(())
    }
}

/// The identity pass, which only runs shape inference.
pub struct Keep;

impl Pass for Keep {
    fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
        rewriter.visit(self, &mut node)?;
        rewriter.push(node);
        Ok(())
    }
}

impl GraphRewriter {
    /// Runs a pass over the main graph.
    pub fn rewrite(&mut self, pass: &mut dyn Pass, model: &mut Model) -> Result<()> {
        self.begin(pass, model)?;
        self.close(pass, &mut model.graph).map(drop)
    }

    /// Runs a pass over the main graph's nodes, and leaves the graph open so that more can be added.
    pub fn begin(&mut self, pass: &mut dyn Pass, model: &mut Model) -> Result<()> {
        let graph = &mut model.graph;
        self.open(graph, None, None)?;
        // Before IR version 4, every initializer had to be listed as an input, and none was meant as one.
        match model.ir_version {
            ..4 => graph.required_inputs().for_each(|input| self.env.declare(input)),
            _ => graph.inputs.iter().for_each(|input| self.env.declare(input)),
        }
        self.feed(pass, graph)
    }

    /// Infers the main graph's nodes unchanged, and leaves the graph open so that more can be added.
    pub fn reopen(model: &mut Model, trust: Trust) -> Result<Self> {
        let mut rewriter = Self::new(model, trust)?;
        rewriter.begin(&mut Keep, model).map(|()| rewriter)
    }

    /// Infers a node's outputs, and runs the pass on its subgraphs. Returns the node's own inference error, if any.
    pub fn visit(&mut self, pass: &mut dyn Pass, node: &mut Node) -> Result<Option<Error>> {
        let (bodies, fault) = match self.env.infer_node(node, None) {
            Ok(bodies) => (bodies, None),
            Err(fault) => (HashMap::new(), Some(fault)),
        };
        let mut results = Vec::new();
        let owner = node.subgraphs().next().map(|_| node.to_string()).unwrap_or_default();
        for attribute in &mut node.attributes {
            for graph in attribute.value.graphs_mut() {
                self.open(graph, Some(format!("the {} of {owner}", attribute.name.escape_debug())), None)?;
                let facts = bodies.get(&attribute.name).map_or(&[][..], Vec::as_slice);
                // Old files list a subgraph's initializers among its inputs.
                let given: Vec<_> = match graph.inputs.len() == facts.len() {
                    true => graph.inputs.iter().collect(),
                    false => graph.required_inputs().collect(),
                };
                for (input, fact) in given.iter().zip(facts) {
                    self.env.assume(&input.name, fact.portable());
                }
                self.feed(pass, graph)?;
                results.push(self.close(pass, graph)?);
            }
        }
        if let ([yes, no], true) = (&results[..], node.is("If")) {
            let is_decided = node.input(0).is_some_and(|condition| self.tensor(condition).is_ok());
            for (name, (yes, no)) in
                node.outputs.iter().zip(yes.iter().zip(no)).filter(|_| !is_decided || bodies.is_empty())
            {
                yes.zip(*no).into_iter().for_each(|(yes, no)| self.env.join(name, [yes, no]));
            }
        }
        self.stem = node.named_outputs().next().unwrap_or_default().into();
        Ok(fault)
    }

    /// Runs a pass over the body of the function at position `callee`, as this call runs it.
    pub fn rewrite_call(&mut self, pass: &mut dyn Pass, callee: usize, call: &Node) -> Result<Graph> {
        let function = self.env.definitions.functions()[callee].clone();
        self.rewrite_function(pass, &function, Some(call))
    }

    /// Runs a pass over a function's body: specialised for `call`, or else with nothing known of its inputs.
    pub fn rewrite_function(
        &mut self,
        pass: &mut dyn Pass,
        function: &Function,
        call: Option<&Node>,
    ) -> Result<Graph> {
        if let Some(call) = call {
            self.nodes_left = self.nodes_left.spend_on_arguments(function, call)?;
        }
        let mut body =
            as_graph(function, call.map_or_else(|| function.nodes.clone(), |call| function.nodes_for(call)));
        let given: Vec<_> =
            call.iter().flat_map(|call| &call.inputs).map(|name| self.env.value(name)).collect();
        let outer_names = std::mem::replace(&mut self.names, Names::of(&body));
        self.open(&body, Some(function.to_string()), Some(function))?;
        function.inputs.iter().zip(given).for_each(|(name, value)| self.env.define(name, value));
        self.feed(pass, &mut body)?;
        self.close(pass, &mut body)?;
        self.names = outer_names;
        Ok(body)
    }

    /// Makes a graph the current one, which receives new nodes until it is [closed](Self::close).
    pub fn open(&mut self, graph: &Graph, place: Option<String>, function: Option<&Function>) -> Result<()> {
        self.nodes_left.check_depth(self.outer_frames.len())?;
        let outputs: HashSet<String> = graph.outputs.iter().map(|output| output.name.clone()).collect();
        let mut uses: HashMap<String, usize> = graph.defined_names().map(|name| (name.into(), 0)).collect();
        for name in graph.nodes.iter().flat_map(Node::used_names).chain(outputs.iter().map(String::as_str)) {
            uses.get_mut(name).into_iter().for_each(|count| *count += 1);
        }
        let frame = Frame { place, outputs, uses, ..Frame::default() };
        self.outer_frames.push(std::mem::replace(&mut self.frame, frame));
        self.env.enter(graph, function);
        Ok(())
    }

    fn feed(&mut self, pass: &mut dyn Pass, graph: &mut Graph) -> Result<()> {
        pass.start(self, graph)?;
        // A cycle leaves its values unknown, and is for the checker to report.
        _ = topological_sort(&mut graph.nodes);
        self.nodes_left = self.nodes_left.spend(graph.nodes.len())?;
        std::mem::take(&mut graph.nodes).into_iter().try_for_each(|node| pass.node(self, node))
    }

    /// Moves the pushed nodes into the graph, and gives the values of its outputs.
    pub fn close(&mut self, pass: &mut dyn Pass, graph: &mut Graph) -> Result<Vec<Option<ValueId>>> {
        let nodes = std::mem::take(&mut self.frame.nodes);
        self.frame.add_constants(graph, &nodes);
        graph.nodes = nodes;
        let outputs = graph.outputs.iter().map(|output| self.env.value(&output.name)).collect();
        pass.finish(self, graph)?;
        self.abandon();
        Ok(outputs)
    }

    /// Returns to the enclosing graph, and discards any nodes that are still pending.
    pub fn abandon(&mut self) {
        self.frame = self.outer_frames.pop().unwrap_or_default();
        self.env.leave();
    }
}

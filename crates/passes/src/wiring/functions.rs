//! Model-local functions: inlining, removal of uncalled ones, and conversion to and from graphs.

use sardonyx_graph::{FunctionIndex, Unfolding};
use sardonyx_ops::generate::densify;

use super::{eliminate_dead_code, splice, uniquify_node_names};
use crate::prelude::*;

/// Wraps a function's interface and these nodes in a graph, so that graph passes apply to it.
pub fn as_graph(function: &Function, nodes: Vec<Node>) -> Graph {
    let ports = |names: &[String]| names.iter().map(|name| ValueInfo::new(name, None)).collect();
    let (inputs, outputs) = (ports(&function.inputs), ports(&function.outputs));
    Graph { inputs, outputs, nodes, value_infos: function.value_infos.clone(), ..Graph::default() }
}

/// A graph's nodes as a function body. Functions have no initializers, so each becomes a Constant node.
pub fn as_function_body(mut graph: Graph) -> Result<Vec<Node>> {
    densify_weights(&mut graph)?;
    let constants = graph.initializers.into_iter().map(|stored| Node::constant(stored.weight, stored.name));
    Ok(constants.chain(graph.nodes).collect())
}

pub fn densify_weights(graph: &mut Graph) -> Result<()> {
    for sparse in std::mem::take(&mut graph.sparse_initializers) {
        graph.initializers.push(Initializer::new(&sparse.values.name, densify(&sparse)?));
    }
    Ok(())
}

/// For each function, whether the main graph calls it, directly or not.
pub fn called_functions(model: &Model) -> Vec<bool> {
    let (index, mut called) = (FunctionIndex::new(&model.functions), vec![false; model.functions.len()]);
    let mut pending = vec![&model.graph.nodes];
    while let Some(nodes) = pending.pop() {
        for callee in Node::walk(nodes).filter_map(|node| index.position(&model.functions, node)) {
            if !std::mem::replace(&mut called[callee], true) {
                pending.push(&model.functions[callee].nodes);
            }
        }
    }
    called
}

pub fn drop_uncalled(model: &mut Model) {
    let mut called = called_functions(model).into_iter();
    model.functions.retain(|_| called.next() == Some(true));
}

/// Inlines every call, and drops the functions. The functions must use the model's own opsets.
pub fn inline_functions(model: &mut Model) -> Result<()> {
    let functions = std::mem::take(&mut model.functions);
    for import in functions.iter().flat_map(|function| &function.opsets) {
        if model.opset(&import.domain).is_none() {
            model.opsets.push(import.clone());
        }
    }
    let (index, names) = (FunctionIndex::new(&functions), Names::of(&model.graph));
    let nodes_left = Unfolding::of(&model.graph.nodes, &functions, &index);
    Inliner { functions: &functions, index, names, nodes_left }.graph(&mut model.graph, 0)?;

    let used: HashSet<String> = model.all_nodes().map(|node| node.domain.clone()).collect();
    let was_for_calls = |domain: &str| functions.iter().any(|function| function.domain == domain);
    model.opsets.retain(|import| {
        canonical_domain(&import.domain).is_empty()
            || used.contains(&import.domain)
            || !was_for_calls(&import.domain)
    });
    Ok(())
}

struct Inliner<'a> {
    functions: &'a [Function],
    index: FunctionIndex,
    names: Names,
    nodes_left: Unfolding,
}

impl Inliner<'_> {
    fn graph(&mut self, graph: &mut Graph, depth: usize) -> Result<()> {
        self.nodes_left.check_depth(depth)?;
        for mut node in std::mem::take(&mut graph.nodes) {
            self.nodes_left = self.nodes_left.spend(1)?;
            let Some(callee) = self.index.position(self.functions, &node) else {
                node.subgraphs_mut().try_for_each(|inner| self.graph(inner, depth + 1))?;
                graph.nodes.push(node);
                continue;
            };
            let function = &self.functions[callee];
            self.nodes_left = self.nodes_left.spend_on_arguments(function, &node)?;
            let body = as_graph(function, function.nodes_for(&node));
            let mut body = splice(body, &node.inputs, &node.outputs, &mut self.names);
            // An output that the call omits may depend on an omitted input, so its nodes must go.
            eliminate_dead_code(&mut body, |name| node.named_outputs().any(|output| output == name));
            self.graph(&mut body, depth + 1)?;
            for inner in &mut body.nodes {
                if !node.name.is_empty() && !inner.name.is_empty() {
                    inner.name = format!("{}/{}", node.name, inner.name);
                }
            }
            graph.nodes.append(&mut body.nodes);
        }
        uniquify_node_names(&mut graph.nodes);
        Ok(())
    }
}

//! The text form of a model, with one node on each line.

use std::collections::HashSet;

use itertools::Itertools;
use sardonyx_graph::{Function, Graph, GraphView, Model, Node, OpsetImport, domain_name};

use crate::scope::{Scope, bodies, settings};
use crate::words::{self, name};

/// The main graph, and then each function. The last line has no line break.
pub fn to_text(model: &Model) -> String {
    let mut lines = Lines::default();
    lines.push(0, format!("graph {}{}", name(&model.graph.name), opsets(&model.opsets)));
    lines.graph(1, &model.graph, None);
    model.functions.iter().for_each(|function| lines.function(function));
    lines.0.join("\n")
}

#[derive(Default)]
struct Lines(Vec<String>);

impl Lines {
    fn push(&mut self, depth: usize, line: String) {
        self.0.push("  ".repeat(depth) + &line);
    }

    fn graph(&mut self, depth: usize, graph: &Graph, outer: Option<&Scope>) {
        let scope = Scope::new(GraphView::Graph(graph), outer);
        let inputs: HashSet<&str> = graph.inputs.iter().map(|input| input.name.as_str()).collect();
        let weights = graph.weight_names().map(|weight| {
            let remark = if inputs.contains(weight) { "  # also an input" } else { "" };
            format!("weight {}{remark}", scope.described(weight))
        });
        self.body(depth, &scope, weights.collect());
    }

    fn function(&mut self, function: &Function) {
        let defaults = function.default_attributes.iter();
        let defaults = defaults.map(|each| format!("{}={}", name(&each.name), words::value(&each.value)));
        let attributes = angled(function.attributes.iter().map(|each| name(each)).chain(defaults));
        self.push(0, String::new());
        self.push(
            0,
            format!("function {}{attributes}{}", words::function(function), opsets(&function.opsets)),
        );
        self.body(1, &Scope::new(GraphView::Function(function), None), Vec::new());
    }

    fn body(&mut self, depth: usize, scope: &Scope, weights: Vec<String>) {
        scope.inputs.iter().for_each(|input| self.push(depth, format!("input {}", scope.typed(input))));
        weights.into_iter().for_each(|weight| self.push(depth, weight));
        for node in scope.nodes {
            self.push(depth, line(node, scope));
            for (heading, graph) in bodies(node) {
                self.push(depth + 1, format!("{heading}: graph {}", name(&graph.name)));
                self.graph(depth + 2, graph, Some(scope));
            }
        }
        scope.outputs.iter().for_each(|output| self.push(depth, format!("output {}", scope.typed(output))));
    }
}

/// Formats a node as `y float32[2, 3] = Reshape<allowzero=1>(x, shape=[2, 3])  # its name`.
fn line(node: &Node, scope: &Scope) -> String {
    let operand = |input: &String| match scope.constant(input).and_then(|known| known.elements.as_ref()) {
        _ if input.is_empty() => "_".to_owned(),
        Some(elements) => format!("{}={elements}", name(input)),
        None => name(input),
    };
    let attributes =
        settings(node).map(|each| format!("{}={}", name(&each.name), words::attribute(node, each)));
    format!(
        "{} = {}{}({}){}",
        node.outputs.iter().map(|output| scope.typed(output)).join(", "),
        words::operator(node),
        angled(attributes),
        node.inputs.iter().map(operand).join(", "),
        if node.name.is_empty() { String::new() } else { format!("  # {}", name(&node.name)) },
    )
}

fn angled(mut attributes: impl Iterator<Item = String>) -> String {
    let list = attributes.join(", ");
    if list.is_empty() { list } else { format!("<{list}>") }
}

fn opsets(imports: &[OpsetImport]) -> String {
    let spelled = |import: &OpsetImport| format!("{} {}", name(domain_name(&import.domain)), import.version);
    if imports.is_empty() { String::new() } else { format!("  # {}", imports.iter().map(spelled).join(", ")) }
}

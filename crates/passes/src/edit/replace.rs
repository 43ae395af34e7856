//! Replacing one node with a small model.

use crate::check::validate;
use crate::compose::adopt_part;
use crate::convert::{least_ir_version, set_ir_version};
use crate::infer::refresh_shapes;
use crate::prelude::*;
use crate::wiring::{
    as_function_body, as_graph, eliminate_dead_code, splice, topological_sort, uniquify_node_names,
};
use crate::wording::{counted, suggest};

/// The one node, at any depth, that has this name, or else that computes a value of this name.
fn find<'a>(model: &'a Model, name: &str) -> Result<&'a Node> {
    let mut found: Vec<&Node> =
        model.all_nodes().filter(|node| node.name == name && !name.is_empty()).collect();
    if found.is_empty() {
        found.extend(model.all_nodes().filter(|node| node.named_outputs().any(|output| output == name)));
    }
    match found[..] {
        [node] => Ok(node),
        [] => {
            let names = model.all_nodes().flat_map(|node| node.named_outputs().chain([node.name.as_str()]));
            let error = err!(Input, "no node is named {name:?}, or computes a value of that name");
            Err(suggest(error, name, names))
        }
        _ => Err(err!(Input, "{name:?} could mean any of {} nodes", found.len())
            .with_hint("name one of its outputs that no other has")),
    }
}

/// Recognises a node in a copy of its model.
fn is_same(a: &Node, b: &Node) -> bool {
    (&a.name, &a.op_type, &a.outputs) == (&b.name, &b.op_type, &b.outputs)
}

/// The types of the inputs that a node has, as far as they are known.
pub fn input_types(source: &Model, name: &str) -> Result<Vec<Option<Type>>> {
    struct Finder<'a>(&'a Node, Option<Vec<Option<Type>>>);

    impl Pass for Finder<'_> {
        fn node(&mut self, rewriter: &mut GraphRewriter, mut node: Node) -> Result<()> {
            if is_same(&node, self.0) {
                let types: Vec<_> =
                    self.0.named_inputs().map(|name| rewriter.fact(name).map(Fact::to_type)).collect();
                // In a function, keep only what holds for every call.
                let common = |(new, old): (Option<Type>, Option<Type>)| {
                    let [new, old] = [new?, old?].map(|ty| Fact::of_type(&ty, false));
                    Some(new?.merged(&old?).ok()?.to_type())
                };
                self.1 = Some(match self.1.take() {
                    Some(earlier) => types.into_iter().zip(earlier).map(common).collect(),
                    None => types,
                });
            }
            rewriter.visit(self, &mut node)?;
            if let Some(callee) = rewriter.env.definitions.callee(&node) {
                rewriter.rewrite_call(self, callee, &node)?;
            }
            Ok(())
        }
    }

    let node = find(source, name)?;
    let mut finder = Finder(node, None);
    GraphRewriter::new(source, Trust::Shapes)?.rewrite(&mut finder, &mut source.clone())?;
    Ok(finder.1.unwrap_or_else(|| vec![None; node.named_inputs().count()]))
}

/// Replaces a node with a model, whose inputs and outputs are matched to the node's by position.
pub fn replace_node(source: &Model, name: &str, replacement: &Model) -> Result<Model> {
    let old = find(source, name)?;
    let named = |names: &[String]| names.iter().filter(|name| !name.is_empty()).cloned().collect::<Vec<_>>();
    let (inputs, outputs, graph) = (named(&old.inputs), named(&old.outputs), &replacement.graph);
    for (side, own, given) in [
        ("input", inputs.len(), graph.required_inputs().count()),
        ("output", outputs.len(), graph.outputs.len()),
    ] {
        if own != given {
            bail!(Input, "{old} has {}, but its replacement has {given}", counted(own, side));
        }
    }
    let mut model = source.clone();
    let part = adopt_part(&mut model, replacement).map_err(|error| error.at("the replacement"))?;

    let replace_in = |root: &mut Graph| -> Result<bool> {
        let (mut names, mut outcome) = (Names::of(root), Ok(false));
        let mut visit = |graph: &mut Graph| {
            if let Some(position) = graph.nodes.iter().position(|node| is_same(node, old)) {
                let new = splice(part.graph.clone(), &inputs, &outputs, &mut names);
                outcome = insert(graph, position, new).map(|()| true);
            }
        };
        visit(root);
        Node::for_each(&mut root.nodes, &mut |node| node.subgraphs_mut().for_each(&mut visit));
        outcome
    };
    if !replace_in(&mut model.graph)? {
        for function in model.functions.iter_mut().take(source.functions.len()) {
            let mut body = as_graph(function, function.nodes.clone());
            if replace_in(&mut body)? {
                function.value_infos = std::mem::take(&mut body.value_infos);
                function.nodes = as_function_body(body)?;
                let is_new =
                    |import: &&OpsetImport| function.opsets.iter().all(|own| own.domain != import.domain);
                let imports: Vec<_> = part.opsets.iter().filter(is_new).cloned().collect();
                function.opsets.extend(imports);
            }
        }
    }
    let may_rise = model.functions.len() > source.functions.len() || source.ir_version < 4;
    let least = if may_rise { least_ir_version(&model) } else { 0 };
    set_ir_version(&mut model, least.max(source.ir_version));
    refresh_shapes(&mut model, false)?;
    validate(model, [source])
}

/// Replaces the node at `position` with `new`, and removes what only the old node used.
fn insert(graph: &mut Graph, position: usize, mut new: Graph) -> Result<()> {
    let used: HashSet<String> = graph.nodes.iter().flat_map(Node::used_names).map(String::from).collect();
    graph.nodes.splice(position..=position, new.nodes);
    graph.initializers.append(&mut new.initializers);
    graph.sparse_initializers.append(&mut new.sparse_initializers);
    graph.value_infos.append(&mut new.value_infos);
    let now_used: HashSet<String> = graph.nodes.iter().flat_map(Node::used_names).map(String::from).collect();
    uniquify_node_names(&mut graph.nodes);
    topological_sort(&mut graph.nodes)?;
    eliminate_dead_code(graph, |name| !used.contains(name) && !now_used.contains(name));
    Ok(())
}

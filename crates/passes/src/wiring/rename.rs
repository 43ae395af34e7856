use crate::prelude::*;

/// From old names to new ones. All are replaced at once, so two can swap.
pub type Renaming = HashMap<String, String>;

/// Renames values of a graph or of its outer scopes. A subgraph's value that shadows such a name is not renamed.
pub fn rename(graph: &mut Graph, renaming: &Renaming) {
    if !renaming.is_empty() {
        rename_visible(graph, &|name| renaming.get(name));
    }
}

pub fn rename_in_node(node: &mut Node, renaming: &Renaming) {
    rename_node(node, &|name| renaming.get(name));
}

type Lookup<'a, 'r> = &'a dyn Fn(&str) -> Option<&'r String>;

fn rename_visible(graph: &mut Graph, new_name: Lookup) {
    rename_declared(graph, &mut |name| apply(name, new_name));
    graph.nodes.iter_mut().for_each(|node| rename_node(node, new_name));
}

fn rename_node(node: &mut Node, new_name: Lookup) {
    node.inputs.iter_mut().chain(&mut node.outputs).for_each(|name| apply(name, new_name));
    for inner in node.subgraphs_mut() {
        let hidden = inner.defined_names().filter(|name| new_name(name).is_some());
        let hidden: HashSet<String> = hidden.map(String::from).collect();
        rename_visible(inner, &|name| new_name(name).filter(|_| !hidden.contains(name)));
    }
}

fn apply(name: &mut String, new_name: Lookup) {
    if let Some(new) = new_name(name) {
        name.clone_from(new);
    }
}

fn rename_declared(graph: &mut Graph, rename: &mut dyn FnMut(&mut String)) {
    graph.declarations_mut().for_each(|value| rename(&mut value.name));
    let sparse = graph.sparse_initializers.iter_mut().map(|sparse| &mut sparse.values);
    graph.initializers.iter_mut().chain(sparse).for_each(|weight| rename(&mut weight.name));
}

/// Renames every value of these names, at whatever depth it is defined.
pub fn rename_everywhere(graph: &mut Graph, renaming: &Renaming) {
    let mut rename = |name: &mut String| apply(name, &|name| renaming.get(name));
    rename_declared(graph, &mut rename);
    Node::for_each(&mut graph.nodes, &mut |node| {
        node.inputs.iter_mut().chain(&mut node.outputs).for_each(&mut rename);
        node.subgraphs_mut().for_each(|inner| rename_declared(inner, &mut rename));
    });
}

/// Prepares a graph for inlining: binds it to `inputs` and `outputs`, and gives its other values fresh names.
/// The result has no graph inputs or outputs.
pub fn splice(mut graph: Graph, inputs: &[String], outputs: &[String], names: &mut Names) -> Graph {
    let mut renaming = Renaming::new();
    for name in graph.all_graphs().flat_map(Graph::defined_names) {
        renaming.entry(name.into()).or_insert_with(|| names.fresh(name));
    }
    rename_everywhere(&mut graph, &renaming);

    let taken = graph.required_inputs().map(|input| input.name.clone());
    let mut bindings: Renaming = taken.zip(inputs.iter().cloned()).collect();
    let computed: HashSet<String> =
        graph.nodes.iter().flat_map(Node::named_outputs).map(String::from).collect();
    for (own, wanted) in std::mem::take(&mut graph.outputs).into_iter().zip(outputs) {
        if wanted.is_empty() {
            continue;
        }
        if computed.contains(&own.name) && !bindings.contains_key(&own.name) {
            bindings.insert(own.name, wanted.clone());
        } else {
            graph.nodes.push(Node::identity(own.name, wanted));
        }
    }
    graph.inputs.clear();
    // The declared sizes may not hold for the inputs at this call site.
    graph.value_infos.iter_mut().flat_map(|info| &mut info.ty).flat_map(Type::axes_mut).for_each(|axis| {
        axis.size = AxisSize::Unknown;
    });
    graph.value_infos.retain(|info| !bindings.contains_key(&info.name));
    rename(&mut graph, &bindings);
    graph
}

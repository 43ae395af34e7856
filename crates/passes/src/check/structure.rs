//! Checks of names (SSA form), declarations and topological order, in every graph and function.

use sardonyx_graph::{FunctionIndex, SparseInitializer, version_in};
use sardonyx_ops::schema;

use super::Diagnostics;
use super::signature::check_operator;
use crate::prelude::*;
use crate::wiring::as_graph;
use crate::wording::list;

pub(super) fn check(model: &Model, found: &mut Diagnostics) {
    let index = FunctionIndex::new(&model.functions);
    let mut checker = Checker { model, index, function: None, scopes: Vec::new(), found };
    checker.interface(&model.graph);
    checker.graph(&model.graph);
    for function in &model.functions {
        checker.found.path = vec![function.to_string()];
        checker.function = Some(function);
        checker.function(function);
    }
    found.path.clear();
}

struct Checker<'a> {
    model: &'a Model,
    index: FunctionIndex,
    function: Option<&'a Function>,
    /// The names that each enclosing graph has defined so far, outermost first.
    scopes: Vec<HashSet<String>>,
    found: &'a mut Diagnostics,
}

impl Checker<'_> {
    fn interface(&mut self, graph: &Graph) {
        for (side, ports) in [("input", &graph.inputs), ("output", &graph.outputs)] {
            for port @ ValueInfo { name, ty, .. } in ports {
                if let Some(part) = missing_part(ty.as_ref()) {
                    self.found.error(None, format!("the {side} {name:?} has no {part}"));
                }
                if let Some(axis) =
                    port.axes().iter().position(|axis| matches!(axis.size, AxisSize::Value(..=0)))
                {
                    let advice = "if that stands for any size, give the axis a name";
                    self.found
                        .warn(None, format!("axis {axis} of the {side} {name:?} is not positive; {advice}"));
                }
            }
        }
    }

    fn function(&mut self, function: &Function) {
        if function.name.is_empty() {
            self.found.error(None, "it has no name");
        }
        let defaults = function.default_attributes.iter().map(|attribute| &attribute.name);
        self.distinct("attribute", function.attributes.iter().chain(defaults));
        self.distinct("output", &function.outputs);
        self.graph(&Graph { name: "body".into(), ..as_graph(function, function.nodes.clone()) });
    }

    fn distinct<'n>(&mut self, kind: &str, names: impl IntoIterator<Item = &'n String>) {
        let mut seen = HashSet::new();
        for name in names {
            if name.is_empty() {
                self.found.error(None, format!("one {kind} has no name"));
            } else if !seen.insert(name) {
                self.found.error(None, format!("the {kind} {name:?} is listed twice"));
            }
        }
    }

    fn graph(&mut self, graph: &Graph) {
        if graph.name.is_empty() {
            self.found.error(None, "the graph has no name");
        }
        self.distinct("input", graph.inputs.iter().map(|input| &input.name));
        self.weights(graph);
        let inputs = graph.inputs.iter().map(|input| input.name.as_str());
        self.scopes.push(inputs.chain(graph.weight_names()).map(String::from).collect());
        let computed: HashSet<&str> = graph.nodes.iter().flat_map(Node::named_outputs).collect();
        graph.nodes.iter().for_each(|node| self.node(node, &computed));
        let own = self.scopes.pop().unwrap_or_default();
        for ValueInfo { name, .. } in graph.outputs.iter().filter(|output| !own.contains(&output.name)) {
            self.found.error(None, format!("nothing in the graph itself computes its output {name:?}"));
        }
        self.waste(graph);
    }

    fn weights(&mut self, graph: &Graph) {
        self.distinct("weight", graph.weights().map(|weight| &weight.name));
        if self.model.ir_version < 4 {
            let inputs: HashSet<&str> = graph.inputs.iter().map(|input| input.name.as_str()).collect();
            for Initializer { name, .. } in
                graph.initializers.iter().filter(|weight| !inputs.contains(weight.name.as_str()))
            {
                self.found.error(
                    None,
                    format!("the weight {name:?} is not among the inputs, as IR version 3 requires"),
                );
            }
        }
        for sparse in &graph.sparse_initializers {
            if let Err(error) = check_sparse(sparse) {
                self.found.error(None, format!("the weight {:?}: {}", sparse.values.name, error.message()));
            }
        }
    }

    fn is_defined(&self, name: &str) -> bool {
        self.scopes.iter().any(|scope| scope.contains(name))
    }

    fn node(&mut self, node: &Node, computed: &HashSet<&str>) {
        for name in node.named_inputs().filter(|name| !self.is_defined(name)).collect_vec() {
            let message = match computed.contains(name) {
                true => format!("its input {name:?} is not computed before it"),
                false => format!("nothing before it defines its input {name:?}"),
            };
            self.found.error(Some(node), message);
        }
        self.operator(node);
        self.attributes(node);
        for name in node.named_outputs() {
            if self.is_defined(name) {
                self.found.error(Some(node), format!("its output {name:?} is defined twice"));
            }
            self.scopes.last_mut().into_iter().for_each(|scope| _ = scope.insert(name.into()));
        }
    }

    fn operator(&mut self, node: &Node) {
        let (at, outer) = (Some(node), self.model.opset(&node.domain));
        if node.op_type.is_empty() {
            return self.found.error(at, "it names no operator");
        }
        if node.inputs.is_empty() && node.outputs.is_empty() {
            self.found.error(at, "it has neither inputs nor outputs");
        }
        let Some(opset) = self.function.map_or(outer, |function| version_in(&function.opsets, &node.domain))
        else {
            return self.found.error(at, format!("its domain {:?} is not imported", node.domain));
        };
        if self.index.position(&self.model.functions, node).is_some() {
            return;
        }
        check_operator(node, opset, self.found);
        let version = |opset| {
            schema::find(canonical_domain(&node.domain), &node.op_type, opset).map(|schema| schema.since)
        };
        if let Some(outer) = outer.filter(|&outer| version(outer) != version(opset)) {
            self.found.error(
                at,
                format!("the operator differs between its function's opset {opset} and the model's {outer}"),
            );
        }
    }

    fn attributes(&mut self, node: &Node) {
        let mut seen = HashSet::new();
        for Attribute { name, value, .. } in &node.attributes {
            if name.is_empty() {
                self.found.error(Some(node), "one of its attributes has no name");
            } else if !seen.insert(name) {
                self.found.error(Some(node), format!("it has the attribute {name:?} twice"));
            }
            if let AttributeValue::Reference { name: wanted, .. } = value {
                let declares = |function: &Function| {
                    function.attributes.contains(wanted)
                        || function.default_attributes.iter().any(|own| own.name == *wanted)
                };
                if !self.function.is_some_and(declares) {
                    let message = format!(
                        "its attribute {name:?} refers to {wanted:?}, which no function around it has"
                    );
                    self.found.error(Some(node), message);
                }
            }
            for graph in value.graphs() {
                self.found.path.push(format!("the {} of {node}", name.escape_debug()));
                self.graph(graph);
                self.found.path.pop();
            }
        }
    }

    /// Warns of unused initializers, inputs and nodes, and of duplicate node names.
    fn waste(&mut self, graph: &Graph) {
        let used: HashSet<&str> = graph.used_names().collect();
        let unused = graph.weight_names().filter(|name| !used.contains(name));
        let unused = unused.map(|name| format!("{name:?}")).collect_vec();
        if !unused.is_empty() {
            self.found.warn(None, format!("nothing uses these weights: {}", list(&unused)));
        }
        if self.found.path.is_empty() {
            for input in graph.required_inputs().filter(|input| !used.contains(input.name.as_str())) {
                self.found.warn(None, format!("nothing uses the input {:?}", input.name));
            }
        }
        let mut names = HashSet::new();
        for node in &graph.nodes {
            if !node.name.is_empty() && !names.insert(&node.name) {
                self.found.warn(Some(node), "an earlier node has its name, which ONNX Runtime refuses");
            }
            if node.named_outputs().next().is_some() && !node.named_outputs().any(|name| used.contains(name))
            {
                self.found.warn(Some(node), "nothing uses what it computes");
            }
        }
    }
}

/// The required part that the type of a model's input or output lacks, if any.
fn missing_part(ty: Option<&Type>) -> Option<&'static str> {
    match ty.map(|ty| &ty.kind) {
        None | Some(TypeKind::Unspecified) => Some("type"),
        Some(TypeKind::Tensor(tensor) | TypeKind::SparseTensor(tensor)) => {
            tensor.dtype.map_or(Some("element type"), |_| tensor.shape.is_none().then_some("shape"))
        }
        Some(TypeKind::Map { key: None, .. }) => Some("type of key"),
        Some(TypeKind::Sequence(item) | TypeKind::Optional(item) | TypeKind::Map { value: item, .. }) => {
            (item.kind == TypeKind::Unspecified).then_some("type of item")
        }
        _ => None,
    }
}

fn check_sparse(sparse: &SparseInitializer) -> Result<()> {
    let (values, indices, shape) = (&sparse.values.weight, sparse.indices.weight.tensor()?, &sparse.shape);
    ensure!(values.shape().len() == 1, "its values are no vector");
    ensure!(!shape.is_empty() && !shape.contains(&0), "a sparse tensor cannot have the shape {shape:?}");
    ensure!(indices.dtype() == DType::I64, "its indices are {}, not int64", indices.dtype());
    let flat = [shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size))];
    let axes = if indices.rank() == 1 { &flat[..] } else { shape };
    ensure!(
        indices.rank() <= 2
            && indices.shape().first() == Some(&values.len())
            && indices.len() == values.len() * axes.len(),
        "its {} values have indices of shape {:?}",
        values.len(),
        indices.shape()
    );
    let tuples = indices.as_slice::<i64>()?.chunks_exact(axes.len());
    let is_inside =
        |tuple: &[i64]| tuple.iter().zip(axes).all(|(&index, &size)| (index as u64) < size as u64);
    ensure!(tuples.clone().all(is_inside), "an index lies outside its shape {shape:?}");
    ensure!(tuples.is_sorted_by(|a, b| a < b), "its indices are not in ascending order");
    Ok(())
}

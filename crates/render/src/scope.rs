//! Lexical scopes: the type and constant value of each name that a graph's nodes can see.

use std::collections::HashMap;

use sardonyx_graph::{
    Attribute, AttributeValue, AxisSize, Graph, GraphView, Node, SparseInitializer, Type, TypeKind,
    ValueInfo, Weight,
};

use crate::words;

/// The scope of a graph or a function body, linked to its enclosing scope.
pub struct Scope<'a> {
    /// The inputs that are not initializers.
    pub inputs: Vec<&'a str>,
    pub nodes: &'a [Node],
    pub outputs: Vec<&'a str>,
    values: HashMap<&'a str, Known<'a>>,
    outer: Option<&'a Scope<'a>>,
}

#[derive(Default)]
struct Known<'a> {
    ty: Option<&'a Type>,
    constant: Option<Constant>,
    /// Whether this scope defines the value, and so shadows any outer value of the same name.
    is_own: bool,
}

/// A weight, or what a `Constant` node holds.
pub struct Constant {
    pub ty: String,
    /// The formatted elements, for a small constant only.
    pub elements: Option<String>,
}

impl<'a> Scope<'a> {
    pub fn new(view: GraphView<'a>, outer: Option<&'a Scope<'a>>) -> Self {
        let (inputs, nodes, outputs) = (view.required_inputs(), view.nodes(), view.outputs());
        let mut scope = Self { inputs: inputs.clone(), nodes, outputs, values: HashMap::new(), outer };
        inputs.into_iter().for_each(|input| scope.define(input, None));
        for node in nodes {
            node.outputs.iter().for_each(|output| scope.define(output, Constant::of_node(node)));
        }
        scope.declare(view.declarations());
        for dense in view.initializers() {
            scope.define(&dense.name, Some(Constant::of_weight(&dense.weight)));
        }
        for sparse in view.sparse_initializers() {
            scope.define(&sparse.values.name, Some(Constant::of_sparse(sparse)));
        }
        scope
    }

    fn define(&mut self, name: &'a str, constant: Option<Constant>) {
        if !name.is_empty() {
            let known = self.values.entry(name).or_default();
            (known.is_own, known.constant) = (true, constant);
        }
    }

    /// Records declared types. If a value has several, the first with the fewest unknown dimensions wins.
    fn declare(&mut self, values: impl IntoIterator<Item = &'a ValueInfo>) {
        let open_axes = |ty: &&Type| match ty.as_tensor().map(|tensor| &tensor.shape) {
            Some(Some(axes)) => axes.iter().filter(|axis| axis.size == AxisSize::Unknown).count(),
            Some(None) => usize::MAX,
            None => 0,
        };
        for value in values {
            let known = self.values.entry(&value.name).or_default();
            let declared = value.ty.as_ref().filter(|ty| ty.kind != TypeKind::Unspecified);
            known.ty = known.ty.into_iter().chain(declared).min_by_key(open_axes);
        }
    }

    /// Looks a name up from this scope outwards, and stops at the scope that defines it.
    fn find<'s, T>(&'s self, name: &str, part: impl Fn(&'s Known<'a>) -> Option<T>) -> Option<T> {
        let scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let mut mentions = scopes.filter_map(|scope| scope.values.get(name));
        mentions.find(|known| known.is_own || part(known).is_some()).and_then(part)
    }

    pub fn ty(&self, name: &str) -> Option<&Type> {
        self.find(name, |known| known.ty)
    }

    pub fn constant(&self, name: &str) -> Option<&Constant> {
        self.find(name, |known| known.constant.as_ref())
    }

    /// Formats a value as `x float32[batch, 3]`, or as `x` if its type is unknown. An omitted value is `_`.
    pub fn typed(&self, name: &str) -> String {
        let stored = self.constant(name).map(|constant| constant.ty.clone());
        match stored.or_else(|| self.ty(name).map(Type::to_string)) {
            _ if name.is_empty() => "_".into(),
            Some(ty) => format!("{} {ty}", words::name(name)),
            None => words::name(name),
        }
    }

    /// Like [`typed`](Self::typed), followed by the elements of a small constant.
    pub fn described(&self, name: &str) -> String {
        match self.constant(name).and_then(|constant| constant.elements.as_ref()) {
            Some(elements) => format!("{} = {elements}", self.typed(name)),
            None => self.typed(name),
        }
    }
}

impl Constant {
    fn of_weight(weight: &Weight) -> Self {
        Self { ty: words::weight_type(weight), elements: words::small(weight) }
    }

    fn of_sparse(sparse: &SparseInitializer) -> Self {
        Self { ty: words::sparse_type(sparse), elements: None }
    }

    pub fn of_node(node: &Node) -> Option<Self> {
        let (true, [Attribute { value, .. }]) = (node.is("Constant"), &node.attributes[..]) else {
            return None;
        };
        let ty = match value {
            AttributeValue::Tensor(stored) => return Some(Self::of_weight(&stored.weight)),
            AttributeValue::SparseTensor(sparse) => return Some(Self::of_sparse(sparse)),
            AttributeValue::Float(_) => "float32[]".into(),
            AttributeValue::Int(_) => "int64[]".into(),
            AttributeValue::String(_) => "string[]".into(),
            AttributeValue::Floats(all) => format!("float32[{}]", all.len()),
            AttributeValue::Ints(all) => format!("int64[{}]", all.len()),
            AttributeValue::Strings(all) => format!("string[{}]", all.len()),
            _ => return None,
        };
        Some(Self { ty, elements: Some(words::value(value)) })
    }
}

/// The attributes that are not graphs.
pub fn settings(node: &Node) -> impl Iterator<Item = &Attribute> {
    let is_body =
        |value: &AttributeValue| matches!(value, AttributeValue::Graph(_) | AttributeValue::Graphs(_));
    node.attributes.iter().filter(move |attribute| !is_body(&attribute.value))
}

/// The subgraph attributes, each with its heading.
pub fn bodies(node: &Node) -> Vec<(String, &Graph)> {
    let mut bodies = Vec::new();
    for Attribute { name, value, .. } in &node.attributes {
        match value {
            AttributeValue::Graph(graph) => bodies.push((words::name(name), &**graph)),
            AttributeValue::Graphs(graphs) => {
                let heading = |index| format!("{}[{index}]", words::name(name));
                bodies.extend(graphs.iter().enumerate().map(|(index, graph)| (heading(index), graph)));
            }
            _ => {}
        }
    }
    bodies
}

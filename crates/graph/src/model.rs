use crate::{Function, Graph, Node};

/// A whole ONNX model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub ir_version: i64,
    /// The imports as the file lists them: a domain may be unused, or listed twice.
    pub opsets: Vec<OpsetImport>,
    pub producer_name: String,
    pub producer_version: String,
    pub domain: String,
    pub model_version: i64,
    pub graph: Graph,
    pub functions: Vec<Function>,
    pub annotations: Annotations,
    /// The Unix permission bits that the model's files deny to group and others. Files saved from it deny them too.
    pub denied_permissions: u32,
}

/// The version of a domain's operators that a model or function is written in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpsetImport {
    pub domain: String,
    pub version: i64,
}

/// Doc string, metadata and other fields that do not affect what a model computes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    pub doc: String,
    pub metadata: Vec<(String, String)>,
    /// The protobuf fields that sardonyx does not model, kept encoded so that they are saved unchanged.
    pub opaque: Vec<u8>,
}

/// Maps `ai.onnx` to the empty string, the default domain's other spelling.
pub fn canonical_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// The name to show for a domain. That of the standard operators is empty in a file.
pub fn domain_name(domain: &str) -> &str {
    if domain.is_empty() { "ai.onnx" } else { domain }
}

/// The version at which a domain is imported: the highest, if there are several.
pub fn version_in(imports: &[OpsetImport], domain: &str) -> Option<i64> {
    let domain = canonical_domain(domain);
    let same = imports.iter().filter(|import| canonical_domain(&import.domain) == domain);
    same.map(|import| import.version).max()
}

impl OpsetImport {
    pub fn new(domain: impl Into<String>, version: i64) -> Self {
        Self { domain: domain.into(), version }
    }
}

impl Model {
    /// The version at which a domain is imported. IR versions before 3 have no imports, and imply standard opset 1.
    pub fn opset(&self, domain: &str) -> Option<i64> {
        let implied = self.ir_version < 3 && matches!(canonical_domain(domain), "" | "ai.onnx.ml");
        version_in(&self.opsets, domain).or(implied.then_some(1))
    }

    /// The nodes of every graph and function.
    pub fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.graph.all_nodes().chain(self.functions.iter().flat_map(|function| Node::walk(&function.nodes)))
    }

    /// The main graph, and every graph inside it or inside a function.
    pub fn all_graphs(&self) -> impl Iterator<Item = &Graph> {
        std::iter::once(&self.graph).chain(self.all_nodes().flat_map(Node::subgraphs))
    }

    /// Visits [`all_nodes`](Self::all_nodes).
    pub fn for_each_node(&mut self, visit: &mut dyn FnMut(&mut Node)) {
        let bodies = self.functions.iter_mut().map(|function| &mut function.nodes);
        std::iter::once(&mut self.graph.nodes).chain(bodies).for_each(|nodes| Node::for_each(nodes, visit));
    }

    /// Visits [`all_graphs`](Self::all_graphs).
    pub fn for_each_graph(&mut self, visit: &mut dyn FnMut(&mut Graph)) {
        visit(&mut self.graph);
        self.for_each_node(&mut |node| node.subgraphs_mut().for_each(&mut *visit));
    }
}

use crate::{Attribute, Graph, Node, ValueInfo};

/// A whole ONNX model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub ir_version: i64,
    /// As in the file, where a domain may be unused or stand twice.
    pub opsets: Vec<OpsetImport>,
    pub producer_name: String,
    pub producer_version: String,
    pub domain: String,
    pub model_version: i64,
    pub graph: Graph,
    pub functions: Vec<Function>,
    pub annotations: Annotations,
}

/// The version of a domain's operators that a model or function is written in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpsetImport {
    pub domain: String,
    pub version: i64,
}

/// An operator that the model defines out of others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub domain: String,
    pub name: String,
    pub overload: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The names of the attributes that have no default.
    pub attributes: Vec<String>,
    pub default_attributes: Vec<Attribute>,
    pub nodes: Vec<Node>,
    pub opsets: Vec<OpsetImport>,
    pub value_infos: Vec<ValueInfo>,
    pub annotations: Annotations,
}

/// What a part of a model carries that has no bearing on what it computes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    pub doc: String,
    pub metadata: Vec<(String, String)>,
    /// The fields that sardonyx does not model, encoded as in the file, to be saved as they came.
    pub opaque: Vec<u8>,
}

/// The default domain has two spellings, of which this gives the empty one.
pub fn canonical_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

impl Model {
    /// The version at which a domain is imported: the highest, if there are several.
    ///
    /// Files from before imports existed are written in the first version of the standard domains.
    pub fn opset(&self, domain: &str) -> Option<i64> {
        let domain = canonical_domain(domain);
        let imports = self.opsets.iter().filter(|import| canonical_domain(&import.domain) == domain);
        let implied = self.ir_version < 3 && matches!(domain, "" | "ai.onnx.ml");
        imports.map(|import| import.version).max().or(implied.then_some(1))
    }
}

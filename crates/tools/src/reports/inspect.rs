use std::cmp::Reverse;

use itertools::Itertools;
use sardonyx_tensor::DType;
use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::domain_name;
use crate::{Dim, ModelData, Node, PlanStep, Port, TypeKind, Weight};

/// A model's interface and contents.
#[derive(Serialize)]
pub struct InspectReport<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub producer: Producer<'a>,
    pub ir_version: i64,
    #[serde(serialize_with = "as_object")]
    pub opsets: Vec<(&'a str, i64)>,
    pub parameters: u64,
    pub node_count: usize,
    #[serde(serialize_with = "as_object")]
    pub metadata: &'a [(String, String)],
    pub inputs: Vec<PortReport>,
    pub optional_inputs: Vec<PortReport>,
    /// As declared, or as inferred where the declaration lacks the element type or the rank.
    pub outputs: Vec<PortReport>,
    /// How many nodes each operator has, from the most.
    #[serde(serialize_with = "as_object")]
    pub operators: Vec<(String, usize)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<Vec<TensorReport<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<NodeReport<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Vec<PlanStep>>,
}

#[derive(Serialize)]
pub struct Producer<'a> {
    pub name: &'a str,
    pub version: &'a str,
}

#[derive(Serialize)]
pub struct PortReport {
    pub name: String,
    pub r#type: String,
    dtype: Option<&'static str>,
    /// A number, a name or null for each axis.
    shape: Option<Vec<Dim>>,
}

#[derive(Serialize)]
pub struct TensorReport<'a> {
    pub name: &'a str,
    pub dtype: &'static str,
    pub shape: &'a [usize],
}

#[derive(Serialize)]
pub struct NodeReport<'a> {
    name: &'a str,
    domain: &'a str,
    op_type: &'a str,
    inputs: Vec<&'a str>,
    outputs: Vec<PortReport>,
}

impl<'a> InspectReport<'a> {
    /// Runs shape inference only if `with_nodes` or a vague output needs it.
    pub fn new(model: &'a ModelData, with_nodes: bool, plan: Option<Vec<PlanStep>>) -> Self {
        let ir = model.ir();
        let inferred = |name: &str| Some(model.graph().value(name)?.port().clone());
        let output = |declared: &Port| {
            let better = is_vague(declared).then(|| inferred(declared.name())).flatten();
            PortReport::new(better.as_ref().filter(|port| port.dtype().is_some()).unwrap_or(declared))
        };
        let weight =
            |w: Weight<'a>| TensorReport { name: w.name(), dtype: w.dtype().name(), shape: w.shape() };
        let node = |node: Node<'a>| NodeReport {
            name: node.name(),
            domain: node.domain(),
            op_type: node.op_type(),
            inputs: node.inputs().collect(),
            outputs: node.outputs().filter_map(inferred).map(|port| PortReport::new(&port)).collect(),
        };
        let counts = ir.graph.all_nodes().map(Node).counts_by(operator).into_iter();
        let operators = counts.sorted_by_key(|(name, count)| (Reverse(*count), name.clone())).collect();
        let opsets = model.opsets().into_iter().map(|(domain, version)| (domain_name(domain), version));
        Self {
            name: &ir.graph.name,
            description: &ir.annotations.doc,
            producer: Producer { name: &ir.producer_name, version: &ir.producer_version },
            ir_version: ir.ir_version,
            opsets: opsets.collect(),
            parameters: model.parameter_count(),
            node_count: ir.graph.all_nodes().count(),
            metadata: &ir.annotations.metadata,
            inputs: model.inputs().iter().map(PortReport::new).collect(),
            optional_inputs: model.optional_inputs().iter().map(PortReport::new).collect(),
            outputs: model.outputs().iter().map(output).collect(),
            operators,
            weights: with_nodes.then(|| ir.graph.initializers.iter().map(Weight).map(weight).collect()),
            nodes: with_nodes.then(|| ir.graph.nodes.iter().map(Node).map(node).collect()),
            plan,
        }
    }
}

impl PortReport {
    fn new(port: &Port) -> Self {
        Self {
            name: port.name().into(),
            r#type: port.ty().to_string(),
            dtype: port.dtype().map(DType::name),
            shape: port.shape(),
        }
    }
}

fn is_vague(port: &Port) -> bool {
    matches!(port.ty().kind(), TypeKind::Tensor | TypeKind::Unknown)
        && port.dtype().zip(port.shape()).is_none()
}

fn operator(node: Node) -> String {
    match node.domain() {
        "" => node.op_type().to_owned(),
        domain => format!("{domain}:{}", node.op_type()),
    }
}

/// Keeps the order of the pairs. Of two with one key, the later value counts.
fn as_object<S: Serializer>(
    pairs: &[(impl AsRef<str>, impl Serialize)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    pairs.iter().map(|(key, value)| (key.as_ref(), json!(value))).collect::<Json>().serialize(serializer)
}

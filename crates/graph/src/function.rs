use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::OnceLock;

use itertools::Itertools;

use crate::unfolding::FunctionSizes;
use crate::{Annotations, Attribute, AttributeValue, Node, OpsetImport, ValueInfo, canonical_domain};

/// A model-local function: an operator that the model defines in terms of others.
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

impl Function {
    /// Its canonical domain, name and overload, which together identify it in a model.
    pub fn id(&self) -> [&str; 3] {
        [canonical_domain(&self.domain), &self.name, &self.overload]
    }

    pub fn is_called_by(&self, node: &Node) -> bool {
        self.id() == [canonical_domain(&node.domain), &node.op_type, &node.overload]
    }

    /// The body specialised for a call: attribute references are resolved, and omitted inputs are cleared.
    pub fn nodes_for(&self, call: &Node) -> Vec<Node> {
        let is_absent = |(index, _): &(usize, &String)| call.input(*index).is_none();
        let absent = self.inputs.iter().enumerate().filter(is_absent).map(|(_, name)| name.as_str());
        let absent: HashSet<&str> = absent.collect();
        let argument = |name: &str| {
            let default = || self.default_attributes.iter().find(|attribute| attribute.name == name);
            call.attribute(name).or_else(|| Some(&default()?.value))
        };
        let mut nodes = self.nodes.clone();
        // Inner nodes are visited first, so a graph passed as an attribute stays as the caller wrote it.
        Node::for_each(&mut nodes, &mut |node| {
            node.inputs.iter_mut().filter(|input| absent.contains(input.as_str())).for_each(String::clear);
            node.attributes.retain_mut(|attribute| match &attribute.value {
                AttributeValue::Reference { name, .. } => {
                    argument(name).map(|value| attribute.value = value.clone()).is_some()
                }
                _ => true,
            });
        });
        nodes
    }
}

/// Identifies the function in a message.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.domain, &self.name, &self.overload].map(String::as_str);
        write!(f, "function {:?}", parts.into_iter().filter(|part| !part.is_empty()).join(":"))
    }
}

/// Finds the function that a node calls. Valid only for the list of functions that it was built from.
#[derive(Clone, Debug, Default)]
pub struct FunctionIndex {
    by_name: HashMap<String, Vec<usize>>,
    sizes: OnceLock<FunctionSizes>,
}

impl FunctionIndex {
    pub fn new(functions: &[Function]) -> Self {
        let by_name = functions.iter().map(|function| function.name.clone()).zip(0..).into_group_map();
        Self { by_name, sizes: OnceLock::new() }
    }

    pub(crate) fn sizes(&self, functions: &[Function]) -> &FunctionSizes {
        self.sizes.get_or_init(|| FunctionSizes::of(functions, self))
    }

    /// For each function, whether it leads to one that calls itself.
    pub fn never_ends(&self, functions: &[Function]) -> &[bool] {
        &self.sizes(functions).never_ends
    }

    /// The callee's position in `functions`. If a function is defined twice, the later definition wins.
    pub fn position(&self, functions: &[Function], call: &Node) -> Option<usize> {
        let namesakes = self.by_name.get(&call.op_type)?;
        namesakes.iter().copied().rfind(|&position| functions[position].is_called_by(call))
    }
}

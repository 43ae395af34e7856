//! A model's contents, and read-only views of its graphs, nodes and weights.

mod attributes;
mod graph;
mod parts;

use std::collections::HashSet;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
#[cfg(feature = "tools")]
use std::sync::OnceLock;

pub use attributes::{Attribute, AttributeType};
pub use graph::{Graph, ValueInfo, ValueKind};
use itertools::Itertools;
pub use parts::{Node, Weight};
use sardonyx_graph::{self as ir, canonical_domain};

use crate::Port;

/// A `Model`, or a pointer to one such as an `Arc`.
pub trait AsModel {
    #[doc(hidden)]
    fn model_data(&self) -> &ModelData;
}

impl AsModel for ModelData {
    fn model_data(&self) -> &ModelData {
        self
    }
}

impl<T: Deref<Target: AsModel>> AsModel for T {
    fn model_data(&self) -> &ModelData {
        (**self).model_data()
    }
}

/// The contents of a `sardonyx::Model`, which dereferences to this. That type is defined further up, because its
/// methods, such as `diff`, need crates that are built on a session.
#[derive(Clone)]
pub struct ModelData(Arc<Contents>);

struct Contents {
    ir: ir::Model,
    inputs: Vec<Port>,
    optional_inputs: Vec<Port>,
    outputs: Vec<Port>,
    /// The model with the types that shape inference finds, and the index of its main graph.
    #[cfg(feature = "tools")]
    described: (OnceLock<ir::Model>, Arc<OnceLock<graph::ValueTable>>),
}

#[doc(hidden)]
impl ModelData {
    pub fn new(ir: ir::Model) -> Self {
        let defaults: HashSet<&str> = ir.graph.weight_names().collect();
        let optional = ir.graph.inputs.iter().filter(|input| defaults.contains(input.name.as_str()));
        Self(Arc::new(Contents {
            inputs: Port::list(ir.graph.required_inputs()),
            optional_inputs: Port::list(optional),
            outputs: Port::list(&ir.graph.outputs),
            #[cfg(feature = "tools")]
            described: Default::default(),
            ir,
        }))
    }

    pub fn ir(&self) -> &ir::Model {
        &self.0.ir
    }

    pub fn inputs(&self) -> &[Port] {
        &self.0.inputs
    }

    pub fn optional_inputs(&self) -> &[Port] {
        &self.0.optional_inputs
    }

    pub fn outputs(&self) -> &[Port] {
        &self.0.outputs
    }

    pub fn parameter_count(&self) -> u64 {
        let main = &self.ir().graph;
        let initializers = main.all_graphs().flat_map(ir::Graph::weights);
        let constants = main.all_nodes().filter_map(|node| match node.attribute("value") {
            Some(ir::AttributeValue::Tensor(value)) if node.op_type == "Constant" => Some(&**value),
            _ => None,
        });
        let arrays = constants.filter(|value| value.weight.dtype().is_float() && value.weight.len() > 1);
        initializers.chain(arrays).fold(0, |count, stored| count.saturating_add(stored.weight.len() as u64))
    }

    pub fn opsets(&self) -> Vec<(&str, i64)> {
        let imported = self.ir().opsets.iter().map(|import| canonical_domain(&import.domain));
        let domains = imported.chain([""]).unique();
        domains.filter_map(|domain| Some((domain, self.ir().opset(domain)?))).collect()
    }

    #[cfg(feature = "tools")]
    pub fn described(&self) -> &ir::Model {
        // A model on which shape inference fails, such as one that nests without end, can still be looked at.
        let describe = || sardonyx_passes::describe(self.ir()).unwrap_or_else(|_| self.ir().clone());
        self.0.described.0.get_or_init(describe)
    }

    #[cfg(feature = "tools")]
    pub fn graph(&self) -> Graph<'_> {
        Graph::new(&self.described().graph, self.0.described.1.clone())
    }
}

impl fmt::Debug for ModelData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Model");
        fields.field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish_non_exhaustive()
    }
}

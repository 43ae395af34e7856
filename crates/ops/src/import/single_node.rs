//! Imports one node at a time, for callers that keep their own map from names to values.

use std::collections::HashMap;

use sardonyx_graph::{Function, FunctionIndex, Model, OpsetImport};

use super::{Context, Import};
use crate::prelude::*;

/// For each subgraph of a node, by attribute name: the facts that hold for its inputs on every iteration.
pub type BodyInputs = HashMap<String, Vec<Fact>>;

/// What gives a model's nodes their meaning: its opsets and its functions.
#[derive(Clone)]
pub struct Definitions {
    /// A copy of the model with an empty graph.
    model: Model,
    functions: Arc<FunctionIndex>,
}

impl Definitions {
    pub fn of(model: &Model) -> Self {
        let (opsets, functions) = (model.opsets.clone(), model.functions.clone());
        let model = Model { ir_version: model.ir_version, opsets, functions, ..Model::default() };
        Self { functions: FunctionIndex::new(&model.functions).into(), model }
    }

    pub fn opset(&self, domain: &str) -> Option<i64> {
        self.model.opset(domain)
    }

    pub fn functions(&self) -> &[Function] {
        &self.model.functions
    }

    /// The position of the function that a node calls.
    pub fn callee(&self, node: &Node) -> Option<usize> {
        self.functions.position(&self.model.functions, node)
    }

    /// Adds a node to a program. `opsets` override the model's, and `values` must hold every value that the node uses.
    pub fn add_node(
        &self,
        program: &mut Program,
        node: &Node,
        opsets: &[OpsetImport],
        values: HashMap<&str, ValueId>,
    ) -> Result<(Values, BodyInputs)> {
        let (model, functions) = (&self.model, self.functions.clone());
        let context = Context { model, functions, custom: HashMap::new(), body_inputs: Default::default() };
        let borrowed = std::mem::replace(program, crate::new_program(program.cpu));
        let mut import = Import::outermost(context, std::slice::from_ref(node), borrowed);
        (import.opsets, import.names) = (opsets, values);
        let outputs = import.lower(node);
        *program = import.program;
        let outputs = outputs?;
        let missing = (outputs.len()..node.outputs.len()).find(|&index| node.output(index).is_some());
        missing.map_or(Ok(()), |index| Err(err!(Invalid, "it cannot give an output {index}")))?;
        Ok((outputs, import.context.body_inputs.take()))
    }
}

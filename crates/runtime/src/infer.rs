//! The types of a model's values, for people to read.

use std::collections::HashMap;

use sardonyx_graph::{Model, Type};
use sardonyx_kernels::Cpu;
use sardonyx_ops::import::Import;

use crate::prelude::*;

/// The type of every value that can be worked out. What follows an unsupported or invalid node is left out.
///
/// It takes axes of one name to be equal, and sizes to be ordinary ones, as the usual plan does.
pub fn infer_types(model: &Model) -> HashMap<String, Type> {
    let start = Cpu::new(1).and_then(|cpu| Import::new(model, Program::new(cpu), &Default::default()));
    let Ok(mut import) = start else { return HashMap::new() };
    import.program.allow_assumptions();
    for input in model.graph.required_inputs() {
        if let Ok(fact) = declared_fact(input, true) {
            import.add_input(&input.name, fact);
        }
    }
    let everything = model.graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str);
    for position in import.nodes_for(everything).unwrap_or_default() {
        // The outputs of a node that fails stay undefined.
        let _ = import.add_node(position);
    }
    import
        .named_values()
        .map(|(name, value)| (name.to_owned(), import.program.fact(value).to_type()))
        .collect()
}

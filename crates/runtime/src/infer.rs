//! The types of a model's values, for people to read.

use std::collections::HashMap;

use sardonyx_graph::{AxisSize, Model, Symbol, TensorType, Type, TypeKind};
use sardonyx_kernels::Cpu;
use sardonyx_ops::program::{Import, declared_fact};

use crate::prelude::*;

/// The type of every value that can be worked out. What follows an unsupported or invalid node is left out.
///
/// It takes axes of one name to be equal, and sizes to be ordinary ones, as the usual plan does.
pub fn infer_types(model: &Model) -> HashMap<String, Type> {
    let start = Cpu::new(1).and_then(|cpu| Import::new(model, Program::new(cpu)));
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
        .map(|(name, value)| (name.to_owned(), type_of(import.program.fact(value))))
        .collect()
}

pub(crate) fn type_of(fact: &Fact) -> Type {
    if let Some(container) = &fact.container {
        return Type::clone(container);
    }
    let axis = |dim: &Dim| {
        let mut has_name = !dim.is_unknown();
        dim.visit_symbols(&mut |symbol| has_name &= matches!(symbol, Symbol::Named(_)));
        match dim {
            Dim::Known(size) => AxisSize::Value(*size),
            _ if has_name => AxisSize::Named(dim.to_string()),
            _ => AxisSize::Unknown,
        }
    };
    let shape = fact.shape.as_ref().map(|shape| shape.iter().map(|dim| axis(dim).into()).collect());
    TypeKind::Tensor(TensorType { dtype: Some(fact.dtype), shape }).into()
}

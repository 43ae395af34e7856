//! Choosing and setting the IR version, which older runtimes check before anything else.

use sardonyx_graph::TensorType;

use crate::prelude::*;

pub const NEWEST_IR_VERSION: i64 = 14;

/// The IR version released with the model's opsets, or a later one if the model's features need it.
pub fn least_ir_version(model: &Model) -> i64 {
    let by_opsets =
        model.opsets.iter().map(|import| match (canonical_domain(&import.domain), import.version) {
            ("", 28..) => 14,
            ("", 25..) => 13,
            ("", 24) => 12,
            ("", 23) => 11,
            ("", 21..) | ("ai.onnx.ml", 5..) => 10,
            ("", 19..) | ("ai.onnx.ml", 4) => 9,
            ("", 15..) | ("ai.onnx.ml", 3) => 8,
            ("", 12..) | ("ai.onnx.preview.training", _) => 7,
            ("", 11) | ("ai.onnx.ml", 2) => 6,
            ("", 10) => 5,
            ("", 9) => 4,
            _ => 3,
        });
    let by_functions = model.functions.iter().map(|function| match function {
        _ if !function.overload.is_empty() => 10,
        _ if !function.default_attributes.is_empty() => 9,
        _ => 8,
    });
    let by_graphs = model.all_graphs().flat_map(|graph| {
        let types = graph.declarations().filter_map(|value| value.ty.as_ref()).map(for_type);
        let weights = graph.initializers.iter().map(|stored| for_dtype(stored.weight.dtype()));
        types.chain(weights).chain(graph.sparse_initializers.first().map(|_| 6))
    });
    // IR version 3 cannot tell a constant initializer from an input's default, or give a subgraph an initializer.
    let has_defaults =
        model.ir_version >= 4 && model.graph.required_inputs().count() < model.graph.inputs.len();
    let has_inner_weights = model.all_graphs().skip(1).any(|graph| !graph.initializers.is_empty());
    let least = if has_defaults || has_inner_weights { 4 } else { 3 };
    by_opsets.chain(by_functions).chain(by_graphs).fold(least, i64::max)
}

fn for_type(ty: &Type) -> i64 {
    let of_tensor = |tensor: &TensorType| tensor.dtype.map_or(3, for_dtype);
    match &ty.kind {
        TypeKind::Tensor(tensor) => of_tensor(tensor),
        TypeKind::SparseTensor(tensor) => of_tensor(tensor).max(8),
        TypeKind::Optional(inner) => for_type(inner).max(8),
        TypeKind::Sequence(inner) | TypeKind::Map { value: inner, .. } => for_type(inner),
        _ => 3,
    }
}

fn for_dtype(dtype: DType) -> i64 {
    match dtype.code() {
        ..=15 => 3,
        16 => 4,
        17..=20 => 9,
        21 | 22 => 10,
        23 => 11,
        24 => 12,
        25 | 26 => 13,
        _ => 14,
    }
}

/// Sets the IR version. Before version 4 initializers must be listed as inputs, so they are added or removed.
pub fn set_ir_version(model: &mut Model, version: i64) {
    if model.ir_version < 4 {
        model.for_each_graph(&mut |graph| graph.inputs = graph.required_inputs().cloned().collect());
    }
    if version < 4 {
        model.for_each_graph(&mut |graph| {
            let listed = |stored: &Initializer| ValueInfo::new(&stored.name, stored.weight.ty());
            graph.inputs.extend(graph.initializers.iter().map(listed));
        });
    }
    model.ir_version = version;
}

//! What the server and its models say of themselves.

use sardonyx_graph::{Axis, TypeKind};
use sardonyx_session::{Port, Session};
use sardonyx_tensor::{Result, err};
use serde_json::{Value as Json, json};

use super::{VERSION, datatype};

pub(crate) fn server() -> Json {
    json!({ "name": "sardonyx", "version": env!("CARGO_PKG_VERSION"), "extensions": ["binary_tensor_data"] })
}

/// It is an error if the protocol cannot carry an input or an output.
pub(crate) fn model(name: &str, session: &Session) -> Result<Json> {
    let inputs = session.inputs().iter().map(|port| tensor("input", port)).collect::<Result<Json>>()?;
    let outputs = session.outputs().iter().map(|port| tensor("output", port)).collect::<Result<Json>>()?;
    Ok(
        json!({ "name": name, "versions": [VERSION], "platform": "onnx_onnxv1", "inputs": inputs, "outputs": outputs }),
    )
}

fn tensor(role: &str, port: &Port) -> Result<Json> {
    let size = |axis: &Axis| axis.fixed().map_or(-1, |size| size as i64);
    let (dtype, shape) = match &port.ty().0.kind {
        // The protocol has no way to leave the rank open.
        TypeKind::Tensor(tensor) => {
            (tensor.dtype, tensor.shape.as_ref().map_or(vec![-1], |axes| axes.iter().map(size).collect()))
        }
        // A classifier's map for each row goes out as a matrix.
        TypeKind::Sequence(item) if role == "output" => match &item.kind {
            TypeKind::Map { value, .. } => (value.as_tensor().and_then(|scores| scores.dtype), vec![-1, -1]),
            _ => (None, Vec::new()),
        },
        _ => (None, Vec::new()),
    };
    let datatype = dtype.and_then(datatype).ok_or_else(|| {
        let error = err!(
            Unsupported,
            "its {role} {:?} is {}, which the protocol cannot carry",
            port.name(),
            port.ty()
        );
        error.with_hint("cut the model down to tensors of the usual types with `sardonyx extract`")
    })?;
    Ok(json!({ "name": port.name(), "datatype": datatype, "shape": shape }))
}

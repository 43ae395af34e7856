//! Completes the declared shapes of a session's outputs, as ONNX Runtime reports them.

use sardonyx_tensor::Result;

use crate::{AsModel, Dim, Port, Session, Type, TypeKind};

impl Session {
    /// Like [`outputs`](Self::outputs), with the sizes that shape inference finds in `model`, which is the session's.
    ///
    /// A fixed size replaces whatever is declared. An input's axis name fills an axis that has no name.
    pub fn inferred_outputs(&self, model: &impl AsModel) -> Result<Vec<Port>> {
        let is_fixed = |shape: Vec<Dim>| shape.iter().all(|size| matches!(size, Dim::Fixed(_)));
        let is_open =
            |port: &Port| port.ty().kind() == TypeKind::Tensor && !port.shape().is_some_and(is_fixed);
        if !self.outputs().iter().any(is_open) {
            return Ok(self.outputs().to_vec());
        }
        let inferred = Port::list(&sardonyx_passes::infer_shapes(model.model_data().ir())?.graph.outputs);
        let input_sizes: Vec<Dim> = self.inputs().iter().filter_map(Port::shape).flatten().collect();
        let better = |(declared, inferred): (Dim, Dim)| match (&declared, &inferred) {
            (_, Dim::Fixed(_)) => inferred,
            (Dim::Unknown, _) if input_sizes.contains(&inferred) => inferred,
            _ => declared,
        };
        let completed = |port: &Port| {
            let inferred =
                inferred.iter().find(|other| other.name() == port.name() && is_open(port))?.shape()?;
            let declared = port.shape().unwrap_or_else(|| vec![Dim::Unknown; inferred.len()]);
            let dtype = port.dtype().filter(|_| declared.len() == inferred.len())?;
            Some(Port::named(
                port.name(),
                Type::tensor(dtype, declared.into_iter().zip(inferred).map(better)),
            ))
        };
        Ok(self.outputs().iter().map(|port| completed(port).unwrap_or_else(|| port.clone())).collect())
    }
}

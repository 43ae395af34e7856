//! ONNX Runtime's overrides of weights and free dimensions.

use std::collections::HashMap;

use sardonyx_passes::edit;
use sardonyx_tensor::{Result, Tensor};

use crate::{Dim, ModelData};

/// Weights and sizes to put into a model before a session is built, with `Model::with_overrides`.
///
/// One set may serve several models, so a name that a model lacks is ignored.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Overrides {
    weights: Vec<(String, Tensor)>,
    sizes_by_name: HashMap<String, usize>,
    sizes_by_denotation: HashMap<String, usize>,
}

impl Overrides {
    /// No overrides.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the main graph's weight of this name.
    pub fn weight(mut self, name: &str, tensor: Tensor) -> Self {
        self.weights.retain(|(earlier, _)| earlier != name);
        self.weights.push((name.into(), tensor));
        self
    }

    /// Fixes the inputs' axes of this name.
    pub fn dim(mut self, name: &str, size: usize) -> Self {
        self.sizes_by_name.insert(name.into(), size);
        self
    }

    /// Fixes the inputs' free axes that have this denotation, such as `DATA_BATCH`, in any case.
    pub fn dim_by_denotation(mut self, denotation: &str, size: usize) -> Self {
        self.sizes_by_denotation.insert(denotation.to_uppercase(), size);
        self
    }

    #[doc(hidden)]
    pub fn apply(&self, original: &ModelData) -> Result<ModelData> {
        let mut model = original.clone();
        let mut weights = self.weights.clone();
        weights
            .retain(|(name, _)| original.ir().graph.initializers.iter().any(|stored| stored.name == *name));
        if !weights.is_empty() {
            model = ModelData::new(edit::with_weights(model.ir(), &weights)?);
        }
        let mut named = Vec::new();
        for port in original.inputs() {
            for (axis, declared) in (0..).zip(port.ty().0.shape().unwrap_or_default()) {
                let by_name = declared.name().and_then(|name| self.sizes_by_name.get_key_value(name));
                match (by_name, self.sizes_by_denotation.get(&declared.denotation.to_uppercase())) {
                    (Some((name, &fixed)), _) if named.iter().all(|(seen, _)| seen != name) => {
                        named.push((name.clone(), fixed))
                    }
                    (None, Some(&fixed)) if declared.fixed().is_none() => {
                        let fixed = Dim::Fixed(fixed).into_size();
                        model = ModelData::new(edit::with_axis(model.ir(), &[port.name()], axis, &fixed)?);
                    }
                    _ => {}
                }
            }
        }
        if named.is_empty() { Ok(model) } else { edit::with_dims(model.ir(), &named).map(ModelData::new) }
    }
}

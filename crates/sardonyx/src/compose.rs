use sardonyx_passes::ComposeOptions;
use sardonyx_tensor::Result;

use crate::Model;

/// Joins models in a chain. Outputs meet later inputs of the same name, or else the only output meets the only input.
///
/// Names that clash are numbered, and opsets are reconciled. The result shares its weights with the parts.
pub fn compose(models: &[&Model]) -> Result<Model> {
    compose_with(models, &ComposeOptions::new())
}

/// Like [`compose`], with a say in what is connected.
pub fn compose_with(models: &[&Model], options: &ComposeOptions) -> Result<Model> {
    let parts: Vec<_> = models.iter().map(|model| model.ir()).collect();
    sardonyx_passes::compose(&parts, options).map(Model::new)
}

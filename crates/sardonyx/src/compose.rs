use sardonyx_passes::Composition;
use sardonyx_tensor::Result;

use crate::Model;

/// How [`compose_with`] joins models.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ComposeOptions(Composition);

impl ComposeOptions {
    /// What [`compose`] does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Feeds an input of a later model from an output of an earlier one. Nothing is then connected by name.
    ///
    /// Where several models have a name, put the number of one in front, counting from 1: `2:input`.
    pub fn connect(mut self, output: impl Into<String>, input: impl Into<String>) -> Self {
        self.0.connections.get_or_insert_default().push((output.into(), input.into()));
        self
    }

    /// Connects nothing but what [`connect`](Self::connect) names.
    pub fn side_by_side(mut self) -> Self {
        self.0.connections.get_or_insert_default();
        self
    }

    /// Lets a connected output stay an output.
    pub fn keep(mut self, output: impl Into<String>) -> Self {
        self.0.kept.push(output.into());
        self
    }

    /// Whether a `Cast`, or axes of size 1, may go between the two sides of a connection.
    pub fn bridge(mut self, bridge: bool) -> Self {
        self.0.bridges = bridge;
        self
    }

    /// Whether unconnected inputs of one name become one input. Otherwise the later ones are numbered.
    pub fn share_inputs(mut self, share: bool) -> Self {
        self.0.shares_inputs = share;
        self
    }
}

/// Joins models in a chain. Outputs meet later inputs of the same name, or else the only output meets the only input.
///
/// Names that clash are numbered, and opsets are reconciled. The result shares its weights with the parts.
pub fn compose(models: &[&Model]) -> Result<Model> {
    compose_with(models, &ComposeOptions::new())
}

/// Like [`compose`], with a say in what is connected.
pub fn compose_with(models: &[&Model], options: &ComposeOptions) -> Result<Model> {
    let parts: Vec<_> = models.iter().map(|model| model.ir()).collect();
    sardonyx_passes::compose(&parts, &options.0).map(Model::new)
}

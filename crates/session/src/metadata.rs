//! What a session says about its model.

use sardonyx_graph as ir;
use serde::Serialize;

/// What a model's author wrote about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Metadata {
    /// The tool that wrote the model.
    pub producer_name: String,
    /// The name of the main graph.
    pub graph_name: String,
    /// The description of the main graph.
    pub graph_description: String,
    /// The model's namespace, such as `com.example`.
    pub domain: String,
    /// The description of the model.
    pub description: String,
    /// The model's own version, if it has one.
    pub version: Option<i64>,
    /// Further keys and values.
    pub custom: Vec<(String, String)>,
}

impl Metadata {
    pub(crate) fn of(model: &ir::Model) -> Self {
        Self {
            producer_name: model.producer_name.clone(),
            graph_name: model.graph.name.clone(),
            graph_description: model.graph.annotations.doc.clone(),
            domain: model.domain.clone(),
            description: model.annotations.doc.clone(),
            version: (model.model_version != 0).then_some(model.model_version),
            custom: model.annotations.metadata.clone(),
        }
    }
}

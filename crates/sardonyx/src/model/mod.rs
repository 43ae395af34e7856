#[cfg(feature = "tools")]
mod draw;
#[cfg(feature = "tools")]
mod edit;
#[cfg(feature = "tools")]
mod transform;

use std::fmt;
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use sardonyx_format::{self as format, LoadOptions, SaveOptions};
use sardonyx_graph as ir;
use sardonyx_session::ModelData;
use sardonyx_tensor::Result;

#[cfg(feature = "tools")]
use crate::Graph;
use crate::{Node, OperatorUse, Port, SessionOptions, Weight, locate_model};

/// An ONNX model. It never changes, and cloning it shares its weights.
///
/// A model keeps everything that its file holds, even what sardonyx cannot run or does not know, so
/// saving it loses nothing.
#[derive(Clone)]
pub struct Model(pub(crate) ModelData);

impl Model {
    /// Loads a model from its file, its folder or [the Hugging Face Hub](locate_model), and finds its external data.
    ///
    /// A large file stays open, and its weights are read when a session is built or the model is saved.
    /// If the file has been written to by then, that fails with an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        format::load_model(locate_model(path)?).map(Self::new)
    }

    /// Decodes a model that has no external data.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Self> {
        format::model_from_bytes(bytes.as_ref()).map(Self::new)
    }

    /// Like [`load`](Self::load), with some of the external data given.
    pub fn load_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        format::load_model_with(&locate_model(path)?, options).map(Self::new)
    }

    /// Decodes a model whose external data the options give.
    pub fn from_bytes_with(bytes: impl AsRef<[u8]>, options: &LoadOptions) -> Result<Self> {
        format::model_from_bytes_with(bytes.as_ref(), options).map(Self::new)
    }

    /// Reads a model that has no external data, to the end of the stream.
    pub fn from_reader(reader: impl Read) -> Result<Self> {
        format::model_from_reader(reader).map(Self::new)
    }

    pub(crate) fn new(ir: ir::Model) -> Self {
        Self(ModelData::new(ir))
    }

    /// Saves the model, with external data if it is over 2 GB.
    ///
    /// The file is replaced whole or not at all, and may be the one that the model came from.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path, &SaveOptions::new())
    }

    /// Like [`save`](Self::save), with a choice of where the weights go.
    pub fn save_with(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        format::save_model(self.ir(), path, options)
    }

    /// Saves the model at `path`, or under a numbered name if that is taken, and with no wider permissions
    /// than the model at `original`. Returns the path.
    #[doc(hidden)]
    pub fn save_beside(&self, path: &Path, original: &Path) -> Result<PathBuf> {
        format::save_model_beside(self.ir(), path, original)
    }

    /// Encodes the model with its weights in it, which must come to less than 2 GB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        format::model_to_bytes(self.ir())
    }

    /// Like [`to_bytes`](Self::to_bytes), for a model of any size. Past 2 GB, only sardonyx can decode it.
    pub fn to_unlimited_bytes(&self) -> Result<Vec<u8>> {
        format::model_to_unlimited_bytes(self.ir())
    }

    /// The inputs that a run needs.
    pub fn inputs(&self) -> &[Port] {
        self.0.inputs()
    }

    /// The inputs for which a weight is the default. Older models list every weight here.
    pub fn optional_inputs(&self) -> &[Port] {
        self.0.optional_inputs()
    }

    /// The declared outputs.
    pub fn outputs(&self) -> &[Port] {
        self.0.outputs()
    }

    /// The nodes of the main graph, in the file's order.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        self.ir().graph.nodes.iter().map(Node)
    }

    /// The nodes of the main graph and of the bodies in it, such as those of `If` and `Loop`.
    pub fn all_nodes(&self) -> impl Iterator<Item = Node<'_>> {
        self.ir().graph.all_nodes().map(Node)
    }

    /// The dense initializers of the main graph.
    pub fn weights(&self) -> impl ExactSizeIterator<Item = Weight<'_>> {
        self.ir().graph.initializers.iter().map(Weight)
    }

    /// The one of the [`weights`](Self::weights) that has this name.
    pub fn weight(&self, name: &str) -> Result<Weight<'_>> {
        let unknown = || ir::wording::no_such("weight", name, self.weights().map(Weight::name));
        self.weights().find(|weight| weight.name() == name).ok_or_else(unknown)
    }

    /// The number of elements in the initializers of all the model's graphs, and in the arrays of floats
    /// that `Constant` nodes hold, which is where some exporters put the weights.
    pub fn parameter_count(&self) -> u64 {
        self.0.parameter_count()
    }

    /// The main graph, with the types that can be inferred, and each node after those that it depends on.
    #[cfg(feature = "tools")]
    pub fn graph(&self) -> Graph<'_> {
        self.0.graph()
    }

    /// The operators that the model defines out of others.
    #[cfg(feature = "tools")]
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Graph<'_>> {
        self.described().functions.iter().map(Graph::of_function)
    }

    /// The operators that the model needs, in order of domain and name. Those in its subgraphs and in the
    /// functions that it calls are among them.
    pub fn ops(&self) -> Vec<OperatorUse> {
        self.ops_with(&SessionOptions::new())
    }

    /// Like [`ops`](Self::ops), given the custom operators of these options.
    pub fn ops_with(&self, options: &SessionOptions) -> Vec<OperatorUse> {
        sardonyx_session::operator_uses(self, options)
    }

    /// Each imported domain, once, with its version. The default domain's name is empty.
    pub fn opsets(&self) -> Vec<(&str, i64)> {
        self.0.opsets()
    }

    /// The version of the ONNX file format.
    pub fn ir_version(&self) -> i64 {
        self.ir().ir_version
    }

    /// The tool that wrote the model.
    pub fn producer_name(&self) -> &str {
        &self.ir().producer_name
    }

    /// The version of the tool that wrote the model.
    pub fn producer_version(&self) -> &str {
        &self.ir().producer_version
    }

    /// The name of the main graph.
    pub fn name(&self) -> &str {
        &self.ir().graph.name
    }

    /// The description that the model's author gave it.
    pub fn description(&self) -> &str {
        &self.ir().annotations.doc
    }

    /// The description of the main graph.
    pub fn graph_description(&self) -> &str {
        &self.ir().graph.annotations.doc
    }

    /// The namespace that the model's author gave it, such as `com.example`.
    pub fn domain(&self) -> &str {
        &self.ir().domain
    }

    /// The version that the model's author gave it, or 0.
    pub fn version(&self) -> i64 {
        self.ir().model_version
    }

    /// The keys and values that the model's author attached to it.
    pub fn metadata(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.ir().annotations.metadata.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

#[doc(hidden)]
impl Deref for Model {
    type Target = ModelData;

    fn deref(&self) -> &ModelData {
        &self.0
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use sardonyx::{Dim, Model, Result};

use super::{Destination, names, pair, split};
use crate::args::dim;

/// The changes are made in the order of these flags, so all but --rename use the old names.
#[derive(Args)]
pub struct Edit {
    /// An .onnx file
    model: PathBuf,

    /// Put a model in the place of a node, which is named by its name or by an output
    #[arg(long, value_name = "NODE=FILE", value_parser = pair)]
    replace_node: Vec<String>,

    /// Replace the weights that an .npz, .safetensors or JSON file has names for
    #[arg(long, value_name = "FILE")]
    weights: Vec<PathBuf>,

    /// Give an axis of an input a size, or a name that makes it dynamic: image:0=batch
    #[arg(long, value_name = "INPUT:AXIS=SIZE", value_parser = axis)]
    axis: Vec<(String, i64, String)>,

    /// Fix the axes of this name
    #[arg(long = "dim", value_name = "NAME=N", value_parser = dim)]
    dims: Vec<(String, usize)>,

    /// Make a value an output too
    #[arg(long, value_name = "NAME")]
    add_output: Vec<String>,

    /// Remove an output, and what only it needs
    #[arg(long, value_name = "NAME")]
    drop_output: Vec<String>,

    /// Rename a value
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    rename: Vec<String>,

    #[command(flatten)]
    to: Destination,
}

impl Edit {
    pub fn execute(&self) -> Result<()> {
        let mut model = Model::load(&self.model)?;
        for replacement in &self.replace_node {
            let (node, path) = split(replacement, |name| model.all_nodes().any(|node| node.name() == name));
            model = model.replace_node(node, &Model::load(path)?)?;
        }
        for path in &self.weights {
            model = model.with_weights_from(path)?;
        }
        // Inputs that get the same size change together, since the model may not work in between.
        let mut axes = BTreeMap::<_, Vec<&str>>::new();
        self.axis.iter().for_each(|(input, axis, size)| axes.entry((*axis, size)).or_default().push(input));
        for ((axis, size), inputs) in axes {
            let size = size.parse().map_or_else(|_| Dim::Named(size.clone()), Dim::Fixed);
            model = model.with_axis(&inputs, axis, size)?;
        }
        if !self.dims.is_empty() {
            model = model.with_dims(self.dims.clone())?;
        }
        if !self.add_output.is_empty() {
            model = model.add_outputs(&names(&self.add_output))?;
        }
        if !self.drop_output.is_empty() {
            model = model.drop_outputs(&names(&self.drop_output))?;
        }
        let renaming = self.rename.iter().map(|pair| split(pair, |name| model.graph().value(name).is_some()));
        self.to.write(&model.rename(renaming)?)
    }
}

fn axis(text: &str) -> Result<(String, i64, String), &'static str> {
    let parts = text.rsplit_once('=').and_then(|(place, size)| Some((place.rsplit_once(':')?, size)));
    let is_size = |size: &str| !size.is_empty() && !size.starts_with('-');
    let parsed = parts.and_then(|((input, axis), size)| {
        Some((input.into(), axis.parse().ok()?, is_size(size).then(|| size.into())?))
    });
    parsed.ok_or("give an input, an axis, and a size or a name, such as image:0=batch")
}

use std::path::PathBuf;

use clap::Args;
use sardonyx::{ComposeOptions, Model, Result, compose_with};

use super::{Destination, pair, split};

#[derive(Args)]
pub struct Compose {
    /// Two or more .onnx files, in the order in which data goes through them
    #[arg(value_name = "MODEL", required = true, num_args = 2..)]
    models: Vec<PathBuf>,

    /// Feed a later model's input from an earlier one's output
    ///
    /// Without this, outputs meet inputs of the same name, or else the only output meets the only input.
    /// Where several models have a name, put the number of one in front: 1:y=2:x.
    #[arg(long, value_name = "OUTPUT=INPUT", value_parser = pair)]
    connect: Vec<String>,

    /// Connect nothing but what --connect names
    #[arg(long)]
    side_by_side: bool,

    /// Let a connected output stay an output
    #[arg(long, value_name = "OUTPUT")]
    keep: Vec<String>,

    /// Insert the Cast, or the axes of size 1, that a connection needs
    #[arg(long)]
    bridge: bool,

    /// Make one input of the unconnected ones that have one name
    #[arg(long)]
    share_inputs: bool,

    #[command(flatten)]
    to: Destination,
}

impl Compose {
    pub fn execute(&self) -> Result<()> {
        let models = self.models.iter().map(Model::load).collect::<Result<Vec<_>>>()?;
        let mut options = ComposeOptions::new().bridge(self.bridge).share_inputs(self.share_inputs);
        if self.side_by_side {
            options = options.side_by_side();
        }
        for connection in &self.connect {
            let (output, input) = split(connection, |name| {
                models.iter().flat_map(Model::outputs).any(|port| port.name() == name)
            });
            options = options.connect(output, input);
        }
        let options = self.keep.iter().fold(options, ComposeOptions::keep);
        self.to.write(&compose_with(&models.iter().collect::<Vec<_>>(), &options)?)
    }
}

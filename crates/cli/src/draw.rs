use std::path::PathBuf;

use clap::Args;
use sardonyx::{Model, Result};

use crate::text::tell;

#[derive(Args)]
pub struct Draw {
    /// An .onnx file
    model: PathBuf,

    /// The picture: .html for a page with pan, zoom and search, .svg, or .dot for Graphviz
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Draw {
    pub fn execute(&self) -> Result<()> {
        Model::load(&self.model)?.draw(&self.output)?;
        tell("wrote", self.output.display());
        Ok(())
    }
}

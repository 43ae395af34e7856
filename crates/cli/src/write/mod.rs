//! The commands that make a model out of others.

mod compose;
mod edit;
mod quantize;
mod simplify;

use std::path::PathBuf;

use clap::Args;
pub use compose::Compose;
pub use edit::Edit;
pub use quantize::Quantize;
use sardonyx::{Model, Port, Result, SaveOptions};
use serde_json::{Value as Json, json};
pub use simplify::Simplify;

use crate::text::{counted, print};

#[derive(Args)]
#[command(next_help_heading = "Writing")]
struct Destination {
    /// The .onnx file to write, which may be one that is read
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Put the weights in FILE.data (FILE.1.data if another model needs that), as is done anyway past 2 GB
    #[arg(long)]
    external_data: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Destination {
    fn save(&self, model: &Model) -> Result<()> {
        let options = SaveOptions::new();
        model.save_with(&self.output, &if self.external_data { options.external_data(true) } else { options })
    }

    /// Saves a model, and says what it takes and gives.
    fn write(&self, model: &Model) -> Result<()> {
        self.save(model)?;
        let opset =
            model.opsets().into_iter().find(|(domain, _)| domain.is_empty()).map(|(_, version)| version);
        let (path, nodes) = (self.output.display(), model.all_nodes().count());
        if self.json {
            let ports = |ports: &[Port]| -> Json {
                ports.iter().map(|port| json!({"name": port.name(), "type": port.ty().to_string()})).collect()
            };
            return print(json!({
                "file": path.to_string(), "nodes": nodes, "opset": opset, "ir_version": model.ir_version(),
                "inputs": ports(model.inputs()), "outputs": ports(model.outputs()),
            }));
        }
        let opset = opset.map_or(String::new(), |opset| format!(", opset {opset}"));
        let lines = |label: &str, ports: &[Port]| {
            ports.iter().map(|port| format!("\n  {label} {port}")).collect::<String>()
        };
        let interface = lines("input ", model.inputs()) + &lines("output", model.outputs());
        print(format!(
            "wrote {path}: {}{opset}, IR version {}{interface}",
            counted(nodes, "node"),
            model.ir_version()
        ))
    }
}

#[derive(Args)]
pub struct Convert {
    /// An .onnx file
    model: PathBuf,

    /// The version of the default domain to write, from 7 to 29
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(7..=29))]
    opset: i64,

    #[command(flatten)]
    to: Destination,
}

impl Convert {
    pub fn execute(&self) -> Result<()> {
        self.to.write(&Model::load(&self.model)?.convert(self.opset)?)
    }
}

#[derive(Args)]
pub struct Extract {
    /// An .onnx file
    model: PathBuf,

    /// A value that becomes an input. The model's own inputs stay if they are still needed
    #[arg(long, value_name = "NAME")]
    from: Vec<String>,

    /// A value that becomes an output [default: the model's outputs]
    #[arg(long, value_name = "NAME")]
    to: Vec<String>,

    #[command(flatten)]
    destination: Destination,
}

impl Extract {
    pub fn execute(&self) -> Result<()> {
        self.destination.write(&Model::load(&self.model)?.extract(&names(&self.from), &names(&self.to))?)
    }
}

#[derive(Args)]
pub struct Grad {
    /// An .onnx file
    model: PathBuf,

    /// The value whose sum is differentiated
    #[arg(long, value_name = "NAME")]
    of: String,

    /// The inputs, weights or inner values to differentiate with respect to
    #[arg(long, value_name = "NAME", required = true, num_args = 1..)]
    wrt: Vec<String>,

    #[command(flatten)]
    to: Destination,
}

impl Grad {
    pub fn execute(&self) -> Result<()> {
        self.to.write(&Model::load(&self.model)?.grad(&self.of, &names(&self.wrt))?)
    }
}

#[derive(Args)]
pub struct InferShapes {
    /// An .onnx file
    model: PathBuf,

    #[command(flatten)]
    to: Destination,
}

impl InferShapes {
    pub fn execute(&self) -> Result<()> {
        self.to.write(&Model::load(&self.model)?.infer_shapes()?)
    }
}

fn names(all: &[String]) -> Vec<&str> {
    all.iter().map(String::as_str).collect()
}

/// Splits `LEFT=RIGHT` at the first `=` that leaves something that `is_left` knows, or else at the first.
fn split(text: &str, is_left: impl Fn(&str) -> bool) -> (&str, &str) {
    let mut splits = text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
    splits.find(|(left, _)| is_left(left)).or(text.split_once('=')).unwrap_or((text, ""))
}

fn pair(text: &str) -> Result<String, &'static str> {
    if text.contains('=') { Ok(text.into()) } else { Err("give two parts with = between them") }
}

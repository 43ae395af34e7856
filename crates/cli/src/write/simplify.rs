use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use sardonyx::{Model, Result};
use serde_json::{Map, json};

use super::Destination;
use crate::args::dim;
use crate::text::{grouped, print, table};

#[derive(Args)]
pub struct Simplify {
    /// An .onnx file
    model: PathBuf,

    /// Fix a named axis at this size first
    #[arg(long = "dim", value_name = "NAME=N", value_parser = dim)]
    dims: Vec<(String, usize)>,

    #[command(flatten)]
    to: Destination,
}

impl Simplify {
    pub fn execute(&self) -> Result<()> {
        let before = Model::load(&self.model)?;
        let fixed =
            if self.dims.is_empty() { before.clone() } else { before.with_dims(self.dims.clone())? };
        let after = fixed.simplify()?;
        self.to.save(&after)?;

        let models = [&before, &after];
        let mut operators = BTreeMap::<&str, [u64; 2]>::new();
        for (side, model) in models.into_iter().enumerate() {
            model.all_nodes().for_each(|node| operators.entry(node.op_type()).or_default()[side] += 1);
        }
        let totals = [
            ("nodes", models.map(|model| model.all_nodes().count() as u64)),
            ("weights", models.map(|model| model.weights().len() as u64)),
            ("parameters", models.map(Model::parameter_count)),
        ];
        if self.to.json {
            let entry = |(name, [before, after]): (&str, [u64; 2])| {
                (name.into(), json!({"before": before, "after": after}))
            };
            let mut report: Map<_, _> = totals.into_iter().map(entry).collect();
            report.insert("operators".into(), operators.into_iter().map(entry).collect::<Map<_, _>>().into());
            return print(json!(report));
        }
        let changed = operators.into_iter().filter(|(_, [before, after])| before != after);
        let rows = changed
            .chain(totals)
            .map(|(name, [before, after])| vec![name.into(), grouped(before), grouped(after)]);
        let heading = ["", "before", "after"].map(String::from).to_vec();
        let rows = table("<>>", [heading].into_iter().chain(rows));
        print(format!("wrote {}\n{rows}", self.to.output.display()))
    }
}

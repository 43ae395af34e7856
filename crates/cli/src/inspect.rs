use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use sardonyx::reports::{InspectReport, PortReport};
use sardonyx::{Model, PlanStep, Result, Session};

use crate::text::{counted, grouped, print, print_json, table};

/// The most characters of a description or a metadata value that are shown as text.
const LONGEST: usize = 100;

#[derive(Args)]
pub struct Inspect {
    /// An .onnx file
    model: PathBuf,

    /// Also list every weight and node, with types, attributes and small constants
    #[arg(long)]
    nodes: bool,

    /// Also list the steps that a run takes, after the optimiser
    #[arg(long)]
    plan: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn execute(&self) -> Result<()> {
        let model = Model::load(&self.model)?;
        let plan = self.plan.then(|| Session::new(&model)?.plan()).transpose()?;
        let report = InspectReport::new(&model, self.nodes && self.json, plan);
        if self.json {
            print_json(&report)
        } else {
            print(text(&report, self.nodes.then(|| model.to_string())))
        }
    }
}

fn text(report: &InspectReport, nodes: Option<String>) -> String {
    let opsets = report.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).join(", ");
    let facts = [
        ("name", report.name.to_owned()),
        ("description", shortened(report.description)),
        ("producer", format!("{} {}", report.producer.name, report.producer.version).trim().to_owned()),
        ("IR version", report.ir_version.to_string()),
        ("opsets", opsets),
        ("parameters", grouped(report.parameters)),
        ("nodes", grouped(report.node_count as u64)),
    ];
    let facts = facts.into_iter().filter(|fact| !fact.1.is_empty());
    let port = |port: &PortReport| vec![port.name.clone(), port.r#type.clone()];
    let mut inputs = table("<<", report.inputs.iter().map(port));
    if let count @ 1.. = report.optional_inputs.len() {
        let separator = if inputs.is_empty() { "" } else { "\n" };
        inputs += &format!("{separator}  and {} that may be overridden", counted(count, "weight"));
    }
    let operators = report.operators.iter().map(|(name, count)| vec![name.clone(), grouped(*count as u64)]);
    let step = |step: &PlanStep| {
        let call = format!("{}({})", step.kernel, step.inputs.join(", "));
        vec![step.outputs.join(", "), call, step.node.clone()]
    };
    let metadata = report.metadata.iter().map(|(key, value)| vec![key.clone(), shortened(value)]);
    let sections = [
        ("Model", table("<<", facts.map(|(name, value)| vec![name.to_owned(), value]))),
        ("Metadata", table("<<", metadata)),
        ("Inputs", inputs),
        ("Outputs", table("<<", report.outputs.iter().map(port))),
        ("Operators", table("<>", operators)),
        ("Nodes", table("<", nodes.unwrap_or_default().lines().map(|line| vec![line.to_owned()]))),
        ("Plan", table("<<<", report.plan.iter().flatten().map(step))),
    ];
    let sections = sections.iter().filter(|(_, body)| !body.is_empty());
    sections.map(|(title, body)| format!("{title}\n{body}")).join("\n\n")
}

fn shortened(text: &str) -> String {
    let line = text.split_whitespace().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

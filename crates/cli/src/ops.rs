use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use sardonyx::reports::{NeededOperators, SupportedOperators, domain_name};
use sardonyx::{Model, Operator, OperatorUse, Result, Support};

use crate::text::{counted, print, print_json, table};

#[derive(Args)]
pub struct Ops {
    /// An .onnx file. Without one, every supported operator is listed
    model: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Ops {
    /// Returns whether nothing is missing.
    pub fn execute(&self) -> Result<bool> {
        let Some(path) = &self.model else {
            let report = SupportedOperators { operators: sardonyx::ops() };
            if self.json { print_json(&report) } else { print(supported_text(&report.operators)) }?;
            return Ok(true);
        };
        let report = NeededOperators::new(Model::load(path)?.ops());
        if self.json { print_json(&report) } else { print(needed_text(&report.operators, report.missing)) }?;
        Ok(report.missing == 0)
    }
}

fn supported_text(all: &[Operator]) -> String {
    let row = |operator: &Operator| vec![operator.name.clone(), operator.versions.iter().join(", ")];
    let section = |operators: &[Operator]| {
        let (domain, count) = (domain_name(&operators[0].domain), counted(operators.len(), "operator"));
        format!("{domain}: {count}, with their versions\n{}", table("<<", operators.iter().map(row)))
    };
    all.chunk_by(|a, b| a.domain == b.domain).map(section).join("\n\n")
}

fn needed_text(needed: &[OperatorUse], missing: usize) -> String {
    let row = |used: &OperatorUse| {
        let status = match used.support {
            Support::Missing if !used.first_node.is_empty() => {
                format!("missing, first in {:?}", used.first_node)
            }
            support => support.to_string(),
        };
        let opset = used.opset.map_or("-".into(), |opset| opset.to_string());
        vec![used.name.clone(), domain_name(&used.domain).into(), opset, used.count.to_string(), status]
    };
    let header = ["operator", "domain", "opset", "nodes", "support"].map(String::from).to_vec();
    let rows = table("<<>><", [header].into_iter().chain(needed.iter().map(row)));
    let verdict = if missing == 0 { "none".into() } else { missing.to_string() };
    format!("{rows}\n{}, {verdict} missing", counted(needed.len(), "operator"))
}

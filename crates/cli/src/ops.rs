use std::path::PathBuf;

use clap::Args;
use sardonyx::{Model, Operator, OperatorUse, Result, Support};
use serde_json::{Value as Json, json};

use crate::text::{counted, domain_name, print, table};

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
            let all = sardonyx::ops();
            return print(if self.json { supported_json(&all).to_string() } else { supported_text(&all) })
                .map(|()| true);
        };
        let needed = Model::load(path)?.ops();
        let missing = needed.iter().filter(|used| used.support == Support::Missing).count();
        print(if self.json {
            needed_json(&needed, missing).to_string()
        } else {
            needed_text(&needed, missing)
        })?;
        Ok(missing == 0)
    }
}

fn supported_text(all: &[Operator]) -> String {
    let row = |operator: &Operator| {
        let versions: Vec<_> = operator.versions.iter().map(i64::to_string).collect();
        vec![operator.name.clone(), versions.join(", ")]
    };
    let section = |operators: &[Operator]| {
        let (domain, count) = (domain_name(&operators[0].domain), counted(operators.len(), "operator"));
        format!("{domain}: {count}, with their versions\n{}", table("<<", operators.iter().map(row)))
    };
    all.chunk_by(|a, b| a.domain == b.domain).map(section).collect::<Vec<_>>().join("\n\n")
}

fn supported_json(all: &[Operator]) -> Json {
    let entry = |operator: &Operator| json!({ "domain": domain_name(&operator.domain), "name": operator.name, "versions": operator.versions });
    json!({ "operators": all.iter().map(entry).collect::<Json>() })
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

fn needed_json(needed: &[OperatorUse], missing: usize) -> Json {
    let entry = |used: &OperatorUse| {
        json!({
            "domain": domain_name(&used.domain), "name": used.name, "opset": used.opset,
            "support": used.support.to_string(), "count": used.count, "first_node": used.first_node,
        })
    };
    json!({ "missing": missing, "operators": needed.iter().map(entry).collect::<Json>() })
}

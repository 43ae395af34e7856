use std::path::PathBuf;

use clap::Args;
use sardonyx::{Model, Problem, Result};
use serde_json::{Value as Json, json};

use crate::text::{counted, print};

#[derive(Args)]
pub struct Check {
    /// An .onnx file
    model: PathBuf,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    /// Returns whether there is no error.
    pub fn execute(&self) -> Result<bool> {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            Model::load(&self.model)?.problems().into_iter().partition(Problem::is_error);
        print(if self.json {
            json!({"valid": errors.is_empty(), "errors": as_json(&errors), "warnings": as_json(&warnings)})
                .to_string()
        } else {
            let lines = |label: &str, problems: &[Problem]| -> String {
                problems.iter().map(|problem| format!("{label}: {problem}\n")).collect()
            };
            let verdict = if errors.is_empty() { "valid".into() } else { counted(errors.len(), "error") };
            format!(
                "{}{}{verdict}, {}",
                lines("error", &errors),
                lines("warning", &warnings),
                counted(warnings.len(), "warning")
            )
        })?;
        Ok(errors.is_empty())
    }
}

fn as_json(problems: &[Problem]) -> Vec<Json> {
    problems
        .iter()
        .map(|problem| json!({"path": problem.path, "node": problem.node, "message": problem.message}))
        .collect()
}

use std::path::PathBuf;

use clap::Args;
use sardonyx::reports::CheckReport;
use sardonyx::{Model, Result};

use crate::text::{counted, print, print_json};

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
        let model = Model::load(&self.model)?;
        let report = CheckReport::new(&model);
        if self.json {
            print_json(&report)?;
        } else {
            report.errors.iter().try_for_each(|error| print(format_args!("error: {error}")))?;
            report.warnings.iter().try_for_each(|warning| print(format_args!("warning: {warning}")))?;
            let verdict = if report.valid { "valid".into() } else { counted(report.errors.len(), "error") };
            print(format_args!("{verdict}, {}", counted(report.warnings.len(), "warning")))?;
        }
        Ok(report.valid)
    }
}

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use sardonyx::{Report, Result, VerifyOptions};

use crate::args::{Running, Tolerances};
use crate::text::{print, print_json, tell};

#[derive(Args)]
#[command(mut_arg("rtol", |arg| arg.help("The relative tolerance [default: that of the model's data.json, or 1e-3]")))]
#[command(mut_arg("atol", |arg| arg.help("The absolute tolerance [default: that of the model's data.json, or 1e-7]")))]
pub struct Verify {
    /// A Model Zoo folder or .tar.gz, an .onnx file with test data beside it, or a folder of those
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    tolerances: Tolerances,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    running: Running,
}

impl Verify {
    /// Whether everything passed.
    pub fn execute(&self) -> Result<bool> {
        let options =
            VerifyOptions::new().session(self.running.session_options()).run(self.running.run_options());
        let options = self.tolerances.rtol.into_iter().fold(options, VerifyOptions::rtol);
        let options = self.tolerances.atol.into_iter().fold(options, VerifyOptions::atol);
        let options = self.tolerances.decimal.into_iter().fold(options, VerifyOptions::decimal);
        // A path without models is passed on as it is, so that the report says why it fails.
        let found = |path: &PathBuf| sardonyx::find_models(path).unwrap_or_else(|_| vec![path.clone()]);
        let jobs: Vec<PathBuf> = self.paths.iter().flat_map(found).collect();
        let (bar, mut models) = (progress_bar(jobs.len()), Vec::new());
        for job in jobs {
            bar.set_message(job.to_string_lossy().replace(char::is_control, "?"));
            for model in sardonyx::verify_with(job, &options).models {
                for warning in &model.warnings {
                    bar.suspend(|| tell("warning", format_args!("{}: {warning}", model.path.display())));
                }
                if !self.json {
                    bar.suspend(|| print(&model))?;
                }
                models.push(model);
            }
            bar.inc(1);
        }
        bar.finish_and_clear();

        let report = Report::from_iter(models);
        if self.json { print_json(&report) } else { print(report.tally()) }?;
        Ok(report.passed())
    }
}

/// The bar draws on standard error, and only if that is a terminal.
fn progress_bar(len: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
    let bar = style.into_iter().fold(ProgressBar::new(len as u64), ProgressBar::with_style);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(500));
    }
    bar
}

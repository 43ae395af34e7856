//! `run` on many samples.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use clap::Args;
use sardonyx::{BatchEvent, BatchJob, BatchOptions, Destination, Pooling, Result};
use serde_json::json;

use crate::args::count;
use crate::progress;
use crate::text::{counted, grouped, print, printable, tell};

/// The steps of the progress bar.
const STEPS: f64 = 10_000.0;

const HEADING: &str = "Many samples";

#[derive(Args)]
pub struct Batching {
    /// Run at most N samples at a time [default: what suits the model]
    #[arg(long, value_name = "N", value_parser = count, help_heading = HEADING)]
    batch_size: Option<usize>,

    /// Copy this column of a table to the results
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    keep: Vec<String>,

    /// Give the model this column of a table, and then the next one that is named
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    column: Vec<String>,

    /// Go on after a bad sample, list it, and exit with 1
    #[arg(long, help_heading = HEADING)]
    skip_errors: bool,

    /// Run each row by itself, even if the model may combine the rows of a batch
    #[arg(long, help_heading = HEADING)]
    row_by_row: bool,

    /// Make one vector of those of a text's tokens: mean, first or last
    #[arg(long, value_name = "HOW", help_heading = HEADING)]
    pool: Option<Pooling>,

    /// What to write: csv, tsv or jsonl to standard output, and png, jpg, wav or npy to a folder
    #[arg(long, value_name = "EXTENSION", help_heading = HEADING)]
    format: Option<String>,
}

impl Batching {
    /// Whether a flag asks for a row of results for each sample.
    pub fn is_asked_for(&self) -> bool {
        let Self { batch_size, keep, column, skip_errors, row_by_row, pool, format } = self;
        batch_size.is_some()
            || !keep.is_empty()
            || !column.is_empty()
            || *skip_errors
            || *row_by_row
            || pool.is_some()
            || format.is_some()
    }

    pub fn options(&self, usual_format: Option<&str>) -> BatchOptions {
        let options = BatchOptions::new().skip_errors(self.skip_errors).row_by_row(self.row_by_row);
        let options = self.batch_size.into_iter().fold(options, BatchOptions::batch_size);
        let options = self.keep.iter().fold(options, BatchOptions::keep);
        let options = self.column.iter().fold(options, BatchOptions::column);
        let options = self.pool.into_iter().fold(options, BatchOptions::pool);
        self.format.as_deref().or(usual_format).into_iter().fold(options, BatchOptions::format)
    }
}

/// A folder is one that exists, or whose name ends in a slash.
pub fn destination(output: Option<&Path>) -> Destination {
    match output.filter(|&path| path != Path::new("-")) {
        None => Destination::Stream(Box::new(StandardOutput)),
        Some(path) if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) => {
            Destination::Folder(path.into())
        }
        Some(path) => Destination::File(path.into()),
    }
}

/// Runs the job, and says whether every sample has its result.
pub fn execute(job: BatchJob, destination: Destination, prints_json: bool) -> Result<bool> {
    let (file, bar) = (
        destination.path().map(|path| path.display().to_string()),
        progress::bar("{bar:30} {percent}% {msg}, {eta} left"),
    );
    bar.set_length(STEPS as u64);
    if file.is_none() && io::stdout().is_terminal() {
        bar.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }
    let (mut skipped, mut is_complete) = (Vec::new(), true);
    let outcome = job.run(destination, |event| {
        match event {
            BatchEvent::Note(note) => bar.suspend(|| tell("note", note)),
            BatchEvent::Skipped(error) => {
                bar.suspend(|| tell("skipped", error));
                skipped.extend((prints_json && file.is_some()).then(|| error.message().to_owned()));
                is_complete = false;
            }
            BatchEvent::Progress { samples, share } => {
                bar.set_message(counted(samples as usize, "sample"));
                bar.set_position((share * STEPS) as u64);
            }
        }
        Ok(())
    });
    bar.finish_and_clear();
    let report = match outcome {
        // A closed pipe, as after `head`, is not an error.
        Err(_) if file.is_none() && PIPE_IS_CLOSED.take() => return Ok(is_complete),
        outcome => outcome?,
    };
    let left_out =
        if is_complete { String::new() } else { format!(", and skipped {}", grouped(report.skipped)) };
    match file {
        Some(file) if prints_json => {
            print(json!({ "file": file, "samples": report.samples, "skipped": skipped }))?
        }
        Some(file) => tell(
            "wrote",
            format_args!("{file}, with {}{left_out}", counted(report.samples as usize, "sample")),
        ),
        None if !is_complete => {
            tell("wrote", format_args!("{}{left_out}", counted(report.samples as usize, "sample")))
        }
        None => {}
    }
    Ok(is_complete)
}

thread_local! {
    static PIPE_IS_CLOSED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Standard output, on which a name or a text from a file cannot control the terminal.
struct StandardOutput;

impl Write for StandardOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut out = io::stdout().lock();
        let shown = out.is_terminal().then(|| {
            String::from_utf8_lossy(bytes).split('\t').map(printable).collect::<Vec<_>>().join("\t")
        });
        let written =
            out.write_all(shown.as_ref().map_or(bytes, String::as_bytes)).and_then(|()| out.flush());
        written
            .map(|()| bytes.len())
            .inspect_err(|error| PIPE_IS_CLOSED.set(error.kind() == io::ErrorKind::BrokenPipe))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

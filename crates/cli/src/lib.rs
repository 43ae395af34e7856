//! The `sardonyx` command. It is a library so that the Python package can install the same one.
//!
//! Results go to standard output; progress, notes and errors go to standard error.
#![forbid(unsafe_code)]

mod args;
mod bench;
mod feed;
mod inspect;
mod ops;
mod run;
mod text;
mod verify;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

const FAILURE: u8 = 1;

/// Run, verify, benchmark and inspect ONNX models.
#[derive(Parser)]
#[command(name = "sardonyx", bin_name = "sardonyx", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a model on data files, pictures or random values
    Run(run::Run),
    /// Check models against the test data that came with them
    Verify(verify::Verify),
    /// Time a model
    Bench(bench::Bench),
    /// Show a model's inputs, outputs and operators
    Inspect(inspect::Inspect),
    /// List the supported operators, or those that a model needs
    Ops(ops::Ops),
}

/// Runs the command, whose own name is the first argument, and returns its exit status: 0 for success,
/// 1 for a failed job or check, and 2 for wrong usage.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command,
        Err(usage) => {
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let outcome = match command {
        Command::Run(run) => run.execute().map(|()| 0),
        Command::Verify(verify) => verify.execute().map(|passed| if passed { 0 } else { FAILURE }),
        Command::Bench(bench) => bench.execute().map(|()| 0),
        Command::Inspect(inspect) => inspect.execute().map(|()| 0),
        Command::Ops(ops) => ops.execute().map(|complete| if complete { 0 } else { FAILURE }),
    };
    outcome.unwrap_or_else(|error| {
        text::tell("error", error);
        FAILURE
    })
}

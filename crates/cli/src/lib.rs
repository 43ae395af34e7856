//! The `sardonyx` command. It is a library so that the Python package can install the same one.
//!
//! Results go to standard output; progress, notes and errors go to standard error.
#![forbid(unsafe_code)]

mod args;
mod bench;
mod check;
mod diff;
mod draw;
mod feed;
mod inspect;
mod logging;
mod ops;
mod progress;
mod run;
mod serve;
mod text;
mod tokenizer;
mod train;
mod verify;
mod write;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
pub use logging::set_verbosity;
use sardonyx::Limit;

const FAILURE: u8 = 1;
const WRONG_USAGE: u8 = 2;

/// Run, serve, verify, inspect, check, convert, cut, join, quantise and train ONNX models.
#[derive(Parser)]
#[command(name = "sardonyx", bin_name = "sardonyx", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Change a limit: nesting, unfolding, rank, folding, unpacking, pixels or memory, as in memory=4G
    #[arg(long, global = true, value_name = "NAME=N", value_parser = args::limit, help_heading = "Limits")]
    limit: Vec<(Limit, usize)>,

    /// Log each optimiser pass and each use of the fallback plan. Give it twice to log each rewrite too
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Logging")]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Run a model on one sample, or on folders and tables of them
    Run(run::Run),
    /// Answer requests for models over HTTP, in the Open Inference Protocol
    Serve(serve::Serve),
    /// Check models against the test data that came with them
    Verify(verify::Verify),
    /// Time a model
    Bench(bench::Bench),
    /// Show a model's inputs, outputs and operators
    Inspect(inspect::Inspect),
    /// Draw a model as a web page, SVG or DOT
    Draw(draw::Draw),
    /// Show what differs between two models, and the first value at which their runs diverge
    Diff(diff::Diff),
    /// List the supported operators, or those that a model needs
    Ops(ops::Ops),
    /// List everything that is wrong with a model
    Check(check::Check),
    /// Join models in a chain, or side by side
    Compose(write::Compose),
    /// Cut out the part of a model between some of its values
    Extract(write::Extract),
    /// Change a model's opset
    Convert(write::Convert),
    /// Fold constants, and drop what a model does not need
    Simplify(write::Simplify),
    /// Make a model smaller and faster, with 8-bit, 4-bit or 16-bit numbers
    #[command(alias = "quantise")]
    Quantize(write::Quantize),
    /// Write the type and shape of each value into a model
    #[command(alias = "infer_shapes")]
    InferShapes(write::InferShapes),
    /// Rename values, change outputs and axes, and replace weights and nodes
    Edit(write::Edit),
    /// Make a model that also gives gradients
    Grad(write::Grad),
    /// Fit a model's weights to data
    Train(train::Train),
    /// Make a model from strings to tokens, which runs in sardonyx only
    Tokenizer(tokenizer::Tokenizer),
}

/// Runs the command as the whole of a process, which Ctrl-C ends without leaving temporary files.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    execute(arguments, true)
}

/// Runs the command, whose own name is the first argument, and returns its exit status: 0 for success,
/// 1 for a failed job or check, and 2 for wrong usage.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    execute(arguments, false)
}

fn execute(arguments: impl IntoIterator<Item = OsString>, owns_process: bool) -> u8 {
    let Cli { command, limit, verbose } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) => {
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    // The server answers a signal by finishing its requests.
    if owns_process
        && !matches!(command, Command::Serve(_))
        && let Err(error) = sardonyx::clean_up_on_signals()
    {
        text::tell("error", error);
        return FAILURE;
    }
    if let Err(error) = limit.into_iter().try_for_each(|(limit, value)| limit.set(value)) {
        text::tell("error", error);
        return WRONG_USAGE;
    }
    let verbosity_before = (verbose > 0).then(|| set_verbosity(verbose));
    let outcome = match command {
        Command::Run(run) => run.execute().map(|complete| if complete { 0 } else { FAILURE }),
        Command::Serve(serve) => serve.execute().map(|()| 0),
        Command::Verify(verify) => verify.execute().map(|passed| if passed { 0 } else { FAILURE }),
        Command::Bench(bench) => bench.execute().map(|()| 0),
        Command::Inspect(inspect) => inspect.execute().map(|()| 0),
        Command::Draw(draw) => draw.execute().map(|()| 0),
        Command::Diff(diff) => diff.execute().map(|same| if same { 0 } else { FAILURE }),
        Command::Check(check) => check.execute().map(|valid| if valid { 0 } else { FAILURE }),
        Command::Compose(compose) => compose.execute().map(|()| 0),
        Command::Extract(extract) => extract.execute().map(|()| 0),
        Command::Convert(convert) => convert.execute().map(|()| 0),
        Command::Simplify(simplify) => simplify.execute().map(|()| 0),
        Command::Quantize(quantize) => quantize.execute().map(|()| 0),
        Command::InferShapes(infer) => infer.execute().map(|()| 0),
        Command::Edit(edit) => edit.execute().map(|()| 0),
        Command::Grad(grad) => grad.execute().map(|()| 0),
        Command::Train(train) => train.execute().map(|()| 0),
        Command::Ops(ops) => ops.execute().map(|complete| if complete { 0 } else { FAILURE }),
        Command::Tokenizer(tokenizer) => tokenizer.execute().map(|()| 0),
    };
    // The Python package runs commands in a process that goes on.
    verbosity_before.map(set_verbosity);
    outcome.unwrap_or_else(|error| {
        text::tell("error", error);
        FAILURE
    })
}

use std::path::{Path, PathBuf};

use clap::Args;
use sardonyx::{Model, Result, Server, ServerOptions};

use crate::args::{Running, count, size};
use crate::progress::locate;
use crate::text::tell;

#[derive(Args)]
#[command(mut_arg("timeout", |arg| arg.help("Answer 504 to a run that takes longer than this [default: 120]")))]
pub struct Serve {
    /// An .onnx file, its folder or hf://OWNER/NAME, which is served under its own name, or NAME=MODEL
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<PathBuf>,

    /// The address to listen on. With 0.0.0.0, anyone who can reach this machine can run the models
    #[arg(long, default_value = "127.0.0.1")]
    host: String,

    /// The port to listen on, or 0 for any that is free
    #[arg(long, default_value_t = 8000)]
    port: u16,

    /// Join waiting requests into runs of at most N rows [default: 32]
    #[arg(long, value_name = "N", value_parser = count)]
    max_batch: Option<usize>,

    /// Answer 503 while N requests wait for a model [default: 1024]
    #[arg(long, value_name = "N")]
    max_queue: Option<usize>,

    /// Answer 413 to a body of more bytes [default: 256M]
    #[arg(long, value_name = "BYTES", value_parser = size)]
    max_body: Option<usize>,

    #[command(flatten)]
    running: Running,
}

impl Serve {
    pub fn execute(&self) -> Result<()> {
        let options =
            ServerOptions::new().host(&self.host).port(self.port).session(self.running.session_options());
        let options = self.max_batch.into_iter().fold(options, ServerOptions::max_batch);
        let options = self.max_queue.into_iter().fold(options, ServerOptions::max_queue);
        let options = self.max_body.into_iter().fold(options, ServerOptions::max_body);
        let mut server =
            Server::bind(self.running.timeout.into_iter().fold(options, ServerOptions::timeout))?;
        // The causes of failed runs go to the log.
        crate::set_verbosity(crate::set_verbosity(0));
        let mut names = Vec::new();
        for argument in &self.models {
            let (name, model) = split(argument);
            let file = locate(model)?;
            let name = name.map_or_else(|| name_of(model, &file), str::to_owned);
            server
                .add(&name, &Model::load(file)?)?
                .iter()
                .for_each(|note| tell("note", format_args!("{name}: {note}")));
            names.push(name);
        }
        server.stop_on_signals()?;
        if !server.address().ip().is_loopback() {
            tell("warning", "other machines can reach the server, which has no authentication and no TLS");
        }
        tell("serving", format_args!("{} at http://{}", names.join(", "), server.address()));
        server.run()
    }
}

/// Splits `NAME=MODEL`, unless the whole is a path.
fn split(argument: &Path) -> (Option<&str>, &Path) {
    let named = argument
        .to_str()
        .and_then(|text| text.split_once('='))
        .filter(|(name, _)| !name.contains('/') && !argument.exists());
    named.map_or((None, argument), |(name, model)| (Some(name), Path::new(model)))
}

/// A file's stem, or the name of a folder or a repository.
fn name_of(model: &Path, file: &Path) -> String {
    let name = match model.file_name() == file.file_name() && !model.is_dir() {
        true => file.file_stem().map(ToOwned::to_owned),
        false => match model.to_str().and_then(|text| text.strip_prefix("hf://")) {
            Some(address) => address.split(['/', '@']).nth(1).map(Into::into),
            None => model
                .file_name()
                .map(ToOwned::to_owned)
                .or_else(|| Some(model.canonicalize().ok()?.file_name()?.to_owned())),
        },
    };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

//! Downloads a model from the Hugging Face Hub into the cache that the hub's own clients use.
//!
//! This is the only code of sardonyx that opens a connection.
#![forbid(unsafe_code)]

mod address;
mod cache;
mod client;
mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use address::Address;
use address::is_relative_path;
use cache::Cache;
use client::{Client, Failure, Revision};
use sardonyx_format::model_folder::{choose_model, model_file};
use sardonyx_format::{LoadOptions, load_model_with};
use sardonyx_graph::wording::suggest;
use sardonyx_tensor::{Result, err};
use settings::Settings;

/// The files beside a model that say how its inputs are made.
const COMPANIONS: [&str; 7] = [
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
];

/// Hears a file's name, how many of its bytes have come, and how many it has.
pub type Watch = Arc<dyn Fn(&str, u64, Option<u64>) + Send + Sync>;

/// The model's file in the cache, with its external data and its companions. What is there already is not fetched again.
/// If the hub cannot be reached, the cache alone is used.
pub fn download(address: &Address, watch: Watch) -> Result<PathBuf> {
    let outcome = Settings::from_environment().and_then(|settings| {
        let (cache, is_offline) = (Cache::new(&settings.cache, &address.repository), settings.is_offline);
        let client = Client::new(settings, &address.repository);
        match if is_offline {
            Err(Failure::Unreachable(err!(Io, "HF_HUB_OFFLINE is set")))
        } else {
            client.revision(&address.revision)
        } {
            Ok(revision) => Arc::new(Download { client, cache, revision, watch }).model(address),
            Err(Failure::Refused(error)) => Err(error),
            Err(Failure::Unreachable(error)) => {
                log::info!(target: "sardonyx::hub", "using the cache for {address}: {error}");
                let snapshot = cache
                    .find(&address.revision)
                    .map(|snapshot| snapshot.join(address.file.as_deref().unwrap_or_default()));
                let cached = snapshot.and_then(|path| model_file(&path).ok()).filter(|path| path.is_file());
                cached.ok_or_else(|| {
                    error.with_detail(format!("it is not in the cache at {}", cache.folder().display()))
                })
            }
        }
    });
    outcome.map_err(|error| error.at(format_args!("cannot load {address}")))
}

struct Download {
    client: Client,
    cache: Cache,
    revision: Revision,
    watch: Watch,
}

impl Download {
    fn model(self: Arc<Self>, address: &Address) -> Result<PathBuf> {
        let model = self.choose(address.file.as_deref())?;
        let own = model.rfind('/').map_or("", |end| &model[..=end]).to_owned();
        let folders = [Some(&*own), own.strip_suffix("onnx/")].into_iter().flatten();
        let companions = folders
            .flat_map(|folder| COMPANIONS.map(|name| format!("{folder}{name}")))
            .chain([format!("{model}.json")]);
        // The model comes last, so that a cache that has it has its companions too.
        for name in companions.filter(|name| self.revision.files.contains(name)) {
            self.file(&name)?;
        }
        let (path, download) = (self.file(&model)?, self.clone());
        let fetch = move |location: &str| {
            let name = format!("{own}{}", location.trim_start_matches("./"));
            if download.revision.files.contains(&name) { download.file(&name).map(drop) } else { Ok(()) }
        };
        load_model_with(&path, &LoadOptions::new().fetch_data(fetch))?;
        self.cache.set_reference(&address.revision, &self.revision.commit).map(|()| path)
    }

    /// The file that is named, or the one model in the folder that is named, or in the repository.
    fn choose(&self, named: Option<&str>) -> Result<String> {
        let files = &self.revision.files;
        if let Some(file) = named.filter(|named| files.iter().any(|file| file == named)) {
            return Ok(file.into());
        }
        let prefix = named.map_or(String::new(), |folder| format!("{folder}/"));
        let inside: Vec<String> =
            files.iter().filter_map(|file| file.strip_prefix(&prefix)).map(str::to_owned).collect();
        match named.filter(|_| inside.is_empty()) {
            Some(name) => Err(suggest(
                err!(Io, "the repository has no file {name:?}"),
                name,
                files.iter().map(String::as_str),
            )),
            None => choose_model(&inside).map(|name| format!("{prefix}{name}")).map_err(|error| match error
                .hint()
            {
                None => error.with_hint("look for an ONNX export of the model, or make one with Optimum"),
                Some(_) => error,
            }),
        }
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.cache.snapshot(&self.revision.commit).join(name);
        if !is_relative_path(name) {
            return Err(err!(
                Format,
                "the repository has a file named {name:?}, which would lie outside its folder"
            ));
        } else if !path.is_file() {
            self.fetch(name, &path).map_err(|error| error.at(name))?;
        }
        Ok(path)
    }

    fn fetch(&self, name: &str, path: &Path) -> Result<()> {
        let commit = &self.revision.commit;
        let blob = self.cache.blob(&self.client.etag(commit, name).map_err(Failure::into_error)?);
        if !blob.is_file() {
            let (len, body) = self.client.file(commit, name).map_err(Failure::into_error)?;
            cache::store(&blob, len, body, |done| (self.watch)(name, done, len))?;
        }
        self.cache.add(&blob, path)
    }
}

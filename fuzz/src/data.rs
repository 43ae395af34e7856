use std::sync::LazyLock;

use sardonyx::{Inputs, Model};

/// In the order that `seeds.py` has too.
const KINDS: [&str; 9] = ["npy", "npz", "safetensors", "pb", "json", "csv", "txt", "labels", "tar"];

/// Models with inputs of several kinds, from the folder that `seeds.py` wrote.
static READERS: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let folder = std::env::var_os("SARDONYX_FUZZ_READERS").expect("scripts/fuzz sets this");
    sardonyx::find_models(folder)
        .into_iter()
        .flatten()
        .map(|path| Model::load(path).expect("it loads"))
        .collect()
});

/// Reads a data file, of a kind that the first byte picks, for a model that the second picks.
pub fn data(file: &[u8]) {
    crate::lower_limits();
    let [kind, reader, contents @ ..] = file else { return };
    let kind = KINDS[usize::from(*kind) % KINDS.len()];
    let file = tempfile::Builder::new().suffix(&format!(".{kind}")).tempfile().expect("there is room");
    std::fs::write(&file, contents).expect("there is room");
    match kind {
        "labels" => drop(sardonyx::read_labels(file.path(), usize::from(*reader))),
        "tar" => drop(sardonyx::load_test_data(file.path())),
        _ => drop(Inputs::new(&READERS[usize::from(*reader) % READERS.len()]).read(file.path())),
    }
}

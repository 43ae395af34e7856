//! Lists every module that has a constant `OPERATORS`, so that a new operator needs only its file and its `mod` line.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut entries = Vec::new();
    list(Path::new("src"), "crate", &mut entries)?;
    entries.sort();
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("operators.rs"), format!("&[\n{}]", entries.concat()))
}

fn list(folder: &Path, parent: &str, entries: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let module = if stem == "mod" { parent.to_owned() } else { format!("{parent}::{stem}") };
        if path.is_dir() {
            list(&path, &module, entries)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") && !stem.starts_with('.') {
            let source = fs::read_to_string(&path)?;
            if source.contains("\npub(crate) const OPERATORS:") {
                // A file that starts with `#![cfg(feature = ..)]` is listed under the same condition.
                let condition = source.lines().find(|line| line.starts_with("#![cfg(")).unwrap_or_default();
                entries.push(format!("{} {module}::OPERATORS,\n", condition.replace("#!", "#")));
            }
        }
    }
    Ok(())
}

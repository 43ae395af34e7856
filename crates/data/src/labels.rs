//! The names of a classifier's classes.

use std::path::Path;

use sardonyx_tensor::{Result, bail, err};

use super::json::Json;
use super::{TableOptions, extension, text};
use sardonyx_format::file;

/// Reads one name for each of `classes` classes: a line each, a JSON list, or a JSON object by index,
/// which may be the `id2label` of a Hugging Face `config.json`.
pub fn read_labels(path: &Path, classes: usize) -> Result<Vec<String>> {
    read_labels_with(path, classes, TableOptions::new())
}

/// Like [`read_labels`], in the encoding of these options.
pub fn read_labels_with(path: &Path, classes: usize, options: TableOptions) -> Result<Vec<String>> {
    text::decode(&file::read(path)?, options.encoding)
        .and_then(|text| parse(&text, &extension(path), classes))
        .map_err(|error| error.at(format_args!("cannot use the labels in {}", path.display())))
}

fn parse(text: &str, extension: &str, classes: usize) -> Result<Vec<String>> {
    let is_table = matches!(extension, "csv" | "tsv");
    let name = |line: &str| match line.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        // A spreadsheet puts a name with a comma in quotes.
        Some(quoted) if is_table => quoted.replace("\"\"", "\""),
        _ => line.trim().to_owned(),
    };
    let mut labels = match Json::parse(text) {
        // Lines of numbers parse as JSON too.
        Ok(json) if text.trim_start().starts_with(['[', '{']) => from_json(&json)?,
        Err(error) if extension == "json" => return Err(error),
        _ => text.trim_end().lines().map(name).collect(),
    };
    // A blank line is a class without a name if the count says so.
    if labels.len() != classes {
        labels.retain(|label| !label.is_empty());
    }
    if labels.len() != classes {
        let error = err!(Input, "there are {} labels, but the output has {classes} classes", labels.len());
        return Err(error.with_hint(match labels.len() as i128 - classes as i128 {
            1 => "if the first line is a heading or a background class, remove it",
            -1 => "if the model's first class is a background class, add a line for it",
            _ => "the file needs one line for each class, in the model's order",
        }));
    }
    Ok(labels)
}

fn from_json(json: &Json) -> Result<Vec<String>> {
    match json.get("id2label").unwrap_or(json) {
        Json::List(items) => items.iter().map(label).collect(),
        Json::Object(entries) => {
            let mut labels = vec![None; entries.len()];
            for (key, value) in entries {
                match key.trim().parse().ok().and_then(|index: usize| labels.get_mut(index)) {
                    Some(slot @ None) => *slot = Some(label(value)?),
                    _ => {
                        bail!(Format, "its keys must be the numbers from 0 up, each once, but one is {key:?}")
                    }
                }
            }
            Ok(labels.into_iter().flatten().collect())
        }
        _ => bail!(Format, "id2label is not a list or an object"),
    }
}

fn label(json: &Json) -> Result<String> {
    match json {
        Json::Text(text) => Ok(text.clone()),
        Json::Int(number) => Ok(number.to_string()),
        // ImageNet's index pairs each name with its WordNet number.
        Json::List(pair) if matches!(pair[..], [Json::Text(_), Json::Text(_)]) => label(&pair[1]),
        _ => bail!(Format, "each label must be a string"),
    }
}

//! The two kinds of test data: `test_data_set_N/` with `.pb` files, and the older `test_data_N.npz`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use sardonyx_graph::wording::counted;
use sardonyx_graph::{Graph, ValueInfo};
use sardonyx_tensor::{Result, Value, bail, err};

use super::list;
use crate::{convert, numpy, reshape_by_count};
use sardonyx_format::file::{self, folder_of};
use sardonyx_format::read_value;

/// Inputs for a model, and the outputs that they should give.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TestData {
    /// The name of its folder or file, such as `test_data_set_0`.
    pub name: String,
    /// By the names of the model's inputs, in order.
    pub inputs: Vec<(String, Value)>,
    /// By the names of the model's outputs, in order.
    pub outputs: Vec<(String, Value)>,
    /// What was done to make the stored values fit the model.
    pub notes: Vec<String>,
    /// Whether the stored outputs' shapes are unreliable, so that only their element counts are compared.
    #[doc(hidden)]
    pub shapes_are_loose: bool,
}

pub fn set_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The test sets beside a model, in order. There is at least one.
pub fn find_test_sets(model: &Path) -> Result<Vec<PathBuf>> {
    let mut sets = list(folder_of(model))?;
    sets.retain(|entry| is_test_set(entry));
    if sets.is_empty() {
        return Err(err!(Input, "the model has no test data").with_hint(
            "put test_data_set_0/ with input_0.pb and output_0.pb, or test_data_0.npz, beside it",
        ));
    }
    let number =
        |set: &Path| numbered(set, "test_data_set_", "").or_else(|| numbered(set, "test_data_", ".npz"));
    sets.sort_by_cached_key(|set| (!set.is_dir(), number(set).unwrap_or(usize::MAX), set.clone()));
    Ok(sets)
}

/// A set counts even if it has a name in place of its number, such as `test_data_set_large`.
pub(super) fn is_test_set(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.starts_with("test_data_set") && !path.is_file()
        || name.starts_with("test_data") && name.ends_with(".npz")
}

fn numbered(path: &Path, prefix: &str, suffix: &str) -> Option<usize> {
    path.file_name()?.to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()
}

/// Reads a test set, and matches its values to a graph's inputs and outputs by position.
pub fn read_test_set(path: &Path, graph: &Graph) -> Result<TestData> {
    let inputs: Vec<_> = graph.required_inputs().collect();
    let outputs: Vec<_> = graph.outputs.iter().collect();
    if !path.is_dir() {
        return read_older(path, &inputs, &outputs);
    }
    let (input_files, output_files) = (numbered_files(path, "input_")?, numbered_files(path, "output_")?);
    let is_stray = |file: &PathBuf| {
        file.extension().is_some_and(|end| end.eq_ignore_ascii_case("pb"))
            && !input_files.contains(file)
            && !output_files.contains(file)
    };
    if let Some(stray) = list(path)?.into_iter().find(is_stray) {
        let error = err!(Format, "{} is no input or output", stray.file_name().unwrap_or_default().display());
        return Err(error.with_hint("name it input_N.pb or output_N.pb, or move it out of the test set"));
    }
    // A few sets give the weights that are listed as inputs too.
    let inputs = if input_files.len() == graph.inputs.len() { graph.inputs.iter().collect() } else { inputs };
    let read = |files: Vec<PathBuf>, declared: &[&ValueInfo], role| {
        check_count(files.len(), declared, role)?;
        let values = std::iter::zip(files, declared).map(|(path, declared)| {
            let name = path.file_name().unwrap_or_default().display();
            let value =
                read_value(&file::read(&path)?, declared.ty.as_ref()).map_err(|error| error.at(name))?;
            Ok((declared.name.clone(), value))
        });
        values.collect::<Result<Vec<_>>>()
    };
    let (inputs, outputs) = (read(input_files, &inputs, "input")?, read(output_files, &outputs, "output")?);
    Ok(TestData { name: set_name(path), inputs, outputs, notes: Vec::new(), shapes_are_loose: false })
}

fn numbered_files(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let with_number = |path: PathBuf| Some((numbered(&path, prefix, ".pb")?, path));
    let files = list(folder)?.into_iter().filter_map(with_number).sorted().collect_vec();
    match (0..files.len()).find(|&index| files[index].0 != index) {
        Some(index) => bail!(Format, "{prefix}{index}.pb is missing"),
        None => Ok(files.into_iter().map(|(_, path)| path).collect()),
    }
}

fn check_count(count: usize, declared: &[&ValueInfo], role: &str) -> Result<()> {
    if count != declared.len() {
        bail!(Input, "the test set has {}, but the model has {}", counted(count, role), declared.len());
    }
    Ok(())
}

fn read_older(path: &Path, inputs: &[&ValueInfo], outputs: &[&ValueInfo]) -> Result<TestData> {
    let arrays = numpy::read_npz(&file::read(path)?)?;
    let mut notes = Vec::new();
    let mut read = |role: &str, declared: &[&ValueInfo]| {
        let member = arrays.iter().find(|(name, _)| name.strip_suffix('s') == Some(role));
        let (_, stored) = member.ok_or_else(|| err!(Format, "the archive has no {role}s.npy"))?;
        let values = unstack(stored, declared.len())?;
        check_count(values.len(), declared, role)?;
        let fitted = std::iter::zip(values, declared).map(|(value, declared)| {
            let value = convert(value, Some(declared), &mut notes)?;
            Ok((declared.name.clone(), reshape(value, declared, &mut notes)))
        });
        fitted.collect::<Result<Vec<_>>>()
    };
    let (inputs, outputs) = (read("input", inputs)?, read("output", outputs)?);
    Ok(TestData { name: set_name(path), inputs, outputs, notes, shapes_are_loose: true })
}

/// NumPy saves a list of arrays as one array with a further axis, or as a pickle if their shapes differ.
fn unstack(stored: &Value, count: usize) -> Result<Vec<Value>> {
    match stored {
        Value::Sequence(sequence) => Ok(sequence.items().to_vec()),
        Value::Tensor(stack) if count > 1 && stack.shape().first() == Some(&count) => {
            let part =
                |index| stack.window(index * (stack.len() / count), &stack.shape()[1..]).map(Value::Tensor);
            (0..count).map(part).collect()
        }
        value => Ok(vec![value.clone()]),
    }
}

fn reshape(value: Value, declared: &ValueInfo, notes: &mut Vec<String>) -> Value {
    let axes = declared.ty.as_ref().and_then(|ty| ty.shape());
    let (Value::Tensor(tensor), Some(axes)) = (&value, axes) else { return value };
    match reshape_by_count(tensor, axes) {
        Some(shaped) if shaped.shape() != tensor.shape() => {
            notes.push(matched_by_count(&declared.name, tensor.shape(), shaped.shape()));
            shaped.into()
        }
        _ => value,
    }
}

/// The note for a stored value that was given another shape.
pub fn matched_by_count(name: &str, stored: &[usize], shape: &[usize]) -> String {
    format!("{name:?} is stored as {stored:?}, and was matched to {shape:?} by element count")
}

//! A classifier's best classes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use sardonyx_data::{TableOptions, read_labels_with, to_json};
use sardonyx_tensor::{DType, Result, Tensor, Value, err};

type Names = Arc<[String]>;

/// The best classes in each row of the first output that holds scores.
pub struct Ranking {
    pub output: String,
    /// The shape of the output without its classes.
    pub shape: Vec<usize>,
    pub rows: Vec<Vec<Class>>,
    pub labels: Option<Names>,
    /// For each row, whether its scores sum to 1. If not, they are treated as logits.
    pub are_probabilities: Vec<bool>,
}

pub struct Class {
    pub index: usize,
    pub score: f64,
    pub softmax: f64,
}

/// Where the names of classes come from. The file is read once.
pub struct Labels {
    file: Option<PathBuf>,
    /// Whether the caller named the file. One from the model's folder is used only if it fits.
    is_required: bool,
    options: TableOptions,
    by_count: Mutex<HashMap<usize, Result<Names>>>,
}

/// Rows of `classes` scores, and the classes' names if the output has them.
struct Scores {
    values: Vec<f64>,
    shape: Vec<usize>,
    classes: usize,
    names: Option<Vec<String>>,
}

impl Labels {
    pub fn new(given: Option<PathBuf>, of_folder: Option<PathBuf>, options: TableOptions) -> Self {
        let options = if given.is_some() { options } else { TableOptions::new() };
        Self { is_required: given.is_some(), file: given.or(of_folder), options, by_count: Mutex::default() }
    }

    fn get(&self, classes: usize) -> Result<Option<Names>> {
        let Some(file) = &self.file else { return Ok(None) };
        let mut known = self.by_count.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .entry(classes)
            .or_insert_with(|| read_labels_with(file, classes, self.options).map(Arc::from))
            .clone()
            .map(Some)
    }
}

impl Ranking {
    /// How many classes are given if only their labels are asked for.
    pub const USUAL_TOP: usize = 5;

    pub fn new<'a>(
        outputs: impl Iterator<Item = (&'a str, &'a Value)>,
        top: usize,
        labels: &Labels,
    ) -> Result<Self> {
        let mut candidates: Vec<_> =
            outputs.filter_map(|(name, value)| Some((name, value, Scores::of(value)?))).collect();
        // Integers are scores only in a quantised model, and labels in any other.
        candidates.sort_by_key(|(_, value, _)| value.as_tensor().is_ok_and(|t| t.dtype().is_integer()));
        let named = candidates
            .iter()
            .enumerate()
            .find_map(|(at, (_, _, scores))| Some((at, labels.get(scores.classes).ok()?)));
        let (position, names) = match (named, candidates.first()) {
            (Some(found), _) => found,
            (None, Some((_, _, scores))) if labels.is_required => (0, labels.get(scores.classes)?),
            (None, Some(_)) => (0, None),
            (None, None) => {
                return Err(err!(Input, "no output holds scores for two or more classes")
                    .with_hint("leave out --top and --labels, or choose another value with --fetch"));
            }
        };
        let (output, _, scores) = candidates.swap_remove(position);
        let rows = || scores.values.chunks(scores.classes);
        let are_probabilities = |row: &[f64]| {
            (row.iter().sum::<f64>() - 1.0).abs() < 0.01 && row.iter().all(|&score| score >= 0.0)
        };
        Ok(Self {
            output: output.to_owned(),
            rows: rows().map(|row| best(row, top)).collect(),
            are_probabilities: rows().map(are_probabilities).collect(),
            labels: names.or(scores.names.map(Arc::from)),
            shape: scores.shape,
        })
    }

    pub fn label(&self, class: &Class) -> Option<&str> {
        self.labels.as_ref().map(|labels| labels[class.index].as_str())
    }
}

/// A NaN comes first, as in NumPy's `argmax`, so that it is seen.
fn best(row: &[f64], top: usize) -> Vec<Class> {
    let mut order: Vec<usize> = (0..row.len()).collect();
    order.sort_by(|&a, &b| row[b].partial_cmp(&row[a]).unwrap_or(row[b].is_nan().cmp(&row[a].is_nan())));
    let weight = |score: f64| (score - row[order[0]]).exp();
    let total: f64 = row.iter().copied().map(weight).sum();
    let class = |&index: &usize| Class { index, score: row[index], softmax: weight(row[index]) / total };
    order.iter().take(top).map(class).collect()
}

impl Scores {
    fn of(value: &Value) -> Option<Self> {
        let numbers = |tensor: &Tensor| {
            let is_numeric = tensor.dtype().is_float() || tensor.dtype().is_integer();
            Some(is_numeric.then(|| tensor.cast(DType::F64))?.ok()?.as_slice().ok()?.to_vec())
        };
        let scores = match value {
            Value::Tensor(tensor) => {
                // Older classifiers end in [batch, classes, 1, 1].
                let (shape, classes) = match tensor.shape() {
                    [rows, classes, 1, 1] => (vec![*rows], *classes),
                    [rows @ .., classes] => (rows.to_vec(), *classes),
                    [] => return None,
                };
                Self { values: numbers(tensor)?, shape, classes, names: None }
            }
            Value::Map(map) => {
                let keys = to_json(&map.keys().into()).ok()?;
                let names =
                    keys.as_array()?.iter().map(|key| key.as_str().map_or(key.to_string(), str::to_owned));
                Self {
                    values: numbers(map.values())?,
                    shape: Vec::new(),
                    classes: map.keys().len(),
                    names: Some(names.collect()),
                }
            }
            Value::Sequence(sequence) => {
                let mut rows = sequence.items().iter().map(Self::of);
                let mut first = rows.next()??;
                let item_shape = first.shape.clone();
                first.shape.insert(0, sequence.items().len());
                rows.try_fold(first, |mut all, row| {
                    let row = row.filter(|row| (row.classes, &row.names) == (all.classes, &all.names))?;
                    all.values.extend(row.values);
                    if row.shape != item_shape || all.shape.len() != item_shape.len() + 1 {
                        all.shape = vec![all.values.len() / all.classes];
                    }
                    Some(all)
                })?
            }
            _ => return None,
        };
        (scores.classes > 1).then_some(scores)
    }
}

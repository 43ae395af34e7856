//! A classifier's best classes.

use std::fmt;
use std::path::Path;

use sardonyx::reports::to_json;
use sardonyx::{DType, Error, ErrorKind, Outputs, Result, TableOptions, Tensor, Value, read_labels_with};
use serde_json::{Value as Json, json};

use crate::text::{counted, number, table};

/// How many rows of a batch are shown as text.
const SHOWN_ROWS: usize = 20;

/// The best classes in each row of the first output that holds scores.
pub struct Ranking {
    pub output: String,
    rows: Vec<Vec<Class>>,
    labels: Option<Vec<String>>,
    /// If false, the scores are treated as logits, and their softmax is shown beside them.
    are_probabilities: bool,
}

struct Class {
    index: usize,
    score: f64,
    softmax: f64,
}

/// Rows of `classes` scores, and the classes' names if the output has them.
struct Scores {
    values: Vec<f64>,
    classes: usize,
    names: Option<Vec<String>>,
}

impl Ranking {
    pub fn new(outputs: &Outputs, top: usize, labels: Option<&Path>, options: TableOptions) -> Result<Self> {
        let mut candidates: Vec<_> =
            outputs.iter().filter_map(|(name, value)| Some((name, value, Scores::of(value)?))).collect();
        // Integers are scores only in a quantised model, and labels in any other.
        candidates.sort_by_key(|(_, value, _)| value.as_tensor().is_ok_and(|t| t.dtype().is_integer()));
        let mut failure = None;
        for (name, _, scores) in candidates {
            match labels.map(|path| read_labels_with(path, scores.classes, options)).transpose() {
                Ok(labels) => return Ok(Self::of(name, scores, top, labels)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or_else(|| {
            Error::new(ErrorKind::Input, "no output holds scores for two or more classes")
                .with_hint("leave out --top and --labels, or choose another value with --fetch")
        }))
    }

    fn of(output: &str, scores: Scores, top: usize, labels: Option<Vec<String>>) -> Self {
        let rows = || scores.values.chunks(scores.classes);
        let sums_to_one = |row: &[f64]| (row.iter().sum::<f64>() - 1.0).abs() < 0.01;
        Self {
            output: output.to_owned(),
            rows: rows().map(|row| best(row, top)).collect(),
            are_probabilities: rows().all(|row| sums_to_one(row) && row.iter().all(|&score| score >= 0.0)),
            labels: labels.or(scores.names),
        }
    }

    fn label(&self, class: &Class) -> Option<&str> {
        self.labels.as_ref().map(|labels| labels[class.index].as_str())
    }

    pub fn json(&self) -> Json {
        let class =
            |class: &Class| json!({ "index": class.index, "label": self.label(class), "score": class.score });
        let rows: Json = self.rows.iter().map(|row| row.iter().map(class).collect::<Json>()).collect();
        json!({ "output": self.output, "rows": rows })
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
                let classes = match *tensor.shape() {
                    [_, classes, 1, 1] | [.., classes] => classes,
                    [] => 0,
                };
                Self { values: numbers(tensor)?, classes, names: None }
            }
            Value::Map(map) => {
                let keys = to_json(&map.keys().into()).ok()?;
                let names =
                    keys.as_array()?.iter().map(|key| key.as_str().map_or(key.to_string(), str::to_owned));
                Self {
                    values: numbers(map.values())?,
                    classes: map.keys().len(),
                    names: Some(names.collect()),
                }
            }
            Value::Sequence(sequence) => {
                let mut rows = sequence.items().iter().map(Self::of);
                let first = rows.next()??;
                rows.try_fold(first, |mut all, row| {
                    let row = row.filter(|row| (row.classes, &row.names) == (all.classes, &all.names))?;
                    all.values.extend(row.values);
                    Some(all)
                })?
            }
            _ => return None,
        };
        (scores.classes > 1).then_some(scores)
    }
}

impl fmt::Display for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let columns = [
            ("row", '>', self.rows.len() > 1),
            ("class", '>', true),
            ("label", '<', self.labels.is_some()),
            ("score", '>', true),
            ("softmax", '>', !self.are_probabilities),
        ];
        let mut lines = vec![columns.map(|column| column.0.to_owned())];
        for (position, row) in self.rows.iter().take(SHOWN_ROWS).enumerate() {
            lines.extend(row.iter().map(|class| {
                let (index, label) = (class.index.to_string(), self.label(class).unwrap_or("").to_owned());
                [position.to_string(), index, label, number(class.score), percent(class.softmax)]
            }));
        }
        let shown = |line: [String; 5]| {
            line.into_iter().zip(columns).filter(|(_, c)| c.2).map(|(cell, _)| cell).collect()
        };
        let alignment: String = columns.iter().filter(|column| column.2).map(|column| column.1).collect();
        f.write_str(&table(&alignment, lines.into_iter().map(shown)))?;
        match self.rows.len().saturating_sub(SHOWN_ROWS) {
            0 => Ok(()),
            more => write!(f, "\n  and {}, which --json shows", counted(more, "more row")),
        }
    }
}

//! What a comparison found. Each part prints as text for a person.

use std::fmt;

use sardonyx_tensor::{Result, Value};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::verify::{Comparison, Tolerance};
use crate::{Difference, Mismatch};

/// The most changes of one kind that are printed, unless the format is `{:#}`.
const PRINTED: usize = 20;

/// The outcome of `Model::diff`. It prints the first changes of each kind, or with
/// `{:#}` all of them.
#[derive(Clone, Debug)]
#[must_use = "a difference is in the report, and is not an `Err`"]
#[non_exhaustive]
pub struct Diff {
    /// What differs in the files, in order of kind.
    pub changes: Vec<Change>,
    /// What differs in a run, if inputs were given.
    pub run: Option<RunDiff>,
}

/// How two models' results differ on the same inputs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunDiff {
    /// How many values of the first model were compared with one of the second.
    pub compared: usize,
    /// The values that disagree, in the order in which the first model computes them. The models diverge at the first.
    pub values: Vec<Change>,
    /// The outputs that disagree, or that only one model has.
    pub outputs: Vec<Change>,
    /// If it was asked for, the layers that add any error, the worst first.
    pub ranking: Option<Vec<RankedLayer>>,
}

/// A layer at which two models part. Its errors are the norm of the difference over that of the first model's value.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankedLayer {
    /// The value that it computes in the first model.
    pub name: String,
    /// Its operator and name, for reading.
    pub node: String,
    /// The error when it is given the first model's values.
    pub added: f64,
    /// The error in an ordinary run, with all that it inherits.
    pub total: f64,
}

/// One thing that differs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// What sort of thing it is.
    pub kind: ChangeKind,
    /// Its name, in the first model if that has it. A node goes by the name of its first output.
    pub name: String,
    /// Where it is, for reading, with the subgraphs or the function around it.
    pub place: String,
    /// What the first model has there, for reading. With a `gap`, the element that is furthest off.
    pub first: Option<String>,
    /// The same of the second model.
    pub second: Option<String>,
    /// How far apart the two are, if they are tensors of one shape.
    pub gap: Option<Gap>,
}

/// What a [`Change`] is about. It prints as one word in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    /// An input of the model.
    Input,
    /// An output of the model: its declaration, or in a run its value.
    Output,
    /// The version of a domain, or of the file format.
    Opset,
    /// The number of nodes of an operator.
    Operator,
    /// A function's presence or signature.
    Function,
    /// A node's presence, operator, attribute or wiring.
    Node,
    /// An initializer, or the tensor of a `Constant` node.
    Weight,
    /// What a node computed in a run.
    Value,
}

/// How far apart two tensors of one shape are.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// How many elements disagree.
    pub count: usize,
    /// How many there are.
    pub total: usize,
    /// The index of the one that is furthest off.
    pub worst: Vec<usize>,
    /// The distance there: infinite for strings, and where only one is finite.
    pub distance: f64,
}

impl Diff {
    /// Whether nothing differs.
    pub fn is_same(&self) -> bool {
        self.changes.is_empty() && self.run.iter().all(|run| run.values.is_empty() && run.outputs.is_empty())
    }
}

/// By hand, to include the verdict.
impl Serialize for Diff {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({ "same": self.is_same(), "changes": self.changes, "run": self.run }).serialize(serializer)
    }
}

impl Change {
    pub(super) fn new(kind: ChangeKind, name: &str, place: String) -> Self {
        Self { kind, name: name.to_owned(), place, first: None, second: None, gap: None }
    }

    pub(super) fn between(self, first: Option<String>, second: Option<String>) -> Self {
        Self { first, second, ..self }
    }

    /// This change, if the two differ.
    pub(super) fn unless_equal(self, first: Option<String>, second: Option<String>) -> Option<Self> {
        (first != second).then(|| self.between(first, second))
    }

    /// This change, if the values disagree. Of the items of a sequence or a map, it tells of the first that does.
    pub(super) fn unless_close(
        self,
        first: &Value,
        second: &Value,
        tolerance: Tolerance,
    ) -> Result<Option<Self>> {
        let mut mismatches = Vec::new();
        Comparison { tolerance, mismatches: &mut mismatches }.values("", second, first)?;
        Ok(mismatches.into_iter().next().map(|Mismatch { output: item, difference }| {
            let place = if item.is_empty() { self.place } else { format!("{}, item {item}", self.place) };
            let (first, second, gap) = match difference {
                Difference::Form { got, expected } => (expected, got, None),
                Difference::Elements { count, total, worst, got, expected, gap, .. } => {
                    (expected, got, Some(Gap { count, total, worst, distance: gap }))
                }
            };
            Self { place, first: Some(first), second: Some(second), gap, ..self }
        }))
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for changes in self.changes.chunk_by(|a, b| a.kind == b.kind) {
            let kind = changes[0].kind.to_string();
            list(f, &format!("{}{}s", kind[..1].to_uppercase(), &kind[1..]), changes)?;
        }
        if let Some(RunDiff { compared, values, outputs, ranking }) = &self.run {
            if let Some(layers) = ranking.as_ref().filter(|layers| !layers.is_empty()) {
                list(f, "Layers by the relative error that each adds\n     added     total", layers)?;
            }
            if let Some(first) = values.first() {
                let heading = format!("In a run, {} of {compared} values disagree, first", values.len());
                list(f, &heading, if f.alternate() { values } else { std::slice::from_ref(first) })?;
            }
            match outputs.is_empty() {
                true if values.is_empty() => writeln!(f, "In a run, all {compared} compared values agree\n")?,
                true => writeln!(f, "The outputs agree\n")?,
                false => list(f, "Outputs that disagree", outputs)?,
            }
        }
        f.write_str(if self.is_same() { "no difference found" } else { "the models differ" })
    }
}

fn list(f: &mut fmt::Formatter<'_>, heading: &str, changes: &[impl fmt::Display]) -> fmt::Result {
    let printed = if f.alternate() { changes.len() } else { PRINTED.min(changes.len()) };
    writeln!(f, "{heading}")?;
    changes[..printed].iter().try_for_each(|change| writeln!(f, "  {change}"))?;
    if printed < changes.len() {
        writeln!(f, "  and {} more", changes.len() - printed)?;
    }
    writeln!(f)
}

/// Starts with `-` for what only the first model has, `+` for the second, and `~` for both.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = &self.place;
        match (&self.first, &self.second, &self.gap) {
            (Some(first), Some(second), Some(Gap { count, total, worst, distance })) if *total > 1 => {
                write!(f, "~ {place}: {count} of {total} elements, by up to {distance:.2e}")?;
                write!(f, " (at {worst:?}: {first} -> {second})")
            }
            (Some(first), Some(second), _) => write!(f, "~ {place}: {first} -> {second}"),
            (Some(first), None, _) => write!(f, "- {place}: {first}"),
            (None, second, _) => write!(f, "+ {place}: {}", second.as_deref().unwrap_or_default()),
        }
    }
}

impl fmt::Display for RankedLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:8.2e}  {:8.2e}  {} ({})",
            self.added,
            self.total,
            sardonyx_render::words::name(&self.name),
            self.node
        )
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

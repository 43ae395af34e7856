//! The model checker, which reports all errors and warnings at once.

mod header;
mod signature;
mod structure;
mod types;

use std::fmt;

pub use signature::check_node;

use crate::prelude::*;
use crate::standardize::standardize;
use crate::wording::counted;

/// How much a [`Problem`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// The model breaks the ONNX specification. Other tools may refuse it, even if sardonyx runs it.
    Error,
    /// The model is valid, but is likely to cause trouble.
    Warning,
}

/// Something that is wrong with a model. It prints as its place and its message, on one line.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// Whether the problem is an error or a warning. It is not serialised, as a report lists the two apart.
    #[serde(skip)]
    pub severity: Severity,
    /// The enclosing functions and subgraphs, outermost first: `the body of Loop node "decode"`.
    pub path: Vec<String>,
    /// The node at fault, if any: `Conv node "stem"`.
    pub node: Option<String>,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.iter().chain(&self.node).try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.message)
    }
}

impl Problem {
    /// Whether the problem is an error rather than a warning.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// The problems found so far, and the path of the graph that is being checked.
#[derive(Default)]
struct Diagnostics {
    problems: Vec<Problem>,
    path: Vec<String>,
}

impl Diagnostics {
    fn add(&mut self, severity: Severity, node: Option<&Node>, message: String) {
        let (path, node) = (self.path.clone(), node.map(Node::to_string));
        self.problems.push(Problem { severity, path, node, message });
    }

    fn error(&mut self, node: Option<&Node>, message: impl Into<String>) {
        self.add(Severity::Error, node, message.into());
    }

    fn warn(&mut self, node: Option<&Node>, message: impl Into<String>) {
        self.add(Severity::Warning, node, message.into());
    }
}

/// All problems of a model, errors first.
pub fn check(model: &Model) -> Vec<Problem> {
    let mut found = Diagnostics::default();
    header::check(model, &mut found);
    structure::check(model, &mut found);
    types::check(model, &mut found);
    found.problems.sort_by_key(|problem| problem.severity);
    found.problems
}

/// [Standardises](standardize) a pass's result, and fails if it has more errors than the source models.
pub fn validate<'a>(mut result: Model, sources: impl IntoIterator<Item = &'a Model>) -> Result<Model> {
    standardize(&mut result)?;
    let errors = |model: &Model| check(model).into_iter().filter(Problem::is_error);
    let mut found: Vec<_> = errors(&result).collect();
    if found.is_empty() {
        return Ok(result);
    }
    let inherited: Vec<_> = sources.into_iter().flat_map(errors).map(|problem| problem.message).collect();
    // Renaming changes the messages, so errors are compared by count.
    if found.len() <= inherited.len() {
        return Ok(result);
    }
    let known: HashSet<&String> = inherited.iter().collect();
    if found.iter().any(|problem| !known.contains(&problem.message)) {
        found.retain(|problem| !known.contains(&problem.message));
    }
    let error = err!(Invalid, "the result would have {}", counted(found.len(), "new problem"));
    Err(found.iter().map(Problem::to_string).fold(error, Error::with_detail))
}

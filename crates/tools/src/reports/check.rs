use std::fmt;

use sardonyx_passes::Problem;
use serde::Serialize;

use crate::ModelData;

/// Everything that is wrong with a model.
#[derive(Serialize)]
pub struct CheckReport {
    pub valid: bool,
    pub errors: Vec<ProblemReport>,
    pub warnings: Vec<ProblemReport>,
}

/// The fields of a [`Problem`] without its severity. It prints as that does.
#[derive(Serialize)]
pub struct ProblemReport {
    path: Vec<String>,
    node: Option<String>,
    message: String,
    #[serde(skip)]
    text: String,
}

impl CheckReport {
    pub fn new(model: &ModelData) -> Self {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            sardonyx_passes::check(model.ir()).into_iter().partition(Problem::is_error);
        let report = |problem: Problem| ProblemReport {
            text: problem.to_string(),
            path: problem.path,
            node: problem.node,
            message: problem.message,
        };
        let [errors, warnings] =
            [errors, warnings].map(|all| all.into_iter().map(report).collect::<Vec<_>>());
        Self { valid: errors.is_empty(), errors, warnings }
    }
}

impl fmt::Display for ProblemReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

use sardonyx_passes::Problem;
use serde::Serialize;

use crate::ModelData;

/// Everything that is wrong with a model.
#[derive(Serialize)]
pub struct CheckReport {
    pub valid: bool,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl CheckReport {
    pub fn new(model: &ModelData) -> Self {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            sardonyx_passes::check(model.ir()).into_iter().partition(Problem::is_error);
        Self { valid: errors.is_empty(), errors, warnings }
    }
}

use serde::Serialize;

use crate::{Operator, OperatorUse, Support};

/// The operators that are built in.
#[derive(Serialize)]
pub struct SupportedOperators {
    pub operators: Vec<Operator>,
}

/// The operators that a model needs, and how many of them are missing.
#[derive(Serialize)]
pub struct NeededOperators {
    pub missing: usize,
    pub operators: Vec<OperatorUse>,
}

impl NeededOperators {
    pub fn new(operators: Vec<OperatorUse>) -> Self {
        Self { missing: operators.iter().filter(|used| used.support == Support::Missing).count(), operators }
    }
}

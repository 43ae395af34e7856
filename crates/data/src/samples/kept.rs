//! The columns that go from the samples to their results, past the model.

use std::borrow::Cow;

use crate::json::Json;

/// A column with a value for each of some samples.
pub struct Kept {
    pub(crate) name: String,
    pub(crate) values: KeptValues,
}

pub(crate) enum KeptValues {
    /// A table's cells are text, so that `007` stays `007`.
    Json(Vec<Json>),
    /// As Parquet stores it, so that another Parquet file gets the same type.
    #[cfg(feature = "parquet")]
    Stored(crate::parquet::Column),
}

impl Kept {
    pub(crate) fn of_json(name: &str, values: Vec<Json>) -> Self {
        Self { name: name.into(), values: KeptValues::Json(values) }
    }

    pub fn of_text(name: &str, values: impl Iterator<Item = String>) -> Self {
        Self::of_json(name, values.map(Json::Text).collect())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn get(&self, row: usize) -> Cow<'_, Json> {
        match &self.values {
            KeptValues::Json(values) => Cow::Borrowed(&values[row]),
            #[cfg(feature = "parquet")]
            KeptValues::Stored(column) => Cow::Owned(column.json(row)),
        }
    }
}

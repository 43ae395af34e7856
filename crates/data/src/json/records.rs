//! A list of objects, which is a table with a row for each.

use std::collections::HashMap;

use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Result, bail};

use super::Json;
use crate::Reading;

/// Makes one list for each key that names an input. A record that lacks the key has `null` there, as in pandas.
pub(super) fn columns_of(records: Vec<Json>, reading: &mut Reading) -> Result<Vec<(String, Json)>> {
    let (count, mut columns, mut positions) = (records.len(), Vec::new(), HashMap::new());
    for (row, record) in records.into_iter().enumerate() {
        let Json::Object(fields) = record else { bail!(Format, "record {} is not an object", row + 1) };
        for (key, value) in fields {
            if !positions.contains_key(&key) {
                ensure_memory(count.saturating_mul(columns.len() + 1), size_of::<Json>())?;
                positions.insert(key.clone(), columns.len());
                columns.push((key.clone(), vec![Json::Null; count]));
            }
            columns[positions[&key]].1[row] = value;
        }
    }
    let columns = columns.into_iter().map(|(key, values)| (key, Json::List(values)));
    let columns = keep_inputs(columns.collect(), reading);
    let has_null = |column: &Json| matches!(column, Json::List(values) if values.contains(&Json::Null));
    let incomplete = columns.iter().filter(|(_, column)| has_null(column));
    reading.notes.extend(incomplete.map(|(key, _)| format!("some records have no value for {key:?}")));
    Ok(columns)
}

/// Renames fields to the model's input names and drops the others, as for a table's header. If no field names an input,
/// all are kept, so that the error can name them.
pub(super) fn keep_inputs(fields: Vec<(String, Json)>, reading: &mut Reading) -> Vec<(String, Json)> {
    if fields.iter().all(|(key, _)| reading.input_headed(key).is_none()) {
        return fields;
    }
    let (mut kept, mut unused) = (Vec::new(), Vec::new());
    for (key, value) in fields {
        match reading.input_headed(&key) {
            Some(input) => kept.push((input.name.clone(), value)),
            None => unused.push(format!("{key:?}")),
        }
    }
    if !unused.is_empty() {
        reading.notes.push(format!("these fields name no input, and were left out: {}", unused.join(", ")));
    }
    kept
}

//! Training data from a file of named arrays, or from a table with a row for each example.

use std::path::Path;

use sardonyx_format::data::{Contents, Reading};
use sardonyx_graph::{TensorType, Type, TypeKind, ValueInfo};
use sardonyx_tensor::{DType, Result, Tensor, bail, err};

use super::examples::{Layout, TARGET_NAMES, row_shape};
use crate::names;

pub fn read(path: &Path, layout: &Layout) -> Result<Vec<(String, Tensor)>> {
    let numbers = ValueInfo::new(
        "data",
        Type::from(TypeKind::Tensor(TensorType { dtype: Some(DType::F64), shape: None })),
    );
    let mut reading = Reading { targets: &[&numbers], ..Reading::default() };
    match reading.file(path)? {
        Contents::Named(arrays) => {
            arrays.into_iter().map(|(name, value)| Ok((name, value.into_tensor()?))).collect()
        }
        Contents::One(table) => {
            split(&table.into_tensor()?, &reading.headings, layout).map_err(|error| error.at(path.display()))
        }
    }
}

/// The target is the column of its name, or else the last ones. An input is the column of its name, or else the next.
fn split(table: &Tensor, headings: &[String], layout: &Layout) -> Result<Vec<(String, Tensor)>> {
    let &[rows, width] = table.shape() else {
        bail!(Input, "it holds one array, where a table or named arrays are needed")
    };
    let mut left: Vec<usize> = (0..width).collect();
    let headed = |left: &mut Vec<usize>, is_it: &dyn Fn(&str) -> bool| {
        let at = left
            .iter()
            .position(|&column| headings.get(column).is_some_and(|heading| is_it(heading.trim())))?;
        Some(vec![left.remove(at)])
    };
    let row_len = |port| row_shape(port).map(|shape| shape.iter().product::<usize>());
    let mut chosen = Vec::new();
    if let Some(port) = layout.ports.get(layout.input_count) {
        let count = row_len(port).unwrap_or(1).min(width);
        let columns = match &layout.target {
            Some(target) => headed(&mut left, &|heading| heading == target).ok_or_else(|| {
                err!(Input, "no column is headed {target:?}").with_detail(names::its("headings", headings))
            })?,
            None => headed(&mut left, &|heading| {
                count == 1 && TARGET_NAMES.contains(&heading.to_lowercase().as_str())
            })
            .unwrap_or_else(|| left.split_off(width - count)),
        };
        chosen.push((layout.target.as_deref().unwrap_or(TARGET_NAMES[0]), columns));
    }
    let mut unnamed = Vec::new();
    for port in &layout.ports[..layout.input_count] {
        match headed(&mut left, &|heading| {
            row_len(port) == Some(1) && heading.eq_ignore_ascii_case(port.name())
        }) {
            Some(column) => chosen.push((port.name(), column)),
            None => unnamed.push(port),
        }
    }
    let needed: Option<usize> = unnamed.iter().map(|port| row_len(port)).sum();
    if !unnamed.is_empty() && needed.map_or(unnamed.len() > 1, |needed| needed != left.len()) {
        bail!(Input, "the {} columns besides the target do not fit {}", left.len(), names::list(&unnamed));
    }
    for port in unnamed {
        chosen.push((port.name(), left.drain(..row_len(port).unwrap_or(left.len())).collect()));
    }
    let cells = table.as_slice::<f64>()?;
    let array = |(name, columns): (&str, Vec<usize>)| {
        let picked = (0..rows).flat_map(|row| columns.iter().map(move |column| cells[row * width + column]));
        Ok((name.to_owned(), Tensor::new(&[rows, columns.len()], picked.collect())?))
    };
    chosen.into_iter().map(array).collect()
}

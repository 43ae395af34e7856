//! Training data from a file of named arrays, or from a table with a row for each example.

use std::path::Path;

use sardonyx_data::{Contents, Origin, Reading, TableOptions};
use sardonyx_graph::{Type, ValueInfo};
use sardonyx_tensor::{DType, Result, Tensor, bail, err};

use super::examples::{Layout, TARGET_NAMES, row_shape, unclear_target, usual_target};
use crate::{Port, names};

pub fn read(path: &Path, layout: &Layout, table: TableOptions) -> Result<Vec<(String, Tensor)>> {
    let numbers = ValueInfo::new("data", Type::tensor(DType::F64, None));
    let mut reading = Reading { targets: &[&numbers], table, ..Reading::default() };
    let arrays = match reading.file(path)? {
        Contents::Named(values) => {
            let arrays = values.into_iter().map(|(name, value)| Ok((name, value.into_tensor()?)));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            let is_ordered = path.extension().is_none_or(|end| !end.eq_ignore_ascii_case("safetensors"));
            if is_ordered { Ok(arrays) } else { check_named(&arrays, layout).map(|()| arrays) }
        }
        Contents::One(table) => split(&table.into_tensor()?, &reading.origin, layout),
    };
    arrays.map_err(|error| error.at(path.display()))
}

/// A safetensors file does not keep the order of its arrays, so only one can go without its name.
fn check_named(arrays: &[(String, Tensor)], layout: &Layout) -> Result<()> {
    let is_target = |name: &str| match &layout.target {
        Some(target) => name == target,
        None => TARGET_NAMES.contains(&name.to_lowercase().as_str()),
    };
    let unnamed = layout.unclaimed(arrays).filter(|name| !is_target(name)).count();
    if unnamed > 1 && arrays.len() == layout.ports.len() {
        let error = err!(Input, "it is not clear which array is which, and the file keeps no order");
        return Err(
            error.with_hint(format!("give --target, or name them for: {}", names::list(&layout.ports)))
        );
    }
    Ok(())
}

fn row_len(port: &Port) -> Option<usize> {
    row_shape(port).map(|shape| shape.iter().product())
}

/// Splits a table into arrays. An input takes the column of its name, or else the next columns that are not the
/// target's.
fn split(table: &Tensor, origin: &Origin, layout: &Layout) -> Result<Vec<(String, Tensor)>> {
    let &[rows, width] = table.shape() else {
        bail!(Input, "it holds one array, where a table or named arrays are needed")
    };
    let (mut left, mut chosen, mut unnamed) = ((0..width).collect::<Vec<_>>(), Vec::new(), Vec::new());
    for port in &layout.ports[..layout.input_count] {
        let names_it = |heading: &String| {
            heading.eq_ignore_ascii_case(port.name()) && Some(heading) != layout.target.as_ref()
        };
        let is_headed = |&column: &usize| origin.headings.get(column).is_some_and(names_it);
        match left.iter().position(is_headed).filter(|_| row_len(port) == Some(1)) {
            Some(at) => {
                chosen.push((port.name(), vec![left.remove(at)], port.dtype().is_none_or(DType::is_float)))
            }
            None => unnamed.push(port),
        }
    }
    if let Some(port) = layout.ports.get(layout.input_count) {
        let count = row_len(port).unwrap_or(1).min(left.len());
        let columns = target_columns(&left, count, !unnamed.is_empty(), &origin.headings, layout)?;
        left.retain(|column| !columns.contains(column));
        chosen.push((layout.target.as_deref().unwrap_or(TARGET_NAMES[0]), columns, false));
    }
    let needed: Option<usize> = unnamed.iter().map(|port| row_len(port)).sum();
    if !unnamed.is_empty() && needed.map_or(unnamed.len() > 1, |needed| needed != left.len()) {
        bail!(Input, "the {} columns besides the target do not fit {}", left.len(), names::list(&unnamed));
    }
    for port in unnamed {
        let columns = left.drain(..row_len(port).unwrap_or(left.len())).collect();
        chosen.push((port.name(), columns, port.dtype().is_none_or(DType::is_float)));
    }
    let cells = table.cast(DType::F64)?;
    let cells = cells.as_slice::<f64>()?;
    let array = |(name, columns, may_lack_values): (&str, Vec<usize>, bool)| {
        let places = (0..rows).flat_map(|row| columns.iter().map(move |&column| (row, column)));
        let cell = |(row, column)| cells[row * width + column];
        if let Some((row, column)) =
            places.clone().find(|&place| !may_lack_values && f64::is_nan(cell(place)))
        {
            let line = origin.lines.get(row).map_or(row as u64 + 1, |&line| line);
            bail!(
                Input,
                "row {line}, column {}: the value for {name:?} is missing",
                origin.margin + column + 1
            );
        }
        Ok((name.to_owned(), Tensor::new(&[rows, columns.len()], places.map(cell).collect())?))
    };
    chosen.into_iter().map(array).collect()
}

/// The target is the column of its name, or else the last `count` of those that are `left`.
fn target_columns(
    left: &[usize],
    count: usize,
    inputs_take_the_rest: bool,
    headings: &[String],
    layout: &Layout,
) -> Result<Vec<usize>> {
    let headed: Vec<(usize, &str)> =
        left.iter().filter_map(|&column| Some((column, &**headings.get(column)?))).collect();
    let name = match &layout.target {
        Some(target) => Some(target.as_str()),
        None if count == 1 => usual_target(headed.iter().map(|entry| entry.1))?,
        None => None,
    };
    let last = headed.last().map_or("", |entry| entry.1);
    let Some(name) = name else {
        // A heading such as `class_label` casts doubt on the last column.
        let suspect = headed.iter().rfind(|entry| mentions_target(entry.1));
        if let Some(suspect) = suspect.filter(|entry| count == 1 && entry.1 != last) {
            return Err(unclear_target(suspect.1, last));
        }
        return match headed.first() {
            Some(first) if !inputs_take_the_rest && left.len() > count => Err(unclear_target(first.1, last)),
            _ => Ok(left[left.len() - count..].to_vec()),
        };
    };
    let matches: Vec<usize> = headed.iter().filter(|entry| entry.1 == name).map(|entry| entry.0).collect();
    match matches[..] {
        [] => Err(err!(Input, "no column is headed {name:?}").with_detail(names::its("headings", headings))),
        // Between x and further columns, y is as likely a coordinate.
        [column @ (1..)]
            if layout.target.is_none()
                && name != last
                && name.eq_ignore_ascii_case("y")
                && headings[column - 1].eq_ignore_ascii_case("x") =>
        {
            Err(unclear_target(name, last))
        }
        [_] => Ok(matches),
        _ => bail!(Input, "two columns are headed {name:?}"),
    }
}

fn mentions_target(heading: &str) -> bool {
    let heading = heading.to_lowercase();
    let mut words = heading.split(|c: char| !c.is_alphabetic());
    heading == "y_true" || words.any(|word| word != "y" && TARGET_NAMES.contains(&word))
}

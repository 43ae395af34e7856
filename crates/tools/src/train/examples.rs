//! Matching the arrays of a batch, or of a whole file, to a model's inputs and the target.

use sardonyx_graph::Axis;
use sardonyx_tensor::{DType, Error, Result, Tensor, bail, err};

use crate::{Port, names};

/// An array or a column of one of these names is the target, unless an input has that name.
pub const TARGET_NAMES: [&str; 7] = ["target", "targets", "label", "labels", "y", "class", "classes"];

/// Finds the name that marks a target. More than one is an error.
pub fn usual_target<'a>(names: impl Iterator<Item = &'a str>) -> Result<Option<&'a str>> {
    let marked: Vec<_> = names.filter(|name| TARGET_NAMES.contains(&name.to_lowercase().as_str())).collect();
    match marked[..] {
        [first, second, ..] => Err(unclear_target(first, second)),
        _ => Ok(marked.first().copied()),
    }
}

pub fn unclear_target(first: &str, second: &str) -> Error {
    err!(Input, "the target may be {first:?} or {second:?}").with_hint("say which with --target")
}

/// What a batch must hold.
pub struct Layout {
    /// The model's inputs, and then any target.
    pub ports: Vec<Port>,
    pub input_count: usize,
    /// The name that the target has in the data.
    pub target: Option<String>,
}

/// A tensor for each port, all with as many rows.
pub struct Examples {
    pub columns: Vec<Tensor>,
    pub rows: usize,
}

impl Layout {
    /// The names of the arrays that no input has.
    pub fn unclaimed<'a>(&self, arrays: &'a [(String, Tensor)]) -> impl Iterator<Item = &'a str> {
        let names = arrays.iter().map(|(name, _)| name.as_str());
        names.filter(|name| self.ports[..self.input_count].iter().all(|port| port.name() != *name))
    }

    /// Arrays go to the ports of their names. If that leaves as many arrays as ports, those go in order.
    pub fn arrange(&self, mut arrays: Vec<(String, Tensor)>) -> Result<Examples> {
        let held: Vec<String> = arrays.iter().map(|(name, _)| format!("{name:?}")).collect();
        let usual = match self.target.is_none() && self.ports.len() > self.input_count {
            true => usual_target(self.unclaimed(&arrays))?.map(str::to_owned),
            false => None,
        };
        let mut take = |is_it: &dyn Fn(&str) -> bool| {
            arrays.iter().position(|(name, _)| is_it(name)).map(|at| arrays.remove(at).1)
        };
        let mut found: Vec<_> =
            self.ports[..self.input_count].iter().map(|port| take(&|name| name == port.name())).collect();
        if self.ports.len() > self.input_count {
            found.push(match &self.target {
                Some(target) => Some(take(&|name| name == target).ok_or_else(|| {
                    err!(Input, "the data has no target {target:?}").with_detail(names::its("arrays", &held))
                })?),
                None => take(&|name| Some(name) == usual.as_deref()),
            });
        }
        let missing = found.iter().filter(|found| found.is_none()).count();
        if missing > 0 && missing != arrays.len() {
            let error =
                err!(Input, "it is not clear which array is which").with_detail(names::its("arrays", &held));
            return Err(error.with_hint(format!("name them for: {}", names::list(&self.ports))));
        }
        let mut rest = arrays.into_iter().map(|(_, tensor)| tensor);
        let given = found.into_iter().filter_map(|found| found.or_else(|| rest.next()));
        let columns: Vec<Tensor> =
            self.ports.iter().zip(given).map(|(port, tensor)| fitted(port, tensor)).collect::<Result<_>>()?;

        let rows = columns.first().and_then(|column| column.shape().first()).copied().unwrap_or(0);
        for (port, column) in self.ports.iter().zip(&columns).filter(|(_, column)| column.rank() > 0) {
            let (name, own, first) = (port.name(), column.shape()[0], self.ports[0].name());
            if own != rows {
                bail!(Input, "{name:?} has {own} rows, but {first:?} has {rows}");
            }
        }
        if let Some(labels) = columns.get(self.input_count).and_then(|labels| labels.as_slice::<i64>().ok())
            && let Some(at) = labels.iter().position(|&label| label < 0)
        {
            bail!(Input, "label number {} is {}, but classes are counted from 0", at + 1, labels[at]);
        }
        if rows == 0 {
            bail!(Input, "the data has no rows");
        }
        Ok(Examples { columns, rows })
    }
}

/// The elements in one row of a port, if that is fixed.
pub fn row_shape(port: &Port) -> Option<Vec<usize>> {
    port.ty().0.shape()?.iter().skip(1).map(Axis::fixed).collect()
}

/// Casts a tensor to the port's type if only precision is lost, and reshapes flat rows to the port's shape.
fn fitted(port: &Port, mut tensor: Tensor) -> Result<Tensor> {
    let (given, wanted) = (tensor.dtype(), port.dtype().unwrap_or(tensor.dtype()));
    // Pixels would need scaling too, which the session's own error says.
    let are_pixels = given == DType::U8 && wanted.is_float() && tensor.rank() > 2;
    if given != wanted && !are_pixels && ![given, wanted].contains(&DType::String) {
        let cast = tensor.cast(wanted)?;
        if !wanted.is_float()
            && cast.cast(DType::F64)?.as_slice::<f64>()? != tensor.cast(DType::F64)?.as_slice::<f64>()?
        {
            bail!(Input, "{:?} has numbers that are no {wanted}", port.name());
        }
        tensor = cast;
    }
    match (row_shape(port), tensor.shape()) {
        (Some(row), [rows] | [rows, _])
            if rows * row.iter().product::<usize>() == tensor.len() && port.shape() != Some(Vec::new()) =>
        {
            tensor.reshape(&[&[*rows], &row[..]].concat())
        }
        _ => Ok(tensor),
    }
}

impl Examples {
    /// Gathers these rows. A scalar is shared by all rows.
    pub fn pick(&self, rows: &[usize]) -> Result<Self> {
        let pick = |column: &Tensor| {
            let Some((_, row_shape)) = column.shape().split_first() else { return Ok(column.clone()) };
            let shape = [&[rows.len()], row_shape].concat();
            if let Ok(strings) = column.as_strings() {
                let len = strings.len() / self.rows;
                let picked = rows.iter().flat_map(|row| &strings[row * len..][..len]);
                return Tensor::from_strings(&shape, picked.cloned().collect());
            }
            let (mut picked, len) =
                (Tensor::zeros(column.dtype(), &shape)?, column.bytes().len() / self.rows);
            for (target, row) in picked.bytes_mut()?.chunks_exact_mut(len.max(1)).zip(rows) {
                target.copy_from_slice(&column.bytes()[row * len..][..len]);
            }
            Ok(picked)
        };
        Ok(Self { columns: self.columns.iter().map(pick).collect::<Result<_>>()?, rows: rows.len() })
    }
}

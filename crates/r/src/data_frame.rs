//! Fills a model's inputs from a data frame, which has a sample in each row.

use sardonyx::{DType, Port, Result, Session, Tensor, Type};
use sardonyx_tensor::{bail, err};
use savvy::{ListSexp, Sexp};

use crate::inputs::{Feed, gather, place};
use crate::vector::{Elements, Na, Vector, dims};

pub struct DataFrame(ListSexp);

impl DataFrame {
    pub fn of(object: &Sexp) -> Option<Self> {
        let list = ListSexp::try_from(Sexp(object.0)).ok()?;
        list.get_class()?.contains(&"data.frame").then_some(Self(list))
    }

    /// Each input takes the column of its name. An only input that has no such column takes them all, in order.
    pub fn feed<'a>(&self, session: &'a Session, na: Na) -> Result<Feed<'a>> {
        let fill = |port: &'a Port| {
            let mut named = self.0.iter().filter(|(name, _)| *name == port.name());
            let tensor = match (named.next(), named.next()) {
                (Some((_, column)), None) => from_column(column, port.ty(), na),
                (Some(_), Some(_)) => Err(err!(Input, "the data frame has two columns of that name")),
                (None, _) if session.inputs().len() == 1 => self.to_matrix(port.ty(), na),
                (None, _) => Err(err!(Input, "the data frame has no column of that name")),
            };
            Ok((port.name(), tensor.map_err(|error| error.at(place(port)))?.into()))
        };
        session.inputs().iter().map(fill).collect()
    }

    /// Converts each cell by itself. R's `as.matrix` would turn all into strings, or lose an integer64.
    pub fn to_matrix(&self, declared: &Type, na: Na) -> Result<Tensor> {
        let objects: Vec<_> =
            self.0.iter().map(|(name, column)| (name, dims(&column), column.into_typed())).collect();
        let mut columns = Vec::new();
        for (name, dims, object) in &objects {
            if dims.as_ref().is_some_and(|dims| dims.iter().skip(1).any(|&size| size != 1)) {
                let error = err!(Input, "column {name:?} is itself a matrix");
                return Err(error.with_hint("join the columns with cbind()"));
            }
            columns
                .push((name, Vector::of(object).map_err(|error| error.at(format_args!("column {name:?}")))?));
        }
        let Some(rows) = columns.first().map(|(_, column)| column.len()) else {
            bail!(Input, "the data frame has no columns");
        };
        if let Some((name, _)) = columns.iter().find(|(_, column)| column.len() != rows) {
            bail!(Input, "column {name:?} is not as long as the first");
        }
        let mut elements = Elements::new(declared.dtype().unwrap_or(DType::F64), na)?;
        for row in 0..rows {
            for (name, column) in &columns {
                let place = || format!("column {name:?}, row {}", row + 1);
                elements.push(column.get(row)).map_err(|error| error.at(place()))?;
            }
        }
        let shape = if columns.len() == 1 { column_shape(rows, declared) } else { vec![rows, columns.len()] };
        elements.finish(&shape)
    }
}

/// A column that is a matrix or an array keeps its shape.
fn from_column(column: Sexp, declared: &Type, na: Na) -> Result<Tensor> {
    let (dims, typed) = (dims(&column), column.into_typed());
    let vector = Vector::of(&typed)?;
    let shape = dims.unwrap_or_else(|| column_shape(vector.len(), declared));
    gather(&vector, &shape, declared.dtype(), na)
}

/// The rows, and then axes of size 1 up to the declared rank.
fn column_shape(rows: usize, declared: &Type) -> Vec<usize> {
    let rank = declared.shape().map_or(1, |axes| axes.len()).max(usize::from(rows != 1));
    (0..rank).map(|axis| if axis == 0 { rows } else { 1 }).collect()
}

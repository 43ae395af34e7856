//! Ensembles of decision trees, which three operators describe in two encodings.

pub(crate) mod classifier;
mod indexed;
mod numbered;
pub(crate) mod regressor;
#[cfg(test)]
mod tests;

use sardonyx_kernels::forest::{Aggregate, Branch, Forest, Link, Test, Votes};

use super::as_rows;
use crate::prelude::*;

/// The branch modes by name, in the order of their integer codes.
const TESTS: [(&str, Test); 6] = [
    ("BRANCH_LEQ", Test::AtMost),
    ("BRANCH_LT", Test::Less),
    ("BRANCH_GTE", Test::AtLeast),
    ("BRANCH_GT", Test::Greater),
    ("BRANCH_EQ", Test::Equal),
    ("BRANCH_NEQ", Test::NotEqual),
];

/// Parsed trees, whose links and votes have all been checked to be in range.
struct Description {
    branches: Vec<Branch>,
    roots: Vec<Link>,
    votes: Votes,
    has_double_thresholds: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Trees {
    Single(Shared<Forest<f32>>),
    Double(Shared<Forest<f64>>),
}

impl Description {
    /// Builds the forest, and casts the features to the type that it compares in. Integers take the thresholds' type.
    fn compile(self, to: &mut Program, features: ValueId) -> Result<(Trees, ValueId)> {
        let Self { branches, roots, votes, has_double_thresholds } = self;
        let dtype = to.dtype(features);
        let (trees, dtype) = if dtype == DType::F64 || (dtype.is_integer() && has_double_thresholds) {
            (Trees::Double(Shared::new(Forest::new(branches, &roots, votes)?)), DType::F64)
        } else {
            (Trees::Single(Shared::new(Forest::new(branches, &roots, votes)?)), DType::F32)
        };
        Ok((trees, to.cast(features, dtype)?))
    }
}

impl Trees {
    /// The number of input rows. Checks that a row has every feature that the trees test.
    fn rows(&self, cx: &Infer) -> Result<Dim> {
        let (rows, width) = as_rows(cx.shape(0)?)?;
        let needed = match self {
            Self::Single(forest) => forest.feature_count(),
            Self::Double(forest) => forest.feature_count(),
        };
        let may_fit = Dim::from(needed).at_most(width) != Some(false);
        ensure!(may_fit, "its trees test feature {}, but its input has only {width}", needed - 1);
        Ok(rows)
    }

    /// A row of `targets` scores for each row of the input.
    fn score(&self, cx: &Run, aggregate: Aggregate, targets: usize) -> Result<Scratch<f64>> {
        let (input, threads) = (cx.input(0)?, cx.cpu.threads);
        let width = input.shape()[input.rank() - 1];
        let mut scores = Scratch::new(input.len() / width * targets)?;
        match self {
            Self::Single(forest) => {
                forest.score(threads, aggregate, (input.as_slice()?, width), (&mut scores, targets))?
            }
            Self::Double(forest) => {
                forest.score(threads, aggregate, (input.as_slice()?, width), (&mut scores, targets))?
            }
        }
        Ok(scores)
    }
}

/// A list-of-integers attribute that must have `count` elements.
fn column<'a>(node: &mut NodeReader<'a>, name: &str, count: usize) -> Result<&'a [i64]> {
    let values = node.ints(name)?.unwrap_or_default();
    check_len(name, values.len(), count)?;
    Ok(values)
}

fn check_len(name: &str, len: usize, count: usize) -> Result<()> {
    ensure!(len == count, "its attribute {name:?} has {len} elements, not {count}");
    ensure!(count < i32::MAX as usize, "its attribute {name:?} has too many elements");
    Ok(())
}

/// For each of `count` nodes, whether a missing value (NaN) takes the true branch.
fn routes_of_missing<'a>(
    node: &mut NodeReader<'a>,
    count: usize,
) -> Result<impl Fn(usize) -> bool + use<'a>> {
    const NAME: &str = "nodes_missing_value_tracks_true";
    let flags = node.ints(NAME)?.unwrap_or_default();
    if !flags.is_empty() {
        check_len(NAME, flags.len(), count)?;
    }
    Ok(move |index| flags.get(index).is_some_and(|&flag: &i64| flag != 0))
}

/// Reads numbers from the float list `name`, or from the tensor `<name>_as_tensor`.
fn reals(node: &mut NodeReader, name: &str) -> Result<Vec<f64>> {
    let (listed, other_name) = (node.floats(name)?.unwrap_or_default(), format!("{name}_as_tensor"));
    match node.tensor(&other_name)?.filter(|tensor| !tensor.is_empty()) {
        Some(_) if !listed.is_empty() => bail!(Invalid, "it has both {name:?} and {other_name:?}"),
        Some(tensor) => doubles(&tensor),
        None => Ok(listed.iter().map(|&value| value.into()).collect()),
    }
}

fn doubles(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.cast(DType::F64)?.as_slice()?.to_vec())
}

/// Checks that `value`, from the attribute `name`, is an index below `limit`.
fn index_under(limit: usize, name: &str, value: i64) -> Result<u32> {
    let index = u32::try_from(value).ok().filter(|&index| (index as usize) < limit);
    index.ok_or_else(|| err!(Invalid, "its attribute {name:?} holds {value}, which is out of range"))
}

//! Operators that pick elements by position. The gradient of a gather is a scatter that adds.

use super::Rule;
use crate::grad::backward::Backward;
use crate::prelude::*;

pub fn rule(op_type: &str) -> Option<Rule> {
    Some(match op_type {
        "Compress" | "GatherND" | "ReverseSequence" | "Tile" => |r| r.give(0, by_tracing),
        "Gather" => |r| r.give(0, gather),
        "GatherElements" => |r| r.give(0, |r| scatter_back(r, r.input(1))),
        "ScatterElements" | "ScatterND" => scatter,
        "TopK" => |r| r.give(0, |r| scatter_back(r, r.output(1))),
        _ => return None,
    })
}

/// Serves any operator that only moves the elements of its first input: it moves their numbers too.
pub fn by_tracing(r: &mut Backward) -> Result<String> {
    let x = r.input(0);
    let numbers = op!(r, Range(0, op!(r, Size(x))?, 1))?;
    let numbers = r.shaped_like(&numbers, x)?;
    // Only a Pad has a third input that is a float, and it is not used in these modes.
    let sources = r.again(&[(0, numbers.as_str()), (2, "")][..1 + usize::from(r.node.is("Pad"))])?;
    from_numbered(r, &sources)
}

/// The gradient of the first input, given the row-major number in it of each element of the output.
pub fn from_numbered(r: &mut Backward, sources: &str) -> Result<String> {
    let (x, _, g) = r.xyg()?;
    let zeros = r.zeros(x)?;
    let flat = [&zeros, sources, &g].map(|value| op!(r, Reshape(value, [-1])));
    let sums = op!(r, ScatterElements(..flat.into_iter().collect::<Result<Vec<_>>>()?; reduction = "add"))?;
    r.shaped_like(&sums, x)
}

fn scatter_back(r: &mut Backward, indices: &str) -> Result<String> {
    let (x, _, g) = r.xyg()?;
    op!(r, ScatterElements(r.zeros(x)?, indices, g; axis = r.int("axis")?, reduction = "add"))
}

fn gather(r: &mut Backward) -> Result<String> {
    let ((x, _, g), axis) = (r.xyg()?, r.axis()?);
    let count = op!(r, Unsqueeze(op!(r, Size(r.input(1)))?, [0]))?;
    let (before, after) = (op!(r, Shape(x; end = axis as i64))?, op!(r, Shape(x; start = axis as i64 + 1))?);
    let g = op!(r, Reshape(g, op!(r, Concat(before, count, after; axis = 0i64))?; allowzero = 1i64))?;
    let (indices, zeros) = (op!(r, Reshape(r.input(1), count; allowzero = 1i64))?, r.zeros(x)?);
    add_along(r, &zeros, axis, &indices, &g)
}

/// Adds each slice of `terms` along an axis to the slice of `sums` that a vector of indices names.
pub fn add_along(r: &mut Backward, sums: &str, axis: usize, indices: &str, terms: &str) -> Result<String> {
    let shape: Vec<i64> = (0..r.rank(sums)?).map(|each| if each == axis { -1 } else { 1 }).collect();
    let spread = op!(r, Expand(op!(r, Reshape(indices, shape))?, op!(r, Shape(terms))?))?;
    op!(r, ScatterElements(sums, spread, terms; axis = axis as i64, reduction = "add"))
}

fn scatter(r: &mut Backward) -> Result<()> {
    let (g, indices, updates, reduction) = (r.gradient(0)?, r.input(1), r.input(2), r.text("reduction")?);
    if !matches!(reduction.as_str(), "none" | "add") {
        bail!(Unsupported, "it has no gradient with the reduction {reduction:?}");
    }
    r.give(0, |r| {
        if reduction == "add" {
            Ok(g.clone())
        } else {
            r.zeros(updates).and_then(|zeros| r.again(&[(0, &g), (2, &zeros)]))
        }
    })?;
    r.give(2, |r| match r.node.is("ScatterND") {
        true => op!(r, GatherND(g, indices)),
        false => op!(r, GatherElements(g, indices; axis = r.int("axis")?)),
    })
}

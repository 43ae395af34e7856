//! EyeLike and Trilu, which select the elements of a matrix by diagonal.

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("EyeLike", eye_like).zero_gradient().with_properties(Properties::FIXES_TYPES),
    composite("Trilu", trilu)
        .gradient(|cx| cx.set_grad(0, |cx| cx.output_grad(0).and_then(|g| cx.reapply(&[(0, &g)]))))
        .mixes(|_, _, axis, rank| Ok(axis + 2 >= rank)),
    composite("Trilu", trilu).in_domain(MICROSOFT),
];

/// For the matrices in `x`: the column at which each row meets `diagonal`, and the column indices.
fn crossings(to: &mut Program, x: ValueId, diagonal: ValueId) -> Result<[ValueId; 2]> {
    // A diagonal further out has no elements either, and the sums below could overflow.
    let diagonal = to.min(diagonal, i64::MAX / 2)?;
    let (rows, columns) = (to.size_of(x, -2)?, to.size_of(x, -1)?);
    let rows = to.positions(rows, 1)?;
    Ok([to.plus(rows, diagonal)?, to.positions(columns, 0)?])
}

/// Ones on a diagonal of a matrix of the input's shape.
fn eye_like(node: &mut NodeReader) -> Result<Lowering> {
    let dtype = node.dtype("dtype")?;
    ensure!(dtype != Some(DType::String), "it cannot give strings");
    let diagonal = node.int("k")?.unwrap_or(0);
    lowering(move |to, inputs| {
        let x = to.add(Require::Shape("its input", vec![None; 2]), [inputs.get(0)?])?;
        let diagonal = to.constant(Tensor::scalar(diagonal));
        let [crossings, columns] = crossings(to, x, diagonal)?;
        let is_on = to.equal(crossings, columns)?;
        to.cast(is_on, dtype.unwrap_or(to.dtype(x)))
    })
}

/// Keeps the upper or lower triangle of each matrix, from an optional diagonal `k`, and zeroes the rest.
fn trilu(node: &mut NodeReader) -> Result<Lowering> {
    if !node.has_input(1) {
        node.supply_input(1, Tensor::scalar(0i64));
    }
    let keeps_upper = node.flag("upper", true)?;
    lowering(move |to, inputs| {
        let x = to.add(Require::Axis(-2), [inputs.get(0)?])?;
        let diagonal = to.to_scalar(inputs.get(1)?, "its diagonal")?;
        let [crossings, columns] = crossings(to, x, diagonal)?;
        let is_kept =
            if keeps_upper { to.at_most(crossings, columns)? } else { to.at_most(columns, crossings)? };
        let zero = to.constant(Tensor::zeros(to.dtype(x), &[])?);
        to.select(is_kept, x, zero)
    })
}

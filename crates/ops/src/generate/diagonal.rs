//! EyeLike and Trilu, which select the elements of a matrix by diagonal.

use smallvec::smallvec;

use crate::prelude::*;
use crate::shape::Require;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<EyeLike>("EyeLike").zero_gradient().that(Properties::FIXES_TYPES),
    operator::<Trilu>("Trilu")
        .gradient(|cx| cx.set_grad(0, |cx| cx.output_grad(0).and_then(|g| cx.reapply(&[(0, &g)]))))
        .mixes(|_, _, axis, rank| Ok(axis + 2 >= rank)),
    operator::<Trilu>("Trilu").in_domain(MICROSOFT),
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
pub struct EyeLike {
    diagonal: i64,
    dtype: Option<DType>,
}

impl Read for EyeLike {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let dtype = node.dtype("dtype")?;
        ensure!(dtype != Some(DType::String), "it cannot give strings");
        Ok(Self { diagonal: node.int("k")?.unwrap_or(0), dtype })
    }
}

impl Lower for EyeLike {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.add(Require::Shape("its input", vec![None; 2]), [inputs.get(0)?])?;
        let diagonal = to.constant(Tensor::scalar(self.diagonal));
        let [crossings, columns] = crossings(to, x, diagonal)?;
        let is_on = to.equal(crossings, columns)?;
        Ok(smallvec![to.cast(is_on, self.dtype.unwrap_or(to.dtype(x)))?])
    }
}

/// Keeps the upper or lower triangle of each matrix, from an optional diagonal `k`, and zeroes the rest.
pub struct Trilu {
    keeps_upper: bool,
}

impl Read for Trilu {
    fn read(node: &mut NodeReader) -> Result<Self> {
        if !node.has_input(1) {
            node.supply_input(1, Tensor::scalar(0i64));
        }
        Ok(Self { keeps_upper: node.flag("upper", true)? })
    }
}

impl Lower for Trilu {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.add(Require::Axis(-2), [inputs.get(0)?])?;
        let diagonal = to.to_scalar(inputs.get(1)?, "its diagonal")?;
        let [crossings, columns] = crossings(to, x, diagonal)?;
        let is_kept =
            if self.keeps_upper { to.at_most(crossings, columns)? } else { to.at_most(columns, crossings)? };
        let zero = to.constant(Tensor::zeros(to.dtype(x), &[])?);
        Ok(smallvec![to.select(is_kept, x, zero)?])
    }
}

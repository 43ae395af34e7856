use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("OneHot", one_hot)
    .adapters(&[up(11, adapt_negative_indices), down(11, adapt_negative_indices)])];

/// Inputs: the indices, the depth (the size of the new axis), and `[off_value, on_value]`.
fn one_hot(node: &mut NodeReader) -> Result<Lowering> {
    let axis = node.int("axis")?.unwrap_or(-1);
    // Before opset 11, a negative index is simply out of range.
    let counts_from_end = node.version() >= 11;
    lowering(move |to, inputs| {
        let indices = to.cast(inputs.get(0)?, DType::I64)?;
        let mut indices = to.unsqueeze(indices, [axis])?;
        let depth = to.to_scalar(inputs.get(1)?, "its depth")?;
        let depth = to.cast(depth, DType::I64)?;
        if counts_from_end {
            let (is_negative, wrapped) = (to.less(indices, 0)?, to.plus(indices, depth)?);
            indices = to.select(is_negative, wrapped, indices)?;
        }
        let rank = if axis == -1 { 1 } else { to.rank(indices)? };
        let classes = to.positions(depth, rank - 1 - resolve_axis(axis, rank)?)?;
        let values = to.add(Require::Shape("its list of values", vec![Some(2)]), [inputs.get(2)?])?;
        let (is_on, off, on) =
            (to.equal(indices, classes)?, to.gather(values, 0, 0)?, to.gather(values, 1, 0)?);
        to.select(is_on, on, off)
    })
}

/// A negative index counts from the end since opset 11, and was out of range before.
fn adapt_negative_indices(cx: &mut Rewrite) -> Result<()> {
    let (indices, depth) = (cx.input(0), cx.input(1));
    if cx.int("axis")? < -1 {
        let axis = cx.counted_from_front(&[cx.int("axis")?], 1)?[0];
        cx.set("axis", axis);
    }
    if cx.ints(&indices).is_ok_and(|known| known.iter().all(|&index| index >= 0)) {
        return Ok(());
    }
    let indices = cx.cast(&indices, DType::I64)?;
    let depth = op!(cx, Reshape(cx.cast(&depth, DType::I64)?, Vec::new()))?;
    let moved = if cx.next_opset < 11 { op!(cx, Add(indices, depth))? } else { depth };
    let indices = op!(cx, Where(op!(cx, Less(indices, 0))?, moved, indices))?;
    cx.set_input(0, indices)
}

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("AffineGrid", affine_grid)];

/// The sampling grid for GridSample. Inputs: affine matrices (`theta`), and the shape of a batch of images.
fn affine_grid(node: &mut NodeReader) -> Result<Lowering> {
    let aligns_corners = node.flag("align_corners", false)?;
    lowering_in_f32(move |to, inputs| {
        let shape = to.add(Require::Shape("its size", vec![None]), [inputs.get(1)?])?;
        let rank = to.known_size(shape, 0)?;
        ensure!(matches!(rank, 4 | 5), "its size has {rank} elements, not 4 or 5");
        let (axes, maps, batch) = (rank - 2, inputs.get(0)?, to.gather(shape, 0, 0)?);
        let maps = to.add(Require::Shape("its theta", vec![None, Some(axes), Some(axes + 1)]), [maps])?;
        let items = to.positions(batch, 0)?;
        let maps = to.add(Require::OnePer("the batch that its size names", 0), [maps, items])?;
        let maps = to.unsqueeze(maps, 1..=axes as i64)?;
        let mut points = to.gather(maps, axes as i64, -1)?;
        for column in 0..axes {
            let size = to.gather(shape, -1 - column as i64, 0)?;
            let coordinates = coordinates(to, size, column + 1, aligns_corners)?;
            let (coordinates, factors) =
                (to.cast(coordinates, to.dtype(maps))?, to.gather(maps, column as i64, -1)?);
            let term = to.times(coordinates, factors)?;
            points = to.plus(points, term)?;
        }
        Ok(points)
    })
}

/// The normalised coordinates along an axis, from -1 to 1. A single pixel is at 0.
fn coordinates(to: &mut Program, size: ValueId, trailing: usize, aligns_corners: bool) -> Result<ValueId> {
    let (positions, last) = (to.positions(size, trailing)?, to.minus(size, 1)?);
    let (doubled, span) = (to.times(positions, 2)?, if aligns_corners { to.max(last, 1)? } else { size });
    let centred = to.minus(doubled, last)?;
    let (centred, span) = (to.cast(centred, DType::F64)?, to.cast(span, DType::F64)?);
    to.over(centred, span)
}

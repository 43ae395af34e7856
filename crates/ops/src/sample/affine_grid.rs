use smallvec::smallvec;

use crate::prelude::*;
use crate::shape::Require;

pub(crate) const OPERATORS: &[Operator] = &[operator::<AffineGrid>("AffineGrid")];

/// The sampling grid for GridSample. Inputs: affine matrices (`theta`), and the shape of a batch of images.
pub struct AffineGrid {
    aligns_corners: bool,
}

impl Read for AffineGrid {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { aligns_corners: node.flag("align_corners", false)? })
    }
}

impl AffineGrid {
    /// The normalised coordinates along an axis, from -1 to 1. A single pixel is at 0.
    fn coordinates(&self, to: &mut Program, size: ValueId, trailing: usize) -> Result<ValueId> {
        let (positions, last) = (to.positions(size, trailing)?, to.minus(size, 1)?);
        let (doubled, span) =
            (to.times(positions, 2)?, if self.aligns_corners { to.max(last, 1)? } else { size });
        let centred = to.minus(doubled, last)?;
        let (centred, span) = (to.cast(centred, DType::F64)?, to.cast(span, DType::F64)?);
        to.over(centred, span)
    }
}

impl Lower for AffineGrid {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let shape = to.add(Require::Shape("its size", vec![None]), [inputs.get(1)?])?;
        let rank = to.known_size(shape, 0)?;
        ensure!(matches!(rank, 4 | 5), "its size has {rank} elements, not 4 or 5");
        let (axes, maps, batch) = (rank - 2, to.widen(inputs.get(0)?)?, to.gather(shape, 0, 0)?);
        let maps = to.add(Require::Shape("its theta", vec![None, Some(axes), Some(axes + 1)]), [maps])?;
        let items = to.positions(batch, 0)?;
        let maps = to.add(Require::OnePer("the batch that its size names", 0), [maps, items])?;
        let maps = to.unsqueeze(maps, 1..=axes as i64)?;
        let mut points = to.gather(maps, axes as i64, -1)?;
        for column in 0..axes {
            let size = to.gather(shape, -1 - column as i64, 0)?;
            let coordinates = self.coordinates(to, size, column + 1)?;
            let (coordinates, factors) =
                (to.cast(coordinates, to.dtype(maps))?, to.gather(maps, column as i64, -1)?);
            let term = to.times(coordinates, factors)?;
            points = to.plus(points, term)?;
        }
        Ok(smallvec![to.cast(points, to.dtype(inputs.get(0)?))?])
    }
}

use sardonyx_kernels::quantize::Grouping;

use crate::prelude::*;

/// Which elements of input 0 each scale (input 1) and zero point (input 2) applies to.
/// A single scale means per-tensor quantisation. Otherwise it is per-axis or blocked, along `axis`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Granularity {
    pub axis: i64,
    pub block_size: Option<usize>,
}

impl Read for Granularity {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let size = node.int("block_size")?.unwrap_or(0);
        ensure!(size >= 0, "its attribute \"block_size\" is {size}, which is negative");
        Ok(Self { axis: node.int("axis")?.unwrap_or(1), block_size: (size > 0).then_some(size as usize) })
    }
}

impl Granularity {
    /// Shape inference: the output has the data's shape, and the scales and zero points must fit it.
    pub(super) fn infer(self, cx: &mut Infer) -> Result<()> {
        let data = cx.shape(0)?;
        cx.set_shape(0, data)?;
        let may_be_one = |shape: &[Dim]| shape.iter().all(|size| size.equals(&Dim::ONE) != Some(false));
        let scales = cx.shape(1)?;
        if let Ok(zeros) = cx.shape(2) {
            ensure!(
                may_be_equal(scales, zeros) || (may_be_one(scales) && may_be_one(zeros)),
                "its scale has shape {}, but its zero point has shape {}",
                ShowDims(scales),
                ShowDims(zeros)
            );
        }
        if may_be_one(scales) {
            return Ok(());
        }
        let axis = resolve_axis(self.axis, data.len())?;
        let mut expected = Dims::from(&data[axis..=axis]);
        if let Some(size) = self.block_size {
            expected = data.into();
            expected[axis] = data[axis].div_ceil(size as i64);
        }
        ensure!(
            may_be_equal(scales, &expected),
            "its scale has shape {}, but axis {axis} of {} needs one of shape {}",
            ShowDims(scales),
            ShowDims(data),
            ShowDims(&expected)
        );
        Ok(())
    }

    /// The data's indices are treated alike along any axis that the scales do not follow.
    pub(super) fn batch_axis(self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        let is_shared = cx.fact(1)?.count() == Some(1)
            || self.block_size.is_none() && axis != resolve_axis(self.axis, cx.rank(0)?)?;
        BatchAxis::stays_if(input == 0 && is_shared, axis)
    }

    pub(super) fn grouping(self, cx: &Run) -> Result<Grouping> {
        if cx.input(1)?.len() == 1 {
            return Ok(Grouping::Whole);
        }
        let shape = cx.input(0)?.shape();
        let [_, size, inner] = around_axis(shape, resolve_axis(self.axis, shape.len())?);
        Ok(match self.block_size {
            Some(block) => Grouping::Blocks { size, inner, block },
            None => Grouping::Axis { size, inner },
        })
    }

    /// Layout propagation: the granularity and the operands to use when the data is transposed.
    pub(super) fn transposed(
        self,
        cx: &Infer,
        permutation: &[usize],
    ) -> Result<Option<(Self, [Operand; 3])>> {
        let axis = match cx.fact(1)?.count() {
            Some(1) => self.axis,
            Some(_) if self.block_size.is_none() => transposed_axis(self.axis, permutation)?,
            _ => return Ok(None),
        };
        Ok(Some((Self { axis, ..self }, [Operand::Transposed(0), Operand::Input(1), Operand::Input(2)])))
    }
}

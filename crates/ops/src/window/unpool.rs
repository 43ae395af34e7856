use super::attributes::WindowAttributes;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<MaxUnpool>("MaxUnpool")];

/// Inputs: maxima, their flat indices in the output, and optionally the output shape. All other elements are zero.
#[derive(Clone, Debug, PartialEq)]
pub struct MaxUnpool(WindowAttributes);

impl Read for MaxUnpool {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let mut window = WindowAttributes::read(node)?;
        ensure!(!window.kernel.is_empty(), "it lacks the attribute \"kernel_shape\"");
        window.transposed = true;
        Ok(Self(window))
    }
}

impl Op for MaxUnpool {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let (input, rank) = (cx.shape(0)?, self.0.kernel.len() + 2);
        ensure!(input.len() == rank, "its input has rank {}, but its kernel needs rank {rank}", input.len());
        cx.set_rank(0, rank);
        let shape = if cx.has(2) {
            cx.dims(2)?
        } else {
            let mut image = Dims::from(input);
            image[1..].rotate_left(1);
            let mut shape = self.0.output_shape(&image, &dims_of(&self.0.kernel), input[1].clone())?;
            shape[1..].rotate_right(1);
            shape
        };
        ensure!(shape.len() == rank, "its output_shape has {} sizes, not {rank}", shape.len());
        cx.set_shape(0, shape)?;
        check_shape(cx.shape(1)?, input, "its tensor of indices")
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, places, mut output) = (cx.input(0)?, cx.input(1)?.as_slice::<i64>()?, cx.allocate(0)?);
        // Indices are nearly sorted, so each part of the output needs only a few blocks of them.
        const BLOCK: usize = 1024;
        let (len, mut bounds) = (output.len(), Scratch::<[i64; 2]>::new(places.len().div_ceil(BLOCK))?);
        cx.cpu.threads.for_rows(&mut bounds, 1, BLOCK, |blocks, bounds| {
            for (bounds, block) in bounds.iter_mut().zip(places.chunks(BLOCK).skip(blocks.start)) {
                *bounds = vectorized!(
                    cx.cpu.isa,
                    block
                        .iter()
                        .fold([i64::MAX, i64::MIN], |[low, high], &place| [low.min(place), high.max(place)])
                );
                if let Some(place) = bounds.iter().find(|&&place| place as u64 >= len as u64) {
                    bail!(Invalid, "the index {place} is out of range for an output of {len} elements");
                }
            }
            Ok(())
        })?;
        with_movable!(input.dtype(), T => {
            let (blocks, bounds) = (places.chunks(BLOCK).zip(T::of(input)?.chunks(BLOCK)), &bounds[..]);
            cx.cpu.threads.for_rows(T::of_mut(&mut output)?, 1, 1, |own, elements| {
                elements.fill(T::default());
                let blocks = blocks.clone().zip(bounds).filter(|&(_, &[low, high])| (low as usize) < own.end && high as usize >= own.start);
                for ((places, values), _) in blocks {
                    for (&place, value) in places.iter().zip(values) {
                        if let Some(element) = elements.get_mut((place as usize).wrapping_sub(own.start)) {
                            element.clone_from(value);
                        }
                    }
                }
                Ok(())
            })?;
        });
        cx.set(0, output)
    }
}

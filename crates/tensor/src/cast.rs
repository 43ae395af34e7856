//! Conversion between element types.

use std::iter::zip;

use crate::{DType, Number, Result, Tensor, bail, with_number};

impl Tensor {
    /// Converts the elements as ONNX's `Cast` does by default. To their own type, nothing is copied.
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        let mut target = Tensor::zeros(dtype, self.shape())?;
        self.cast_into(&mut target)?;
        Ok(target)
    }

    /// Converts the elements into those of `target`, which has as many.
    #[doc(hidden)]
    pub fn cast_into(&self, target: &mut Tensor) -> Result<()> {
        if self.dtype() == DType::Bool {
            return convert(self.bits::<u8>()?, target);
        }
        with_number!(self.dtype(), T => convert(self.as_slice::<T>()?, target), _ => {
            bail!(Unsupported, "cannot convert from {}", self.dtype())
        })
    }
}

fn convert<S: Number>(source: &[S], target: &mut Tensor) -> Result<()> {
    if target.dtype() == DType::Bool {
        zip(target.bits_mut::<u8>()?, source).for_each(|(to, from)| *to = u8::from(*from != S::default()));
        return Ok(());
    }
    with_number!(target.dtype(), T => {
        zip(target.as_mut_slice::<T>()?, source).for_each(|(to, from)| *to = from.cast());
    }, _ => bail!(Unsupported, "cannot convert to {}", target.dtype()));
    Ok(())
}

//! Conversions to and from `ndarray`.

use ndarray::{Array, ArrayBase, ArrayView, ArrayViewD, Data, Dimension};

use crate::{Element, Error, Result, Tensor, err};

impl Tensor {
    /// The elements as an `ndarray` view.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.shape(), self.as_slice()?)
            .map_err(|error| err!(Input, "cannot view shape {:?}: {error}", self.shape()))
    }
}

/// Takes ownership of a row-major array without a copy, and copies an array of any other layout.
impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Self> {
        if !array.is_standard_layout() {
            return Self::try_from(&array);
        }
        let shape = array.shape().to_vec();
        let (values, start) = array.into_raw_vec_and_offset();
        Self::vector(values).window(start.unwrap_or(0), &shape)
    }
}

/// Copies the elements.
impl<T: Element, S: Data<Elem = T>, D: Dimension> TryFrom<&ArrayBase<S, D>> for Tensor {
    type Error = Error;

    fn try_from(array: &ArrayBase<S, D>) -> Result<Self> {
        let mut values = Vec::new();
        values
            .try_reserve_exact(array.len())
            .map_err(|_| err!(OutOfMemory, "cannot copy an array of shape {:?}", array.shape()))?;
        match array.as_slice() {
            Some(slice) => values.extend_from_slice(slice),
            None => values.extend(array.iter().copied()),
        }
        Self::new(array.shape(), values)
    }
}

/// Copies the elements.
impl<T: Element, D: Dimension> TryFrom<ArrayView<'_, T, D>> for Tensor {
    type Error = Error;

    fn try_from(view: ArrayView<'_, T, D>) -> Result<Self> {
        Self::try_from(&view)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{array, s};

    use super::*;

    #[test]
    fn any_layout_becomes_row_major() {
        let matrix = array![[1, 2, 3], [4, 5, 6]];
        assert_eq!(Tensor::try_from(matrix.t()).unwrap().as_slice::<i32>().unwrap(), [1, 4, 2, 5, 3, 6]);
        let last_row = Tensor::try_from(matrix.slice_move(s![1.., ..])).unwrap();
        assert_eq!(last_row.view::<i32>().unwrap(), array![[4, 5, 6]].into_dyn());
    }
}

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<NonZero>("NonZero")
    .with_properties(Properties::REDUCES)
    .with_properties(Properties::FINDS_POSITIONS)];

/// The coordinates of the elements that are not zero, with a row for each axis.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NonZero;

impl Op for NonZero {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_dtype(0, DType::I64);
        cx.set_shape(0, Dims::from_iter([cx.rank(0).map_or(Dim::Unknown, Dim::from), Dim::Unknown]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let input = cx.input(0)?;
        ensure_memory(input.len(), 1)?;
        let flags = match input.dtype() {
            DType::String => {
                Tensor::vector(input.as_strings()?.iter().map(|text| !text.is_empty()).collect())
            }
            DType::Complex64 => {
                Tensor::vector(input.bits::<[f32; 2]>()?.iter().map(|z| *z != [0.0; 2]).collect())
            }
            DType::Complex128 => {
                Tensor::vector(input.bits::<[f64; 2]>()?.iter().map(|z| *z != [0.0; 2]).collect())
            }
            _ => input.cast(DType::Bool)?,
        };
        let flags = flags.bytes();
        let count = flags.iter().map(|&flag| usize::from(flag)).sum();
        let mut output = cx.allocate_shaped(0, &[input.rank(), count])?;
        if let (Some((&width, outer)), 1..) = (input.shape().split_last(), count) {
            let (leading, last) = output.as_mut_slice::<i64>()?.split_at_mut(outer.len() * count);
            let (mut index, mut found) = (SmallVec::<[usize; 6]>::from_elem(0, outer.len()), 0);
            for row in flags.chunks_exact(width) {
                let first = found;
                // Branchless compaction: store every column, and advance only past the non-zero ones.
                for (column, &flag) in row.iter().enumerate() {
                    let Some(next) = last.get_mut(found) else { break };
                    *next = column as i64;
                    found += usize::from(flag);
                }
                for (coordinates, &at) in leading.chunks_exact_mut(count).zip(&index) {
                    coordinates[first..found].fill(at as i64);
                }
                for (at, &size) in index.iter_mut().zip(outer).rev() {
                    *at = if *at + 1 < size { *at + 1 } else { 0 };
                    if *at > 0 {
                        break;
                    }
                }
            }
        }
        cx.set(0, output)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn nan_counts_and_negative_zero_does_not() {
        let data = tensor(&[2, 2], [-0.0, f32::NAN, 2.0, 0.0]);
        assert_eq!(node("NonZero", 13).output([data]), tensor(&[2, 2], [0i64, 1, 1, 0]));
    }
}

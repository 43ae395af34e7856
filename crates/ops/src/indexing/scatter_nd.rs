use super::gradient::scatter_backward;
use super::update::{self, ScatterReduction};
use super::versions::{WIDE_INDICES, check_reduction};
use super::{resolve_tuples, split_tuples};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<ScatterND>("ScatterND")
    .adapters(&[down(18, |cx| check_reduction(cx, &["max", "min"])), WIDE_INDICES])
    .gradient(backward)];

/// Inputs: the data, indices whose last axis holds tuples that each address a slice, and the updates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScatterND {
    pub reduction: ScatterReduction,
}

impl Read for ScatterND {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { reduction: ScatterReduction::read(node)? })
    }
}

impl Op for ScatterND {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        self.reduction.check(cx.dtype(0)?)?;
        let data = cx.shape(0)?;
        cx.set_shape(0, data)?;
        let (tuples, length) = split_tuples(cx.shape(1)?)?;
        ensure!(
            length <= data.len(),
            "tuples of {length} indices do not fit data of shape {}",
            ShowDims(data)
        );
        let (updates, expected): (_, Dims) =
            (cx.shape(2)?, tuples.iter().chain(&data[length..]).cloned().collect());
        ensure!(
            may_be_equal(updates, &expected),
            "its updates have shape {}, but its indices address {}",
            ShowDims(updates),
            ShowDims(&expected)
        );
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (data, indices, updates) = (cx.output_shape(0)?, cx.input(1)?, cx.input(2)?);
        let (indexed, slice) = data.split_at(indices.shape()[indices.rank() - 1]);
        let width: usize = slice.iter().product();
        let mut places = resolve_tuples(indices, updates.len() / width, indexed)?;
        places.iter_mut().for_each(|place| *place *= width);
        update::set_updated(cx, self.reduction, &places, width, updates)
    }

    fn overwrites(&self, _: &Infer, input: usize) -> bool {
        input == 0
    }
}

fn backward(cx: &mut Backward) -> Result<()> {
    let ScatterND { reduction } = cx.parse()?;
    scatter_backward(cx, reduction, |cx, g| op!(cx, GatherND(g, cx.input(1))))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn repeated_indices_are_all_combined() {
        for (reduction, expected) in
            [("none", -7), ("add", -2), ("mul", -28), ("max", 4), ("min", -7), ("mean", -1)]
        {
            let inputs = [counting(&[3]), tensor(&[2, 1], [1i64, -2]), vector([4, -7])];
            assert_eq!(
                node("ScatterND", 29).with("reduction", reduction).output(inputs),
                vector([0, expected, 2])
            );
        }
    }
}

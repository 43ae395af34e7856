use super::reshaping::reshaping;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] =
    &[reshaping::<Flatten>("Flatten").adapters(&[down(11, axis_from_front)]).mixes(mixes_nothing)];

/// Reshapes to a matrix: the axes before `axis` become the rows, and the rest the columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Flatten {
    pub axis: i64,
}

impl Read for Flatten {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { axis: node.int("axis")?.unwrap_or(1) })
    }
}

impl Op for Flatten {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_rank(0, 2);
        let shape = cx.shape(0)?;
        let rank = shape.len();
        let axis = if self.axis == rank as i64 { rank } else { resolve_axis(self.axis, rank)? };
        cx.set_shape(0, Dims::from_iter([Dim::product(&shape[..axis]), Dim::product(&shape[axis..])]))
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        cx.set_view(0)
    }

    fn only_reshapes(&self, _: &Infer) -> bool {
        true
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Flatten(..inputs; axis = self.axis))?])
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn splits_at_any_axis() {
        for (axis, shape) in [(0, [1, 24]), (-1, [6, 4]), (3, [24, 1])] {
            assert_eq!(
                node("Flatten", 13).with("axis", axis).output([counting(&[2, 3, 4])]),
                counting(&shape)
            );
        }
        node("Flatten", 13).with("axis", 2).fails([counting(&[2])], "out of range");
    }
}

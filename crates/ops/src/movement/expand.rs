use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[plain::<Expand>("Expand")
    .gradient(|cx| cx.set_broadcast_grad(0, |cx| cx.output_grad(0)))
    .with_properties(Properties::SELECTS)];

/// Broadcasts the data against the shape that the second input gives.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expand;

impl Op for Expand {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let asked = cx.dims(1)?;
        let is_negative = |size: &Dim| size.is_negative() == Some(true);
        ensure!(!asked.iter().any(is_negative), "cannot expand to the shape {}", ShowDims(&asked));
        cx.set_shape(0, broadcast_shapes(cx.shape(0)?, &asked)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let strides = strided::broadcast(cx.input(0)?.shape(), cx.output_shape(0)?.len());
        super::set_strided(cx, 0, &strides)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        if input == 0 { BatchAxis::elementwise(cx, 0, axis) } else { Ok(BatchAxis::Unknown) }
    }

    fn shape_input(&self) -> Option<usize> {
        Some(1)
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        let (Ok(shape), Ok(asked)) = (cx.shape(0), cx.dims(1)) else { return false };
        let mut sizes = shape.iter().rev();
        asked
            .iter()
            .rev()
            .all(|asked| (sizes.next() == Some(asked) && !asked.is_unknown()) || *asked == Dim::ONE)
    }

    fn propagate_shape_values(&self, _: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Moved(0..1))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Expand(..inputs))?])
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn broadcasts_both_ways() {
        let case = node("Expand", 13);
        assert_eq!(
            case.output([counting(&[2, 1]), vector([1i64, 1, 3])]),
            tensor(&[1, 2, 3], [0, 0, 0, 1, 1, 1])
        );
        case.fails([counting(&[2]), vector([3i64])], "do not broadcast");
    }
}

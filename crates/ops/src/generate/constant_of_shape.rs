use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<ConstantOfShape>("ConstantOfShape")
    .adapters(ADAPTERS)
    .with_properties(Properties::FIXES_TYPES)];

/// A tensor of the shape that the input gives, filled with `value`.
#[derive(Clone, Debug, PartialEq)]
pub struct ConstantOfShape {
    pub value: Tensor,
}

impl Read for ConstantOfShape {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { value: node.tensor("value")?.unwrap_or_else(|| Tensor::scalar(0f32)) })
    }
}

impl Op for ConstantOfShape {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        ensure!(self.value.len() == 1, "its value has {} elements, not one", self.value.len());
        cx.set_dtype(0, self.value.dtype());
        cx.set_shape(0, cx.dims(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let mut output = cx.allocate(0)?;
        with_movable!(output.dtype(), T => fill(cx, &T::of(&self.value)?[0], T::of_mut(&mut output)?)?);
        cx.set(0, output)
    }

    fn shape_input(&self) -> Option<usize> {
        Some(0)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, ConstantOfShape(..inputs; value = self.value.reshape(&[1])?))?])
    }
}

fn fill<T: Movable>(cx: &Run, value: &T, output: &mut [T]) -> Result<()> {
    cx.cpu.threads.for_rows(output, 1, 1, |_, part| {
        part.fill(value.clone());
        Ok(())
    })
}

const ADAPTERS: &[Adapter] = &[down(9, |cx| {
    let filler = match cx.node.attribute("value") {
        Some(AttributeValue::Tensor(value)) => value.weight.tensor()?.reshape(&[])?,
        _ => Tensor::scalar(0f32),
    };
    let filled = op!(cx, Expand(filler, cx.input(0)))?;
    cx.replace_with([filled])
})];

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn fills_with_float_zeros_by_default() {
        let case = node("ConstantOfShape", 20);
        assert_eq!(case.output([vector([0i64; 0])]), Tensor::scalar(0f32));
        assert_eq!(case.with("value", vector([7u8])).output([vector([1i64, 2])]), tensor(&[1, 2], [7u8; 2]));
    }
}

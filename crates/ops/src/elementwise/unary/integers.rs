use crate::prelude::*;

/// The unary functions of integers that no binary op computes in one pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OfIntegers {
    Abs,
    Sign,
}

impl Op for OfIntegers {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.set_shape(0, cx.shape(0)?)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output, Cpu { isa, threads, .. }) = (cx.input(0)?, cx.allocate(0)?, cx.cpu);
        with_type!(input.dtype(), T in [i8, i16, i32, i64, u8, u16, u32, u64] => {
            let input = input.as_slice::<T>()?;
            threads.for_rows(output.as_mut_slice::<T>()?, 1, 1, |range, output| {
                let pairs = output.iter_mut().zip(&input[range]);
                vectorized!(isa, match self {
                    Self::Abs => pairs.for_each(|(to, x)| *to = x.magnitude()),
                    Self::Sign => pairs.for_each(|(to, &x)| *to = T::from(x > T::ZERO).minus(T::from(x.cmp(&T::ZERO).is_lt()))),
                });
                Ok(())
            })?;
        });
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::elementwise(cx, input, axis)
    }

    fn name(&self) -> Cow<'static, str> {
        format!("{self:?}").into()
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        crate::elementwise::zip_sizes(cx, |[size]| match self {
            Self::Abs => size.max(&(Dim::ZERO - size)),
            Self::Sign => Dim::Unknown,
        })
    }

    fn propagate_layout(&self, cx: &Infer, _: &[usize]) -> Result<Option<Replacement>> {
        crate::elementwise::on_transposed_inputs(*self, cx)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, (&self.name())(..inputs))?])
    }
}

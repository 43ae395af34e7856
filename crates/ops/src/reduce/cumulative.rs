use sardonyx_kernels::reduce::Scan;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    cumulative("CumProd"),
    cumulative("CumSum").gradient(sum_backward).with_properties(Properties::WRAPS_AROUND),
];

const fn cumulative(name: &'static str) -> Operator {
    operator::<Cumulative>(name)
        .mixes(|graph, node, axis, rank| is_listed_axis(graph, node.input(1), axis, rank))
}

/// CumSum and CumProd. Inputs: the data and the axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Cumulative {
    pub multiplies: bool,
    /// Whether each total excludes the element at its own index.
    pub exclusive: bool,
    pub reverse: bool,
}

impl Read for Cumulative {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let (exclusive, reverse) = (node.flag("exclusive", false)?, node.flag("reverse", false)?);
        Ok(Self { multiplies: node.op_type() == "CumProd", exclusive, reverse })
    }
}

impl Cumulative {
    pub(super) fn scan<T: Number>(
        &self,
        cpu: Cpu,
        (input, axis): (&Tensor, usize),
        output: &mut Tensor,
        identity: T,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<()> {
        let scan = Scan { exclusive: self.exclusive, reverse: self.reverse };
        scan.run(cpu, input.bits()?, around_axis(input.shape(), axis), output.bits_mut()?, identity, combine)
    }
}

impl Op for Cumulative {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        cx.check_one_element(1, "its axis")?;
        cx.set_shape(0, cx.shape(0)?)?;
        resolve_axis(cx.ints(1)?[0], cx.rank(0)?).map(drop)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output, cpu) = (cx.input(0)?, cx.allocate(0)?, cx.cpu);
        let along = (input, resolve_axis(cx.ints(1)?[0], input.rank())?);
        // Signed integers use the unsigned kernels, as wrapping arithmetic gives the same bits.
        match (input.dtype(), self.multiplies) {
            (DType::F32, false) => self.scan(cpu, along, &mut output, 0f32, |a, b| a + b),
            (DType::F32, true) => self.scan(cpu, along, &mut output, 1f32, |a, b| a * b),
            (DType::F64, false) => self.scan(cpu, along, &mut output, 0f64, |a, b| a + b),
            (DType::F64, true) => self.scan(cpu, along, &mut output, 1f64, |a, b| a * b),
            (DType::I32 | DType::U32, false) => self.scan(cpu, along, &mut output, 0, u32::wrapping_add),
            (DType::I32 | DType::U32, true) => self.scan(cpu, along, &mut output, 1, u32::wrapping_mul),
            (_, false) => self.scan(cpu, along, &mut output, 0, u64::wrapping_add),
            (_, true) => self.scan(cpu, along, &mut output, 1, u64::wrapping_mul),
        }?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::beside(cx.ints(1)?[0], cx, input, axis)
    }

    fn name(&self) -> Cow<'static, str> {
        if self.multiplies { "CumProd" } else { "CumSum" }.into()
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, (&self.name())(..inputs; exclusive = self.exclusive, reverse = self.reverse))?])
    }
}

fn sum_backward(cx: &mut Backward) -> Result<()> {
    let (g, Cumulative { exclusive, reverse, .. }) = (cx.output_grad(0)?, cx.parse()?);
    cx.set_grad(0, |cx| op!(cx, CumSum(g, cx.input(1); exclusive = exclusive, reverse = !reverse)))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn runs_either_way_along_either_axis() {
        let cases = [
            ("CumSum", -1, 0, 0, [1, 3, 6, 4, 9, 3]),
            ("CumSum", 1, 1, 0, [0, 1, 3, 0, 4, 9]),
            ("CumSum", 1, 0, 1, [6, 5, 3, 3, -1, -6]),
            ("CumSum", 0, 0, 0, [1, 2, 3, 5, 7, -3]),
            ("CumSum", 0, 1, 1, [4, 5, -6, 0, 0, 0]),
            ("CumProd", 1, 1, 1, [6, 3, 1, -30, -6, 1]),
        ];
        for (name, axis, exclusive, reverse, expected) in cases {
            let case = node(name, 26).with("exclusive", exclusive).with("reverse", reverse);
            for dtype in [DType::I32, DType::I64, DType::F16, DType::F64] {
                let [input, expected] =
                    [[1, 2, 3, 4, 5, -6], expected].map(|all| tensor(&[2, 3], all).cast(dtype).unwrap());
                assert_eq!(case.output([input, Tensor::scalar(axis)]), expected);
            }
        }
    }

    #[test]
    fn needs_one_axis_that_exists() {
        node("CumSum", 14).fails([vector([1]), vector([0, 0])], "its axis has 2 elements");
        node("CumSum", 14).fails([Tensor::scalar(1), Tensor::scalar(0)], "out of range");
    }
}

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Split>("Split")
    .adapters(ADAPTERS)
    .gradient(|cx| cx.set_grad(0, input_grad))
    .with_properties(Properties::REARRANGES)];

/// Inputs: the data, and optionally the length of each part. Without lengths, the parts are equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub axis: i64,
    pub parts: usize,
    /// Whether the last of equal parts may be shorter.
    pub allow_uneven: bool,
}

impl Read for Split {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let (parts, counted) = (node.output_count(), node.int("num_outputs")?);
        ensure!(parts > 0, "it has no output");
        if let Some(count) = counted {
            ensure!(!node.has_input(1), "it has both the input split and the attribute \"num_outputs\"");
            ensure!(
                count == parts as i64,
                "its attribute \"num_outputs\" is {count}, but it has {parts} outputs"
            );
        }
        if !node.has_input(1) {
            node.ints_as_input("split", 1)?;
        }
        Ok(Self { axis: node.int("axis")?.unwrap_or(0), parts, allow_uneven: counted.is_some() })
    }
}

impl Split {
    fn lengths(&self, cx: &Infer, size: &Dim) -> Result<Dims> {
        let parts = self.parts as i64;
        // An empty list of lengths counts as an omitted input.
        let given = if cx.has(1) { cx.dims(1)? } else { Dims::new() };
        if !given.is_empty() {
            ensure!(given.len() == self.parts, "it has {} lengths for {parts} outputs", given.len());
            let total = given.iter().fold(Dim::ZERO, |total, length| total + length);
            let overflows = total.is_unknown() && given.iter().all(|length| length.known().is_some());
            let misfits = overflows || total.equals(size) == Some(false);
            ensure!(!misfits, "cannot split an axis of size {size} into {}", ShowDims(&given));
            return Ok(given);
        }
        if !self.allow_uneven {
            let divides = size.known().is_none_or(|size| size % parts == 0);
            ensure!(divides, "cannot split an axis of size {size} into {parts} equal parts");
            return Ok(Dims::from_elem(size.div_floor(&Dim::Known(parts)), self.parts));
        }
        let mut lengths = Dims::from_elem(size.div_ceil(parts), self.parts);
        lengths[self.parts - 1] = size - &lengths[0] * (parts - 1);
        Ok(lengths)
    }
}

impl Op for Split {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let shape = cx.shape(0)?;
        let axis = resolve_axis(self.axis, shape.len())?;
        (0..self.parts).for_each(|output| cx.set_rank(output, shape.len()));
        for (output, length) in self.lengths(cx, &shape[axis])?.into_iter().enumerate() {
            let mut part = Dims::from(shape);
            part[axis] = length;
            cx.set_shape(output, part)?;
        }
        Ok(())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let input = cx.input(0)?;
        let axis = resolve_axis(self.axis, input.rank())?;
        let [rows, size, inner] = around_axis(input.shape(), axis);
        let mut start = 0;
        for output in 0..self.parts {
            let shape = cx.output_shape(output)?;
            let width = shape[axis] * inner;
            if rows == 1 || width == 0 {
                cx.set(output, input.window(start, shape)?)?;
            } else {
                let (mut part, strides) = (cx.allocate(output)?, [(size * inner) as isize, 1]);
                Region::gathering(&[rows, width], start, &strides).copy_tensor(cx.cpu, input, &mut part)?;
                cx.set(output, part)?;
            }
            start += width;
        }
        Ok(())
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::stays_if(input == 0 && axis != resolve_axis(self.axis, cx.rank(0)?)?, axis)
    }

    fn output_count(&self) -> usize {
        self.parts
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        self.parts == 1 && cx.keeps_shape(0, 0)
    }

    fn propagate_shape_values(&self, _: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Moved(0..1))
    }

    fn propagate_layout(&self, _: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        let axis = transposed_axis(self.axis, permutation)?;
        Ok(Replacement::new(Self { axis, ..*self }, [Operand::Transposed(0), Operand::Input(1)]))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let mut attributes = vec![Attribute::new("axis", self.axis.into())];
        if inputs.len() == 1 {
            attributes.push(Attribute::new("num_outputs", (self.parts as i64).into()));
        }
        to.write("Split", inputs.iter().map(ToArg::to_arg).collect(), attributes, self.parts)
    }
}

const ADAPTERS: &[Adapter] = &[
    down(11, axis_from_front),
    up(13, |cx| cx.list_to_input("split", 1)),
    down(13, split_by_attribute),
    up(18, |cx| {
        if !cx.has_input(1) {
            cx.node.inputs.truncate(1);
            cx.set("num_outputs", cx.node.outputs.len() as i64);
        }
        Ok(())
    }),
    down(18, split_unevenly),
];

fn split_by_attribute(cx: &mut Rewrite) -> Result<()> {
    let (x, lengths, axis) = (cx.input(0), cx.input(1), cx.int("axis")?);
    if !cx.has_input(1) || cx.tensor(&lengths).is_ok() {
        return cx.input_to_list(1, "split");
    }
    let (mut start, mut parts) = (cx.constant(Tensor::vector(vec![0i64])), Vec::new());
    for part in 0..cx.node.outputs.len() as i64 {
        let end = op!(cx, Add(start, op!(cx, Gather(lengths, [part]))?))?;
        parts.push(op!(cx, Slice(x, start, end, [axis]))?);
        start = end;
    }
    cx.replace_with(parts)
}

/// With `num_outputs`, the last part may be shorter.
fn split_unevenly(cx: &mut Rewrite) -> Result<()> {
    let (Ok(parts @ 1..), x, axis) = (cx.int("num_outputs"), cx.input(0), cx.int("axis")?) else {
        return Ok(());
    };
    ensure!(parts == cx.node.outputs.len() as i64, "its num_outputs is not the number of its outputs");
    cx.remove("num_outputs");
    let size = cx.dims(&x).and_then(|shape| Ok(shape[resolve_axis(axis, shape.len())?].clone()));
    if size.is_ok_and(|size| size.div_exact(&parts.into()).is_some()) {
        return Ok(());
    }
    let size = cx.size(&x, axis)?;
    let each = op!(cx, Div(op!(cx, Add(size, parts - 1))?, parts))?;
    let ends = op!(cx, Min(op!(cx, Mul(each, (1..=parts).collect::<Vec<_>>()))?, size))?;
    let starts = op!(cx, Min(op!(cx, Mul(each, (0..parts).collect::<Vec<_>>()))?, size))?;
    let lengths = op!(cx, Sub(ends, starts))?;
    cx.set_input(1, lengths)
}

fn input_grad(cx: &mut Backward) -> Result<String> {
    let parts =
        (0..cx.node.outputs.len()).map(|output| cx.output_grad(output)).collect::<Result<Vec<_>>>()?;
    op!(cx, Concat(..parts; axis = cx.parse::<Split>()?.axis))
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn only_a_count_of_outputs_allows_a_shorter_last_part() {
        let case = node("Split", 18).outputs(2);
        case.fails([counting(&[3])], "into 2 equal parts");
        assert_eq!(
            case.run([counting(&[3]), vector([1i64, 2])]).unwrap(),
            [vector([0]).into(), vector([1, 2]).into()]
        );
        assert_eq!(
            case.with("num_outputs", 2).run([counting(&[3])]).unwrap(),
            [vector([0, 1]).into(), vector([2]).into()]
        );
    }
}

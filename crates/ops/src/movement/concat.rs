use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Concat>("Concat")
    .quantization(Quantization::Joins)
    .adapters(&[down(11, axis_from_front)])
    .gradient(backward)
    .simplifications(&[merge_concats])
    .with_properties(Properties::REARRANGES)];

#[derive(Clone, Debug, PartialEq)]
pub struct Concat {
    pub axis: i64,
}

impl Read for Concat {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let axis = match node.version() {
            1 => node.int("axis")?.unwrap_or(1),
            _ => node.required("axis", NodeReader::int)?,
        };
        Ok(Self { axis })
    }
}

impl Concat {
    /// A part's shape is `None` if even its rank is unknown.
    pub(crate) fn joined_shape<'a>(
        &self,
        parts: impl Iterator<Item = Option<&'a [Dim]>> + Clone,
    ) -> Result<Dims> {
        let first = parts.clone().flatten().next().ok_or_else(undetermined)?;
        let axis = resolve_axis(self.axis, first.len())?;
        let (mut joined, mut length) = (Dims::from(first), Dim::ZERO);
        for shape in parts {
            let Some(shape) = shape else {
                length = Dim::Unknown;
                continue;
            };
            let misfit =
                || err!(Invalid, "cannot join {} and {} along axis {axis}", ShowDims(first), ShowDims(shape));
            if shape.len() != joined.len() {
                return Err(misfit());
            }
            for other in (0..shape.len()).filter(|&other| other != axis) {
                if joined[other].equals(&shape[other]) == Some(false) {
                    return Err(misfit());
                } else if shape[other].known().is_some() {
                    joined[other] = shape[other].clone();
                }
            }
            length = length + &shape[axis];
        }
        joined[axis] = length;
        Ok(joined)
    }
}

impl Op for Concat {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let dtype = cx.dtype(0)?;
        for input in 1..cx.input_count() {
            ensure!(cx.dtype(input)? == dtype, "cannot join {dtype} and {}", cx.dtype(input)?);
        }
        let shape = self.joined_shape((0..cx.input_count()).map(|input| cx.shape(input).ok()))?;
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let shape = cx.output_shape(0)?;
        let [rows, ..] = around_axis(shape, resolve_axis(self.axis, shape.len())?);
        if rows == 1 && cx.input_count() == 2 && cx.input(0)?.is_append_only() {
            return cx.set(0, cx.input(0)?.appended(cx.input(1)?.bytes(), shape)?);
        }
        let parts =
            (0..cx.input_count()).map(|input| cx.input(input)).collect::<Result<SmallVec<[_; 8]>>>()?;
        let mut output = cx.allocate(0)?;
        join(cx.cpu, &parts, rows, &mut output)?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::stays_if(axis != resolve_axis(self.axis, cx.rank(input)?)?, axis)
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        cx.keeps_shape(0, 0)
            && (1..cx.input_count())
                .all(|input| cx.shape(input).is_ok_and(|shape| shape.contains(&Dim::ZERO)))
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Moved(0..cx.input_count()))
    }

    fn propagate_layout(&self, cx: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        let axis = transposed_axis(self.axis, permutation)?;
        Ok(Replacement::new(Self { axis }, (0..cx.input_count()).map(Operand::Transposed)))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Concat(..inputs; axis = self.axis))?])
    }
}

/// Fills each of the output's `rows` by concatenating that row of every part.
fn join(cpu: Cpu, parts: &[&Tensor], rows: usize, output: &mut Tensor) -> Result<()> {
    /// The bytes of a band of rows, which stays in cache while one part after another is written to it.
    const BAND: usize = 16 << 10;
    let (size, row_len) = (output.dtype().size(), output.len() / rows);
    let regions = |rows_of_band: std::ops::Range<usize>| {
        let mut column = 0;
        parts.iter().map(move |part| {
            let (width, start) = (part.len() / rows, column);
            column += width;
            let strides = [width, row_len].map(|stride| [stride as isize, 1]);
            (
                part,
                Region::new(
                    &[rows_of_band.len(), width],
                    [rows_of_band.start * width, start],
                    [&strides[0], &strides[1]],
                ),
            )
        })
    };
    if size == 0 || (rows < 8 && row_len * size > parts.len() * BAND) {
        return regions(0..rows).try_for_each(|(part, region)| region.copy_tensor(cpu, part, output));
    }
    let (row_bytes, band) = (row_len * size, (BAND / (row_len * size)).max(16));
    cpu.threads.for_rows(output.bytes_mut()?, row_bytes, row_bytes / 4, |own, output| {
        for (first, output) in own.step_by(band).zip(output.chunks_mut(band * row_bytes)) {
            regions(first..first + output.len() / row_bytes).try_for_each(|(part, region)| {
                region.copy_untyped(cpu.serial(), size, part.bytes(), output)
            })?;
        }
        Ok(())
    })
}

fn backward(cx: &mut Backward) -> Result<()> {
    let (g, axes, mut start) =
        (cx.output_grad(0)?, [cx.parse::<Concat>()?.axis], cx.constant(Tensor::vector(vec![0i64])));
    for input in 0..cx.node.inputs.len() {
        let end = op!(cx, Add(start, op!(cx, Gather(op!(cx, Shape(cx.input(input)))?, axes))?))?;
        cx.set_grad(input, |cx| {
            op!(cx, Slice(g, start, end, axes)).and_then(|part| cx.reshape_like_input(&part, input))
        })?;
        start = end;
    }
    Ok(())
}

/// A Concat of this many inputs is not merged again, or a chain of them would take quadratic time.
const MAX_MERGED: usize = 64;

/// Drops empty inputs, and flattens nested Concats along the same axis.
fn merge_concats(found: &mut Match) -> Result<Option<String>> {
    let (node, mut parts) = (found.node, Vec::new());
    let Concat { axis } = parse(found.to, node)?;
    for (index, name) in node.inputs.iter().enumerate() {
        let length =
            found.to.dims(name).and_then(|shape| Ok(shape[resolve_axis(axis, shape.len())?].clone()));
        match found
            .sole_producer(index, "Concat")
            .filter(|inner| inner.attribute("axis") == node.attribute("axis"))
            .filter(|inner| inner.inputs.len() < MAX_MERGED)
        {
            Some(inner) => parts.extend(inner.inputs),
            None if length == Ok(Dim::ZERO) => {}
            None => parts.push(name.clone()),
        }
    }
    match &parts[..] {
        [only] => Ok(Some(only.clone())),
        _ if parts.is_empty() || parts == node.inputs => Ok(None),
        _ => found.add(Node { inputs: parts, ..node.clone() }),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn joins_narrow_and_wide_rows() {
        let case = node("Concat", 13).with("axis", -1);
        assert_eq!(
            case.output([counting(&[2, 1]), counting(&[2, 0]), counting(&[2, 2])]),
            tensor(&[2, 3], [0, 0, 1, 1, 2, 3])
        );
        assert_eq!(case.output([counting(&[8]), vector([8, 9])]), counting(&[10]));
        case.fails([counting(&[2, 1]), counting(&[3, 1])], "cannot join [2, 1] and [3, 1]");
    }
}

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Gather>("Gather")
    .quantization(Quantization::Weighted(weights))
    .adapters(&[down(11, super::versions::indices_from_front)])
    .gradient(|cx| cx.set_grad(0, input_grad))
    .with_properties(Properties::SELECTS)];

/// Inputs: the data and the indices. In the output's shape, the indices' axes replace `axis`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gather {
    pub axis: i64,
}

impl Read for Gather {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self { axis: node.int("axis")?.unwrap_or(0) })
    }
}

impl Op for Gather {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let data = cx.shape(0)?;
        let axis = resolve_axis(self.axis, data.len())?;
        let shape = data[..axis].iter().chain(cx.shape(1)?).chain(&data[axis + 1..]);
        cx.set_shape(0, shape.cloned().collect::<Dims>())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (data, indices) = (cx.input(0)?, cx.input(1)?);
        let [outer, size, inner] = around_axis(data.shape(), resolve_axis(self.axis, data.rank())?);
        let places = super::resolve_tuples(indices, indices.len(), &[size])?;
        if outer == 1 && places.windows(2).all(|pair| pair[1] == pair[0] + 1) {
            return cx.set_view(places[0] * inner);
        }
        let mut output = cx.allocate(0)?;
        with_movable!(data.dtype(), T => {
            pick(cx.cpu.threads, T::of(data)?, size, inner, &places, T::of_mut(&mut output)?)?;
        });
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        BatchAxis::gathered(self.axis, cx, input, axis)
    }

    fn prepack(&self, cx: &Infer, _: Cpu) -> Result<Option<Replacement>> {
        let table = cx.fact(0)?.weight().filter(|_| self.axis == 0).and_then(super::paged::PagedTable::of);
        Ok(table.and_then(|table| Replacement::new(table, [Operand::Input(1)])))
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        let size = cx.shape(0).and_then(|data| Ok(&data[resolve_axis(self.axis, data.len())?]));
        size == Ok(&Dim::ONE) && cx.fact(1).is_ok_and(|index| matches!(index.scalar(), Some(0.0 | -1.0)))
    }

    fn propagate_shape_values(&self, _: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Moved(0..1))
    }

    fn propagate_layout(&self, cx: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        let (axis, keeps_axes) = (transposed_axis(self.axis, permutation)?, cx.rank(1)? == 1);
        Ok(Replacement::new(Self { axis }, [Operand::Transposed(0), Operand::Input(1)])
            .filter(|_| keeps_axes))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Gather(..inputs; axis = self.axis))?])
    }
}

/// From each table of `size` rows of `width` in `data`, copies the rows at `places`.
pub(super) fn pick<T: Movable>(
    threads: Threads,
    data: &[T],
    size: usize,
    width: usize,
    places: &[usize],
    output: &mut [T],
) -> Result<()> {
    let picked =
        |table| places.iter().flat_map(move |place| &data[(table * size + place) * width..][..width]);
    T::ensure_memory_for((0..output.len() / (places.len() * width).max(1)).flat_map(picked))?;
    threads.for_rows(output, width, width + 1, |rows, mut rest| {
        let mut first = rows.start % places.len();
        for table in data.chunks_exact(size * width).skip(rows.start / places.len()) {
            let places = &places[std::mem::take(&mut first)..];
            let count = rest.len().min(places.len() * width);
            let (to, after) = std::mem::take(&mut rest).split_at_mut(count);
            if width == 1 {
                to.iter_mut().zip(places).for_each(|(to, &place)| to.clone_from(&table[place]));
            } else {
                for (to, &place) in to.chunks_exact_mut(width).zip(places) {
                    to.clone_from_slice(&table[place * width..][..width]);
                }
            }
            if after.is_empty() {
                break;
            }
            rest = after;
        }
        Ok(())
    })
}

fn input_grad(cx: &mut Backward) -> Result<String> {
    let (x, _, g) = cx.input_output_and_grad()?;
    let axis = resolve_axis(cx.parse::<Gather>()?.axis, cx.rank(x)?)?;
    let count = op!(cx, Unsqueeze(op!(cx, Size(cx.input(1)))?, [0]))?;
    let (before, after) =
        (op!(cx, Shape(x; end = axis as i64))?, op!(cx, Shape(x; start = axis as i64 + 1))?);
    let g = op!(cx, Reshape(g, op!(cx, Concat(before, count, after; axis = 0i64))?; allowzero = 1i64))?;
    let (indices, zeros) = (op!(cx, Reshape(cx.input(1), count; allowzero = 1i64))?, cx.zeros_like(x)?);
    super::add_along(cx, &zeros, axis, &indices, &g)
}

fn weights(node: &Node, ranks: &[Option<usize>]) -> Vec<WeightUse> {
    match (ranks, node.attribute("axis").and_then(AttributeValue::as_int)) {
        ([Some(2), _], None | Some(0 | -2)) => WeightUse::one(0, 0, WeightKind::Table),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn indices_take_the_place_of_the_axis() {
        let case = node("Gather", 13).with("axis", 1);
        assert_eq!(case.output([counting(&[2, 3]), Tensor::scalar(-1)]), vector([2, 5]));
        assert_eq!(
            case.output([counting(&[2, 3]), tensor(&[2, 1], [2, 0])]),
            tensor(&[2, 2, 1], [2, 0, 5, 3])
        );
        case.fails([counting(&[2, 3]), Tensor::scalar(3)], "the index 3 is out of range");
    }
}

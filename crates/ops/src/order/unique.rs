use sardonyx_tensor::with_number;

use super::sort_key;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Unique>("Unique")];

/// Outputs the unique slices along an axis (or unique elements, with no axis), and then the outputs of [`Groups`].
pub struct Unique {
    flattens: bool,
    groups: Groups,
}

impl Unique {
    pub const UNSORTED: Self = Self { flattens: true, groups: Groups { axis: 0, sorted: false } };
}

impl Read for Unique {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let (axis, sorted) = (node.int("axis")?, node.flag("sorted", true)?);
        Ok(Self { flattens: axis.is_none(), groups: Groups { axis: axis.unwrap_or(0), sorted } })
    }
}

impl Lower for Unique {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = if self.flattens { to.reshape(inputs.get(0)?, [-1])? } else { inputs.get(0)? };
        let axis = self.groups.axis;
        let mut outputs = to.add_all(self.groups, [x])?;
        outputs.insert(0, to.gather(x, outputs[0], axis)?);
        Ok(outputs)
    }
}

/// Groups equal slices. Outputs: Unique's `indices`, `inverse_indices` and `counts`.
#[derive(Clone, Debug, PartialEq)]
struct Groups {
    axis: i64,
    /// Whether the groups are sorted by value, rather than by first occurrence.
    sorted: bool,
}

/// Integers that sort as the elements do: two for a complex number, and one for anything else.
fn sort_keys(input: &Tensor) -> Result<Vec<u64>> {
    fn of<T: Number>(numbers: &[T]) -> Result<Vec<u64>> {
        Ok(numbers.iter().map(|&number| sort_key(number)).collect())
    }
    match input.dtype() {
        DType::Bool => of(input.bytes()),
        DType::Complex64 => of(input.bits::<[f32; 2]>()?.as_flattened()),
        DType::Complex128 => of(input.bits::<[f64; 2]>()?.as_flattened()),
        DType::String => {
            let texts = input.as_strings()?;
            let mut sorted: Vec<&String> = texts.iter().collect();
            sorted.sort_unstable();
            Ok(texts.iter().map(|text| sorted.partition_point(|other| *other < text) as u64).collect())
        }
        dtype => {
            with_number!(dtype, T => of::<T>(input.as_slice()?), _ => bail!(Unsupported, "it does not take {dtype}"))
        }
    }
}

impl Op for Groups {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        for output in 0..3 {
            cx.set_dtype(output, DType::I64);
            cx.set_rank(output, 1);
        }
        let shape = cx.shape(0)?;
        cx.set_shape(1, &shape[resolve_axis(self.axis, shape.len())?..][..1])
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut memberships) = (cx.input(0)?, cx.allocate(1)?);
        ensure_memory(input.len() + 2 * memberships.len(), 4 * size_of::<usize>())?;
        let (keys, size) = (sort_keys(input)?, memberships.len());
        let [outer, ..] = around_axis(input.shape(), resolve_axis(self.axis, input.rank())?);
        let width = keys.len().checked_div(outer * size).unwrap_or(0);
        let slice = |index: usize| {
            keys.chunks_exact((size * width).max(1)).map(move |block| &block[index * width..][..width])
        };
        // The first keys decide most comparisons, and all those of single elements.
        let mut order: Vec<(u64, usize)> =
            (0..size).map(|index| (keys.get(index * width).copied().unwrap_or(0), index)).collect();
        let is_single = keys.len() == size;
        order.sort_by_key(|entry| entry.0);
        for tied in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|_| !is_single) {
            tied.sort_by(|a, b| slice(a.1).cmp(slice(b.1)));
        }
        let mut groups: Vec<_> =
            order.chunk_by(|a, b| a.0 == b.0 && (is_single || slice(a.1).eq(slice(b.1)))).collect();
        if !self.sorted {
            groups.sort_unstable_by_key(|group| group[0].1);
        }
        let numbers = memberships.as_mut_slice::<i64>()?;
        for (number, group) in groups.iter().enumerate() {
            group.iter().for_each(|&(_, member)| numbers[member] = number as i64);
        }
        cx.set(0, Tensor::vector(groups.iter().map(|group| group[0].1 as i64).collect()))?;
        cx.set(1, memberships)?;
        cx.set(2, Tensor::vector(groups.iter().map(|group| group.len() as i64).collect()))
    }

    fn name(&self) -> Cow<'static, str> {
        "Unique".into()
    }

    fn output_count(&self) -> usize {
        3
    }
}

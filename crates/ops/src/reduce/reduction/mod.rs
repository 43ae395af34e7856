mod gradient;

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    reduction("ReduceL1"),
    reduction("ReduceL2"),
    reduction("ReduceLogSum").with_properties(Properties::COMPUTES_IN_FLOATS),
    reduction("ReduceLogSumExp").with_properties(Properties::COMPUTES_IN_FLOATS),
    reduction("ReduceMax").with_properties(Properties::SELECTS),
    reduction("ReduceMean"),
    reduction("ReduceMin").with_properties(Properties::SELECTS),
    reduction("ReduceProd"),
    reduction("ReduceSum")
        .adapters(&[FROM_FRONT, up(13, axes_as_input), down(13, axes_as_attribute)])
        .with_properties(Properties::WRAPS_AROUND),
    reduction("ReduceSumSquare"),
];

const fn reduction(name: &'static str) -> Operator {
    const ADAPTERS: &[Adapter] = &[FROM_FRONT, up(18, axes_as_input), down(18, axes_as_attribute)];
    operator::<Reduce>(name)
        .adapters(ADAPTERS)
        .gradient(|cx| cx.set_grad(0, gradient::input_grad))
        .with_properties(Properties::REDUCES)
}

/// The Reduce operators, such as ReduceSum. Inputs: the data, and optionally the axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduce {
    pub kind: Reduction,
    pub keep_dims: bool,
    /// Whether omitted or empty axes reduce nothing. Otherwise they reduce all axes.
    pub noop_with_empty_axes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
    Prod,
    L1,
    L2,
    LogSum,
    LogSumExp,
    SumSquare,
}

impl Read for Reduce {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let kind = match node.op_type() {
            "ReduceSum" => Reduction::Sum,
            "ReduceMean" => Reduction::Mean,
            "ReduceMax" => Reduction::Max,
            "ReduceMin" => Reduction::Min,
            "ReduceProd" => Reduction::Prod,
            "ReduceL1" => Reduction::L1,
            "ReduceL2" => Reduction::L2,
            "ReduceLogSum" => Reduction::LogSum,
            "ReduceLogSumExp" => Reduction::LogSumExp,
            "ReduceSumSquare" => Reduction::SumSquare,
            other => bail!(Unsupported, "{other} is no reduction"),
        };
        node.ints_as_input("axes", 1)?;
        let noop_with_empty_axes = node.flag("noop_with_empty_axes", false)?;
        Ok(Self { kind, keep_dims: node.flag("keepdims", true)?, noop_with_empty_axes })
    }
}

impl Reduce {
    /// The reduced axes, non-negative and sorted.
    pub fn axes(&self, cx: &Infer) -> Result<SmallVec<[usize; 6]>> {
        let is_listed = cx.fact(1).is_ok_and(|axes| axes.count() != Some(0));
        self.resolve(&if is_listed { cx.ints(1)? } else { Ints::new() }, cx.rank(0)?)
    }

    fn resolve(&self, listed: &[i64], rank: usize) -> Result<SmallVec<[usize; 6]>> {
        if listed.is_empty() && !self.noop_with_empty_axes {
            return Ok((0..rank).collect());
        }
        let mut axes = resolve_axes(listed, rank)?;
        axes.sort_unstable();
        Ok(axes)
    }
}

impl Op for Reduce {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let listed = cx.fact(1).map_or(Some(0), Fact::count);
        match (self.keep_dims, listed, cx.rank(0)) {
            (true, _, Ok(rank)) => cx.set_rank(0, rank),
            (false, Some(0), _) if !self.noop_with_empty_axes => cx.set_rank(0, 0),
            (false, Some(count), Ok(rank)) if count <= rank => cx.set_rank(0, rank - count),
            _ => {}
        }
        let axes = self.axes(cx)?;
        let sizes = cx.shape(0)?.iter().enumerate().filter_map(|(axis, size)| match axes.contains(&axis) {
            true => self.keep_dims.then_some(Dim::ONE),
            false => Some(size.clone()),
        });
        cx.set_shape(0, sizes.collect::<Dims>())
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let (input, mut output) = (cx.input(0)?, cx.allocate(0)?);
        let listed = cx.optional_ints(1)?.unwrap_or_default();
        super::kernel::reduce(cx.cpu, self.kind, input, &self.resolve(&listed, input.rank())?, &mut output)?;
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        let (axes, rank) = (self.axes(cx)?, cx.rank(0)?);
        let dropped = axes.iter().filter(|&&reduced| reduced < axis && !self.keep_dims).count();
        match input == 0 && axes.contains(&axis) {
            // A reduction of everything, as in `x / x.max()`, is often written for a batch of one.
            true if axes.len() == rank && rank > 1 => Ok(BatchAxis::Unknown),
            true => Ok(BatchAxis::Combined),
            false => BatchAxis::stays_if(input == 0, axis - dropped),
        }
    }

    fn name(&self) -> Cow<'static, str> {
        format!("Reduce{:?}", self.kind).into()
    }

    fn computes_in_f32(&self) -> bool {
        true
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        use Reduction::*;
        let (Ok(shape), Ok(axes)) = (cx.shape(0), self.axes(cx)) else { return false };
        matches!(self.kind, Sum | Mean | Max | Min | Prod) && axes.iter().all(|&axis| shape[axis] == Dim::ONE)
    }

    fn propagate_shape_values(&self, cx: &Infer) -> Result<ShapeValues> {
        let combine: fn(Dim, Dim) -> Dim = match self.kind {
            _ if cx.dtype(0)? != DType::I64 || cx.output(0).count() != Some(1) => {
                return Ok(ShapeValues::Unknown);
            }
            Reduction::Sum => |a, b| a + b,
            Reduction::Prod => |a, b| a * b,
            Reduction::Max => |a, b| a.max(&b),
            Reduction::Min => |a, b| a.min(&b),
            _ => return Ok(ShapeValues::Unknown),
        };
        Ok(cx
            .dims(0)?
            .into_iter()
            .reduce(combine)
            .map_or(ShapeValues::Unknown, |size| ShapeValues::Computed(vec![size])))
    }

    fn propagate_layout(&self, cx: &Infer, permutation: &[usize]) -> Result<Option<Replacement>> {
        let (true, Ok(axes)) = (self.keep_dims, self.axes(cx)) else { return Ok(None) };
        let axes = transposed_axes(axes.into_iter().map(|axis| axis as i64), permutation)?;
        Ok(Replacement::new(self.clone(), [Operand::Transposed(0), axes]))
    }

    fn flops(&self, cx: &Run) -> u64 {
        cx.input(0).map_or(0, |input| input.len() as u64)
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let (keeps, noop) = (self.keep_dims, self.noop_with_empty_axes);
        Ok(vec![op!(to, (&self.name())(..inputs; keepdims = keeps, noop_with_empty_axes = noop))?])
    }
}

const FROM_FRONT: Adapter = down(11, |cx| axes_from_front(cx, 0));

fn axes_as_input(cx: &mut Rewrite) -> Result<()> {
    cx.list_to_input("axes", 1)
}

fn axes_as_attribute(cx: &mut Rewrite) -> Result<()> {
    if !cx.has_input(1) && cx.int("noop_with_empty_axes")? != 0 {
        // Each element is reduced on its own.
        let x = cx.input(0);
        let alone = match cx.node.op_type.as_str() {
            "ReduceL1" | "ReduceL2" => op!(cx, Abs(x))?,
            "ReduceLogSum" => op!(cx, Log(x))?,
            "ReduceSumSquare" => op!(cx, Mul(x, x))?,
            _ => x,
        };
        return cx.replace_with([alone]);
    }
    cx.remove("noop_with_empty_axes");
    cx.input_to_list(1, "axes")
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn integers_and_floats_agree() {
        let cases = [
            ("ReduceSum", [-1, 14]),
            ("ReduceMax", [3, 8]),
            ("ReduceMin", [-4, 6]),
            ("ReduceProd", [-12, 48]),
            ("ReduceL1", [7, 14]),
            ("ReduceL2", [5, 10]),
        ];
        for (name, expected) in cases {
            for dtype in [DType::I32, DType::F16, DType::F32, DType::F64] {
                let inputs = [tensor(&[2, 2], [3, -4, 6, 8]).cast(dtype).unwrap(), vector([-1i64])];
                assert_eq!(
                    node(name, 18).with("keepdims", 0).output(inputs),
                    vector(expected).cast(dtype).unwrap()
                );
            }
        }
    }
}

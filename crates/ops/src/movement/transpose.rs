use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Transpose>("Transpose")
    .gradient(|cx| cx.set_grad(0, input_grad))
    .simplifications(&[merge_transposes, crate::shape::merge_reshapes])
    .with_properties(Properties::REARRANGES)];

/// ONNX's `perm`: output axis `i` is input axis `perm[i]`.
pub type Permutation = SmallVec<[usize; 6]>;

#[derive(Clone, Debug, PartialEq)]
pub enum Transpose {
    By(Permutation),
    Reverse,
    /// Swaps the last two axes, if there are two.
    LastTwo,
    /// NCHW to NHWC: moves axis 1 to the end.
    ChannelsLast,
    /// NHWC to NCHW: moves the last axis to position 1.
    ChannelsFirst,
}

impl Transpose {
    pub fn permutation(&self, rank: usize) -> Result<Permutation> {
        let mut axes: Permutation = (0..rank).collect();
        match self {
            Self::By(given) => {
                ensure!(given.len() == rank, "the permutation {given:?} does not fit rank {rank}");
                axes.copy_from_slice(given);
            }
            Self::Reverse => axes.reverse(),
            Self::LastTwo => axes[rank.saturating_sub(2)..].reverse(),
            _ if rank < 2 => {
                bail!(Invalid, "its input has rank {rank}, but needs a batch axis and a channel axis")
            }
            Self::ChannelsLast => axes[1..].rotate_left(1),
            Self::ChannelsFirst => axes[1..].rotate_right(1),
        }
        Ok(axes)
    }
}

impl Read for Transpose {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.ints("perm")?.map_or(Ok(Self::Reverse), |axes| resolve_axes(axes, axes.len()).map(Self::By))
    }
}

impl Op for Transpose {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        if let Self::By(axes) = self {
            cx.set_rank(0, axes.len());
        }
        let shape = cx.shape(0)?;
        cx.set_shape(
            0,
            self.permutation(shape.len())?.iter().map(|&axis| shape[axis].clone()).collect::<Dims>(),
        )
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let strides = strided::contiguous(cx.input(0)?.shape());
        let permuted: strided::Strides =
            self.permutation(strides.len())?.iter().map(|&axis| strides[axis]).collect();
        super::set_strided(cx, 0, &permuted)
    }

    fn batch_axis(&self, cx: &Infer, _: usize, axis: usize) -> Result<BatchAxis> {
        let place = self.permutation(cx.rank(0)?)?.iter().position(|&source| source == axis);
        Ok(place.map_or(BatchAxis::Unknown, BatchAxis::Becomes))
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        cx.shape(0).is_ok_and(|shape| {
            let axes = self.permutation(shape.len());
            axes.is_ok_and(|axes| axes.iter().filter(|&&axis| shape[axis] != Dim::ONE).is_sorted())
        })
    }

    fn propagate_shape_values(&self, _: &Infer) -> Result<ShapeValues> {
        Ok(ShapeValues::Moved(0..1))
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        let permutation = match self {
            Self::By(given) => given.clone(),
            _ => self.permutation(to.rank(&inputs[0])?)?,
        };
        Ok(vec![op!(to, Transpose(..inputs; perm = signed(permutation)))?])
    }
}

/// A Transpose node's `perm`, or its default.
pub(crate) fn permutation(graph: &dyn Writer, node: &Node) -> Result<Permutation> {
    match parse(graph, node)? {
        Transpose::By(order) => Ok(order),
        reverse => reverse.permutation(graph.rank(node.input(0).unwrap_or_default())?),
    }
}

fn input_grad(cx: &mut Backward) -> Result<String> {
    let (g, Transpose::By(order)) = (cx.output_grad(0)?, cx.parse()?) else {
        return op!(cx, Transpose(cx.output_grad(0)?));
    };
    let mut inverse = signed(0..order.len());
    inverse.sort_by_key(|&axis| order[axis as usize]);
    op!(cx, Transpose(g; perm = inverse))
}

/// Merges two Transposes that have at most one element-wise function between them.
fn merge_transposes(found: &mut Match) -> Result<Option<String>> {
    let between =
        found.source_that(0, |node| Properties::IS_POINTWISE.hold_for(node) && found.has_one_use(node));
    let first = Match { to: found.to, node: between.as_ref().unwrap_or(found.node) }.source(0, "Transpose");
    let Some(first) = first else { return Ok(None) };
    let (inner, outer) = (permutation(found.to, &first)?, permutation(found.to, found.node)?);
    ensure!(inner.len() == outer.len(), "the two are for different ranks");
    let (both, mut x) =
        (signed(outer.iter().map(|&axis| inner[axis])), first.input(0).unwrap_or_default().to_owned());
    if let Some(between) = between {
        x = found.add(Node { inputs: vec![x], ..between })?.unwrap_or_default();
    }
    if both.is_sorted() { Ok(Some(x)) } else { op!(found.to, Transpose(x; perm = both)).map(Some) }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn reverses_the_axes_by_default() {
        let case = node("Transpose", 21);
        assert_eq!(case.output([counting(&[2, 3])]), tensor(&[3, 2], [0, 3, 1, 4, 2, 5]));
        assert_eq!(
            case.with("perm", vec![1, 0, 2]).output([counting(&[2, 2, 2])]),
            tensor(&[2, 2, 2], [0, 1, 4, 5, 2, 3, 6, 7])
        );
    }
}

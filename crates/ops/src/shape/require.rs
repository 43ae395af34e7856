use crate::prelude::*;

/// A shape assertion: forwards its first input once a condition on shapes holds.
/// A lowering to more lenient ops uses this to reject the inputs that those ops would accept.
/// If shape inference proves the condition at load time, as it nearly always does, no node is added.
/// The strings name an input in error messages.
#[derive(Clone, Debug, PartialEq)]
pub enum Require {
    /// The input has this shape, in which `None` matches any size.
    Shape(&'static str, Vec<Option<usize>>),
    /// The input has this axis.
    Axis(i64),
    /// The input has at least a batch axis and a channel axis.
    Image,
    /// The second input is a vector as long as the last axis of the first.
    OnePerChannel(&'static str),
    /// The second input is a vector as long as this axis of the first.
    OnePer(&'static str, i64),
    /// The second input has the shape of the first.
    SameShape(&'static str),
    /// The size of the axis (first field) is a multiple of a positive number (second field).
    Multiple(i64, i64),
    /// The second input broadcasts to the shape of the first.
    Broadcasts(&'static str),
}

impl Require {
    /// Whether the condition provably holds. Fails if it provably does not.
    fn check(&self, cx: &Infer) -> Result<bool> {
        let shape = cx.shape(0)?;
        let second_has = |name: &str, wanted: &[Dim]| {
            check_shape(cx.shape(1)?, wanted, name)?;
            Ok(cx.shape(1)? == wanted)
        };
        match self {
            Self::Shape(name, sizes) => {
                let wanted: Dims = sizes.iter().map(|size| size.map_or(Dim::Unknown, Dim::from)).collect();
                check_shape(shape, &wanted, name)?;
                Ok(shape.iter().zip(&wanted).all(|(size, wanted)| wanted.is_unknown() || size == wanted))
            }
            Self::Axis(axis) => resolve_axis(*axis, shape.len()).map(|_| true),
            Self::Image => {
                let rank = shape.len();
                ensure!(rank >= 2, "its input has rank {rank}, but needs a batch axis and a channel axis");
                Ok(true)
            }
            Self::OnePerChannel(name) => Self::OnePer(name, -1).check(cx),
            Self::OnePer(name, axis) => second_has(name, &shape[resolve_axis(*axis, shape.len())?..][..1]),
            Self::SameShape(name) => second_has(name, shape),
            Self::Multiple(axis, factor) => {
                let size = &shape[resolve_axis(*axis, shape.len())?];
                let may_divide = size.known().is_none_or(|size| size % factor == 0);
                ensure!(may_divide, "axis {axis} has size {size}, which is no multiple of {factor}");
                Ok(size.div_exact(&Dim::Known(*factor)).is_some())
            }
            Self::Broadcasts(name) => {
                check_broadcasts_to(cx.fact(1)?, cx.fact(0)?, name)?;
                Ok(*broadcast_shapes(cx.shape(1)?, shape)? == *shape)
            }
        }
    }
}

impl Op for Require {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        if let Self::Shape(_, sizes) = self {
            cx.set_rank(0, sizes.len());
        }
        cx.set_shape(0, cx.shape(0)?)?;
        self.check(cx).map(drop)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        cx.set_view(0)
    }

    fn batch_axis(&self, _: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        Ok(if input == 0 { BatchAxis::Becomes(axis) } else { BatchAxis::Unread })
    }

    fn only_reshapes(&self, cx: &Infer) -> bool {
        self.check(cx) == Ok(true)
    }

    fn write(&self, _: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(inputs[..1].to_vec())
    }
}

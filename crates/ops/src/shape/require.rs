use crate::prelude::*;

/// Passes on its first input, once a condition on shapes holds.
///
/// An operator that is written out of more lenient ones states with this what they would let through.
/// Where the condition can be proved as the model is loaded, which is nearly always, it adds no node.
/// The names are for messages.
#[derive(Clone, Debug, PartialEq)]
pub enum Require {
    /// These sizes, of which those that are absent can be any.
    Shape(&'static str, Vec<Option<usize>>),
    /// An axis of this number.
    Axis(i64),
    /// An axis for the batch and one for the channels, at least.
    Image,
    /// That the second input is a vector as long as the last axis of the first.
    OnePerChannel(&'static str),
    /// That the second input is a vector as long as this axis of the first.
    OnePer(&'static str, i64),
    /// That the second input has the shape of the first.
    SameShape(&'static str),
    /// That the size of this axis is a multiple of this number, which is positive.
    Multiple(i64, i64),
    /// That the second input broadcasts to the shape of the first.
    Broadcasts(&'static str),
}

impl Require {
    /// Whether it surely holds. It is an error if it surely does not.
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

    fn only_reshapes(&self, cx: &Infer) -> bool {
        self.check(cx) == Ok(true)
    }

    fn write(&self, _: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(inputs[..1].to_vec())
    }
}

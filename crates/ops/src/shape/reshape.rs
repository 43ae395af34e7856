use super::reshaping::{constant_target, merge_reshapes, reshaping};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[reshaping::<Reshape>("Reshape")
    .adapters(&[down(14, reshape_without_zeros)])
    .simplifications(&[constant_target, merge_reshapes])];

/// Inputs: the data and the new shape, in which one size may be -1 to have it inferred.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reshape {
    /// Whether 0 is a literal size. Otherwise 0 copies the input's size on that axis.
    pub allow_zero: bool,
}

impl Read for Reshape {
    fn read(node: &mut NodeReader) -> Result<Self> {
        node.ints_as_input("shape", 1)?;
        Ok(Self { allow_zero: node.flag("allowzero", false)? })
    }
}

impl Op for Reshape {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let asked = cx.dims(1)?;
        let old = cx.shape(0).ok();
        let misfit = || {
            let old = old.map_or("its input".into(), |old| ShowDims(old).to_string());
            err!(Invalid, "cannot reshape {old} to {}", ShowDims(&asked))
        };
        let smallest = Dim::Known((!self.allow_zero).into());
        let (mut shape, mut free) = (asked.clone(), None);
        for (axis, size) in shape.iter_mut().enumerate() {
            match *size {
                Dim::Known(0) if !self.allow_zero => {
                    *size =
                        old.map_or(Some(Dim::Unknown), |old| old.get(axis).cloned()).ok_or_else(misfit)?;
                }
                Dim::Known(-1) if free.is_none() => (*size, free) = (Dim::ONE, Some(axis)),
                Dim::Known(..0) => return Err(misfit()),
                Dim::Known(_) => {}
                // This size equals the input's, so even if it is zero at run time, both meanings of 0 agree.
                _ if old.and_then(|old| old.get(axis)) == Some(size) => {}
                _ if cx.assume_at_most(&smallest, size) => {}
                _ if cx.trusts_reshapes && smallest.at_most(size).is_none() => {}
                _ => *size = Dim::Unknown,
            }
        }
        let (count, filled) = (old.map_or(Dim::Unknown, Dim::product), Dim::product(&shape));
        match free {
            Some(axis) => {
                let is_certain = count.known().is_some() && filled.known().is_some();
                let quotient =
                    count.div_exact(&filled).or_else(|| (!is_certain).then(|| count.div_floor(&filled)));
                shape[axis] = quotient.ok_or_else(misfit)?;
            }
            None if count.equals(&filled) == Some(false) => return Err(misfit()),
            None => {}
        }
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        cx.set_view(0)
    }

    fn shape_input(&self) -> Option<usize> {
        Some(1)
    }

    fn only_reshapes(&self, _: &Infer) -> bool {
        true
    }

    fn write(&self, to: &mut dyn Writer, inputs: &[String]) -> Result<Vec<String>> {
        Ok(vec![op!(to, Reshape(..inputs; allowzero = self.allow_zero))?])
    }
}

/// Removes `allowzero` for opsets before 14, in which a 0 always copies the input's size on that axis.
fn reshape_without_zeros(cx: &mut Rewrite) -> Result<()> {
    let allows_zero = cx.int("allowzero")? != 0;
    cx.remove("allowzero");
    if !allows_zero || zeros_mean_the_same(cx) {
        return Ok(());
    }
    // Give the data size 0 wherever the new shape has a 0, so that copying is right. Such data is empty anyway.
    let (x, shape) = (cx.input(0), cx.input(1));
    let rank = cx.fact(&shape).and_then(Fact::count).map_or_else(|| cx.lacks("sizes of 0"), Ok)?;
    sardonyx_tensor::check_rank(rank)?;
    let flat = (0..rank).map(|axis| if axis + 1 == rank { -1 } else { 1 }).collect::<Vec<i64>>();
    let is_filled = op!(cx, Not(op!(cx, Equal(shape, 0))?))?;
    let alike = op!(cx, Expand(op!(cx, Reshape(x, flat))?, cx.cast(&is_filled, DType::I64)?))?;
    cx.set_input(0, alike)
}

fn zeros_mean_the_same(cx: &Rewrite) -> bool {
    let old = cx.dims(&cx.input(0)).ok();
    let is_positive = |size: &Dim| Dim::ONE.at_most(size) == Some(true);
    if old.as_ref().is_some_and(|old| old.iter().all(is_positive)) {
        return true;
    }
    let Some(asked) = cx.fact(&cx.input(1)).and_then(Fact::sizes) else { return false };
    asked.iter().enumerate().all(|(axis, size)| {
        let own = old.as_ref().and_then(|old| old.get(axis)).filter(|own| !own.is_unknown());
        let is_multiple = own
            .is_some_and(|own| own == size || size.div_exact(own).is_some_and(|factor| is_positive(&factor)));
        is_multiple || size.equals(&Dim::ZERO) == Some(false)
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn zero_keeps_a_size_and_minus_one_takes_the_rest() {
        let case = node("Reshape", 14);
        assert_eq!(case.output([counting(&[2, 3, 4]), vector([0i64, -1])]), counting(&[2, 12]));
        assert_eq!(node("Reshape", 1).with("shape", vec![-1]).output([Tensor::scalar(1f32)]), vector([1f32]));
        case.fails([counting(&[2, 3]), vector([4i64, -1])], "cannot reshape [2, 3] to [4, -1]");
        assert_eq!(
            case.with("allowzero", 1).output([counting(&[0, 3]), vector([3i64, 0])]),
            counting(&[3, 0])
        );
    }
}

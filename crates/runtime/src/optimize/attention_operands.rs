//! Finds where fused attention can read Q, K and V in place: behind transposes, constant factors, the Split of a joint
//! projection, and the repeated heads of grouped-query attention.

use std::ops::RangeInclusive;

use sardonyx_ops::movement::Expand;

use super::layout_propagation::permutation_of;
use super::patterns::{part_of, scaled, view_source};
use crate::fused::{Part, View};
use crate::prelude::*;

/// A factor on Q or K outside this range may decide whether their product overflows, so it is not moved after it.
const MOVABLE_FACTORS: RangeInclusive<f64> = 1.0 / 1024.0..=1.0;

/// A value, and the view of it that is Q, K or V.
#[derive(Clone)]
pub struct Source {
    pub value: ValueId,
    pub view: View,
}

impl Source {
    pub fn new(value: ValueId, rank: usize) -> Self {
        let axes = std::array::from_fn(|axis| (axis + rank).checked_sub(4));
        Self { value, view: View { rank, axes, part: None } }
    }

    /// Looks as far back as it can. Constant factors are passed only if there is a `scale` to move them to.
    pub fn peel(&mut self, program: &Program, mut scale: Option<&mut f64>, needs_features_last: bool) {
        let fits = |Self { view, .. }: &Self| {
            !needs_features_last || view.axes[3].is_none_or(|axis| axis + 1 == view.rank)
        };
        loop {
            let scaling =
                scaled(program, self.value).filter(|(_, factor)| MOVABLE_FACTORS.contains(&factor.abs()));
            if let Some((scale, (inner, factor))) = scale.as_deref_mut().zip(scaling) {
                (self.value, *scale) = (inner, *scale * factor);
            } else if let Some(earlier) = self.untransposed(program).filter(fits) {
                *self = earlier;
            } else {
                return;
            }
        }
    }

    /// Goes on to the joint projection that this is a part of, if there is one.
    pub fn peel_part(&mut self, program: &Program) {
        let earlier = |source: &Self| {
            source
                .untransposed(program)
                .or_else(|| source.unsqueezed(program))
                .or_else(|| source.whole(program))
        };
        let is_dense =
            |Self { view, .. }: &Self| view.part.is_some() && view.axes[3] == view.rank.checked_sub(1);
        if let Some(whole) = std::iter::successors(Some(self.clone()), earlier).filter(is_dense).last() {
            *self = whole;
        }
    }

    /// The same elements of an earlier value of some `rank`, given where each axis is in that.
    fn moved(&self, value: ValueId, rank: usize, place: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let part = match self.view.part {
            Some(part) => Some(Part { axis: place(part.axis)?, ..part }),
            None => None,
        };
        Some(Self { value, view: View { rank, axes: self.view.axes.map(|axis| place(axis?)), part } })
    }

    fn untransposed(&self, program: &Program) -> Option<Self> {
        let (inner, permutation) = permutation_of(program, self.value)?;
        self.moved(inner, permutation.len(), |axis| Some(permutation[axis]))
    }

    /// Looks through a reshape that only adds or drops axes of size 1.
    fn unsqueezed(&self, program: &Program) -> Option<Self> {
        let inner = view_source(program, self.value)?;
        let shapes = [program.shape(self.value)?, program.shape(inner)?];
        let [own, earlier] =
            shapes.map(|shape| shape.iter().positions(|size| *size != Dim::ONE).collect_vec());
        let are_equal = |(&a, &b): (&usize, &usize)| shapes[0][a].equals(&shapes[1][b]) == Some(true);
        (own.len() == earlier.len() && own.iter().zip(&earlier).all(are_equal)).then_some(())?;
        self.moved(inner, shapes[1].len(), |axis| Some(earlier[own.iter().position(|&long| long == axis)?]))
    }

    /// Looks through an op that takes a known stretch of one axis.
    fn whole(&self, program: &Program) -> Option<Self> {
        let (inner, part) = part_of(program, self.value).filter(|_| self.view.part.is_none())?;
        let rank = program.fact(inner).rank()?;
        let mut whole = self
            .moved(inner, rank, |own| Some(own + usize::from(self.view.rank < rank && own >= part.axis)))?;
        whole.view.part = Some(part);
        Some(whole)
    }

    /// The source of a value whose heads are each repeated in a row, as grouped-query attention does to K and V.
    pub fn unrepeated(&self, program: &Program) -> Option<ValueId> {
        let expanded = view_source(program, self.value)
            .filter(|_| self.view.rank == 4 && self.view.axes[1] == Some(1))?;
        let opened = program.produced_by::<Expand>(expanded)?.1.optional(0)?;
        let source = view_source(program, opened)?;
        let ([a, heads, b, c], [_, _, repeats, ..]) = (program.shape(source)?, program.shape(expanded)?)
        else {
            return None;
        };
        let with = |repeats: &Dim| [a, heads, repeats, b, c].map(Dim::clone);
        let fits = program.shape(opened)? == with(&Dim::ONE)
            && program.shape(expanded)? == with(repeats)
            && program.shape(self.value)? == [a.clone(), heads * repeats, b.clone(), c.clone()];
        fits.then_some(source)
    }
}

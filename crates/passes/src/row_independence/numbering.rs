//! Rows that are indexed by their own numbers, as in `mask[arange(batch)[:, None], positions]`.
//!
//! transformers builds every attention mask that way. One exporter makes a GatherND of it, and the other a Gather from
//! the flattened rows at `row * length + position`.

use sardonyx_ir::Infer;
use sardonyx_ir::program::{Node as IrNode, ValueId};
use sardonyx_ops::convert::Cast;
use sardonyx_ops::elementwise::Binary;
use sardonyx_ops::generate::Range;
use sardonyx_ops::indexing::{Gather, GatherND};
use sardonyx_ops::movement::{Concat, Expand};
use sardonyx_ops::order::ArgExtreme;

use super::{Dependence, Layout, Proof};
use crate::prelude::*;

/// How the integers in row n of a value depend on n.
#[derive(Clone, PartialEq)]
pub(super) enum Numbering {
    /// Each is `n * stride` plus a number under `extent` that does not depend on n.
    Offsets { stride: Dim, extent: Dim },
    /// The last axis holds coordinates, of which the first is n.
    Coordinates,
}

const ROW_NUMBERS: Numbering = Numbering::Offsets { stride: Dim::ONE, extent: Dim::ONE };

/// How many ops are looked through for the bounds of an index.
const MAX_DEPTH: usize = 16;

impl Proof<'_> {
    /// The output of a node that makes, passes on or uses up row numbers. `None` for any other.
    pub(super) fn follow_numbers(
        &self,
        node: &IrNode,
        cx: &Infer,
        inputs: &[Dependence],
    ) -> Option<Dependence> {
        let op = &*node.op;
        if self.counts_to(node).is_some_and(|limit| limit == self.batch) && self.varies(&self.batch) {
            return Some(Dependence::Numbered(
                Layout { axis: 0, outer: Dim::ONE, size: self.batch.clone() },
                ROW_NUMBERS,
            ));
        }
        let numbered = inputs.iter().enumerate().filter_map(|(at, input)| match input {
            Dependence::Numbered(layout, numbering) => Some((at, layout, numbering)),
            _ => None,
        });
        let (at, layout, numbering) = numbered.exactly_one().ok()?;
        let mut plain = inputs.to_vec();
        plain[at] = Dependence::Rows(layout.clone());
        if let (1, Dependence::Rows(Layout { axis: 0, outer: Dim::ONE, size })) = (at, &inputs[0]) {
            let stays_in_row = match numbering {
                Numbering::Offsets { stride, extent } => {
                    let is_first_axis = op.downcast::<Gather>().is_some_and(|gather| gather.axis == 0);
                    is_first_axis && *size == stride * &self.batch && extent.at_most(stride) == Some(true)
                }
                Numbering::Coordinates => {
                    op.downcast::<GatherND>().is_some_and(|gather| gather.batch_axes == 0)
                        && *size == self.batch
                }
            };
            if stays_in_row {
                return Some(Dependence::Rows(layout.clone()));
            }
        }
        let Numbering::Offsets { stride, extent } = numbering else { return None };
        let Ok(Dependence::Rows(layout)) = self.output(op, cx, &plain, 0) else { return None };
        let (other, rank) = (|| node.inputs.optional(1 - at.min(1)), cx.output(0).rank()?);
        let numbering = match op.downcast::<Binary>() {
            Some(&Binary::ADD) => Numbering::Offsets {
                stride: stride.clone(),
                extent: extent + &self.extent(other()?, MAX_DEPTH)? - 1,
            },
            Some(&Binary::MUL) if *extent == Dim::ONE => {
                let [factor] = &self.program.fact(other()?).sizes()?[..] else { return None };
                Numbering::Offsets { stride: stride * factor, extent: Dim::ONE }
            }
            _ if at == 0 && self.keeps_integers(node) => numbering.clone(),
            _ => {
                let is_last = resolve_axis(op.downcast::<Concat>()?.axis, rank) == Ok(rank - 1);
                let is_first_coordinate =
                    at == 0 && *numbering == ROW_NUMBERS && cx.shape(0).ok()?.last() == Some(&Dim::ONE);
                (is_last && is_first_coordinate).then_some(Numbering::Coordinates)?
            }
        };
        Some(Dependence::Numbered(layout, numbering))
    }

    /// The limit of a Range of int64 from 0 in steps of 1.
    fn counts_to(&self, node: &IrNode) -> Option<Dim> {
        let bound = |input| Some(self.program.fact(node.inputs.optional(input)?).sizes()?.first()?.clone());
        let is_plain = node.op.is::<Range>() && self.program.dtype(node.outputs[0]) == DType::I64;
        (is_plain && bound(0)? == Dim::ZERO && bound(2)? == Dim::ONE).then(|| bound(1))?
    }

    /// Whether a node's output has only the values of its first input.
    fn keeps_integers(&self, node: &IrNode) -> bool {
        let is_cast = node.op.is::<Cast>();
        let only_moves = node.op.is::<Expand>() || self.program.ask(node, |op, cx| op.only_reshapes(cx));
        (is_cast || only_moves)
            && self.program.dtype(node.outputs[0]) == DType::I64
            && node.inputs.optional(0).is_some_and(|input| self.program.dtype(input).is_integer())
    }

    /// A size that all of a value's integers are under, if none is negative.
    fn extent(&self, value: ValueId, depth: usize) -> Option<Dim> {
        if let Some(weight) = self.program.fact(value).weight() {
            let (least, most) =
                weight.tensor().ok()?.as_slice::<i64>().ok()?.iter().copied().minmax().into_option()?;
            return (least >= 0).then_some(Dim::Known(most.checked_add(1)?));
        }
        let node = self.program.producer(value)?;
        let first = node.inputs.optional(0)?;
        match node.op.downcast::<ArgExtreme>() {
            Some(extreme) => self
                .program
                .shape(first)
                .and_then(|shape| Some(shape[resolve_axis(extreme.axis, shape.len()).ok()?].clone())),
            None if self.keeps_integers(node) => self.extent(first, depth.checked_sub(1)?),
            None => self.counts_to(node),
        }
    }
}

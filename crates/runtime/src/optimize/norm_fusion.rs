//! Rewrites of the norms whose statistics do not run along rows.
//!
//! GroupNorm works on a reshaped image, which would hold it to NCHW. Its statistics are taken for each channel instead,
//! and then averaged, so that it runs in any layout. A variance becomes one op that stores no deviations.

use std::collections::HashMap;

use sardonyx_kernels::pointwise::{BinaryFn, UnaryFn};
use sardonyx_ops::Build;
use sardonyx_ops::elementwise::{Binary, Unary};
use sardonyx_ops::reduce::{Reduce, Reduction};

use super::layout_propagation::permutation_of;
use super::patterns::{Pattern, binary, same_shape, unary, view_source};
use super::shape_arithmetic::reshape_to;
use crate::fused::Variance;
use crate::prelude::*;

/// The most ops between the two reshapes of a GroupNorm.
const MAX_OPS: usize = 16;

/// The data and the axes of a value that is a mean, with the axes kept.
fn mean_of(program: &Program, value: ValueId) -> Option<(ValueId, smallvec::SmallVec<[usize; 6]>)> {
    let node = program.producer(value)?;
    let reduce =
        node.op.downcast::<Reduce>().filter(|reduce| reduce.keep_dims && reduce.kind == Reduction::Mean)?;
    Some((node.inputs.optional(0)?, program.ask(node, |_, cx| reduce.axes(cx)).ok()?))
}

pub fn fuse_variance(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let found = mean_of(program, value).and_then(|(squares, axes)| {
        let found = unary(UnaryFn::Square, binary(BinaryFn::Sub, "x", "centre"))
            .single_use()
            .find(program, squares)?;
        let (&first, &last) = (axes.first()?, axes.last()?);
        // Element-wise fusion does better with rows.
        let fits = last + 1 - first == axes.len()
            && first + 1 < program.fact(value).rank()?
            && same_shape(program, found["centre"], value)
            && same_shape(program, found["x"], squares);
        fits.then(|| (Variance { axes: first..last + 1 }, [found["x"], found["centre"]]))
    });
    found.map(|(variance, inputs)| program.add(variance, inputs)).transpose()
}

/// Rewrites `value` if it restores the shape of an image that was reshaped to `[batch, groups, members]` and normalised.
pub fn ungroup(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some((mut norm, grouped)) = GroupNorm::find(program, value) else { return Ok(None) };
    norm.of_image(program, grouped)
}

struct GroupNorm {
    image: ValueId,
    /// The reshaped image.
    rows: ValueId,
    groups: i64,
    channels: i64,
    rewritten: HashMap<ValueId, ValueId>,
}

impl GroupNorm {
    fn find(program: &Program, value: ValueId) -> Option<(Self, ValueId)> {
        let grouped = view_source(program, value).filter(|_| program.dtype(value).is_float())?;
        let ([batch, groups, _], [same_batch, channels, _, ..]) =
            (program.shape(grouped)?, program.shape(value)?)
        else {
            return None;
        };
        let (groups, channels) = (groups.known()?, channels.known()?);
        let is_pointwise = |node: &&Node| node.op.is::<Unary>() || node.op.is::<Binary>();
        let data = |&value: &ValueId| {
            program
                .producer(value)
                .filter(is_pointwise)?
                .inputs
                .present()
                .find(|&input| same_shape(program, input, grouped))
        };
        let rows = std::iter::successors(Some(grouped), data).take(MAX_OPS).last()?;
        let image = view_source(program, rows).filter(|&image| same_shape(program, image, value))?;
        // An image that no convolution comes shortly before stays NCHW, and is better off as rows.
        let earlier = |&value: &ValueId| {
            program
                .producer(value)?
                .inputs
                .present()
                .filter(|&input| program.fact(input).rank() == program.fact(value).rank())
                .max()
        };
        let has_layout = |&image: &ValueId| {
            std::iter::successors(Some(image), earlier)
                .take(MAX_OPS)
                .any(|value| permutation_of(program, value).is_some())
        };
        let fits = batch == same_batch
            && (1..=channels).contains(&groups)
            && channels % groups == 0
            && channels <= 1 << 16;
        (fits && rows != grouped && has_layout(&image))
            .then(|| (Self { image, rows, groups, channels, rewritten: HashMap::new() }, grouped))
    }

    /// A value of the rows' shape becomes one of the image's. Any other keeps its shape.
    fn of_image(&mut self, program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
        let is_large = |program: &Program, value: ValueId| same_shape(program, value, self.rows);
        if value == self.rows {
            return Ok(Some(self.image));
        } else if let Some(&known) = self.rewritten.get(&value) {
            return Ok(Some(known));
        } else if self.rewritten.len() > 2 * MAX_OPS {
            return Ok(None);
        }
        self.rewritten.insert(value, value);
        let (is_spread, rank) = (is_large(program, value), program.rank(self.image)?);
        let new = match (mean_of(program, value), program.producer(value).cloned()) {
            (Some((data, axes)), _) if axes[..] == [2] && is_large(program, data) => {
                let Some(data) = self.of_image(program, data)? else { return Ok(None) };
                let means = program.reduce(Reduction::Mean, data, 2..rank as i64)?;
                let shape = [
                    program.shape(self.image).unwrap_or_default()[0].clone(),
                    self.groups.into(),
                    (self.channels / self.groups).into(),
                ];
                let Some(means) = reshape_to(program, means, &shape)? else { return Ok(None) };
                program.reduce(Reduction::Mean, means, [2])?
            }
            (_, Some(node)) if node.op.is::<Unary>() || node.op.is::<Binary>() => {
                let mut inputs = Inputs::default();
                for old in node.inputs.present() {
                    let spreads = is_spread && !same_shape(program, old, self.rows);
                    let new = self.of_image(program, old)?;
                    let Some(new) = (if spreads {
                        new.map_or(Ok(None), |new| self.spread(program, new, rank))?
                    } else {
                        new
                    }) else {
                        return Ok(None);
                    };
                    inputs.0.push(Some(new));
                }
                program.add_node(node.op.clone(), inputs)?[0]
            }
            _ if is_spread => return Ok(None),
            _ => value,
        };
        self.rewritten.insert(value, new);
        Ok(Some(new))
    }

    /// Gives each channel its group's element of an operand that is broadcast along the rows.
    fn spread(&self, program: &mut Program, value: ValueId, rank: usize) -> Result<Option<ValueId>> {
        let own = match program.shape(value) {
            Some([]) => return Ok(Some(value)),
            Some([.., groups, last]) if *last == Dim::ONE && groups.known() == Some(self.groups) => {
                program.rank(value)?
            }
            _ => return Ok(None),
        };
        let owners = program.ints((0..self.channels).map(|channel| channel / (self.channels / self.groups)));
        let each = program.gather(value, owners, -2)?;
        if rank == 3 {
            Ok(Some(each))
        } else {
            program.unsqueeze(each, own as i64..(own + rank - 3) as i64).map(Some)
        }
    }
}

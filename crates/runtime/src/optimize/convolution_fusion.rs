//! Convolution fusion: spares large images a round trip to memory, between the layers of a mobile network's bottleneck
//! and between a convolution and a Concat. No result changes by more than the choice of a kernel would change it.

use sardonyx_ops::linear::Layer;
use sardonyx_ops::movement::Concat;
use sardonyx_ops::window::conv::{Bottleneck, ConvConcat};

use super::patterns::single_use_op;
use crate::prelude::*;

/// An image with fewer elements stays in the cores' caches as it is.
const LARGE: usize = 128 << 10;

/// Joins a depthwise layer to the pointwise one before it, and a pointwise layer to the depthwise one before it.
pub fn fuse_bottleneck(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let found = program.produced_by::<Layer>(value).and_then(|(layer, own)| {
        let image = own.optional(0).filter(|&image| is_large(program, image))?;
        let (Bottleneck(mut layers), mut inputs) = match single_use_op::<Bottleneck>(program, image) {
            Some((earlier, inputs)) => {
                (earlier.clone(), (0..2 * Layer::INPUTS).map(|input| inputs.optional(input)).collect())
            }
            None => lone_stage(program, image)?,
        };
        let stage = layers.iter().rposition(Option::is_some)? + 1;
        let fits = match stage {
            1 => Bottleneck::takes_depthwise(layer),
            2 => Bottleneck::takes_pointwise(layer),
            _ => false,
        };
        (fits && inputs[(stage - 1) * Layer::INPUTS + Layer::RESIDUAL].is_none()).then(|| {
            layers[stage] = Some(layer.clone());
            inputs.extend([None].into_iter().chain(float_inputs(own).skip(1)));
            (Bottleneck(layers), inputs)
        })
    });
    found.map(|(bottleneck, inputs)| program.add(bottleneck, inputs)).transpose()
}

/// The layer that makes `value`, as the beginning of a bottleneck.
fn lone_stage(program: &Program, value: ValueId) -> Option<(Bottleneck, Vec<Option<ValueId>>)> {
    let (layer, inputs) = single_use_op::<Layer>(program, value)?;
    let stage = [Bottleneck::takes_pointwise(layer), Bottleneck::takes_depthwise(layer)]
        .iter()
        .position(|fits| *fits)?;
    let layers = std::array::from_fn(|at| (at == stage).then(|| layer.clone()));
    let skipped = std::iter::repeat_n(None, stage * Layer::INPUTS);
    Some((Bottleneck(layers), skipped.chain(float_inputs(inputs)).collect()))
}

/// An unknown batch counts as one image, and an unknown side as a long one.
fn is_large(program: &Program, image: ValueId) -> bool {
    program.shape(image).and_then(<[Dim]>::split_first).is_some_and(|(batch, sides)| {
        let sizes = sides.iter().map(|side| side.size().unwrap_or(LARGE));
        sizes.fold(batch.size().unwrap_or(1), usize::saturating_mul) >= LARGE
    })
}

fn float_inputs(inputs: &Inputs) -> impl Iterator<Item = Option<ValueId>> {
    (0..Layer::INPUTS).map(|input| inputs.optional(input))
}

/// Lets convolutions write into the Concat of their channels.
pub fn fuse_concat(program: &mut Program, value: ValueId) -> Result<Option<ValueId>> {
    let Some((&Concat { axis }, parts)) = program.produced_by(value) else { return Ok(None) };
    if program.fact(value).rank().is_none_or(|rank| resolve_axis(axis, rank) != Ok(rank - 1)) {
        return Ok(None);
    }
    let (mut layers, mut inputs) = (Vec::new(), Vec::new());
    for part in parts.present() {
        let made_by = single_use_op::<Layer>(program, part)
            .filter(|(layer, own)| ConvConcat::takes(layer) && own.optional(Layer::RESIDUAL).is_none());
        layers.push(made_by.map(|(layer, _)| layer.clone()));
        inputs.extend(float_inputs(made_by.map_or(&Inputs::from_iter([part]), |(_, own)| own)));
    }
    layers.iter().any(Option::is_some).then(|| program.add(ConvConcat(layers), inputs)).transpose()
}

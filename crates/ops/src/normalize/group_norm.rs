//! GroupNormalization and InstanceNormalization.

use super::{inverse_deviation, moments};
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[
    composite("GroupNormalization", group_normalization)
        .adapters(&[
            up(21, |cx| cx.lacks("scale for each group")),
            down(21, |cx| cx.lacks("scale for each channel")),
        ])
        .mixes(mixes_all_but_batch),
    composite("InstanceNormalization", group_normalization).mixes(mixes_all_but_batch),
];

/// Inputs: the data, a scale and a bias.
fn group_normalization(node: &mut NodeReader) -> Result<Lowering> {
    let is_grouped = node.op_type() == "GroupNormalization";
    // `None` for InstanceNormalization, where each channel is its own group.
    let groups = is_grouped.then(|| node.required("num_groups", NodeReader::int)).transpose()?;
    ensure!(groups.is_none_or(|groups| groups > 0), "its num_groups must be positive");
    let is_double = super::read_stash_type(node)? == DType::F64;
    let epsilon = node.float("epsilon")?.unwrap_or(1e-5);
    // Before opset 21, the scale and the bias have an element for each group and not for each channel.
    let scales_groups = node.version() < 21;

    lowering(move |to, inputs| {
        let given = to.add(Require::Image, [inputs.get(0)?])?;
        let x = if is_double { to.cast(given, DType::F64)? } else { to.widen(given)? };
        let result = if let Some(groups) = groups {
            let (shape, batch, channels) = (to.shape_of(x)?, to.size_of(x, 0)?, to.share_of(x, 1, groups)?);
            let pixels = to.slice(shape, 0, 2, i64::MAX)?;
            let sizes = to.vector([channels, pixels])?;
            let members = to.reduce(Reduction::Prod, sizes, [0])?;
            let grouped = to.reshape(x, sizes![batch, groups, members])?;
            let standard = standardise(to, grouped, epsilon)?;
            if scales_groups {
                let scaled = rescale(to, standard, inputs)?;
                to.reshape(scaled, [shape])?
            } else {
                let standard = to.reshape(standard, [shape])?;
                rescale(to, standard, inputs)?
            }
        } else {
            let standard = standardise(to, x, epsilon)?;
            rescale(to, standard, inputs)?
        };
        to.cast(result, to.dtype(given))
    })
}

/// Normalises to zero mean and unit variance over all the axes after the second.
fn standardise(to: &mut Program, x: ValueId, epsilon: f32) -> Result<ValueId> {
    let axes = to.ints(2..to.rank(x)? as i64);
    let [mean, variance] = moments(to, x, axes)?;
    let (centred, inverse) = (to.minus(x, mean)?, inverse_deviation(to, variance, epsilon)?);
    to.times(centred, inverse)
}

/// Applies the scale and the bias along the second axis.
fn rescale(to: &mut Program, mut x: ValueId, inputs: &Inputs) -> Result<ValueId> {
    let mut term = |input: usize, name: &'static str| {
        let vector = to.cast(inputs.get(input)?, to.dtype(x))?;
        x = to.add(Require::OnePer(name, 1), [x, vector])?;
        to.unsqueeze(vector, 1..to.rank(x)? as i64 - 1)
    };
    let (scale, bias) = (term(1, "its scale")?, term(2, "its bias")?);
    let scaled = to.times(x, scale)?;
    to.plus(scaled, bias)
}

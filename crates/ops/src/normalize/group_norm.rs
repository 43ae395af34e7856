//! GroupNormalization and InstanceNormalization.

use smallvec::smallvec;

use super::{inverse_deviation, moments};
use crate::prelude::*;
use crate::reduce::Reduction;
use crate::shape::Require;
use crate::sizes;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<GroupNormalization>("GroupNormalization")
        .adapters(&[
            up(21, |cx| cx.lacks("scale for each group")),
            down(21, |cx| cx.lacks("scale for each channel")),
        ])
        .mixes(mixes_all_but_batch),
    operator::<GroupNormalization>("InstanceNormalization").mixes(mixes_all_but_batch),
];

/// Inputs: the data, a scale and a bias.
pub struct GroupNormalization {
    /// `None` for InstanceNormalization, where each channel is its own group.
    groups: Option<i64>,
    epsilon: f32,
    /// Before opset 21, the scale and the bias have an element for each group and not for each channel.
    scales_groups: bool,
    is_double: bool,
}

impl Read for GroupNormalization {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let is_grouped = node.op_type() == "GroupNormalization";
        let groups = is_grouped.then(|| node.required("num_groups", NodeReader::int)).transpose()?;
        ensure!(groups.is_none_or(|groups| groups > 0), "its num_groups must be positive");
        let stash_type = node.dtype("stash_type")?.unwrap_or(DType::F32);
        ensure!(stash_type.is_float(), "its stash_type is {stash_type}, which is no float");
        Ok(Self {
            groups,
            epsilon: node.float("epsilon")?.unwrap_or(1e-5),
            scales_groups: node.version() < 21,
            is_double: stash_type == DType::F64,
        })
    }
}

impl GroupNormalization {
    /// Normalises to zero mean and unit variance over all the axes after the second.
    fn standardise(&self, to: &mut Program, x: ValueId) -> Result<ValueId> {
        let axes = to.ints(2..to.rank(x)? as i64);
        let [mean, variance] = moments(to, x, axes)?;
        let (centred, inverse) = (to.minus(x, mean)?, inverse_deviation(to, variance, self.epsilon)?);
        to.times(centred, inverse)
    }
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

impl Lower for GroupNormalization {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let given = to.add(Require::Image, [inputs.get(0)?])?;
        let x = if self.is_double { to.cast(given, DType::F64)? } else { to.widen(given)? };
        let result = if let Some(groups) = self.groups {
            let (shape, batch, channels) = (to.shape_of(x)?, to.size_of(x, 0)?, to.share_of(x, 1, groups)?);
            let pixels = to.slice(shape, 0, 2, i64::MAX)?;
            let sizes = to.vector([channels, pixels])?;
            let members = to.reduce(Reduction::Prod, sizes, [0])?;
            let grouped = to.reshape(x, sizes![batch, groups, members])?;
            let standard = self.standardise(to, grouped)?;
            if self.scales_groups {
                let scaled = rescale(to, standard, inputs)?;
                to.reshape(scaled, [shape])?
            } else {
                let standard = to.reshape(standard, [shape])?;
                rescale(to, standard, inputs)?
            }
        } else {
            let standard = self.standardise(to, x)?;
            rescale(to, standard, inputs)?
        };
        Ok(smallvec![to.cast(result, to.dtype(given))?])
    }
}

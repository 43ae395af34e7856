use super::inverse_deviation;
use crate::elementwise::Binary;
use crate::prelude::*;
use crate::reduce::axes_from;

pub(crate) const OPERATORS: &[Operator] = &[
    operator::<LayerNormalization>("LayerNormalization").mixes(mixes),
    operator::<LayerNormalization>("RMSNormalization").mixes(mixes),
    operator::<LayerNormalization>("SimplifiedLayerNormalization").mixes(mixes),
];

/// LayerNorm or, without the mean subtraction, RMSNorm. Inputs: the data, a scale and optionally a bias.
/// Outputs: the result in the scale's type, the mean (LayerNorm only), and the inverse standard deviation.
pub struct LayerNormalization {
    axis: i64,
    epsilon: f32,
    centres: bool,
    /// The type of the statistics. The arithmetic is never narrower than the data or than `f32`.
    stash_type: DType,
}

impl LayerNormalization {
    pub(crate) fn of_last_axis(epsilon: f32, centres: bool) -> Self {
        Self { axis: -1, epsilon, centres, stash_type: DType::F32 }
    }
}

pub(crate) fn root_mean_square_norm(
    to: &mut Program,
    x: ValueId,
    scale: ValueId,
    epsilon: f32,
) -> Result<ValueId> {
    to.add(LayerNormalization::of_last_axis(epsilon, false), [x, scale])
}

impl Read for LayerNormalization {
    fn read(node: &mut NodeReader) -> Result<Self> {
        let stash_type = super::read_stash_type(node)?;
        Ok(Self {
            axis: node.int("axis")?.unwrap_or(-1),
            epsilon: node.float("epsilon")?.unwrap_or(1e-5),
            centres: node.op_type() == "LayerNormalization",
            stash_type,
        })
    }
}

impl Lower for LayerNormalization {
    fn lower(self: Box<Self>, to: &mut Program, inputs: &Inputs) -> Result<Values> {
        let x = to.widen(inputs.get(0)?)?;
        let mut x = to.add(Require::Axis(self.axis), [x])?;
        let axes = axes_from(to, x, self.axis)?;
        let mean = self.centres.then(|| to.reduce_over(Reduction::Mean, x, axes)).transpose()?;
        if let Some(mean) = mean {
            x = to.minus(x, mean)?;
        }
        let squares = to.map(UnaryFn::Square, x)?;
        let variance = to.reduce_over(Reduction::Mean, squares, axes)?;
        let inverse = inverse_deviation(to, variance, self.epsilon)?;
        x = to.times(x, inverse)?;
        for (input, name, combine) in [(1, "Scale", Binary::MUL), (2, "B", Binary::ADD)] {
            if let Some(term) = inputs.optional(input) {
                let term = to.widen(term)?;
                x = to.cast(x, to.dtype(term))?;
                x = to.add(Require::Broadcasts(name), [x, term])?;
                x = to.add(combine, [x, term])?;
            }
        }
        let mut outputs: Values = smallvec![to.cast(x, to.dtype(inputs.get(1)?))?];
        for statistic in mean.into_iter().chain([inverse]) {
            outputs.push(to.cast(statistic, self.stash_type)?);
        }
        Ok(outputs)
    }
}

fn mixes(graph: &dyn Writer, node: &Node, axis: usize, rank: usize) -> Result<bool> {
    Ok(axis >= resolve_axis(parse::<LayerNormalization>(graph, node)?.axis, rank)?)
}

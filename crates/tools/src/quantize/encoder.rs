//! Turns statistics into a quantised model, for any choice of layers.

use std::collections::HashMap;

use itertools::Itertools;
use sardonyx_graph::Model;
use sardonyx_kernels::Cpu;
use sardonyx_ops::operator::WeightKind;
use sardonyx_passes::quantize::{
    Codes, Encoding, Grid, LayerEncoding, Layers, Placement, Site, write_half, write_integer,
};
use sardonyx_tensor::{DType, Result, Tensor};

use super::observers::Statistics;
use super::smoothing::{self, Activation};
use super::weights::{BLOCK, Format, Rounded, WeightMatrix};
use super::{Precision, Watch};

/// The magnitudes that a float16 value may reach in calibration. They leave room for other samples at both ends.
const FLOAT16_PEAKS: std::ops::RangeInclusive<f32> = 1e-3..=8192.0;

/// Those of each input channel, if the layer is smoothed.
type Factors = Option<Vec<f32>>;

pub struct Encoder<'a> {
    pub model: &'a Model,
    pub layers: &'a Layers,
    pub statistics: Statistics,
    pub to: Precision,
    pub cpu: Cpu,
    /// The latest rounding of each of the weights in each kind of format, with the factors that it was for.
    pub rounded: HashMap<(usize, bool), (Factors, Rounded)>,
}

impl Encoder<'_> {
    pub fn write(&mut self, chosen: &[usize], watch: Watch) -> Result<Model> {
        let Some(dtype) = self.to.half_type() else {
            let encoding = self.encode(chosen, watch)?;
            return write_integer(self.model, self.layers, &encoding);
        };
        let fits = |peak: Option<f32>| {
            dtype == DType::BF16 || peak.is_some_and(|peak| peak == 0.0 || FLOAT16_PEAKS.contains(&peak))
        };
        let values = self.statistics.peaks.iter().map(|(name, &peak)| (&**name, fits(peak))).collect();
        write_half(self.model, self.layers, chosen, dtype, &values)
    }

    fn encode(&mut self, chosen: &[usize], watch: Watch) -> Result<Encoding> {
        let all = &self.layers.layers;
        // A layer that calibration never reached, in a branch not taken, quantises its input at run time.
        let is_calibrated = |&layer: &usize| {
            let site = Site { value: all[layer].data.clone(), is_image: all[layer].is_convolution() };
            all[layer].is_product() && self.statistics.extents(&site).is_some()
        };
        let placement = Placement::new(self.model, self.layers, chosen.iter().copied().filter(is_calibrated));
        let grids = vec![Grid { scale: 1.0, zero_point: 0 }; placement.points.len()];
        let mut encoding = Encoding { placement, factors: Vec::new(), grids, layers: HashMap::new() };
        for group in 0..encoding.placement.groups.len() {
            watch("choosing ranges", group, Some(encoding.placement.groups.len()))?;
            self.smooth(&mut encoding, group)?;
        }
        for (done, &layer) in chosen.iter().enumerate() {
            watch("rounding weights", done, Some(chosen.len()))?;
            let point = encoding.placement.layer_inputs.get(&layer);
            let factors =
                point.and_then(|&point| encoding.factors[encoding.placement.points[point].group].clone());
            let is_dynamic = self.to == Precision::Int8 && all[layer].is_product() && point.is_none();
            let mut encoded = self.encode_layer(layer, factors, is_dynamic)?;
            let weights = self.layers.weights_of(layer);
            if let (Some(&point), [_]) = (point, &weights.layers[..]) {
                fit_bias(&mut encoded, encoding.grids[encoding.placement.leader(point)].scale, weights.axis)?;
            }
            encoding.layers.insert(layer, encoded);
        }
        Ok(encoding)
    }

    /// Chooses a group's factors and grids.
    fn smooth(&self, encoding: &mut Encoding, group: usize) -> Result<()> {
        let (placement, own) = (&encoding.placement, &encoding.placement.groups[group]);
        let leaders = own.points.iter().copied().filter(|&point| placement.leader(point) == point);
        let observed = leaders
            .filter_map(|point| Some((point, self.statistics.extents(&placement.points[point].site)?)));
        let (points, activations): (Vec<_>, Vec<_>) = observed
            .map(|(point, extents)| {
                (
                    point,
                    Activation {
                        tails: extents.tails(placement.points[point].site.is_image),
                        positions: extents.positions(),
                    },
                )
            })
            .unzip();
        let mut consumers = Vec::new();
        for &index in &own.consumers {
            let layer = &self.layers.layers[index];
            if let Some(covariance) = self.statistics.covariance(layer.weights) {
                consumers.push(
                    WeightMatrix::read(self.cpu, self.layers.weights_of(index), layer)?.consumer(covariance),
                );
            }
        }
        let consumers = consumers.iter().map(|(consumer, taps)| (consumer, *taps)).collect_vec();
        let (factors, grids) = smoothing::choose(&activations, &consumers, own.is_fixed);
        points
            .into_iter()
            .zip(grids)
            .for_each(|(point, grid)| encoding.grids[point] = grid.within(placement.points[point].bounds));
        encoding.factors.push(factors);
        Ok(())
    }

    fn encode_layer(
        &mut self,
        index: usize,
        factors: Option<Vec<f32>>,
        is_dynamic: bool,
    ) -> Result<LayerEncoding> {
        let (layer, weights) = (&self.layers.layers[index], self.layers.weights_of(index));
        // Shared weights are stored once, in the form that their most demanding layer needs.
        let product =
            weights.layers.iter().map(|&user| &self.layers.layers[user]).find(|user| user.is_product());
        let format = match (self.to, &layer.usage.kind, product) {
            (Precision::Int4, WeightKind::Matrix { .. }, _) => Format::Blocks,
            (Precision::Int4, WeightKind::Table, _)
                if weights.depth().is_multiple_of(BLOCK) && weights.weight.shape().len() == 2 =>
            {
                Format::Blocks
            }
            (Precision::Int8, _, Some(product)) => Format::for_integer_product(product, weights),
            _ => Format::Channels { summed: 1 },
        };
        let bias = layer.bias.as_ref();
        let corrects = weights.layers.len() == 1 && bias.is_some();
        let key = (layer.weights, format == Format::Blocks);
        if self.rounded.get(&key).is_none_or(|(earlier, _)| *earlier != factors) {
            // A table's rows are read one by one, so their errors cannot cancel.
            let has_table = || weights.layers.iter().any(|&user| !self.layers.layers[user].is_product());
            let covariance = self
                .statistics
                .covariance(layer.weights)
                .filter(|_| format == Format::Blocks || !has_table());
            let matrix = WeightMatrix::read(self.cpu, weights, product.unwrap_or(layer))?;
            let rounded = matrix.round(
                self.cpu,
                format,
                factors.as_deref(),
                covariance,
                corrects,
                weights.weight.shape(),
            )?;
            self.rounded.insert(key, (factors, rounded));
        }
        let Rounded { codes, mean_errors } = self.rounded[&key].1.clone();
        let bias = match (bias.map(|bias| &bias.values), mean_errors) {
            (Some(values), Some(errors)) => {
                let old = values
                    .as_ref()
                    .map_or_else(|| Tensor::zeros(DType::F32, &[errors.len()]), |old| old.tensor())?;
                Some(
                    old.as_slice::<f32>()?
                        .iter()
                        .zip(errors)
                        .map(|(old, error)| if corrects { old - error } else { *old })
                        .collect(),
                )
            }
            (Some(Some(values)), None) if !is_dynamic => Some(values.tensor()?.as_slice::<f32>()?.to_vec()),
            _ => None,
        };
        Ok(LayerEncoding { codes, bias, is_dynamic })
    }
}

/// Runtimes add the bias as an `i32` in the scale of the sums. A channel whose weights are negligible beside its bias
/// gets a coarser scale, so that the bias fits.
fn fit_bias(layer: &mut LayerEncoding, input_scale: f32, axis: usize) -> Result<()> {
    const MAX_STEPS: f32 = (1 << 29) as f32;
    let (Codes::Channels { codes, scales }, Some(bias)) = (&mut layer.codes, &layer.bias) else {
        return Ok(());
    };
    let factors = bias
        .iter()
        .zip(&*scales)
        .map(|(bias, scale)| (bias.abs() / input_scale / MAX_STEPS / scale).max(1.0));
    let factors = factors.collect_vec();
    if factors.iter().any(|&factor| factor > 1.0) {
        let runs = codes.as_slice::<i8>()?.chunks(codes.shape()[axis + 1..].iter().product());
        // Rounding toward zero keeps the sums of neighbours within their bound.
        let smaller = runs
            .zip(factors.iter().cycle())
            .flat_map(|(run, factor)| run.iter().map(move |&code| (f32::from(code) / factor) as i8));
        *codes = Tensor::new(codes.shape(), smaller.collect())?;
        scales.iter_mut().zip(factors).for_each(|(scale, factor)| *scale *= factor);
    }
    Ok(())
}

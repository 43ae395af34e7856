//! Rounds one layer's weights: to 8 bits with a scale for each channel, or to 4 bits with a scale for each block.

use std::ops::Range;

use itertools::{Itertools, izip};
use sardonyx_kernels::copy::Region;
use sardonyx_kernels::{Cpu, vectorized};
use sardonyx_ops::operator::WeightKind;
use sardonyx_passes::quantize::{Codes, Layer, Weights};
use sardonyx_tensor::{Result, Tensor};

use super::covariance::Covariance;
use super::gptq::Hessian;
use super::smoothing::Consumer;

/// The weights that share a scale in 4 bits.
pub const BLOCK: usize = 32;

/// The codes to try for the largest weight of a block. The negative side of 4 bits is the longer.
const LARGEST_CODES: [f32; 8] = [-8.0, 7.0, -7.0, -8.5, -9.0, -9.6, -7.5, 7.5];

/// Without VNNI, x86 sums the products of neighbouring bytes in 16 bits. That cannot saturate if the positive weights in
/// such a sum add up to at most this, and the negative ones likewise.
const MAX_SUM: f32 = 128.0;

/// A smaller layer gains too little time by sums of four to pay for their coarser steps.
const MIN_FOR_FOURS: usize = 1 << 14;

/// A layer's weights, with a row for each input of a group, and a column for each output.
pub struct WeightMatrix {
    values: Vec<f32>,
    depth: usize,
    columns: usize,
    groups: usize,
    taps: usize,
    /// The stored shape, as `[outer, columns, inner]`.
    stored: [usize; 3],
}

/// How the weights are to be rounded.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Blocks,
    /// 8 bits, such that sums of this many weights stay within [`MAX_SUM`]: 1, 2 or 4.
    Channels {
        summed: usize,
    },
}

impl Format {
    /// The 8-bit format for a layer that multiplies 8-bit data. Sums of four let sardonyx save a third of its
    /// multiplications, except where it takes Winograd's method or has one channel to a group.
    pub fn for_integer_product(layer: &Layer, weights: &Weights) -> Self {
        let summed = match (&layer.usage.kind, weights.weight.shape()) {
            (WeightKind::Filters(window), [_, 1, ..])
                if window.groups == weights.channels() && window.groups > 1 =>
            {
                1
            }
            (WeightKind::Filters(window), [_, _, 3, 3]) if window.strides == [1, 1] && window.groups == 1 => {
                2
            }
            _ if weights.weight.len() < MIN_FOR_FOURS => 2,
            _ => 4,
        };
        Self::Channels { summed }
    }
}

/// Rounded weights, and for each output the mean error that they cause.
#[derive(Clone)]
pub struct Rounded {
    pub codes: Codes,
    pub mean_errors: Option<Vec<f32>>,
}

impl WeightMatrix {
    pub fn read(cpu: Cpu, weights: &Weights, layer: &Layer) -> Result<Self> {
        let (tensor, shape) = (weights.weight.tensor()?, weights.weight.shape());
        let stored = [
            shape[..weights.axis].iter().product(),
            weights.channels(),
            shape[weights.axis + 1..].iter().product(),
        ];
        let mut values = vec![0f32; tensor.len()];
        Region::transposing(stored).copy(cpu, tensor.as_slice()?, &mut values)?;
        let taps = if layer.is_convolution() { shape[2..].iter().product() } else { 1 };
        Ok(Self {
            values,
            depth: weights.depth(),
            columns: weights.channels(),
            groups: layer.groups(),
            taps,
            stored,
        })
    }

    fn columns_of(&self, group: usize) -> Range<usize> {
        let outputs = self.columns / self.groups;
        group * outputs..(group + 1) * outputs
    }

    fn row(&self, group: usize, input: usize) -> &[f32] {
        &self.values[input * self.columns..][self.columns_of(group)]
    }

    pub fn consumer(&self, covariance: &Covariance) -> (Consumer, usize) {
        let (mut norms, mut peaks, outputs) = (Vec::new(), Vec::new(), self.columns / self.groups);
        for (group, first) in (0..self.groups).cartesian_product((0..self.depth).step_by(self.taps)) {
            let rows = (first..first + self.taps).map(|input| self.row(group, input));
            norms.push(rows.clone().flatten().map(|x| x * x).sum());
            peaks.resize(norms.len() * outputs, 0f32);
            let own = &mut peaks[(norms.len() - 1) * outputs..];
            rows.for_each(|row| own.iter_mut().zip(row).for_each(|(peak, x)| *peak = peak.max(x.abs())));
        }
        let powers = covariance
            .powers()
            .chunks(self.taps)
            .map(|taps| taps.iter().sum::<f32>() / self.taps as f32)
            .collect();
        (Consumer { norms, powers, peaks, groups: self.groups }, self.taps)
    }

    /// `factors` divide the layer's input channels. If `has_bias`, the mean error need not be small, as that takes it.
    pub fn round(
        mut self,
        cpu: Cpu,
        format: Format,
        factors: Option<&[f32]>,
        covariance: Option<&Covariance>,
        has_bias: bool,
        shape: &[usize],
    ) -> Result<Rounded> {
        let Self { depth, columns, groups, taps, .. } = self;
        let factors =
            (0..groups * depth).map(|input| factors.map_or(1.0, |all| all[input / taps])).collect_vec();
        for (group, input) in (0..groups).cartesian_product(0..depth) {
            let own = self.columns_of(group);
            self.values[input * columns..][own]
                .iter_mut()
                .for_each(|weight| *weight *= factors[group * depth + input]);
        }
        let mut rounder = match format {
            Format::Blocks => Rounder::in_blocks(cpu, &self, covariance.map(Covariance::powers)),
            Format::Channels { summed } => Rounder::by_channel(&self, summed),
        };
        let means = covariance.map(Covariance::means);
        let blocks = covariance.map_or_else(
            || (0..groups).map(|group| (group, 0..depth)).collect(),
            |all| all.blocks().collect_vec(),
        );
        let mut mean_errors = vec![0.0; columns];
        for (block, (group, inputs)) in blocks.into_iter().enumerate() {
            let (first, own) = (group * depth + inputs.start, self.columns_of(group));
            let mut round = |input: usize, values: &mut [f32]| {
                rounder.round(cpu, inputs.start + input, own.clone(), values);
                let mean = means.as_ref().map_or(0.0, |all| all[first + input] / factors[first + input]);
                for (error, rounded, exact) in
                    izip!(&mut mean_errors[own.clone()], &*values, self.row(group, inputs.start + input))
                {
                    *error += mean * (rounded - exact);
                }
            };
            let hessian = covariance.zip(means.as_ref()).map(|(covariance, means)| {
                let (products, size, share) =
                    (covariance.products(block), inputs.len(), 1.0 / covariance.rows as f32);
                let (means, factors) = (&means[first..], &factors[first..]);
                // Part of the mean stays, so that a bias need not make up for much where the mean changes.
                let centering = if has_bias { 0.9 } else { 0.0 };
                let moment = |a: usize, b: usize| {
                    (products[a * size + b] * share - centering * means[a] * means[b])
                        / (factors[a] * factors[b])
                };
                Hessian::new(cpu, size, covariance.rows, moment)
            });
            match hessian.transpose()?.flatten() {
                Some(hessian) => {
                    hessian.round(cpu, own.len(), |input| self.row(group, inputs.start + input), round)?
                }
                None => (0..inputs.len())
                    .for_each(|input| round(input, &mut self.row(group, inputs.start + input).to_vec())),
            }
        }
        let codes = if format == Format::Blocks {
            rounder.into_blocks(cpu, depth)?
        } else {
            rounder.into_channels(cpu, self.stored, shape)?
        };
        Ok(Rounded { codes, mean_errors: means.map(|_| mean_errors) })
    }
}

/// Chooses codes one row at a time, in any order.
struct Rounder {
    columns: usize,
    /// A row of scales for each `block` of inputs.
    scales: Vec<f32>,
    block: usize,
    limits: [f32; 2],
    /// For each input, the sum that it is part of. For each sum and column, the negative and the positive codes so far.
    sum_of: Vec<usize>,
    used: Vec<[f32; 2]>,
    codes: Vec<i8>,
}

impl Rounder {
    fn by_channel(matrix: &WeightMatrix, summed: usize) -> Self {
        let &WeightMatrix { depth, columns, taps, .. } = matrix;
        // Runtimes sum tap by tap. A pair is two neighbours, and four are a pair with the next but one.
        let sum = |input: usize| match (input % taps * (depth / taps) + input / taps, summed) {
            (place, 4) => place / 8 * 2 + place / 2 % 2,
            (place, _) => place / summed,
        };
        let sum_of = (0..depth).map(sum).collect_vec();
        let mut used = vec![[0f32; 2]; (sum_of.iter().max().map_or(0, |last| last + 1)) * columns];
        // With an odd number of channels, runtimes pair differently, so any two weights must fit.
        let most = if summed > 1 && taps > 1 && depth / taps % 2 == 1 { MAX_SUM / 2.0 } else { 127.0 };
        let mut scales = vec![0f32; columns];
        for (row, &sum) in matrix.values.chunks_exact(columns).zip(&sum_of) {
            for ([below, above], scale, &x) in izip!(&mut used[sum * columns..], &mut scales, row) {
                (*below, *above) = (*below - x.min(0.0), *above + x.max(0.0));
                *scale = scale.max(below.max(*above) / MAX_SUM).max(x.abs() / most);
            }
        }
        // A channel of zeros gets a usual scale, so that its bias fits that of its sums.
        let usual = Some(super::ranges::greatest(scales.iter().copied()))
            .filter(|most| most.is_normal())
            .unwrap_or(1.0);
        scales.iter_mut().for_each(|scale| *scale = if scale.is_normal() { *scale } else { usual / 1024.0 });
        used.fill([0.0; 2]);
        Self {
            columns,
            scales,
            block: depth,
            limits: [-most, most],
            sum_of,
            used,
            codes: vec![0; matrix.values.len()],
        }
    }

    /// Each block takes the scale with the least squared error, in which an input counts as much as its mean square.
    /// Without data, a weight counts as much as its magnitude.
    fn in_blocks(cpu: Cpu, matrix: &WeightMatrix, powers: Option<Vec<f32>>) -> Self {
        let (columns, limits) = (matrix.columns, [-8.0, 7.0]);
        let mut scales = vec![0f32; matrix.depth.div_ceil(BLOCK) * columns];
        let [mut largest, mut least, mut steps, mut errors] = [(); 4].map(|()| vec![0f32; columns]);
        vectorized!(
            cpu.isa,
            for (index, (block, scales)) in
                matrix.values.chunks(BLOCK * columns).zip(scales.chunks_mut(columns)).enumerate()
            {
                largest.fill(0.0);
                least.fill(f32::INFINITY);
                for row in block.chunks_exact(columns) {
                    largest.iter_mut().zip(row).for_each(|(largest, &x)| {
                        *largest = if x.abs() > largest.abs() { x } else { *largest }
                    });
                }
                for code in LARGEST_CODES {
                    steps.iter_mut().zip(&largest).for_each(|(step, largest)| {
                        *step = if (largest / code).is_normal() { largest / code } else { f32::MIN_POSITIVE }
                    });
                    errors.fill(0.0);
                    for (input, row) in (index * BLOCK..).zip(block.chunks_exact(columns)) {
                        let power = powers.as_ref().map(|all| all[input]);
                        for ((error, step), x) in errors.iter_mut().zip(&steps).zip(row) {
                            let gap = (x / step).round_ties_even().max(limits[0]).min(limits[1]) * step - x;
                            *error += power.unwrap_or(x.abs()) * gap * gap;
                        }
                    }
                    for (((scale, least), &step), &error) in
                        scales.iter_mut().zip(&mut least).zip(&steps).zip(&errors)
                    {
                        if error < *least || *scale == 0.0 {
                            (*scale, *least) = (step, error);
                        }
                    }
                }
            }
        );
        Self {
            columns,
            scales,
            block: BLOCK,
            limits,
            sum_of: Vec::new(),
            used: Vec::new(),
            codes: vec![0; matrix.values.len()],
        }
    }

    fn round(&mut self, cpu: Cpu, input: usize, columns: Range<usize>, values: &mut [f32]) {
        let scales = &self.scales[input / self.block * self.columns..][columns.clone()];
        let (codes, [low, high]) = (&mut self.codes[input * self.columns..][columns.clone()], self.limits);
        let used = self.sum_of.get(input).map(|sum| &mut self.used[sum * self.columns..][columns]);
        vectorized!(cpu.isa, {
            values
                .iter_mut()
                .zip(scales)
                .for_each(|(x, scale)| *x = (*x / scale).round_ties_even().max(low).min(high));
            for (code, [below, above]) in values.iter_mut().zip(used.unwrap_or_default()) {
                *code = code.max(*below - MAX_SUM).min(MAX_SUM - *above);
                (*below, *above) = (*below - code.min(0.0), *above + code.max(0.0));
            }
            for ((value, code), scale) in values.iter_mut().zip(codes).zip(scales) {
                (*code, *value) = (*value as i8, *value * scale);
            }
        });
    }

    fn into_channels(self, cpu: Cpu, [outer, columns, inner]: [usize; 3], shape: &[usize]) -> Result<Codes> {
        let mut codes = vec![0i8; self.codes.len()];
        Region::transposing([outer, inner, columns]).copy(cpu, &self.codes, &mut codes)?;
        Ok(Codes::Channels { codes: Tensor::new(shape, codes)?, scales: self.scales })
    }

    fn into_blocks(mut self, cpu: Cpu, depth: usize) -> Result<Codes> {
        let (columns, blocks) = (self.columns, depth.div_ceil(BLOCK));
        self.codes.resize(blocks * BLOCK * columns, 0);
        let pairs = self.codes.chunks_exact(2 * columns).flat_map(|rows| rows.iter().zip(&rows[columns..]));
        let bytes = pairs
            .map(|(low, high)| (low + 8).cast_unsigned() | (high + 8).cast_unsigned() << 4)
            .collect_vec();
        let (mut codes, mut scales) = (vec![0u8; bytes.len()], vec![0f32; self.scales.len()]);
        Region::transposing([1, blocks * BLOCK / 2, columns]).copy(cpu, &bytes, &mut codes)?;
        Region::transposing([1, blocks, columns]).copy(cpu, &self.scales, &mut scales)?;
        Ok(Codes::Blocks {
            codes: Tensor::new(&[columns, blocks, BLOCK / 2], codes)?,
            scales: Tensor::new(&[columns, blocks], scales)?,
        })
    }
}

//! Exact convolution and max pooling of 8-bit, channels-last images.

mod depthwise;
mod pool;
mod winograd;

pub use pool::max_pool_bytes;
use sardonyx_tensor::memory::ensure_memory;
use sardonyx_tensor::{Result, Shape, element_count};

use super::layout::{Layout, taps_of};
use super::{ConvParams, WindowAxis};
use crate::Cpu;
use crate::gemm::int8::{Codes, Output};
use crate::gemm::{Bytes, Matrix, PackedInt8, Requantization, Sums};

/// The packed weights of a convolution that is not transposed.
pub struct Int8Filters(Kind);

enum Kind {
    Depthwise(depthwise::Filters),
    Products {
        /// A matrix for each group, with a row for each tap and input channel, or else in Winograd's order.
        groups: Vec<PackedInt8>,
        taps: Vec<Shape>,
        suits_winograd: bool,
    },
}

impl Int8Filters {
    /// Whether weights of this shape fill the vectors of a kernel. A float convolution is faster on the others.
    pub fn is_fast_for(shape: &[usize], params: ConvParams) -> bool {
        params.groups == 1 || shape[0] / params.groups >= 8 || depthwise::takes(shape, params)
    }

    /// Each row of `weights` is a filter, laid out `[channel, tap]`. Zero points may be per filter.
    pub fn new(cpu: Cpu, weights: Bytes, shape: &[usize], params: ConvParams) -> Result<Self> {
        if depthwise::takes(shape, params) {
            return depthwise::Filters::new(cpu, weights).map(|filters| Self(Kind::Depthwise(filters)));
        }
        ensure_memory(element_count(&shape[2..])?, 2 * size_of::<Shape>())?;
        let taps: Vec<Shape> = taps_of(&shape[2..]).collect();
        let (filters, channels, depth) = (shape[0] / params.groups, shape[1], weights.matrix.columns);
        let suits_winograd = winograd::suits(cpu.isa, weights, shape, params);
        let pack = |group: usize| {
            let first = group * filters;
            let matrix =
                Matrix::row_major(&weights.matrix.elements[first * depth..], filters, depth).transposed();
            let zero_points = &weights.zero_points[if weights.zero_points.len() > 1 { first } else { 0 }..];
            let row_start = |row: usize| {
                let (tap, channel) = if suits_winograd {
                    winograd::tap_and_channel(row)
                } else {
                    (row / channels, row % channels)
                };
                channel * taps.len() + tap
            };
            PackedInt8::gather(cpu.isa, Bytes { matrix, zero_points, ..weights }, suits_winograd, row_start)
        };
        let groups = (0..params.groups).map(pack).collect::<Result<_>>()?;
        Ok(Self(Kind::Products { groups, taps, suits_winograd }))
    }

    /// Each row of `images` is one pixel. They have a single zero point.
    pub fn apply(
        &self,
        cpu: Cpu,
        batch: usize,
        axes: &[WindowAxis],
        images: Bytes,
        stages: Requantization,
        sums: Sums,
    ) -> Result<()> {
        assert!(images.zero_points.len() <= 1);
        let (channels, images) = (images.matrix.columns, images.codes(0));
        let (groups, taps, suits_winograd) = match &self.0 {
            Kind::Depthwise(filters) => {
                return filters.run(cpu, batch, axes, images, &Output::new(stages, sums, channels));
            }
            Kind::Products { groups, taps, suits_winograd } => (groups, taps, *suits_winograd),
        };
        let (inputs, outputs) = (channels / groups.len(), groups[0].columns());
        let output = Output::new(stages, sums, outputs * groups.len());
        if suits_winograd && winograd::is_faster(batch, axes) {
            return winograd::run(cpu, &groups[0], batch, [axes[0], axes[1]], images, &output);
        }
        let layout = Layout::new(batch, axes, false, [channels, outputs * groups.len()])?;
        let padded =
            layout.has_border().then(|| layout.pad(cpu, images.elements, images.zero_point)).transpose()?;
        let Some((mut rows, _)) = layout.rows(&[], taps, (!suits_winograd).then_some(inputs)) else {
            return Ok(());
        };
        if suits_winograd {
            let pairs = (0..9 * inputs).step_by(2).map(winograd::tap_and_channel);
            (rows.runs, rows.run_len) = (pairs.map(|(tap, channel)| rows.runs[tap] + channel).collect(), 2);
        }
        let elements = padded.as_deref().unwrap_or(images.elements);
        cpu.divide(groups.len(), |group, cpu| {
            let codes = Codes { elements: elements.get(group * inputs..).unwrap_or_default(), ..images };
            // SAFETY: no two rows share an output pixel, and no two groups share an output channel.
            unsafe { groups[group].multiply(cpu, codes, &rows, &output, group * outputs) }
        })
    }
}

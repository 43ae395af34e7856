//! The second moments of what a layer multiplies its weights by. They are the Hessian of the layer's squared error.

use std::ops::Range;

use sardonyx_kernels::Cpu;
use sardonyx_kernels::gemm::{Matrix, multiply};
use sardonyx_ops::operator::Window;
use sardonyx_tensor::Result;
use sardonyx_tensor::memory::ensure_memory;

/// Moments are kept within blocks of at most this many inputs, so that their memory is in proportion to the weights'.
const MAX_BLOCK: usize = 1536;

/// The most windows of an image, and rows of a matrix, that one run adds.
const MAX_WINDOWS: usize = 384;
const MAX_ROWS: usize = 4096;

pub struct Covariance {
    /// The inputs of one group, in the order of the weights: channel by channel, and tap by tap.
    depth: usize,
    window: Option<Window>,
    kernel: Vec<usize>,
    pub rows: usize,
    /// For each input of each group.
    sums: Vec<f64>,
    /// For each block of each group, the sums of the products of its inputs.
    products: Vec<Vec<f32>>,
    generator: fastrand::Rng,
}

impl Covariance {
    pub fn new(depth: usize, window: Option<Window>, kernel: &[usize]) -> Self {
        let (sums, products, generator) = (Vec::new(), Vec::new(), fastrand::Rng::with_seed(0));
        Self { depth, window, kernel: kernel.into(), rows: 0, sums, products, generator }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.depth, &self.window, &self.kernel) == (other.depth, &other.window, &other.kernel)
    }

    fn groups(&self) -> usize {
        self.window.as_ref().map_or(1, |window| window.groups)
    }

    /// Each block's group, and its inputs within that.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let (depth, taps) = (self.depth, self.kernel.iter().product::<usize>());
        let size = depth.div_ceil(depth.div_ceil(MAX_BLOCK)).next_multiple_of(if taps <= MAX_BLOCK {
            taps
        } else {
            1
        });
        (0..self.groups()).flat_map(move |group| {
            (0..depth).step_by(size).map(move |first| (group, first..depth.min(first + size)))
        })
    }

    pub fn means(&self) -> Vec<f32> {
        self.sums.iter().map(|sum| (sum / self.rows as f64) as f32).collect()
    }

    /// The mean of the square of each input of each group.
    pub fn powers(&self) -> Vec<f32> {
        let diagonals =
            self.blocks().zip(&self.products).flat_map(|((_, own), all)| all.iter().step_by(own.len() + 1));
        diagonals.map(|sum| sum / self.rows as f32).collect()
    }

    /// The sums of products of one block, as a row-major matrix.
    pub fn products(&self, block: usize) -> &[f32] {
        &self.products[block]
    }

    pub fn add(&mut self, cpu: Cpu, elements: &[f32], shape: &[usize]) -> Result<()> {
        let inputs = self.depth * self.groups();
        let windows;
        let matrix = match self.window.clone() {
            Some(window) => {
                windows = self.sample_windows(&window, elements, shape)?;
                Matrix::row_major(&windows, inputs, windows.len() / inputs)
            }
            None if shape.last() == Some(&inputs) => {
                let step = (elements.len() / inputs).div_ceil(MAX_ROWS);
                Matrix {
                    elements,
                    rows: inputs,
                    columns: (elements.len() / inputs).div_ceil(step),
                    strides: [1, step * inputs],
                }
            }
            // The layer is about to refuse this input.
            None => return Ok(()),
        };
        if matrix.columns == 0 {
            return Ok(());
        } else if self.rows == 0 {
            ensure_memory(self.blocks().map(|(_, own)| own.len().pow(2)).sum(), size_of::<f32>())?;
            self.products = self.blocks().map(|(_, own)| vec![0.0; own.len().pow(2)]).collect();
            self.sums = vec![0.0; inputs];
        }
        self.rows += matrix.columns;
        let mut new = vec![0.0; inputs];
        multiply(cpu, matrix, Matrix::row_major(&vec![1.0; matrix.columns], matrix.columns, 1), &mut new)?;
        self.sums.iter_mut().zip(&new).for_each(|(sum, &new)| *sum += f64::from(new));
        for ((group, own), sums) in self.blocks().zip(&mut self.products) {
            let first = (group * self.depth + own.start) * matrix.strides[0];
            let block = Matrix { elements: &matrix.elements[first..], rows: own.len(), ..matrix };
            new.resize(sums.len(), 0.0);
            multiply(cpu, block, block.transposed(), &mut new)?;
            sums.iter_mut().zip(&new).for_each(|(sum, new)| *sum += new);
        }
        Ok(())
    }

    /// Some windows of a batch of images, as a matrix with a row for each channel and tap. Strides are ignored, and any
    /// padding is taken to be even, which changes the statistics little.
    fn sample_windows(&mut self, window: &Window, elements: &[f32], shape: &[usize]) -> Result<Vec<f32>> {
        let taps: usize = self.kernel.iter().product();
        let &[images, channels, ref sizes @ ..] = shape else { return Ok(Vec::new()) };
        if sizes.len() != self.kernel.len() || channels * taps != self.depth * window.groups {
            return Ok(Vec::new());
        }
        let span = |axis: usize| (self.kernel[axis] - 1).saturating_mul(window.dilations[axis]);
        let starts: Vec<usize> = (0..sizes.len())
            .map(|axis| sizes[axis].saturating_sub(if window.is_padded { 0 } else { span(axis) }))
            .collect();
        let (positions, pixels) = (starts.iter().product::<usize>(), sizes.iter().product::<usize>());
        let count = (images * positions.min(MAX_WINDOWS)).min(MAX_ROWS);
        ensure_memory(count.saturating_mul(channels * taps), size_of::<f32>() + size_of::<usize>())?;
        let is_whole = count == images * positions;
        let chosen: Vec<usize> = (0..count)
            .map(|at| if is_whole { at } else { self.generator.usize(..images * positions) })
            .collect();
        let offset = |mut tap: usize, mut position: usize| {
            let (mut offset, mut stride) = (position / positions * channels * pixels, 1);
            for axis in (0..sizes.len()).rev() {
                let place = (position % starts[axis])
                    .checked_add((tap % self.kernel[axis]).checked_mul(window.dilations[axis])?)?;
                let place = place
                    .checked_sub(if window.is_padded { span(axis) / 2 } else { 0 })
                    .filter(|&place| place < sizes[axis])?;
                (offset, stride) = (offset + place * stride, stride * sizes[axis]);
                (tap, position) = (tap / self.kernel[axis], position / starts[axis]);
            }
            Some(offset)
        };
        let offsets: Vec<_> = (0..taps * count).map(|at| offset(at / count, chosen[at % count])).collect();
        let mut windows = Vec::with_capacity(channels * offsets.len());
        for plane in (0..channels).map(|channel| &elements[channel * pixels..]) {
            windows.extend(offsets.iter().map(|offset| offset.map_or(0.0, |at| plane[at])));
        }
        Ok(windows)
    }
}

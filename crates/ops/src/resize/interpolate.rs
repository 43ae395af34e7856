//! Linear and cubic resizing, one axis after another.

use bytemuck::{cast_slice, cast_slice_mut};
use sardonyx_kernels::Float;
use sardonyx_kernels::cast::cast_slices;
use sardonyx_kernels::resample::Taps;
use sardonyx_tensor::Shape;

use super::{Filter, ResizedAxis};
use crate::prelude::*;

/// Interpolates `input` into `output`. Integers are rounded to the nearest, and saturate.
pub fn resize(
    cpu: Cpu,
    filter: Filter,
    axes: &[ResizedAxis],
    input: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    let passes = Passes { cpu, filter, axes, shape: input.shape() };
    match input.dtype() {
        DType::F32 | DType::Complex64 => {
            passes.run::<f32>(cast_slice(input.bytes()), cast_slice_mut(output.bytes_mut()?))
        }
        DType::F64 | DType::Complex128 => {
            passes.run::<f64>(cast_slice(input.bytes()), cast_slice_mut(output.bytes_mut()?))
        }
        dtype if dtype.is_float() || dtype.size() == 1 => passes.run_widened::<f32>(input, output),
        _ => passes.run_widened::<f64>(input, output),
    }
}

struct Passes<'a> {
    cpu: Cpu,
    filter: Filter,
    axes: &'a [ResizedAxis],
    shape: &'a [usize],
}

impl Passes<'_> {
    fn run_widened<T: Float>(&self, input: &Tensor, output: &mut Tensor) -> Result<()> {
        let (mut given, mut wide) = (Scratch::<T>::new(input.len())?, Scratch::<T>::new(output.len())?);
        cast_slices(self.cpu, input.dtype(), input.bytes(), T::DTYPE, cast_slice_mut(&mut given))?;
        self.run::<T>(&given, &mut wide)?;
        let dtype = output.dtype();
        if dtype.is_integer() {
            UnaryFn::Round.apply(self.cpu.isa, &mut wide);
        }
        cast_slices(self.cpu, T::DTYPE, cast_slice(&wide), dtype, output.bytes_mut()?)
    }

    /// Runs one pass per resized axis. A complex number's two parts act as one more axis, at the end.
    fn run<T: Float>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        // Shrinking first keeps the intermediates small. A pass along the last axis costs the most per
        // element, so it runs when the tensor is smallest.
        let shrinking = self.axes.iter().filter(|axis| axis.new_size < axis.size);
        let growing = self.axes.iter().rev().filter(|axis| axis.new_size >= axis.size);
        let (mut shape, mut between) = (Shape::from(self.shape), None::<Scratch<T>>);
        for (pass, axis) in shrinking.chain(growing).enumerate() {
            let from = between.as_deref().unwrap_or(input);
            let [outer, size, _] = around_axis(&shape, axis.index);
            let inner = from.len() / (outer * size);
            let (width, indexes, weights) = self.filter.taps::<T>(axis)?;
            let taps = Taps { width, indexes: &indexes, weights: &weights };
            if pass + 1 == self.axes.len() {
                return taps.apply(self.cpu, from, size, inner, output);
            }
            let mut to = Scratch::new(outer * axis.new_size * inner)?;
            taps.apply(self.cpu, from, size, inner, &mut to)?;
            (shape[axis.index], between) = (axis.new_size, Some(to));
        }
        Ok(())
    }
}

impl Filter {
    fn weight(self, distance: f64) -> f64 {
        let x = distance.abs();
        match self.cubic.map(f64::from) {
            None => (1.0 - x).max(0.0),
            Some(a) if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Some(a) if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            Some(_) => 0.0,
        }
    }

    /// The number of taps for each output, and their indexes and weights.
    fn taps<T: Float>(self, axis: &ResizedAxis) -> Result<(usize, Scratch<usize>, Scratch<T>)> {
        let narrowing = if self.antialias { axis.scale.value().min(1.0) } else { 1.0 };
        let reach = (if self.cubic.is_some() { 2.0 } else { 1.0 } / narrowing).ceil();
        let width = 2 * reach as usize;
        let count = width.saturating_mul(axis.new_size);
        let (mut indexes, mut weights) = (Scratch::new(count)?, Scratch::new(count)?);
        let rows = indexes.chunks_exact_mut(width).zip(weights.chunks_exact_mut(width));
        for (output, (indexes, weights)) in rows.enumerate() {
            let centre = axis.source(output);
            let places = (0..width).map(|tap| centre.floor() + 1.0 - reach + tap as f64);
            let weight = |place: f64| match self.exclude_outside && !(0.0..axis.size as f64).contains(&place)
            {
                true => 0.0,
                false => self.weight((place - centre) * narrowing),
            };
            let total: f64 = places.clone().map(weight).sum();
            for (tap, place) in places.enumerate() {
                weights[tap] = T::from_f64(if total == 0.0 { 0.0 } else { weight(place) / total });
                indexes[tap] = axis.clamp(place);
            }
        }
        Ok((width, indexes, weights))
    }
}

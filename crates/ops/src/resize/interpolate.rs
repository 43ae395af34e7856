//! Linear and cubic resizing, one axis after another.

use std::ops::Range;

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
    let (shape, own) = (input.shape(), input.bytes());
    match input.dtype() {
        DType::F32 | DType::Complex64 => run::<f32>(
            cpu,
            &Pass::all(filter, axes)?,
            shape,
            cast_slice(own),
            cast_slice_mut(output.bytes_mut()?),
        ),
        DType::F64 | DType::Complex128 => run::<f64>(
            cpu,
            &Pass::all(filter, axes)?,
            shape,
            cast_slice(own),
            cast_slice_mut(output.bytes_mut()?),
        ),
        dtype if dtype.is_float() || dtype.size() == 1 => {
            run_widened::<f32>(cpu, &Pass::all(filter, axes)?, input, output)
        }
        _ => run_widened::<f64>(cpu, &Pass::all(filter, axes)?, input, output),
    }
}

/// The interpolation of one axis: `width` taps for each output.
#[derive(Clone)]
struct Pass<'a, T: Clone> {
    axis: usize,
    width: usize,
    indexes: Cow<'a, [usize]>,
    weights: Cow<'a, [T]>,
}

impl<T: Float> Pass<'_, T> {
    /// Shrinking first keeps the intermediates small. A pass along the last axis costs the most per element, so it
    /// runs when the tensor is smallest.
    fn all(filter: Filter, axes: &[ResizedAxis]) -> Result<Vec<Self>> {
        let shrinking = axes.iter().filter(|axis| axis.new_size < axis.size);
        let growing = axes.iter().rev().filter(|axis| axis.new_size >= axis.size);
        shrinking.chain(growing).map(|axis| filter.pass(axis)).collect()
    }

    fn new_size(&self) -> usize {
        self.indexes.len() / self.width
    }

    fn borrowed(&self, outputs: Range<usize>) -> Pass<'_, T> {
        let taps = outputs.start * self.width..outputs.end * self.width;
        Pass { indexes: self.indexes[taps.clone()].into(), weights: self.weights[taps].into(), ..*self }
    }
}

/// A complex number's two parts act as one more axis, at the end.
fn run<T: Float>(cpu: Cpu, passes: &[Pass<T>], shape: &[usize], input: &[T], output: &mut [T]) -> Result<()> {
    let (mut shape, mut between) = (Shape::from(shape), None::<Scratch<T>>);
    for (index, pass) in passes.iter().enumerate() {
        let from = between.as_deref().unwrap_or(input);
        let [outer, size, _] = around_axis(&shape, pass.axis);
        let inner = from.len() / (outer * size);
        let taps = Taps { width: pass.width, indexes: &pass.indexes, weights: &pass.weights };
        if index + 1 == passes.len() {
            return taps.apply(cpu, from, size, inner, output);
        }
        let mut to = Scratch::new(outer * pass.new_size() * inner)?;
        taps.apply(cpu, from, size, inner, &mut to)?;
        (shape[pass.axis], between) = (pass.new_size(), Some(to));
    }
    Ok(())
}

/// Widens and resizes a band of the outermost resized axis at a time, so that no whole tensor is ever wide.
fn run_widened<T: Float>(cpu: Cpu, passes: &[Pass<T>], input: &Tensor, output: &mut Tensor) -> Result<()> {
    /// The elements of a band.
    const BAND: usize = 64 << 10;
    let Some(first) = passes.iter().min_by_key(|pass| pass.axis) else { return Ok(()) };
    let ([outer, size, row_in], count, dtype) =
        (around_axis(input.shape(), first.axis), first.new_size(), input.dtype());
    let row_out = output.len() / (outer * count);
    let row_work = row_out.max(row_in * size / count);
    let most = (BAND / row_work).max(4 * first.width);
    cpu.threads.for_rows(output.bytes_mut()?, row_out * dtype.size(), 4 * row_work, |mut rows, mut rest| {
        while !rows.is_empty() {
            // Small images are taken several at a time.
            let (image, row) = (rows.start / count, rows.start % count);
            let images = if row == 0 { (rows.len().min(most) / count).max(1) } else { 1 };
            let band = first.borrowed(row..count.min(row + rows.len().min(most)));
            let (low, high) =
                band.indexes.iter().fold((size, 0), |(low, high), &at| (low.min(at), high.max(at)));
            let sources = if images > 1 { 0..size } else { low..high + 1 };
            let band =
                Pass { indexes: band.indexes.iter().map(|index| index - sources.start).collect(), ..band };
            let passes: Vec<_> =
                passes
                    .iter()
                    .map(|pass| {
                        if pass.axis == first.axis { band.clone() } else { pass.borrowed(0..pass.new_size()) }
                    })
                    .collect();
            let mut shape = Shape::from(input.shape());
            shape[..first.axis].fill(1);
            shape[0] = images;
            shape[first.axis] = sources.len();

            let done = images * band.new_size();
            let (mut given, mut wide) =
                (Scratch::<T>::new(images * sources.len() * row_in)?, Scratch::<T>::new(done * row_out)?);
            let bytes = &input.bytes()[(image * size + sources.start) * row_in * dtype.size()..]
                [..given.len() * dtype.size()];
            cast_slices(cpu.serial(), dtype, bytes, T::DTYPE, cast_slice_mut(&mut given))?;
            run(cpu.serial(), &passes, &shape, &given, &mut wide)?;
            if dtype.is_integer() {
                UnaryFn::Round.apply(cpu.isa, &mut wide);
            }
            let target = rest.split_off_mut(..wide.len() * dtype.size()).unwrap_or_default();
            cast_slices(cpu.serial(), T::DTYPE, cast_slice(&wide), dtype, target)?;
            rows.start += done;
        }
        Ok(())
    })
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

    fn pass<'a, T: Float>(self, axis: &ResizedAxis) -> Result<Pass<'a, T>> {
        let narrowing = if self.antialias { axis.scale.value().min(1.0) } else { 1.0 };
        let reach = (if self.cubic.is_some() { 2.0 } else { 1.0 } / narrowing).ceil();
        let width = 2 * reach as usize;
        let count = width.saturating_mul(axis.new_size);
        ensure_memory(count, 2 * size_of::<usize>())?;
        let (mut indexes, mut weights) = (vec![0; count], vec![T::default(); count]);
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
        Ok(Pass { axis: axis.index, width, indexes: indexes.into(), weights: weights.into() })
    }
}

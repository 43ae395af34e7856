//! MaxPool with indices, one axis after another. Going from the last axis to the first finds the first of equal maxima.

use std::iter::zip;

use sardonyx_tensor::{Result, Tensor, with_type};

use super::WindowAxis;
use crate::threads::Disjoint;
use crate::{Arithmetic, Cpu, Scratch, vectorized};

/// Pools channels-last images of `f32` or `f64`. A NaN counts as the maximum.
///
/// An index is a flat offset into the planar layout, in which a step along each axis is as long as `steps` says. That of
/// a window with nothing but padding is -1.
pub fn max_pool_with_indices(
    cpu: Cpu,
    axes: &[WindowAxis],
    steps: &[usize],
    input: &Tensor,
    maxima: &mut Tensor,
    indices: &mut [i64],
) -> Result<()> {
    let (batch, channels) = (input.shape()[0], input.shape()[axes.len() + 1]);
    with_type!(input.dtype(), T in [f32, f64] => {
        let (mut inner, mut between) = (channels, None::<(Scratch<T>, Scratch<i64>)>);
        for (index, &axis) in axes.iter().enumerate().rev() {
            let (values, places) = between.as_ref().map_or((input.as_slice()?, None), |(values, places)| (values, Some(&places[..])));
            let pass = Pass { axis, inner, step: steps[index] as i64, values, places };
            inner = inner.saturating_mul(axis.output);
            if index == 0 {
                pass.run(cpu, maxima.as_mut_slice()?, indices)?;
            } else {
                let len = axes[..index].iter().fold(batch.saturating_mul(inner), |len, axis| len.saturating_mul(axis.input));
                let mut results = (Scratch::new(len)?, Scratch::new(len)?);
                pass.run(cpu, &mut results.0, &mut results.1)?;
                between = Some(results);
            }
        }
    });
    let (plane, pixels) = (input.len() / (batch * channels), indices.len() / (batch * channels));
    cpu.threads.for_rows(indices, channels, channels, |rows, indices| {
        vectorized!(
            cpu.isa,
            for (row, indices) in zip(rows, indices.chunks_exact_mut(channels)) {
                for (channel, index) in zip(row / pixels * channels.., indices) {
                    *index = if *index < 0 { -1 } else { *index + (channel * plane) as i64 };
                }
            }
        );
        Ok(())
    })
}

/// A search along the middle axis of `[outer, axis, inner]`.
#[derive(Clone, Copy)]
struct Pass<'a, T> {
    axis: WindowAxis,
    inner: usize,
    step: i64,
    values: &'a [T],
    /// The places of the values along the later axes, if there are any.
    places: Option<&'a [i64]>,
}

impl<T: Arithmetic> Pass<'_, T> {
    fn run(&self, cpu: Cpu, maxima: &mut [T], found: &mut [i64]) -> Result<()> {
        let (Self { axis, inner, step, values, places }, found) = (*self, Disjoint::new(found));
        let mut zeros = Scratch::new(if places.is_none() { inner } else { 0 })?;
        zeros.fill(0);
        let zeros = &zeros[..];
        cpu.threads.for_rows(
            maxima,
            inner,
            axis.kernel.min(axis.input).saturating_mul(inner + 4),
            |rows, maxima| {
                // SAFETY: no other task has these rows.
                let found = unsafe { found.slice(rows.start * inner..rows.end * inner) };
                let results = zip(maxima.chunks_exact_mut(inner), found.chunks_exact_mut(inner));
                vectorized!(
                    cpu.isa,
                    for (row, (maxima, found)) in zip(rows, results) {
                        let (first, count) = axis.covered(row % axis.output, 0..axis.input as isize);
                        if count == 0 {
                            maxima.fill(T::LOWEST);
                            found.fill(i64::MIN);
                        }
                        for tap in 0..count {
                            let position = first as usize + tap * axis.dilation;
                            let start = (row / axis.output * axis.input + position) * inner;
                            let candidates =
                                zip(&values[start..], places.map_or(zeros, |places| &places[start..]));
                            for ((best, found), (&x, &place)) in
                                zip(zip(&mut *maxima, &mut *found), candidates)
                            {
                                let wins = (tap == 0) | (x > *best) | (x.is_nan() & !best.is_nan());
                                // With a select, the compiler would make masked stores, which are slow.
                                *found ^= (*found ^ (place + position as i64 * step)) & -i64::from(wins);
                                *best = if tap == 0 { x } else { best.greater(x) };
                            }
                        }
                    }
                );
                Ok(())
            },
        )
    }
}

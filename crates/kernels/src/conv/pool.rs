//! Max, sum and average pooling.
//!
//! A window is reduced one axis after another, on a band of the image that stays in cache. A wide one is built by
//! doubling, so its cost grows with the logarithm of its side. Unlike a running sum, that lets no value touch a window
//! that it is not in.

use std::convert::identity;

use sardonyx_tensor::{Number, Result, Tensor, with_type};
use smallvec::SmallVec;

use super::WindowAxis;
use crate::copy::Region;
use crate::pointwise::{BinaryFn, Formula, Step};
use crate::simd::{Float, Lanes, Pair, unrolled, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch, check_cancelled};

/// The input elements of one task.
const TASK_ELEMENTS: usize = 12 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// A NaN in the window gives NaN.
    Max,
    Sum,
    Average {
        counts_padding: bool,
    },
}

/// Pools channels-last images of `f32` or `f64`. Planar ones are images of one channel.
pub fn pool(
    cpu: Cpu,
    pooling: Pooling,
    axes: &[WindowAxis],
    channels: usize,
    input: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    with_type!(input.dtype(), T in [f32, f64] => pooling.of::<T>(cpu, axes, channels, input.as_slice()?, output.as_mut_slice()?))
}

impl Pooling {
    pub(super) fn of<T: Float>(
        self,
        cpu: Cpu,
        axes: &[WindowAxis],
        channels: usize,
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        let Some(&first) = axes.first() else { return Ok(()) };
        let [row_in, row_out] = [|axis: &WindowAxis| axis.input, |axis: &WindowAxis| axis.output]
            .map(|size| axes[1..].iter().map(size).product::<usize>() * channels);
        let (image_len, images) = (first.input * row_in, output.len() / (first.output * row_out));
        let threads = cpu.threads.for_work(2 * input.len().max(output.len()));
        // A task is several small images, or a band of a large one that is long beside what it shares with the next.
        let together = (TASK_ELEMENTS / image_len.max(1)).clamp(1, images.div_ceil(threads.count()));
        let fewest = if Slide::new(self, first, row_in).doubles {
            2 * first.span() as usize / first.stride
        } else {
            1
        };
        let rows = (TASK_ELEMENTS / row_in.saturating_mul(first.stride).max(1)).max(fewest).max(1);
        let bands =
            first.output.div_ceil(rows).next_multiple_of(threads.count().div_ceil(images)).min(first.output);
        let (bands, output) = (if together > 1 { 1 } else { bands }, Disjoint::new(output));

        threads.try_for_each(images.div_ceil(together) * bands, |task| {
            let (image, rows) = (task / bands * together, share(first.output, bands, task % bands));
            let (mut outer, start) =
                (together.min(images - image), (image * first.output + rows.start) * row_out);
            // SAFETY: no other task has these rows of these images.
            let output = unsafe { output.slice(start..start + outer * rows.len() * row_out) };
            let (input, mut between) = (&input[image * image_len..][..outer * image_len], None::<Scratch<T>>);
            for (index, &axis) in axes.iter().enumerate() {
                let mut slide = Slide::new(
                    self,
                    axis,
                    axes[index + 1..].iter().map(|axis| axis.input).product::<usize>() * channels,
                );
                if index == 0 {
                    slide.axis.output = rows.len();
                    slide.axis.padding[0] -= (rows.start * axis.stride) as isize;
                } else {
                    slide.shifts = slide.doubles
                        && (axis.stride, axis.output) == (1, axis.input)
                        && axis.kernel <= 3
                        && axis.span() < axis.input as isize
                        && (0..=axis.span()).contains(&axis.padding[0]);
                }
                let source = between.as_deref().unwrap_or(input);
                if index + 1 == axes.len() {
                    slide.run(cpu.serial(), source, outer, output)?;
                } else {
                    let mut target = Scratch::new((outer * slide.axis.output).saturating_mul(slide.inner))?;
                    slide.run(cpu.serial(), source, outer, &mut target)?;
                    (between, outer) = (Some(target), outer * slide.axis.output);
                }
            }
            let Self::Average { counts_padding } = self else { return Ok(()) };
            divide(cpu.serial(), axes, rows, counts_padding, channels, output)
        })
    }
}

/// Divides the sums of these rows of some images by their windows' sizes.
fn divide<T: Float>(
    cpu: Cpu,
    axes: &[WindowAxis],
    rows: std::ops::Range<usize>,
    counts_padding: bool,
    channels: usize,
    sums: &mut [T],
) -> Result<()> {
    let count = |axis: &WindowAxis, at: usize| {
        if counts_padding { axis.padded_taps(at) } else { axis.covered(at, 0..axis.input as isize).1 }
    };
    let (mut sizes, mut pixels) = (SmallVec::<[T; 1]>::from_elem(T::from_f32(1.0), 1), 1);
    for (index, axis) in axes.iter().enumerate() {
        let own = if index == 0 { rows.clone() } else { 0..axis.output };
        let whole = T::from_u64(axis.kernel as u64);
        // If the windows at both ends are whole, all are. While that holds, one size stands for all.
        if sizes.len() == 1 && [own.start, own.end - 1].iter().all(|&at| count(axis, at) == axis.kernel) {
            sizes[0] = sizes[0] * whole;
        } else {
            let counts: Vec<T> = own
                .clone()
                .map(|at| if axis.is_inside(at) { whole } else { T::from_u64(count(axis, at) as u64) })
                .collect();
            let mut products = Vec::with_capacity(pixels * counts.len());
            sizes
                .iter()
                .cycle()
                .take(pixels)
                .for_each(|&size| products.extend(counts.iter().map(|&count| size * count)));
            sizes = products.into();
        }
        pixels *= own.len();
    }
    let inputs = [
        (None, &[sums.len() / (pixels * channels), pixels, channels][..]),
        (Some(&sizes[..]), &[sizes.len(), 1]),
    ];
    Formula::new(2, &[Step::Binary(BinaryFn::Div, [0, 1])]).of(cpu, &inputs, sums)
}

/// A pool along the middle axis of `[outer, axis, inner]`.
#[derive(Clone, Copy)]
struct Slide {
    is_max: bool,
    axis: WindowAxis,
    inner: usize,
    /// Whether the windows are built by doubling. Otherwise each is reduced by itself, with vectors along `inner`.
    doubles: bool,
    /// Whether they are small, and as many as the inputs, so that all lines can be [shifted](Self::by_shifts) as one.
    shifts: bool,
}

impl Slide {
    fn new(pooling: Pooling, axis: WindowAxis, inner: usize) -> Self {
        let is_mostly_padding = axis.reach().len() / 4 > axis.input + 16;
        let doubles = (inner < 16 || axis.kernel / 6 >= axis.stride) && !is_mostly_padding && axis.input > 0;
        Self { is_max: pooling == Pooling::Max, axis, inner, doubles, shifts: false }
    }

    fn identity(&self) -> f64 {
        if self.is_max { f64::NEG_INFINITY } else { 0.0 }
    }

    fn run<T: Float>(&self, cpu: Cpu, input: &[T], outer: usize, output: &mut [T]) -> Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        check_cancelled(output.len())?;
        match self.is_max {
            true => {
                with_vector!(cpu.isa, V => self.run_with::<Pair<T::Lanes<V>>>(cpu, input, outer, output, #[inline(always)] |a, b| {
                    Pair::select(a.equals(a), a.max(b), a)
                }))
            }
            false => {
                with_vector!(cpu.isa, V => self.run_with::<Pair<T::Lanes<V>>>(cpu, input, outer, output, #[inline(always)] |a, b| a + b))
            }
        }
    }

    #[inline(always)]
    fn run_with<V: Lanes>(
        &self,
        cpu: Cpu,
        input: &[V::Element],
        outer: usize,
        output: &mut [V::Element],
        merge: impl Fn(V, V) -> V,
    ) -> Result<()> {
        if self.shifts {
            self.by_shifts(input, output, merge);
            Ok(())
        } else if self.doubles {
            self.by_doubling(cpu, input, outer, output, merge)
        } else {
            self.by_windows(input, outer, output, merge)
        }
    }

    #[inline(always)]
    fn by_windows<V: Lanes>(
        &self,
        input: &[V::Element],
        outer: usize,
        output: &mut [V::Element],
        merge: impl Fn(V, V) -> V,
    ) -> Result<()> {
        /// A long window is summed in blocks, to keep the rounding error small.
        const BLOCK: usize = 128;
        let (Self { axis, inner, .. }, step) = (*self, self.axis.dilation.wrapping_mul(self.inner));
        assert!(input.len() == outer * axis.input * inner && output.len() == outer * axis.output * inner);
        let last_inside = (0..axis.output).rfind(|&at| axis.is_inside(at)).unwrap_or(0);
        for (line, output) in output.chunks_exact_mut(axis.output * inner).enumerate() {
            let mut at = 0;
            while at < axis.output {
                // At a stride of one, all the whole windows are one flat loop.
                let (first, count, windows) = if axis.is_inside(at) {
                    let windows =
                        if axis.stride == 1 && axis.kernel <= BLOCK { last_inside + 1 - at } else { 1 };
                    ((at * axis.stride) as isize - axis.padding[0], axis.kernel, windows)
                } else {
                    let (first, count) = axis.covered(at, 0..axis.input as isize);
                    (first, count, 1)
                };
                let results = &mut output[at * inner..(at + windows) * inner];
                at += windows;
                if count == 0 {
                    results.fill(V::Element::from_f64(self.identity()));
                    continue;
                } else if count > BLOCK {
                    check_cancelled(count * inner)?;
                }
                let start = (line * axis.input + first as usize) * inner;
                let mut reduce = identity(
                    #[inline(always)]
                    |count: usize| {
                        for (column, results) in results.chunks_mut(V::LANES).enumerate() {
                            // SAFETY: these taps lie in the line, and each has the columns of these results.
                            let read = identity(
                                #[inline(always)]
                                |tap: usize| unsafe {
                                    V::read_up_to(
                                        input.as_ptr().add(start + column * V::LANES + tap * step),
                                        results.len(),
                                    )
                                },
                            );
                            let (mut total, mut tap) = (read(0), 1);
                            while tap < count {
                                let (mut part, end) = (read(tap), count.min(tap + BLOCK));
                                for later in tap + 1..end {
                                    part = merge(part, read(later));
                                }
                                (total, tap) = (merge(total, part), end);
                            }
                            total.store(results);
                        }
                    },
                );
                // The usual sizes are unrolled.
                match count {
                    2 => reduce(2),
                    3 => reduce(3),
                    _ => reduce(count),
                }
            }
        }
        Ok(())
    }

    /// Merges shifted copies of the whole array, and then mends the windows that reach past the ends of their lines.
    #[inline(always)]
    fn by_shifts<V: Lanes>(
        &self,
        input: &[V::Element],
        output: &mut [V::Element],
        merge: impl Fn(V, V) -> V,
    ) {
        let (Self { axis, inner, .. }, step) = (*self, self.axis.dilation * self.inner);
        let (before, len) = (axis.padding[0] as usize, input.len() - axis.span() as usize * inner);
        assert!(output.len() == input.len());
        for at in (0..len).step_by(V::LANES) {
            // SAFETY: the windows that start before `len` end in the input, and their results lie within them.
            unsafe {
                let mut total = V::read_up_to(input.as_ptr().add(at), len - at);
                unrolled!(tap < 2 => if tap + 1 < axis.kernel {
                    total = merge(total, V::read_up_to(input.as_ptr().add(at + (tap + 1) * step), len - at));
                });
                total.write_up_to(output.as_mut_ptr().add(at + before * inner), len - at);
            }
        }
        let nothing = V::of(self.identity());
        for at in (0..before).chain(axis.input + before - axis.span() as usize..axis.input) {
            let (first, count) = axis.covered(at, 0..axis.input as isize);
            for column in 0..inner {
                for (line, results) in
                    input.chunks_exact(axis.input * inner).zip(output.chunks_exact_mut(axis.input * inner))
                {
                    let mut total = nothing;
                    for tap in 0..count {
                        total = merge(total, V::splat(line[first as usize * inner + tap * step + column]));
                    }
                    total.store(&mut results[at * inner + column..][..1]);
                }
            }
        }
    }

    /// All the lines are one flat array here, so that short ones fill the vectors too. Windows that straddle two lines
    /// are computed and dropped.
    #[inline(always)]
    fn by_doubling<V: Lanes>(
        &self,
        cpu: Cpu,
        input: &[V::Element],
        outer: usize,
        output: &mut [V::Element],
        merge: impl Fn(V, V) -> V,
    ) -> Result<()> {
        let (Self { axis, inner, .. }, reach) = (*self, self.axis.reach());
        let inside = reach.start.max(0)..reach.end.min(axis.input as isize);
        let mut padded = (inside != reach)
            .then(|| Scratch::<V::Element>::new((outer * reach.len()).saturating_mul(inner)))
            .transpose()?;
        let (source, line_len) = match &mut padded {
            Some(padded) => {
                padded.fill(V::Element::from_f64(self.identity()));
                let starts = [inside.start, inside.start - reach.start].map(|at| at as usize * inner);
                let strides = [axis.input, reach.len()].map(|len| [(len * inner) as isize, 1]);
                Region::new(&[outer, inside.len() * inner], starts, [&strides[0], &strides[1]])
                    .copy(cpu, input, padded)?;
                (&padded[..], reach.len() * inner)
            }
            None => (
                &input[reach.start as usize * inner..][..((outer - 1) * axis.input + reach.len()) * inner],
                axis.input * inner,
            ),
        };

        // Each bit of the kernel's size doubles the windows, and adds one tap if it is set.
        let mut windows = Scratch::<V::Element>::new(source.len())?;
        let (taps, to, mut from, mut width) = (source.as_ptr(), windows.as_mut_ptr(), source.as_ptr(), 1);
        for bit in (0..axis.kernel.ilog2()).rev() {
            let (shift, adds_tap) = (width * axis.dilation * inner, axis.kernel >> bit & 1 == 1);
            width = 2 * width + usize::from(adds_tap);
            let len = source.len() - (width - 1) * axis.dilation * inner;
            for at in (0..len).step_by(V::LANES) {
                // SAFETY: the windows that start before `len` end in the source, and each is read before it is overwritten.
                unsafe {
                    let both = merge(
                        V::read_up_to(from.add(at), len - at),
                        V::read_up_to(from.add(at + shift), len - at),
                    );
                    let all = if adds_tap {
                        merge(both, V::read_up_to(taps.add(at + 2 * shift), len - at))
                    } else {
                        both
                    };
                    all.write_up_to(to.add(at), len - at);
                }
            }
            from = to;
        }
        let step = if axis.output > 1 { axis.stride * inner } else { 0 };
        let strides = [line_len, step, 1].map(|stride| stride as isize);
        Region::gathering(&[outer, axis.output, inner], 0, &strides).copy(
            cpu,
            if width == 1 { source } else { &windows },
            output,
        )
    }
}

//! The epilogue of every integer kernel: from a tile of `i32` sums to the output, which may be 8-bit again.

use bytemuck::cast_slice;

use crate::Isa;
use crate::pointwise::UnaryFn;
use crate::simd::{MAX_LANES, Vector, unrolled, with_vector};
use crate::threads::Disjoint;

/// An array `[V; N]`, unrolled so that it stays in registers.
macro_rules! each {
    (|$at:ident| $value:expr) => {{
        let mut all = [V::zero(); N];
        unrolled!($at < N => all[$at] = $value; 0 1 2 3);
        all
    }};
}

/// A quantisation of a whole tensor to 8 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub scale: f32,
    pub zero_point: f32,
    /// The least and the greatest code, less the zero point.
    pub steps: [f32; 2],
}

impl Grid {
    /// The grid that rounds as this one does after a clamp.
    #[must_use]
    pub fn after_clamp(self, low: f32, high: f32) -> Self {
        let step = |bound: f32| (bound / self.scale).round_ties_even().max(self.steps[0]).min(self.steps[1]);
        Self { steps: [step(low.min(high)), step(high)], ..self }
    }
}

/// An addend with the layout of the output.
#[derive(Clone, Copy)]
pub enum Residual<'a> {
    Floats(&'a [f32]),
    /// Unsigned codes.
    Codes(Grid, &'a [u8]),
}

/// What is done to each sum, in the order of the fields. Each slice but the residual has an element for each column.
#[derive(Clone, Copy, Default)]
pub struct Requantization<'a> {
    /// The only stage that [exact](Sums::Exact) sums may have.
    pub sum_bias: Option<&'a [i32]>,
    pub scale: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    /// A quantisation that is undone at once.
    pub rounding: Option<Grid>,
    /// It needs a `rounding`.
    pub rounded_scale: Option<&'a [f32]>,
    pub late_bias: Option<&'a [f32]>,
    pub residual: Option<Residual<'a>>,
    pub activation: Option<UnaryFn>,
    pub late_scale: Option<&'a [f32]>,
}

/// The output of an integer product.
pub enum Sums<'a> {
    Exact(&'a mut [i32]),
    Floats(&'a mut [f32]),
    Codes(Grid, &'a mut [u8]),
}

enum Target<'a> {
    Exact(Disjoint<'a, f32>),
    Floats(Disjoint<'a, f32>),
    Codes(Grid, Disjoint<'a, u8>),
}

/// An output that threads share, with the stages that lead to it.
pub(crate) struct Output<'a> {
    stages: Requantization<'a>,
    target: Target<'a>,
    len: usize,
    columns: usize,
}

impl<'a> Output<'a> {
    pub fn new(mut stages: Requantization<'a>, sums: Sums<'a>, columns: usize) -> Self {
        let (len, mut target) = match sums {
            Sums::Exact(all) => (all.len(), Target::Exact(Disjoint::new(all).cast())),
            Sums::Floats(all) => (all.len(), Target::Floats(Disjoint::new(all))),
            Sums::Codes(grid, all) => (all.len(), Target::Codes(grid, Disjoint::new(all))),
        };
        if let (Target::Codes(grid, _), Some(UnaryFn::Clamp { low, high }), None) =
            (&mut target, stages.activation, stages.late_scale)
        {
            (*grid, stages.activation) = (grid.after_clamp(low, high), None);
        }
        assert!(match stages.residual {
            Some(Residual::Floats(all)) => all.len() >= len,
            Some(Residual::Codes(_, all)) => all.len() >= len,
            None => true,
        });
        Self { stages, target, len, columns }
    }

    /// Asks for the cache line at `column` of these rows of the output and of the residual.
    #[inline(always)]
    pub fn prefetch<V: Vector>(&self, offsets: &[usize], column: usize) {
        let target =
            if let Target::Codes(_, codes) = &self.target { Some(codes.as_ptr().cast_const()) } else { None };
        let residual = if let Some(Residual::Codes(_, codes)) = self.stages.residual {
            Some(codes.as_ptr())
        } else {
            None
        };
        for codes in target.into_iter().chain(residual) {
            offsets.iter().for_each(|offset| V::prefetch(codes.wrapping_add(offset + column).cast()));
        }
    }

    /// Stores a row of `sums`, in whole vectors, at each of the output's `offsets`. The sums are those of the columns from
    /// `first` on, and each of those has a correction to add. The sums are overwritten.
    ///
    /// # Safety
    /// No other thread may use these elements of the output.
    #[inline(never)]
    pub unsafe fn store(
        &self,
        isa: Isa,
        sums: &mut [f32],
        offsets: &[usize],
        first: usize,
        corrections: &[i32],
    ) {
        let (columns, stride) = (corrections.len(), corrections.len().next_multiple_of(isa.lanes()));
        let last = offsets.iter().copied().max().unwrap_or(0);
        assert!(sums.len() == offsets.len() * stride && first + columns <= self.columns);
        assert!(offsets.is_empty() || last + first + columns <= self.len);
        let pass = |pass: Pass, sums: &mut [f32]| {
            let mut at = 0;
            with_vector!(isa, V => while at < columns {
                let (sums, corrections) = (sums.as_mut_ptr().wrapping_add(at), &corrections[at..]);
                let strip = |count: usize| Strip { sums, stride, offsets, first: first + at, corrections: &corrections[..count] };
                // SAFETY: the rows are in the sums, the output and the residual, and the caller promises the rest.
                at += unsafe {
                    match corrections.len() / V::LANES {
                        4.. => self.run::<V, 4>(strip(4 * V::LANES), pass),
                        2.. => self.run::<V, 2>(strip(2 * V::LANES), pass),
                        _ => self.run::<V, 1>(strip(V::LANES.min(corrections.len())), pass),
                    }
                };
            });
        };
        match self.stages.activation.filter(|function| !matches!(function, UnaryFn::Clamp { .. })) {
            None => pass(Pass::Whole, sums),
            Some(activation) => {
                pass(Pass::BeforeActivation, sums);
                activation.apply(isa, sums);
                pass(Pass::AfterActivation, sums);
            }
        }
    }

    /// Stores a strip of `N` vectors, and returns its number of columns.
    ///
    /// # Safety
    /// The strip's rows must be valid, and its own in the output.
    #[inline(always)]
    unsafe fn run<V: Vector, const N: usize>(&self, strip: Strip, pass: Pass) -> usize {
        let (stages, columns) = (self.stages, strip.corrections.len());
        let lanes = if N > 1 { V::LANES } else { columns };
        let corrections = terms::<V, N>(Some(cast_slice(strip.corrections)), 0, 0.0);
        let sum_bias = terms::<V, N>(stages.sum_bias.map(cast_slice), strip.first, 0.0);
        let corrections = each!(|at| corrections[at].add_i32(sum_bias[at]));
        let [scale, bias] =
            [terms::<V, N>(stages.scale, strip.first, 1.0), terms(stages.bias, strip.first, -0.0)];
        let late_scale = terms::<V, N>(stages.late_scale, strip.first, 1.0);
        macro_rules! for_rows {
            (|$sums:ident, $start:ident| $body:expr) => {
                for (row, offset) in strip.offsets.iter().enumerate() {
                    let ($sums, $start) = (strip.sums.add(row * strip.stride), offset + strip.first);
                    $body;
                }
            };
        }
        // Each kind of output gets a loop of its own.
        macro_rules! store {
            (|$sums:ident, $start:ident| $values:expr) => {
                match &self.target {
                    Target::Codes(grid, codes) => {
                        let (quantizer, codes) = (Quantizer::<V>::new(*grid), codes.as_ptr());
                        let factors = each!(|at| late_scale[at] * quantizer.inverse);
                        for_rows!(|$sums, $start| {
                            let values: [V; N] = $values;
                            quantizer.write(each!(|at| values[at] * factors[at]), codes.add($start), lanes);
                        });
                    }
                    Target::Floats(all) | Target::Exact(all) => {
                        let all = all.as_ptr();
                        for_rows!(|$sums, $start| {
                            let values: [V; N] = $values;
                            write(each!(|at| values[at] * late_scale[at]), all.add($start), lanes);
                        });
                    }
                }
            };
        }
        let has_middle = stages.rounding.is_some()
            || stages.late_bias.is_some()
            || stages.residual.is_some()
            || stages.activation.is_some();
        // SAFETY: the caller's promise.
        unsafe {
            macro_rules! corrected {
                ($sums:ident) => {
                    each!(|at| V::read($sums.add(at * V::LANES)).add_i32(corrections[at]))
                };
            }
            match (&self.target, pass) {
                (Target::Exact(all), _) => {
                    let all = all.as_ptr();
                    for_rows!(|sums, start| write(corrected!(sums), all.add(start), lanes));
                }
                (_, Pass::AfterActivation) => {
                    store!(|sums, start| each!(|at| V::read(sums.add(at * V::LANES))))
                }
                (Target::Codes(grid, codes), _) if !has_middle => {
                    let (quantizer, codes) = (Quantizer::<V>::new(*grid), codes.as_ptr());
                    let factors = each!(|at| late_scale[at] * quantizer.inverse);
                    let (scale, bias) =
                        (each!(|at| scale[at] * factors[at]), each!(|at| bias[at] * factors[at]));
                    for_rows!(|sums, start| {
                        let sums = corrected!(sums);
                        quantizer.write(
                            each!(|at| sums[at].i32_to_f32().mul_add(scale[at], bias[at])),
                            codes.add(start),
                            lanes,
                        );
                    });
                }
                _ => {
                    let middle = Middle::<V, N>::new(&stages, strip.first, scale, bias);
                    if pass == Pass::BeforeActivation {
                        for_rows!(|sums, start| write(
                            middle.of(corrected!(sums), start, lanes),
                            sums,
                            V::LANES
                        ));
                    } else {
                        store!(|sums, start| middle.of(corrected!(sums), start, lanes));
                    }
                }
            }
        }
        columns
    }
}

/// An activation other than a clamp runs on the whole tile, between two passes.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Whole,
    BeforeActivation,
    AfterActivation,
}

/// Some columns of a tile, whose first is the output's column `first`. They are whole vectors, or part of one.
#[derive(Clone, Copy)]
struct Strip<'a> {
    sums: *mut f32,
    stride: usize,
    offsets: &'a [usize],
    first: usize,
    corrections: &'a [i32],
}

#[inline(always)]
fn terms<V: Vector, const N: usize>(values: Option<&[f32]>, first: usize, identity: f32) -> [V; N] {
    match values {
        Some(all) => each!(|at| V::load(&all[first + at * V::LANES..])),
        None => [V::splat(identity); N],
    }
}

/// # Safety
/// `lanes` elements of each vector must be writable.
#[inline(always)]
unsafe fn write<V: Vector, const N: usize>(values: [V; N], to: *mut f32, lanes: usize) {
    // SAFETY: the caller's promise.
    unrolled!(at < N => unsafe { values[at].write_up_to(to.add(at * V::LANES), lanes) }; 0 1 2 3);
}

/// A [`Grid`] in registers.
#[derive(Clone, Copy)]
struct Quantizer<V> {
    inverse: V,
    steps: [V; 2],
    /// The zero point of the codes as unsigned ones, and the bits to flip in those.
    offset: i16,
    flip: V,
}

impl<V: Vector> Quantizer<V> {
    #[inline(always)]
    fn new(Grid { scale, zero_point, steps }: Grid) -> Self {
        let (offset, flip) =
            if zero_point + steps[0] < 0.0 { (zero_point + 128.0, 0x8080_8080) } else { (zero_point, 0) };
        let steps = [V::splat(steps[0]), V::splat(steps[1])];
        Self { inverse: V::splat(scale.recip()), steps, offset: offset as i16, flip: V::splat_bits(flip) }
    }

    /// NaN gives the least code, as in QuantizeLinear.
    #[inline(always)]
    fn clamp(&self, steps: V) -> V {
        steps.max(self.steps[0]).min(self.steps[1])
    }

    /// # Safety
    /// `lanes` bytes must be writable for each vector.
    #[inline(always)]
    unsafe fn write<const N: usize>(&self, steps: [V; N], to: *mut u8, lanes: usize) {
        let steps = each!(|at| self.clamp(steps[at]));
        let codes =
            V::to_bytes([steps[0], steps[1 % N], steps[2 % N], steps[3 % N]], self.offset) ^ self.flip;
        // SAFETY: the caller's promise. The first copy has a constant length.
        unsafe {
            match lanes == V::LANES {
                true => to.copy_from_nonoverlapping((&raw const codes).cast(), N * V::LANES),
                false => to.copy_from_nonoverlapping(codes.to_array().as_ptr().cast(), lanes),
            }
        }
    }
}

/// The stages up to a clamp, in registers.
struct Middle<'a, V, const N: usize> {
    scale: [V; N],
    bias: [V; N],
    /// The rounding's quantiser and steps. Its inverse is part of `scale` and `bias`.
    rounding: Option<(Quantizer<V>, [V; N])>,
    late_bias: Option<[V; N]>,
    residual: Option<Residual<'a>>,
    residual_grid: [V; 2],
    bounds: Option<[V; 2]>,
}

impl<'a, V: Vector, const N: usize> Middle<'a, V, N> {
    #[inline(always)]
    fn new(stages: &Requantization<'a>, first: usize, scale: [V; N], bias: [V; N]) -> Self {
        let (residual, residual_grid) = (stages.residual, [V::zero(); 2]);
        let mut middle =
            Self { scale, bias, rounding: None, late_bias: None, residual, residual_grid, bounds: None };
        if let Some(grid) = stages.rounding {
            let (quantizer, factors) =
                (Quantizer::<V>::new(grid), terms::<V, N>(stages.rounded_scale, first, 1.0));
            middle.scale = each!(|at| scale[at] * quantizer.inverse);
            middle.bias = each!(|at| bias[at] * quantizer.inverse);
            middle.rounding = Some((quantizer, each!(|at| factors[at] * V::splat(grid.scale))));
        }
        if stages.late_bias.is_some() {
            middle.late_bias = Some(terms(stages.late_bias, first, 0.0));
        }
        if let Some(Residual::Codes(grid, _)) = residual {
            middle.residual_grid = [V::splat(grid.zero_point), V::splat(grid.scale)];
        }
        if let Some(UnaryFn::Clamp { low, high }) = stages.activation {
            middle.bounds = Some([V::splat(low), V::splat(high)]);
        }
        middle
    }

    /// # Safety
    /// The residual must have `lanes` elements for each vector, from `start` on.
    #[inline(always)]
    unsafe fn of(&self, sums: [V; N], start: usize, lanes: usize) -> [V; N] {
        let (sums, Self { scale, bias, .. }) = (each!(|at| sums[at].i32_to_f32()), self);
        let mut values = match &self.rounding {
            Some((quantizer, steps)) => {
                each!(|at| quantizer.clamp(sums[at].mul_add(scale[at], bias[at])).round() * steps[at])
            }
            None => each!(|at| sums[at] * scale[at] + bias[at]),
        };
        if let Some(bias) = &self.late_bias {
            values = each!(|at| values[at] + bias[at]);
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.residual {
                Some(Residual::Floats(all)) => {
                    values = each!(
                        |at| values[at] + V::read_up_to(all.as_ptr().add(start + at * V::LANES), lanes)
                    );
                }
                Some(Residual::Codes(_, all)) => {
                    let (mut from, mut few, [zero_point, scale]) =
                        (all.as_ptr().add(start), [0; MAX_LANES], self.residual_grid);
                    if lanes < V::LANES {
                        few.as_mut_ptr().copy_from_nonoverlapping(from, lanes);
                        from = few.as_ptr();
                    }
                    values =
                        each!(|at| (V::read_bytes(from.add(at * V::LANES)) - zero_point)
                            .mul_add(scale, values[at]));
                }
                None => {}
            }
        }
        match self.bounds {
            Some([low, high]) => each!(|at| high.min(low.max(values[at]))),
            None => values,
        }
    }
}

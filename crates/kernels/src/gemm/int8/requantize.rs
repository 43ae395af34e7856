//! The epilogue of every integer kernel: from a tile of `i32` sums to the output, which may be 8-bit again.

use bytemuck::cast_slice;

use crate::Isa;
use crate::pointwise::UnaryFn;
use crate::quantize::ROUNDER;
use crate::simd::{MAX_LANES, Vector, with_vector};
use crate::threads::Disjoint;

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
            with_vector!(isa, V => for at in (0..columns).step_by(V::LANES) {
                let (sums, correction) = (sums.as_mut_ptr().wrapping_add(at), V::load(cast_slice(&corrections[at..])));
                let rows = Column { sums, stride, offsets, first: first + at, lanes: V::LANES.min(columns - at) };
                // SAFETY: the rows are in the sums, the output and the residual, and the caller promises the rest.
                unsafe {
                    if rows.lanes == V::LANES {
                        self.run::<V>(Column { lanes: V::LANES, ..rows }, correction, pass);
                    } else {
                        self.run::<V>(rows, correction, pass);
                    }
                }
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

    /// # Safety
    /// The column's rows must be valid, and its own in the output.
    #[inline(always)]
    unsafe fn run<V: Vector>(&self, column: Column, correction: V, pass: Pass) {
        let (stages, Column { first, lanes, .. }) = (self.stages, column);
        let correction = correction.add_i32(term(stages.sum_bias.map(cast_slice), first, 0.0));
        let (scale, bias): (V, V) = (term(stages.scale, first, 1.0), term(stages.bias, first, -0.0));
        let late_scale: V = term(stages.late_scale, first, 1.0);
        macro_rules! for_rows {
            (|$sum:ident, $at:ident| $body:expr) => {
                for (row, offset) in column.offsets.iter().enumerate() {
                    let ($sum, $at) = (column.sums.add(row * column.stride), offset + first);
                    $body;
                }
            };
        }
        // Each kind of output gets a loop of its own.
        macro_rules! store {
            (|$sum:ident, $at:ident| $value:expr) => {
                match &self.target {
                    Target::Codes(grid, codes) => {
                        let (quantizer, codes) = (Quantizer::<V>::new(*grid), codes.as_ptr());
                        let factor = late_scale * quantizer.inverse;
                        for_rows!(|$sum, $at| quantizer.write($value * factor, codes.add($at), lanes));
                    }
                    Target::Floats(all) | Target::Exact(all) => {
                        let all = all.as_ptr();
                        for_rows!(|$sum, $at| ($value * late_scale).write_up_to(all.add($at), lanes));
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
            match (&self.target, pass) {
                (Target::Exact(all), _) => {
                    let all = all.as_ptr();
                    for_rows!(|sum, at| V::read(sum).add_i32(correction).write_up_to(all.add(at), lanes));
                }
                (_, Pass::AfterActivation) => store!(|sum, at| V::read(sum)),
                (Target::Codes(grid, codes), _) if !has_middle => {
                    let (quantizer, codes) = (Quantizer::<V>::new(*grid), codes.as_ptr());
                    let factor = late_scale * quantizer.inverse;
                    let (scale, bias) = (scale * factor, bias * factor);
                    for_rows!(|sum, at| {
                        let steps = V::read(sum).add_i32(correction).i32_to_f32().mul_add(scale, bias);
                        quantizer.write(steps, codes.add(at), lanes);
                    });
                }
                _ => {
                    let middle = Middle::<V>::new(&stages, first, [correction, scale, bias]);
                    if pass == Pass::BeforeActivation {
                        for_rows!(|sum, at| middle.of(V::read(sum), at, lanes).write(sum));
                    } else {
                        store!(|sum, at| middle.of(V::read(sum), at, lanes));
                    }
                }
            }
        }
    }
}

/// An activation other than a clamp runs on the whole tile, between two passes.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Whole,
    BeforeActivation,
    AfterActivation,
}

/// One vector of columns of a tile, whose first is the output's column `first`.
#[derive(Clone, Copy)]
struct Column<'a> {
    sums: *mut f32,
    stride: usize,
    offsets: &'a [usize],
    first: usize,
    lanes: usize,
}

#[inline(always)]
fn term<V: Vector>(values: Option<&[f32]>, first: usize, identity: f32) -> V {
    match values {
        Some(all) => V::load(&all[first..]),
        None => V::splat(identity),
    }
}

/// A [`Grid`] in registers.
#[derive(Clone, Copy)]
struct Quantizer<V> {
    inverse: V,
    steps: [V; 2],
    zero_point: V,
}

impl<V: Vector> Quantizer<V> {
    #[inline(always)]
    fn new(Grid { scale, zero_point, steps }: Grid) -> Self {
        let steps = [V::splat(steps[0]), V::splat(steps[1])];
        Self {
            inverse: V::splat(scale.recip()),
            steps,
            zero_point: V::splat_bits((zero_point as i32).cast_unsigned()),
        }
    }

    /// NaN gives the least code, as in QuantizeLinear.
    #[inline(always)]
    fn clamp(&self, steps: V) -> V {
        steps.max(self.steps[0]).min(self.steps[1])
    }

    /// # Safety
    /// `lanes` bytes must be writable.
    #[inline(always)]
    unsafe fn write(&self, steps: V, to: *mut u8, lanes: usize) {
        let (codes, mut few) =
            ((self.clamp(steps) + V::splat(ROUNDER)).add_i32(self.zero_point), [0; MAX_LANES]);
        // SAFETY: the caller's promise.
        unsafe {
            if lanes == V::LANES {
                return codes.write_low_bytes(to);
            }
            codes.write_low_bytes(few.as_mut_ptr());
            to.copy_from_nonoverlapping(few.as_ptr(), lanes);
        }
    }
}

/// The stages up to a clamp, in registers.
struct Middle<'a, V> {
    correction: V,
    scale: V,
    bias: V,
    /// The rounding's quantiser and step. Its inverse is part of `scale` and `bias`.
    rounding: Option<(Quantizer<V>, V)>,
    late_bias: Option<V>,
    residual: Option<Residual<'a>>,
    residual_grid: [V; 2],
    bounds: Option<[V; 2]>,
}

impl<'a, V: Vector> Middle<'a, V> {
    #[inline(always)]
    fn new(stages: &Requantization<'a>, first: usize, [correction, scale, bias]: [V; 3]) -> Self {
        let (residual, residual_grid) = (stages.residual, [V::zero(); 2]);
        let mut middle = Self {
            correction,
            scale,
            bias,
            rounding: None,
            late_bias: None,
            residual,
            residual_grid,
            bounds: None,
        };
        if let Some(grid) = stages.rounding {
            let quantizer = Quantizer::<V>::new(grid);
            (middle.scale, middle.bias) = (scale * quantizer.inverse, bias * quantizer.inverse);
            middle.rounding =
                Some((quantizer, V::splat(grid.scale) * term(stages.rounded_scale, first, 1.0)));
        }
        if let Some(all) = stages.late_bias {
            middle.late_bias = Some(V::load(&all[first..]));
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
    /// The residual must have `lanes` elements from `at` on.
    #[inline(always)]
    unsafe fn of(&self, sum: V, at: usize, lanes: usize) -> V {
        let mut value = sum.add_i32(self.correction).i32_to_f32() * self.scale + self.bias;
        if let Some((quantizer, step)) = &self.rounding {
            value = quantizer.clamp(value).round() * *step;
        }
        if let Some(bias) = self.late_bias {
            value = value + bias;
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.residual {
                Some(Residual::Floats(all)) => value = value + V::read_up_to(all.as_ptr().add(at), lanes),
                Some(Residual::Codes(_, all)) => {
                    let (mut from, mut few) = (all.as_ptr().add(at), [0; MAX_LANES]);
                    if lanes < V::LANES {
                        few.as_mut_ptr().copy_from_nonoverlapping(from, lanes);
                        from = few.as_ptr();
                    }
                    value =
                        (V::read_bytes(from) - self.residual_grid[0]).mul_add(self.residual_grid[1], value);
                }
                None => {}
            }
        }
        match self.bounds {
            Some([low, high]) => high.min(low.max(value)),
            None => value,
        }
    }
}

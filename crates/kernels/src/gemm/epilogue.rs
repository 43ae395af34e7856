//! The GEMM epilogue: scale, bias, residual and activation, fused into the store of C.

use sardonyx_tensor::Result;
use smallvec::SmallVec;

use crate::Cpu;
use crate::pointwise::{BinaryFn, Formula, Step, UnaryFn};
use crate::simd::Vector;

/// Computes `activation(sum * scale + bias + residual)` while the accumulators are still in registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// `scale` and `bias` have one element for each column.
    pub scale: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    /// The residual has the layout of the output.
    pub residual: Option<&'a [f32]>,
    pub activation: Option<UnaryFn>,
}

impl Epilogue<'_> {
    /// The epilogue for the part of the output that starts at this column and this element offset.
    #[must_use]
    pub fn from(self, column: usize, offset: usize) -> Self {
        Self {
            scale: self.scale.map(|scale| &scale[column..]),
            bias: self.bias.map(|bias| &bias[column..]),
            residual: self.residual.map(|residual| &residual[offset..]),
            activation: self.activation,
        }
    }

    /// Applies the epilogue as a pass of its own, to sums of the shape `[outer, channels, inner]`.
    pub fn apply(&self, cpu: Cpu, shape: [usize; 3], sums: &mut [f32]) -> Result<()> {
        let by_channel = [shape[1], 1];
        let terms = [
            (self.scale, &by_channel[..], BinaryFn::Mul),
            (self.bias, &by_channel, BinaryFn::Add),
            (self.residual, &shape, BinaryFn::Add),
        ];
        let count = 1 + terms.iter().filter(|term| term.0.is_some()).count();
        let (mut inputs, mut steps) =
            (SmallVec::<[_; 4]>::from_slice(&[(None, &shape[..])]), SmallVec::<[Step; 4]>::new());
        let latest = |steps: &[Step]| steps.len().checked_sub(1).map_or(0, |step| count + step);
        for (term, shape, function) in terms {
            if let Some(term) = term {
                steps.push(Step::Binary(function, [latest(&steps), inputs.len()]));
                inputs.push((Some(&term[..shape.iter().product()]), shape));
            }
        }
        steps.extend(self.activation.map(|function| Step::Unary(function, latest(&steps))));
        if steps.is_empty() || sums.is_empty() {
            Ok(())
        } else {
            Formula::new(count, &steps).of(cpu, &inputs, sums)
        }
    }

    /// The activation, if it runs after the store. [`EpilogueRegisters`] applies only a clamp.
    #[inline(always)]
    pub(crate) fn late_activation(&self) -> Option<UnaryFn> {
        self.activation.filter(|function| !matches!(function, UnaryFn::Clamp { .. }))
    }

    pub(crate) fn check(&self, columns: usize, output_len: usize) {
        assert!([self.scale, self.bias].iter().flatten().all(|each| each.len() >= columns));
        assert!(self.residual.is_none_or(|residual| residual.len() >= output_len));
    }
}

/// An epilogue in registers for one vector of columns, without its [late activation](Epilogue::late_activation).
#[derive(Clone, Copy)]
pub(crate) struct EpilogueRegisters<V> {
    scale: V,
    bias: V,
    bounds: [V; 2],
    residual: Option<*const f32>,
    output: *mut f32,
    lanes: usize,
}

impl<V: Vector> EpilogueRegisters<V> {
    /// Loads the epilogue for the vector at `column` of an output with `columns` columns.
    #[inline(always)]
    pub fn new(epilogue: &Epilogue, output: *mut f32, column: usize, columns: usize) -> Self {
        let (mut scale, mut bias, mut bounds) =
            (V::splat(1.0), V::splat(-0.0), [f32::NEG_INFINITY, f32::INFINITY]);
        if let Some(all) = epilogue.scale {
            scale = V::load(&all[column..]);
        }
        if let Some(all) = epilogue.bias {
            bias = V::load(&all[column..]);
        }
        if let Some(UnaryFn::Clamp { low, high }) = epilogue.activation {
            bounds = [low, high];
        }
        Self {
            scale,
            bias,
            bounds: [V::splat(bounds[0]), V::splat(bounds[1])],
            residual: epilogue.residual.map(|all| all.as_ptr().wrapping_add(column)),
            output: output.wrapping_add(column),
            lanes: V::LANES.min(columns - column),
        }
    }

    /// Loads the epilogue for vectors that all belong to one channel. There must be no residual.
    #[inline(always)]
    pub fn of_channel(epilogue: &Epilogue, output: *mut f32, channel: usize) -> Self {
        let plain = Self::new(
            &Epilogue { activation: epilogue.activation, ..Epilogue::default() },
            output,
            0,
            V::LANES,
        );
        let scale = V::splat(epilogue.scale.map_or(1.0, |all| all[channel]));
        Self { scale, bias: V::splat(epilogue.bias.map_or(-0.0, |all| all[channel])), ..plain }
    }

    /// Applies the epilogue to `sums`, and stores them in the row that starts at `offset`.
    ///
    /// # Safety
    /// The row must be in the output and the residual, and no other thread may use it.
    #[inline(always)]
    pub unsafe fn write(&self, sums: V, offset: usize) {
        let (mut value, is_whole) = (sums * self.scale + self.bias, self.lanes == V::LANES);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(residual) = self.residual {
                let from = residual.add(offset);
                value = value + if is_whole { V::read(from) } else { V::read_first(from, self.lanes) };
            }
            let (value, to) = (self.bounds[1].min(self.bounds[0].max(value)), self.output.add(offset));
            if is_whole { value.write(to) } else { value.write_first(to, self.lanes) }
        }
    }
}

use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlannerScalar};

use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[operator::<Dft>("DFT").adapters(ADAPTERS)];

/// The maximum length. An FFT plan takes several times its length in memory, and cannot report a failed allocation.
const LONGEST: usize = 1 << 27;

/// The discrete Fourier transform, in double precision. Inputs: the signal, optionally a length, and the axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Dft {
    pub inverse: bool,
    /// Whether the signal is real, and its spectrum stops at the middle.
    pub one_sided: bool,
}

impl Read for Dft {
    fn read(node: &mut NodeReader) -> Result<Self> {
        if !node.has_input(2) {
            let axis = node.int("axis")?.unwrap_or(if node.version() < 20 { 1 } else { -2 });
            node.supply_input(2, Tensor::scalar(axis));
        }
        Ok(Self { inverse: node.flag("inverse", false)?, one_sided: node.flag("onesided", false)? })
    }
}

impl Dft {
    fn gives_real(&self) -> bool {
        self.inverse && self.one_sided
    }

    fn default_length(&self, size: &Dim) -> Dim {
        if self.gives_real() { (size - 1) * 2 } else { size.clone() }
    }

    fn transform<T: Number>(
        &self,
        threads: Threads,
        input: &Tensor,
        (axis, length): (usize, usize),
        output: &mut Tensor,
    ) -> Result<()> {
        let ([_, taken, from_step], [_, given, to_step]) =
            (around_axis(input.shape(), axis), around_axis(output.shape(), axis));
        let (from_parts, to_parts) = (input.shape()[input.rank() - 1], output.shape()[output.rank() - 1]);
        let direction = if self.inverse { FftDirection::Inverse } else { FftDirection::Forward };
        // Each thread has a line and scratch, and a plan for a prime length has tables of several lines.
        ensure_memory(length * (8 + 6 * threads.count()), size_of::<Complex64>())?;
        let plan = FftPlannerScalar::<f64>::new().plan_fft(length, direction);
        let scale = if self.inverse { 1.0 / length as f64 } else { 1.0 };
        let read = taken.min(if self.gives_real() { length / 2 + 1 } else { length });
        let (input, block_len) = (input.as_slice::<T>()?, given * to_step);
        threads.for_rows(output.as_mut_slice::<T>()?, block_len, 32 * block_len, |blocks, output| {
            let mut line = vec![Complex64::ZERO; length];
            let mut scratch = vec![Complex64::ZERO; plan.get_inplace_scratch_len()];
            for (block, output) in blocks.zip(output.chunks_exact_mut(block_len)) {
                for column in 0..to_step / to_parts {
                    for (index, sample) in line[..read].iter_mut().enumerate() {
                        let parts = &input[(block * taken + index) * from_step + column * from_parts..];
                        let imaginary = if from_parts == 2 { parts[1].to_f64() } else { 0.0 };
                        *sample = Complex64::new(parts[0].to_f64(), imaginary);
                    }
                    line[read..].fill(Complex64::ZERO);
                    if self.gives_real() {
                        (length / 2 + 1..length).for_each(|index| line[index] = line[length - index].conj());
                    }
                    plan.process_with_scratch(&mut line, &mut scratch);
                    for (to, sample) in output.chunks_exact_mut(to_step).zip(&line) {
                        let parts = to[column * to_parts..][..to_parts].iter_mut();
                        parts
                            .zip([sample.re, sample.im])
                            .for_each(|(to, part)| *to = T::from_f64(part * scale));
                    }
                }
            }
            Ok(())
        })
    }
}

impl Op for Dft {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let mut shape = Dims::from(cx.shape(0)?);
        let rank = shape.len();
        ensure!(
            rank >= 2,
            "its input has rank {rank}, but needs a signal axis and a last one of size 1 or 2"
        );
        cx.set_rank(0, rank);
        let parts =
            std::mem::replace(&mut shape[rank - 1], Dim::Known(if self.gives_real() { 1 } else { 2 }));
        match (parts.known(), self.one_sided, self.inverse) {
            (Some(..=0 | 3..), ..) => {
                bail!(Invalid, "the last axis of its input has size {parts}, not 1 or 2")
            }
            (Some(2), true, false) => bail!(Invalid, "a complex signal has no one-sided spectrum"),
            (Some(1), true, true) => bail!(Invalid, "a one-sided spectrum must be complex"),
            _ => {}
        }
        // Until the axis is known, any axis but the last may be the one whose size changes.
        let keeps = |axis: usize| axis == rank - 1 || !(self.one_sided || cx.has(1));
        let kept: Dims =
            (0..rank).map(|axis| if keeps(axis) { shape[axis].clone() } else { Dim::Unknown }).collect();
        cx.set_shape(0, kept)?;
        let axis = resolve_axis(cx.one_dim(2, "its axis")?.known().ok_or_else(undetermined)?, rank)?;
        ensure!(axis < rank - 1, "its axis is the last, which holds the real and imaginary parts");
        let length = if cx.has(1) { cx.one_dim(1, "its length")? } else { self.default_length(&shape[axis]) };
        ensure!(Dim::ONE.at_most(&length) != Some(false), "a transform cannot have the length {length}");
        shape[axis] =
            if self.one_sided && !self.inverse { length.div_floor(&Dim::Known(2)) + 1 } else { length };
        cx.set_shape(0, shape)
    }

    fn run(&self, cx: &mut Run) -> Result<()> {
        let input = cx.input(0)?;
        let axis = resolve_axis(cx.ints(2)?[0], input.rank())?;
        let length = match cx.optional(1) {
            Some(_) => cx.ints(1)?[0] as usize,
            None => self.default_length(&input.shape()[axis].into()).size().unwrap_or(usize::MAX),
        };
        if length > LONGEST {
            bail!(Unsupported, "a transform of length {length} is too long: the limit is {LONGEST}");
        }
        let mut output = cx.allocate(0)?;
        with_type!(input.dtype(), T in [f32, f64] => {
            self.transform::<T>(cx.cpu.threads, input, (axis, length), &mut output)?;
        });
        cx.set(0, output)
    }

    fn batch_axis(&self, cx: &Infer, input: usize, axis: usize) -> Result<BatchAxis> {
        let is_parts = axis + 1 == cx.rank(0)?;
        if is_parts { Ok(BatchAxis::Unknown) } else { BatchAxis::beside(cx.ints(2)?[0], cx, input, axis) }
    }

    fn name(&self) -> Cow<'static, str> {
        "DFT".into()
    }

    fn computes_in_f32(&self) -> bool {
        true
    }
}

const ADAPTERS: &[Adapter] = &[
    up(20, |cx| {
        cx.set_input(2, Tensor::scalar(cx.int("axis")?))?;
        cx.discard("axis")
    }),
    down(20, |cx| {
        let axis = cx.take_ints(2)?.and_then(|axes| axes.first().copied()).unwrap_or(-2);
        let axis = cx.counted_from_front(&[axis], 0)?[0];
        cx.set("axis", axis);
        Ok(())
    }),
];

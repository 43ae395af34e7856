//! Linear quantisation and dequantisation, with a scale and zero point per tensor, per axis or per block.

use std::iter::zip;
use std::sync::{Mutex, PoisonError};

use sardonyx_tensor::Result;

use crate::Cpu;
use crate::simd::{Vector, with_vector};
use crate::threads::share;

/// Adding this to a small float rounds it, ties to even, and leaves the integer in the low bits of the sum.
pub(crate) const ROUNDER: f32 = (3 << 22) as f32;

/// The granularity: which elements of an `[outer, size, inner]` array share a scale and a zero point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Whole,
    /// The parameters have the shape `[size]`.
    Axis {
        size: usize,
        inner: usize,
    },
    /// The parameters have the shape `[outer, ceil(size / block), inner]`.
    Blocks {
        size: usize,
        inner: usize,
        block: usize,
    },
}

/// A run of elements that either share one scale and zero point, or use consecutive ones.
struct Run {
    len: usize,
    first_parameter: usize,
    is_uniform: bool,
}

impl Grouping {
    #[inline(always)]
    fn run_from(self, start: usize) -> Run {
        let (len, first_parameter, is_uniform) = match self {
            Self::Whole => (usize::MAX, 0, true),
            Self::Axis { size, inner: 1 } => (size - start % size, start % size, false),
            Self::Axis { size, inner } => (inner - start % inner, start / inner % size, true),
            Self::Blocks { size, inner, block } => {
                let (row, column) = (start / inner, start % inner);
                let (outer, along) = (row / size, row % size);
                let parameter = (outer * size.div_ceil(block) + along / block) * inner + column;
                match inner {
                    1 => ((block - along % block).min(size - along), parameter, true),
                    _ => (inner - column, parameter, false),
                }
            }
        };
        Run { len, first_parameter, is_uniform }
    }
}

/// The scales and zero points of an array.
#[derive(Clone, Copy, Debug)]
pub struct Parameters<'a, P = f32> {
    pub grouping: Grouping,
    pub scales: &'a [P],
    pub zeros: &'a [P],
}

/// The storage type of a quantized integer.
pub trait Code: Send {
    fn from_low_bits(bits: u32) -> Self;
}

impl Code for u8 {
    #[inline(always)]
    fn from_low_bits(bits: u32) -> Self {
        bits as u8
    }
}

impl Code for u16 {
    #[inline(always)]
    fn from_low_bits(bits: u32) -> Self {
        bits as u16
    }
}

impl<P: Copy + Sync> Parameters<'_, P> {
    /// Computes each output from an input, its scale and its zero point, in a loop that the compiler vectorises.
    pub fn map<S: Copy + Sync, T: Send>(
        &self,
        cpu: Cpu,
        input: &[S],
        output: &mut [T],
        convert: impl Fn(S, P, P) -> T + Copy + Sync,
    ) -> Result<()> {
        assert_eq!(input.len(), output.len());
        cpu.threads.for_rows(output, 1, 1, |range, output| {
            with_vector!(cpu.isa, V => self.map_part(range.start, &input[range], output, convert));
            Ok(())
        })
    }

    #[inline(always)]
    fn map_part<S: Copy, T>(
        &self,
        start: usize,
        input: &[S],
        output: &mut [T],
        convert: impl Fn(S, P, P) -> T,
    ) {
        let mut done = 0;
        while done < output.len() {
            let Run { len, first_parameter, is_uniform } = self.grouping.run_from(start + done);
            let len = len.min(output.len() - done);
            let (from, to) = (&input[done..][..len], &mut output[done..][..len]);
            let (scales, zeros) = (&self.scales[first_parameter..], &self.zeros[first_parameter..]);
            if is_uniform {
                let (scale, zero) = (scales[0], zeros[0]);
                for (to, &from) in zip(to, from) {
                    *to = convert(from, scale, zero);
                }
            } else {
                for ((to, &from), (&scale, &zero)) in zip(zip(to, from), zip(&scales[..len], &zeros[..len])) {
                    *to = convert(from, scale, zero);
                }
            }
            done += len;
        }
    }
}

impl Parameters<'_> {
    /// Computes `round(x / scale) + zero`, clamped to `[low, high]` and masked to that type's width. NaN gives `low`.
    /// It divides, because multiplying by the reciprocal would round some ties the other way.
    pub fn quantize<T: Code>(
        &self,
        cpu: Cpu,
        input: &[f32],
        [low, high]: [f32; 2],
        output: &mut [T],
    ) -> Result<()> {
        let mask = (high - low) as u32;
        self.map(
            cpu,
            input,
            output,
            #[inline(always)]
            move |x, scale, zero| {
                let (x, low, high) = (x / scale, low - zero, high - zero);
                let x = if x > low { x } else { low };
                let x = if x < high { x } else { high };
                T::from_low_bits((x + ROUNDER + zero).to_bits() & mask)
            },
        )
    }

    /// `(x - zero) * scale`.
    pub fn dequantize<S: Copy + Into<f32> + Sync>(
        &self,
        cpu: Cpu,
        input: &[S],
        output: &mut [f32],
    ) -> Result<()> {
        self.map(
            cpu,
            input,
            output,
            #[inline(always)]
            |x, scale, zero| (x.into() - zero) * scale,
        )
    }
}

/// Dynamic quantisation to `u8`, over the range of `input` extended to zero. Returns the scale and the zero point. A
/// NaN in the input makes the scale NaN, so that the NaN propagates.
pub fn quantize_dynamically(cpu: Cpu, input: &[f32], output: &mut [u8]) -> Result<(f32, u8)> {
    let threads = cpu.threads.for_work(input.len());
    let (parts, whole) = (threads.task_count(), Mutex::new([0.0; 2]));
    threads.for_each(parts, |part| {
        let input = &input[share(input.len(), parts, part)];
        let extent = with_vector!(cpu.isa, V => extent::<V>(input));
        let mut whole = whole.lock().unwrap_or_else(PoisonError::into_inner);
        *whole = joined(*whole, extent);
    });
    let [least, most] = whole.into_inner().unwrap_or_else(PoisonError::into_inner);
    let scale = if least == most { 1.0 } else { (most - least) / 255.0 };
    let zero = (-least / scale).round_ties_even() as u8;
    let parameters = Parameters { grouping: Grouping::Whole, scales: &[scale], zeros: &[zero.into()] };
    parameters.quantize(cpu, input, [0.0, 255.0], output)?;
    Ok((scale, zero))
}

/// The minimum and maximum of the values and zero. The maximum is NaN if any value is.
#[inline(always)]
fn extent<V: Vector>(values: &[f32]) -> [f32; 2] {
    const UNROLL: usize = 4;
    #[inline(always)]
    fn take<V: Vector>([least, most]: [V; 2], x: V) -> [V; 2] {
        [x.min(least), V::select(x.equals(x), x.max(most), x)]
    }
    let (mut extents, groups) = ([[V::zero(); 2]; UNROLL], values.chunks_exact(UNROLL * V::LANES));
    for lanes in groups.remainder().chunks(V::LANES) {
        extents[0] = take(extents[0], V::load(lanes));
    }
    for group in groups {
        for (index, extent) in extents.iter_mut().enumerate() {
            *extent = take(*extent, V::load(&group[index * V::LANES..]));
        }
    }
    let mut all = extents[0];
    for [least, most] in extents {
        all = take(take(all, least), most);
    }
    zip(all[0].to_array(), all[1].to_array()).map(Into::into).fold([0.0; 2], joined)
}

#[inline(always)]
fn joined(a: [f32; 2], b: [f32; 2]) -> [f32; 2] {
    [a[0].min(b[0]), if a[1] > b[1] || a[1].is_nan() { a[1] } else { b[1] }]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::noise;

    #[test]
    fn every_element_meets_its_parameters() {
        type ParameterOf = fn(usize) -> usize;
        let cases: [(Grouping, ParameterOf); 5] = [
            (Grouping::Whole, |_| 0),
            (Grouping::Axis { size: 77, inner: 1 }, |i| i % 77),
            (Grouping::Axis { size: 7, inner: 11 }, |i| i / 11 % 7),
            (Grouping::Blocks { size: 77, inner: 1, block: 32 }, |i| i / 77 * 3 + i % 77 / 32),
            (Grouping::Blocks { size: 7, inner: 11, block: 4 }, |i| {
                i / 77 * 22 + i / 11 % 7 / 4 * 11 + i % 11
            }),
        ];
        // Integer inputs and even scales give many rounding ties.
        let input: Vec<f32> = noise(77 * 301, 0).iter().map(|x| (x * 900.0).round()).collect();
        let (scales, zeros): (Vec<f32>, Vec<f32>) =
            (0..input.len()).map(|i| ((2 + i % 5) as f32, (i % 7) as f32 - 3.0)).unzip();
        for ((grouping, parameter_of), cpu) in
            cases.into_iter().flat_map(|case| Cpu::all_variants().map(move |cpu| (case, cpu)))
        {
            let parameters = Parameters { grouping, scales: &scales, zeros: &zeros };
            let (mut codes, mut back) = (vec![0u8; input.len()], vec![0.0; input.len()]);
            parameters.quantize(cpu, &input, [-128.0, 127.0], &mut codes).unwrap();
            parameters.dequantize::<i8>(cpu, bytemuck::cast_slice(&codes), &mut back).unwrap();
            for (index, x) in input.iter().enumerate() {
                let (scale, zero) = (scales[parameter_of(index)], zeros[parameter_of(index)]);
                let code = ((x / scale).round_ties_even() + zero) as i8;
                assert_eq!(codes[index].cast_signed(), code, "{index} of {grouping:?} on {cpu:?}");
                assert_eq!(back[index], (f32::from(code) - zero) * scale);
            }
        }
    }

    #[test]
    fn the_range_is_found_wherever_its_ends_are() {
        for (cpu, place) in
            Cpu::all_variants().flat_map(|cpu| [0, 9, 31, 20_000, 40_001].map(|place| (cpu, place)))
        {
            let (mut input, mut codes) = (noise(40_003, 1), vec![0; 40_003]);
            (input[place], input[place + 1]) = (-10.0, 500.0);
            assert_eq!(quantize_dynamically(cpu, &input, &mut codes).unwrap(), (2.0, 5));
            assert_eq!(codes[place..place + 2], [0, 255]);
            input[place] = f32::NAN;
            assert!(quantize_dynamically(cpu, &input, &mut codes).unwrap().0.is_nan());
        }
    }
}

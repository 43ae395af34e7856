//! Vectorised casts between the common types. The tensor crate defines every cast, and does the others.

use std::iter::zip;

use sardonyx_tensor::{DType, Number, Result, Rounding, Tensor, bf16, f16, with_type};

use crate::{Cpu, Isa, vectorized};

/// Converts the elements of `input` into those of `output`, which has as many.
pub fn cast(cpu: Cpu, input: &Tensor, rounding: Rounding, output: &mut Tensor) -> Result<()> {
    let (from, to) = (input.dtype(), output.dtype());
    if to == DType::String {
        return input.cast_into(output);
    }
    cpu.threads.for_rows(output.bytes_mut()?, to.size(), 1, |range, target| {
        let part = input.window(range.start, &[range.len()])?;
        let is_done =
            [from, to].into_iter().all(is_common) && in_blocks(cpu.isa, from, part.bytes(), to, target);
        if is_done { Ok(()) } else { part.cast_to_bytes(to, rounding, target) }
    })
}

/// Like [`cast`] with the default rounding, for the aligned bytes of numbers.
pub fn cast_slices(cpu: Cpu, from: DType, source: &[u8], to: DType, target: &mut [u8]) -> Result<()> {
    cpu.threads.for_rows(target, to.size(), 1, |range, target| {
        let part = &source[range.start * from.size()..range.end * from.size()];
        if [from, to].into_iter().all(is_common) && in_blocks(cpu.isa, from, part, to, target) {
            return Ok(());
        }
        Tensor::from_bytes(from, &[range.len()], part)?.cast_to_bytes(to, Rounding::default(), target)
    })
}

fn is_common(dtype: DType) -> bool {
    use DType::*;
    matches!(dtype, F32 | F64 | F16 | BF16 | I8 | U8 | I16 | I32 | I64 | Bool)
}

/// Half-precision floats go through `f32`, a block at a time.
fn in_blocks(isa: Isa, from: DType, source: &[u8], to: DType, target: &mut [u8]) -> bool {
    const BLOCK: usize = 1024;
    if !from.is_half() && !to.is_half() || [from, to].contains(&DType::F32) {
        return direct(isa, from, source, to, target);
    }
    let mut between = [0f32; BLOCK];
    zip(source.chunks(BLOCK * from.size()), target.chunks_mut(BLOCK * to.size())).all(|(source, target)| {
        let between = &mut between[..source.len() / from.size()];
        // A number that `f32` cannot hold would be rounded twice.
        let is_exact = |between: &[f32]| match from {
            DType::I32 | DType::I64 => {
                vectorized!(isa, between.iter().fold(true, |all, x| all & (x.abs() < 16_777_216.0)))
            }
            _ => true,
        };
        if from == DType::F64 {
            vectorized!(isa, map(bytemuck::cast_slice(source), between, sardonyx_tensor::round_to_odd));
        } else if !direct(isa, from, source, DType::F32, bytemuck::cast_slice_mut(between))
            || !is_exact(between)
        {
            return false;
        }
        direct(isa, DType::F32, bytemuck::cast_slice(between), to, target)
    })
}

#[inline(always)]
fn map<S: Copy, T>(source: &[S], target: &mut [T], convert: impl Fn(S) -> T) {
    zip(target, source).for_each(|(to, &from)| *to = convert(from));
}

/// Returns false if it leaves the cast to the general code, as it does where a float is out of an integer's range.
fn direct(isa: Isa, from: DType, source: &[u8], to: DType, target: &mut [u8]) -> bool {
    use bytemuck::{cast_slice, cast_slice_mut};
    match (from, to) {
        (DType::F16, _) => widen_f16(isa, cast_slice(source), cast_slice_mut(target)),
        (_, DType::F16) => narrow_to_f16(isa, cast_slice(source), cast_slice_mut(target)),
        (DType::BF16, _) => vectorized!(isa, map(cast_slice(source), cast_slice_mut(target), bf16::to_f32)),
        (_, DType::BF16) => vectorized!(isa, map(cast_slice(source), cast_slice_mut(target), bf16::from_f32)),
        _ => {
            with_type!(if from == DType::Bool { DType::U8 } else { from }, S in [f32, f64, i8, u8, i16, i32, i64] => {
            let source: &[S] = cast_slice(source);
            with_type!(if to == DType::I8 { DType::U8 } else { to }, T in [f32, f64, u8, i16, i32, i64] => {
                return convert::<S, T>(isa, source, cast_slice_mut(target), to);
            }, _ => vectorized!(isa, map(source, target, |x| u8::from(x != S::default()))))
        }, _ => return false)
        }
    }
    true
}

/// Both kinds of byte have the type `T = u8` here, and `to` tells them apart.
fn convert<S: Number, T: Number>(isa: Isa, source: &[S], target: &mut [T], to: DType) -> bool {
    if !S::DTYPE.is_float() || T::DTYPE.is_float() {
        vectorized!(isa, map(source, target, S::cast));
        return true;
    }
    // Within these bounds, a cast that wraps and one that saturates agree.
    let reach = f64::from(1u32 << (to.bits().min(32) - 1));
    let [low, high] = if to == DType::U8 { [-1.0, 256.0] } else { [-reach - 1.0, reach] }.map(S::from_f64);
    vectorized!(
        isa,
        zip(target, source).fold(true, |all, (to, &x)| {
            let fits = (x > low) & (x < high);
            let x = if fits { x } else { S::default() };
            // SAFETY: the number is finite, and within the range of `i32`.
            let whole: i32 = unsafe {
                if S::DTYPE == DType::F32 {
                    x.cast::<f32>().to_int_unchecked()
                } else {
                    x.to_f64().to_int_unchecked()
                }
            };
            *to = whole.cast();
            all & fits
        })
    )
}

fn widen_f16(isa: Isa, source: &[f16], target: &mut [f32]) {
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if isa.level() != crate::simd::Level::Portable {
        vectorized!(
            isa,
            map(
                source.as_chunks::<8>().0,
                target.as_chunks_mut::<8>().0,
                #[inline(always)]
                |eight| {
                    // SAFETY: the instruction set includes F16C.
                    bytemuck::cast(unsafe { std::arch::x86_64::_mm256_cvtph_ps(bytemuck::cast(eight)) })
                }
            )
        );
        done += source.len() / 8 * 8;
    }
    vectorized!(isa, map(&source[done..], &mut target[done..], f16::to_f32));
}

fn narrow_to_f16(isa: Isa, source: &[f32], target: &mut [f16]) {
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if isa.level() != crate::simd::Level::Portable {
        use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtps_ph};
        vectorized!(
            isa,
            map(
                source.as_chunks::<8>().0,
                target.as_chunks_mut::<8>().0,
                #[inline(always)]
                |eight| {
                    // SAFETY: the instruction set includes F16C.
                    bytemuck::cast(unsafe {
                        _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(bytemuck::cast(eight))
                    })
                }
            )
        );
        done += source.len() / 8 * 8;
    }
    vectorized!(isa, map(&source[done..], &mut target[done..], f16::from_f32));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::noise;

    #[test]
    fn agrees_with_the_definition() {
        let common: Vec<DType> = DType::ALL.iter().copied().filter(|&dtype| is_common(dtype)).collect();
        let edges = [
            -129.0,
            -128.5,
            -0.9,
            127.9,
            255.9,
            256.0,
            2_049.000_000_1,
            2_147_483_648.0,
            -2_147_483_648.0,
            33_685_505.0,
        ];
        let lists =
            [100.0, 1e5, 1e12].map(|scale| noise(1100, 1).iter().map(|&x| f64::from(x) * scale).collect());
        let alone = edges.into_iter().chain([f64::NAN, f64::INFINITY]).map(|edge| vec![edge; 19]);
        for (values, wraps) in
            lists.into_iter().chain(alone).flat_map(|values| [(values.clone(), false), (values, true)])
        {
            let (values, rounding) = (Tensor::vector(values), Rounding { wraps, ..Rounding::default() });
            for (&from, &to) in common.iter().flat_map(|from| common.iter().map(move |to| (from, to))) {
                let input = values.cast(from).unwrap();
                let [mut got, mut expected] = [0; 2].map(|_| Tensor::zeros(to, input.shape()).unwrap());
                input.cast_to_bytes(to, rounding, expected.bytes_mut().unwrap()).unwrap();
                for cpu in Cpu::all_variants() {
                    cast(cpu, &input, rounding, &mut got).unwrap();
                    assert_eq!(got, expected, "{input:?} on {cpu:?}");
                }
            }
        }
    }
}

use sardonyx_tensor::Result;

use crate::Cpu;
use crate::simd::{Vector, math, with_vector};

/// Computes the softmax of each row of `len` elements.
pub fn softmax(cpu: Cpu, input: &[f32], len: usize, output: &mut [f32]) -> Result<()> {
    cpu.threads.for_rows(output, len, 4 * len, |rows, output| {
        with_vector!(cpu.isa, V => {
            for (target, source) in output.chunks_exact_mut(len).zip(input[rows.start * len..].chunks_exact(len)) {
                target.copy_from_slice(source);
                let sum = exponentiate::<V>(target, 1.0, Bias::None);
                scale::<V>(target, 1.0 / sum);
            }
        });
        Ok(())
    })
}

/// The additive mask of a row, which is applied before the softmax.
#[derive(Clone, Copy)]
pub(crate) enum Bias<'a> {
    None,
    Same(f32),
    Each(&'a [f32]),
}

/// Turns a row into the numerators of `softmax(row * factor + bias)`, and returns their sum.
#[inline(always)]
pub(crate) fn exponentiate<V: Vector>(row: &mut [f32], factor: f32, bias: Bias) -> f32 {
    let (lowest, factor) = (V::splat(f32::NEG_INFINITY), V::splat(factor));
    let whole = row.len() - row.len() % V::LANES;
    let (head, tail) = row.split_at_mut(whole);

    let mut highest = [lowest; 2];
    macro_rules! shift {
        (|$at:ident| $bias:expr) => {{
            for (vector, values) in head.chunks_exact_mut(V::LANES).enumerate() {
                let $at = vector * V::LANES;
                let shifted = V::load(values) * factor + $bias;
                shifted.store(values);
                highest = [highest[1], shifted.max(highest[0])];
            }
            let $at = whole;
            (V::load(tail) * factor + $bias).store(tail);
        }};
    }
    match bias {
        Bias::None => shift!(|_at| V::zero()),
        Bias::Same(bias) => shift!(|_at| V::splat(bias)),
        Bias::Each(bias) => shift!(|at| V::load(&bias[at..])),
    }
    let last = V::load_or(tail, lowest);
    let highest = V::splat(last.max(highest[0].max(highest[1])).greatest());

    let mut total = 0.0;
    for block in head.chunks_mut(256 * V::LANES) {
        let mut sums = V::zero();
        for values in block.chunks_exact_mut(V::LANES) {
            let powers = math::exp_of_negative(V::load(values) - highest);
            powers.store(values);
            sums = sums + powers;
        }
        total += sums.sum();
    }
    if tail.is_empty() {
        return total;
    }
    let powers = math::exp_of_negative(last - highest);
    powers.store(tail);
    total + powers.sum()
}

#[inline(always)]
pub(crate) fn scale<V: Vector>(row: &mut [f32], factor: f32) {
    for values in row.chunks_mut(V::LANES) {
        (V::load(values) * V::splat(factor)).store(values);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::testing::{assert_close, noise};

    pub fn plain(row: &[f64]) -> Vec<f64> {
        let highest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let sum: f64 = row.iter().map(|x| (x - highest).exp()).sum();
        row.iter().map(|x| (x - highest).exp() / sum).collect()
    }

    #[test]
    fn matches_the_definition() {
        for len in [1, 3, 16, 17, 100, 5000] {
            let mut input: Vec<f32> = noise(5 * len, 1).iter().map(|x| 8.0 * x + 1000.0).collect();
            input[len..2 * len].fill(f32::NEG_INFINITY);
            (input[2 * len], input[3 * len]) = (f32::NAN, f32::NEG_INFINITY);
            let wide: Vec<f64> = input.iter().map(|&x| x.into()).collect();
            let expected: Vec<f64> = wide.chunks(len).flat_map(plain).collect();
            for cpu in Cpu::all_variants() {
                let mut got = vec![0.0; input.len()];
                softmax(cpu, &input, len, &mut got).unwrap();
                assert_close(&got, &expected, 2e-6, 1e-30, (len, cpu));
            }
        }
    }
}

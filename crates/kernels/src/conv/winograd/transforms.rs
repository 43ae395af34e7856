//! The 1-D Winograd F(4, 3) transforms: four outputs of a three-tap filter from six multiplications.
//!
//! The interpolation points are 0, ±A, ±B and infinity. A and B are exact in binary, and give about a quarter of the
//! rounding error of the usual 1 and 2.

use crate::simd::Vector;

const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;

#[inline(always)]
fn plus<V: Vector>(sum: V, factor: f32, x: V) -> V {
    x.mul_add(V::splat(factor), sum)
}

#[inline(always)]
pub fn input_transform<V: Vector>(d: [V; 6]) -> [V; 6] {
    let (even_a, odd_a) = (plus(d[4], -BB, d[2]), plus(d[3], -BB, d[1]));
    let (even_b, odd_b) = (plus(d[4], -AA, d[2]), plus(d[3], -AA, d[1]));
    [
        plus(plus(d[4], -(AA + BB), d[2]), AA * BB, d[0]),
        plus(even_a, A, odd_a),
        plus(even_a, -A, odd_a),
        plus(even_b, B, odd_b),
        plus(even_b, -B, odd_b),
        plus(plus(d[5], -(AA + BB), d[3]), AA * BB, d[1]),
    ]
}

/// The weight transform evaluates the taps at each point. Its scaling is moved to `output_transform`, which runs less often.
#[inline(always)]
pub fn weight_transform<V: Vector>(g: [V; 3]) -> [V; 6] {
    let (even_a, even_b) = (plus(g[0], AA, g[2]), plus(g[0], BB, g[2]));
    [g[0], plus(even_a, A, g[1]), plus(even_a, -A, g[1]), plus(even_b, B, g[1]), plus(even_b, -B, g[1]), g[2]]
}

#[inline(always)]
pub fn output_transform<V: Vector>(m: [V; 6]) -> [V; 4] {
    let (by_a, by_b) = (V::splat(0.5 / (AA * (AA - BB))), V::splat(0.5 / (BB * (BB - AA))));
    let (sum_a, gap_a) = ((m[1] + m[2]) * by_a, (m[1] - m[2]) * by_a);
    let (sum_b, gap_b) = ((m[3] + m[4]) * by_b, (m[3] - m[4]) * by_b);
    [
        plus(sum_a + sum_b, 1.0 / (AA * BB), m[0]),
        plus(gap_a * V::splat(A), B, gap_b),
        plus(sum_a * V::splat(AA), BB, sum_b),
        plus(plus(m[5], A * AA, gap_a), B * BB, gap_b),
    ]
}

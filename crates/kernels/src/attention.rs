//! Fused attention, `softmax(scale * Q K' + mask) V`, tiled over queries so that the scores stay in the CPU cache.

use std::iter::zip;
use std::ops::Range;

use sardonyx_tensor::Result;

use crate::gemm::{Epilogue, Gemm, Matrix, Panels, Rows};
use crate::simd::{Lanes, MAX_LANES, Pair, Vector, math, unrolled, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch};

/// The number of attention scores in one tile of queries.
const BLOCK_SCORES: usize = 36 << 10;

/// With at most this many queries for each KV head, packing K and V costs more than it saves.
const FEW_QUERIES: usize = 6;

/// The most rows of a head that are prefetched. With more, the products hide the wait.
const MAX_PREFETCHED: usize = 256;

/// A strided `[batch, head, position, feature]` view. A stride of zero broadcasts that axis.
#[derive(Clone, Copy)]
pub struct Heads<'a> {
    pub elements: &'a [f32],
    pub strides: [usize; 4],
}

impl<'a> Heads<'a> {
    fn from(&self, batch: usize, head: usize, position: usize) -> &'a [f32] {
        &self.elements[batch * self.strides[0] + head * self.strides[1] + position * self.strides[2]..]
    }

    fn matrix(&self, batch: usize, head: usize, rows: usize, columns: usize) -> Matrix<'a, f32> {
        Matrix {
            elements: self.from(batch, head, 0),
            rows,
            columns,
            strides: [self.strides[2], self.strides[3]],
        }
    }
}

/// A term of the scores.
#[derive(Clone, Copy)]
pub struct Mask<'a> {
    /// The last axis runs over the keys, with a stride of 0 or 1.
    pub biases: Heads<'a>,
    /// The size of its batch, which is repeated to make up that of the scores.
    pub period: usize,
}

/// The dimensions of an attention. None is zero.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub batch: usize,
    pub heads: usize,
    /// The number of consecutive query heads that share one KV head (grouped-query attention).
    pub group: usize,
    pub queries: usize,
    pub keys: usize,
    pub key_features: usize,
    pub value_features: usize,
}

pub struct Attention<'a> {
    pub sizes: Sizes,
    /// The query's feature axis must be contiguous.
    pub query: Heads<'a>,
    pub key: Heads<'a>,
    pub value: Heads<'a>,
    /// They are added in turn.
    pub masks: &'a [Mask<'a>],
    pub scale: f32,
    /// Whether a softmax row that is NaN, as when all its keys are masked, is replaced with zeros.
    pub clears_nan: bool,
    /// Whether the output is `[batch, position, head, feature]` rather than `[batch, head, position, feature]`.
    pub heads_last: bool,
}

impl Attention<'_> {
    pub fn run(&self, cpu: Cpu, output: &mut [f32]) -> Result<()> {
        let Sizes { batch, heads, group, queries, keys, key_features, value_features } = self.sizes;
        assert!(output.len() == batch * heads * queries * value_features && heads % group == 0);
        assert!(self.query.strides[3] == 1 || key_features == 1);
        let work = (batch * heads * queries)
            .saturating_mul(keys)
            .saturating_mul(2 + (key_features + value_features) / 16);
        let threads = cpu.threads.for_work(work);
        let few = group * queries <= FEW_QUERIES && self.key.strides[3] == 1 && self.value.strides[3] == 1;
        // Each task packs its own K and V, so a head's queries are split only as far as load balance needs.
        let key_heads = batch * heads / group;
        let parts =
            if key_heads % threads.count() == 0 { 1 } else { threads.task_count().div_ceil(key_heads) };
        let (group_parts, query_parts) = if few { (group, 1) } else { (1, parts.min(queries.div_ceil(24))) };
        let output = Disjoint::new(output);

        threads.try_for_each(key_heads * group_parts * query_parts, |task| {
            let (key_head, part) = (task / (group_parts * query_parts), task % (group_parts * query_parts));
            let (batch, key_head) = (key_head / (heads / group), key_head % (heads / group));
            let task = Task { attention: self, batch, key_head, output: &output };
            match few {
                true => task.run_few(cpu.serial(), key_head * group + part),
                false => task.run_packed(cpu.serial(), share(queries, query_parts, part)),
            }
        })
    }
}

/// Some of the queries that share one KV head. No other task writes their outputs.
struct Task<'a> {
    attention: &'a Attention<'a>,
    batch: usize,
    key_head: usize,
    output: &'a Disjoint<'a, f32>,
}

impl Task<'_> {
    fn output_start(&self, head: usize, query: usize) -> usize {
        let Sizes { heads, queries, value_features, .. } = self.attention.sizes;
        let row = if self.attention.heads_last { query * heads + head } else { head * queries + query };
        (self.batch * heads * queries + row) * value_features
    }

    /// Turns the scores of the queries from `first` on into softmax numerators, and finds the `factors` that normalise
    /// them. The rows are `stride` apart, which leaves room for whole vectors.
    ///
    /// Each pass takes all the rows, so that a short row's work does not wait for its own horizontal steps.
    #[inline(always)]
    fn weigh<V: Lanes<Element = f32>>(
        &self,
        head: usize,
        first: usize,
        scores: &mut [f32],
        stride: usize,
        factors: &mut [f32],
    ) {
        let Attention { sizes: Sizes { keys, .. }, masks, scale, clears_nan, .. } = *self.attention;
        let (lowest, whole) = (V::splat(f32::NEG_INFINITY), keys - keys % V::LANES);
        let is_key = V::first_lanes(keys - whole);
        for pass in 0..masks.len().max(1) {
            let scale = V::splat(if pass == 0 { scale } else { 1.0 });
            let mask = masks
                .get(pass)
                .map(|mask| (mask.biases.from(self.batch % mask.period, head, first), mask.biases.strides));
            for (row, (scores, factor)) in zip(scores.chunks_mut(stride), &mut *factors).enumerate() {
                let mut highest = lowest;
                macro_rules! shift {
                    (|$at:ident| $bias:expr) => {{
                        for ($at, values) in
                            zip((0..).step_by(V::LANES), scores[..whole].chunks_exact_mut(V::LANES))
                        {
                            let shifted = V::load(values).mul_add(scale, $bias);
                            shifted.store(values);
                            highest = shifted.max(highest);
                        }
                        if whole < keys {
                            let ($at, values) = (whole, &mut scores[whole..whole + V::LANES]);
                            let shifted = V::select(
                                is_key,
                                V::load(&values[..keys - whole]).mul_add(scale, $bias),
                                lowest,
                            );
                            shifted.store(values);
                            highest = shifted.max(highest);
                        }
                    }};
                }
                match mask.map(|(biases, strides)| (&biases[row * strides[2]..], strides[3])) {
                    None => shift!(|_at| V::zero()),
                    Some((bias, 0)) => shift!(|_at| V::splat(bias[0])),
                    Some((bias, _)) => shift!(|at| V::load(&bias[at..])),
                }
                *factor = highest.greatest();
            }
        }
        for (scores, factor) in zip(scores.chunks_mut(stride), factors) {
            let (highest, mut total) = (V::splat(*factor), 0.0);
            for block in scores[..keys.next_multiple_of(V::LANES)].chunks_mut(128 * V::LANES) {
                let mut sums = V::zero();
                for values in block.chunks_exact_mut(V::LANES) {
                    let powers = math::exp_of_negative(V::load(values) - highest);
                    powers.store(values);
                    sums = sums + powers;
                }
                total += sums.sum();
            }
            if total.is_nan() && clears_nan {
                scores[..keys].fill(0.0);
                total = 1.0;
            }
            *factor = 1.0 / total;
        }
    }

    fn run_packed(&self, cpu: Cpu, part: Range<usize>) -> Result<()> {
        let Attention { sizes, query, key, value, .. } = *self.attention;
        let Sizes { group, keys, key_features, value_features, .. } = sizes;
        // A head is too short for the processor to foresee, or lies in pieces among the others.
        let prefetch = |heads: Heads, head: usize, positions: Range<usize>, features: usize| {
            if heads.strides[3] == 1 && positions.len() <= MAX_PREFETCHED {
                let start = heads.from(self.batch, head, 0).as_ptr();
                with_vector!(cpu.isa, V => for position in positions {
                    for at in (0..features).step_by(MAX_LANES) {
                        V::prefetch(start.wrapping_add(position * heads.strides[2] + at));
                    }
                });
            }
        };
        prefetch(key, self.key_head, 0..keys, key_features);
        prefetch(value, self.key_head, 0..keys, value_features);
        prefetch(query, self.key_head * group, part.clone(), key_features);
        let mut key_scratch = Scratch::new(Panels::len(cpu.isa, key_features, keys))?;
        let mut value_scratch = Scratch::new(Panels::len(cpu.isa, keys, value_features))?;
        let key = key
            .matrix(self.batch, self.key_head, keys, key_features)
            .transposed()
            .pack_into(cpu.isa, &mut key_scratch);
        let value = value
            .matrix(self.batch, self.key_head, keys, value_features)
            .pack_into(cpu.isa, &mut value_scratch);

        const MAX_ROWS: usize = 66;
        let blocks = part.len().div_ceil((BLOCK_SCORES / keys / 6 * 6).clamp(12, MAX_ROWS));
        let block = part.len().div_ceil(blocks).next_multiple_of(6);
        // An odd number of cache lines per row avoids cache set conflicts.
        let stride = (keys.next_multiple_of(2 * cpu.isa.lanes()).div_ceil(16) | 1) * 16;
        let (mut scores, mut factors) = (Scratch::new(block * stride)?, [0.0; MAX_ROWS]);
        let epilogue = Epilogue::default();
        for head in self.key_head * group..(self.key_head + 1) * group {
            for first in part.clone().step_by(block) {
                let count = block.min(part.end - first);
                let (left, rows) = (
                    query.from(self.batch, head, first),
                    Rows::strided(count, key_features, query.strides[2], stride),
                );
                // SAFETY: the rows of scores are this task's own, and do not overlap.
                unsafe {
                    Gemm { left, rows: &rows, right: &key, epilogue, output: &Disjoint::new(&mut scores) }
                        .run(cpu)?
                };
                with_vector!(cpu.isa, V => self.weigh::<Pair<V>>(head, first, &mut scores, stride, &mut factors[..count]));

                let start = self.output_start(head, first);
                let step = self.output_start(head, first + 1) - start;
                let (rows, output) = (Rows::strided(count, keys, stride, step), &self.output.from(start));
                // SAFETY: the outputs of these queries are this task's own, and do not overlap.
                unsafe {
                    Gemm { left: &scores, rows: &rows, right: &value, epilogue, output }.run(cpu)?;
                    with_vector!(cpu.isa, V => {
                        for (row, &factor) in factors[..count].iter().enumerate() {
                            scale::<V>(output.slice(row * step..row * step + value_features), factor);
                        }
                    });
                }
            }
        }
        Ok(())
    }

    /// The decode path: reads K and V in place from the KV cache, without packing.
    fn run_few(&self, cpu: Cpu, head: usize) -> Result<()> {
        let Attention { sizes, query, key, value, .. } = *self.attention;
        let Sizes { queries, keys, key_features, value_features, .. } = sizes;
        let stride = keys.next_multiple_of(2 * MAX_LANES);
        let mut scores = Scratch::new(stride)?;
        let scores = &mut scores[..];
        with_vector!(cpu.isa, V => {
            for position in 0..queries {
                let features = &query.from(self.batch, head, position)[..key_features];
                dots::<V>(features, key.from(self.batch, self.key_head, 0), key.strides[2], &mut scores[..keys]);
                let mut factor = [0.0];
                self.weigh::<Pair<V>>(head, position, scores, stride, &mut factor);
                let start = self.output_start(head, position);
                // SAFETY: the outputs of this head are this task's own.
                let output = unsafe { self.output.slice(start..start + value_features) };
                weighted_sum::<V>(&scores[..keys], value.from(self.batch, self.key_head, 0), value.strides[2], output);
                scale::<V>(output, factor[0]);
            }
        });
        Ok(())
    }
}

#[inline(always)]
fn scale<V: Vector>(row: &mut [f32], factor: f32) {
    for values in row.chunks_mut(V::LANES) {
        (V::load(values) * V::splat(factor)).store(values);
    }
}

/// The prefetch distance in the KV cache, in rows.
const ROWS_AHEAD: usize = 12;

/// Computes the dot product of `features` with each of the rows, which are `stride` apart.
#[inline(always)]
fn dots<V: Vector>(features: &[f32], rows: &[f32], stride: usize, products: &mut [f32]) {
    const ROWS: usize = 4;
    let (last, whole) = (products.len() - 1, features.len() - features.len() % V::LANES);
    assert!(rows.len() >= last * stride + features.len());
    for (group, products) in products.chunks_mut(ROWS).enumerate() {
        let (mut starts, mut sums) = ([rows.as_ptr(); ROWS], [V::zero(); ROWS]);
        // SAFETY: every row up to the last has as many elements as there are features.
        unsafe {
            unrolled!(row < ROWS => starts[row] = rows.as_ptr().add(last.min(group * ROWS + row) * stride));
            for at in (0..whole).step_by(V::LANES) {
                let own = V::read(features.as_ptr().add(at));
                unrolled!(row < ROWS => {
                    V::prefetch(starts[row].wrapping_add(at + ROWS_AHEAD * stride));
                    sums[row] = own.mul_add(V::read(starts[row].add(at)), sums[row]);
                });
            }
            if let rest @ 1.. = features.len() - whole {
                let own = V::load(&features[whole..]);
                unrolled!(row < ROWS => sums[row] = own.mul_add(V::read_first(starts[row].add(whole), rest), sums[row]));
            }
        }
        unrolled!(row < ROWS => if let Some(product) = products.get_mut(row) {
            *product = sums[row].sum();
        });
    }
}

/// Computes the weighted sum of rows that are `stride` apart.
#[inline(always)]
fn weighted_sum<V: Vector>(weights: &[f32], rows: &[f32], stride: usize, output: &mut [f32]) {
    const VECTORS: usize = 8;
    assert!(rows.len() >= (weights.len() - 1) * stride + output.len());
    for (band, output) in output.chunks_mut(VECTORS * V::LANES).enumerate() {
        let (mut sums, mut row) = ([V::zero(); VECTORS], rows[band * VECTORS * V::LANES..].as_ptr());
        let (whole, rest) = (output.len() / V::LANES, output.len() % V::LANES);
        let mut last = V::zero();
        for &weight in weights {
            // SAFETY: each row has as many elements as the output.
            unsafe {
                unrolled!(vector < VECTORS => if vector < whole {
                    V::prefetch(row.wrapping_add(vector * V::LANES + ROWS_AHEAD * stride));
                    sums[vector] = V::read(row.add(vector * V::LANES)).mul_add(V::splat(weight), sums[vector]);
                });
                if rest > 0 {
                    last = V::read_first(row.add(whole * V::LANES), rest).mul_add(V::splat(weight), last);
                }
            }
            row = row.wrapping_add(stride);
        }
        unrolled!(vector < VECTORS => if vector < whole {
            sums[vector].store(&mut output[vector * V::LANES..]);
        });
        last.store(&mut output[whole * V::LANES..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, indexes, noise};

    #[test]
    fn matches_the_unfused_steps() {
        let cases = [
            [1, 6, 3, 1, 37, 64, 64],
            [2, 2, 1, 3, 5, 7, 70],
            [2, 3, 1, 61, 130, 32, 9],
            [1, 4, 4, 13, 400, 5, 17],
        ];
        for (case, [batch, heads, group, queries, keys, key_features, value_features]) in
            cases.into_iter().enumerate()
        {
            let sizes = Sizes { batch, heads, group, queries, keys, key_features, value_features };
            let shapes = [
                [heads, queries, key_features],
                [heads / group, keys, key_features],
                [heads / group, keys, value_features],
            ];
            let data = shapes.map(|shape| noise(batch * shape.iter().product::<usize>(), shape[1] as u64));
            let [query, key, value] = [0, 1, 2].map(|n| {
                let [heads, positions, features] = shapes[n];
                Heads {
                    elements: &data[n],
                    strides: [heads * positions * features, features, heads * features, 1],
                }
            });
            let mut biases = noise(queries * keys, 7);
            biases[(queries - 1) * keys..].fill(if case == 0 { 0.0 } else { f32::NEG_INFINITY });
            let masks = &[Mask { biases: Heads { elements: &biases, strides: [0, 0, keys, 1] }, period: 1 }];
            let (clears_nan, heads_last) = (case < 3, case % 2 == 0);

            let row = |at: &Vec<usize>| {
                let (b, h, q) = if heads_last { (at[0], at[2], at[1]) } else { (at[0], at[1], at[2]) };
                let score = |k: usize| {
                    let terms = query.from(b, h, q).iter().zip(key.from(b, h / group, k)).take(key_features);
                    0.5 * terms.map(|(x, y)| f64::from(x * y)).sum::<f64>() + f64::from(biases[q * keys + k])
                };
                let mut weights = crate::softmax::tests::plain(&(0..keys).map(score).collect::<Vec<_>>());
                weights
                    .iter_mut()
                    .filter(|weight| weight.is_nan() && clears_nan)
                    .for_each(|weight| *weight = 0.0);
                (0..value_features).map(move |f| {
                    (0..keys).map(|k| weights[k] * f64::from(value.from(b, h / group, k)[f])).sum()
                })
            };
            let rows = if heads_last { [batch, queries, heads] } else { [batch, heads, queries] };
            let expected: Vec<f64> = indexes(&rows).iter().flat_map(row).collect();
            for cpu in Cpu::all_variants() {
                let mut got = vec![7.0; expected.len()];
                Attention { sizes, query, key, value, masks, scale: 0.5, clears_nan, heads_last }
                    .run(cpu, &mut got)
                    .unwrap();
                assert_close(&got, &expected, 2e-6, 1.0, (sizes, cpu));
            }
        }
    }
}

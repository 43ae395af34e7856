//! 4-bit weights times an A that is quantised to 8 bits, a block at a time: MatMulNBits at `accuracy_level` 4.
//!
//! The products of one block fit an `i16`, so `pmaddubsw` sums them without widening.

use std::ops::Range;

use sardonyx_tensor::Result;

use super::PackedNBits;
use crate::gemm::strips::{AHEAD, STRIP};
use crate::gemm::{Epilogue, EpilogueRegisters};
use crate::simd::{ONES, Vector, unrolled, with_vector};
use crate::threads::{Disjoint, share};
use crate::{Cpu, Scratch, check_cancelled};

/// The most elements of A that share a scale.
const MAX_BLOCK: usize = 32;

const TILE_ROWS: usize = 4;

/// The rows of A that stay in L2 for all the strips of a task.
const BLOCK_ROWS: usize = 128;

impl PackedNBits {
    /// Like [`multiply`](Self::multiply), with A rounded to 8 bits where the weights and the processor gain by that.
    pub fn multiply_in_8_bits(
        &self,
        cpu: Cpu,
        left: &[f32],
        epilogue: Epilogue,
        output: &mut [f32],
    ) -> Result<()> {
        let (isa, depth, columns) = (self.isa, self.rows(), self.columns);
        let has_instruction = isa.byte_dot().is_some() || with_vector!(isa, V => V::HAS_PAIR_PRODUCTS);
        let block_words = self.block_words.filter(|words| words.is_power_of_two() && *words >= 2);
        let block = block_words.map(|words| MAX_BLOCK.min(8 * words));
        let Some(block) =
            block.filter(|&block| self.bits == 4 && has_instruction && depth.is_multiple_of(block))
        else {
            return self.multiply(cpu, left, epilogue, output);
        };
        let (rows, row_len) = (output.len() / columns, depth / block * (2 + block / 4));
        epilogue.check(columns, output.len());
        let mut codes = Scratch::new(rows * row_len)?;
        cpu.threads.for_rows(&mut codes, row_len, depth, |rows, codes| {
            let left = &left[rows.start * depth..rows.end * depth];
            with_vector!(isa, V => match block {
                MAX_BLOCK => quantize::<V, MAX_BLOCK>(left, codes),
                _ => quantize::<V, { MAX_BLOCK / 2 }>(left, codes),
            });
            Ok(())
        })?;

        let product = Product {
            weights: self,
            codes: &codes,
            row_len,
            block,
            epilogue,
            output: &Disjoint::new(output),
        };
        let threads = cpu.threads.for_work((depth * columns).saturating_mul(rows.max(TILE_ROWS)) / 32);
        let (strips, blocks) = (columns.div_ceil(STRIP * isa.lanes()), rows.div_ceil(BLOCK_ROWS));
        let wanted = if rows == 1 && strips < 256 { threads.count() } else { threads.task_count() };
        let parts = wanted.div_ceil(blocks.max(1)).min(strips);
        threads.try_for_each(blocks * parts, |task| {
            let (rows, strips) = (share(rows, blocks, task / parts), share(strips, parts, task % parts));
            check_cancelled(rows.len() * strips.len() * depth)?;
            let width = STRIP * isa.lanes();
            let own = strips.start * width..columns.min(strips.end * width);
            // SAFETY: no other task has these rows and columns, and the processor has the instructions.
            unsafe {
                with_vector!(isa, V => match isa.byte_dot() {
                    Some(_) => V::outlined_with_dot(#[inline(always)] || product.run::<V, true>(rows.clone(), strips)),
                    None if const { V::HAS_PAIR_PRODUCTS } => product.run::<V, false>(rows.clone(), strips),
                    None => unreachable!("this instruction set multiplies no bytes"),
                });
                if let Some(activation) = epilogue.late_activation() {
                    for start in rows.map(|row| row * columns) {
                        activation.apply(isa, product.output.slice(start + own.start..start + own.end));
                    }
                }
            }
            Ok(())
        })
    }
}

/// Writes for each block its scale, minus the sum of its codes, and the codes. Of each eight, those at even places come
/// first, to meet the low halves of B's bytes. A NaN or an infinity makes the sum NaN.
#[inline(always)]
fn quantize<V: Vector, const BLOCK: usize>(values: &[f32], target: &mut [f32]) {
    for (values, target) in values.as_chunks::<BLOCK>().0.iter().zip(target.chunks_exact_mut(2 + BLOCK / 4)) {
        let (mut most, mut sum, mut codes) = (V::zero(), V::zero(), [0u8; BLOCK]);
        for lanes in values.chunks_exact(V::LANES) {
            most = V::load(lanes).abs().max(most);
        }
        let scale = most.greatest() / 127.0;
        let inverse = V::splat(if scale.is_normal() { scale.recip() } else { 0.0 });
        for (values, codes) in values.chunks(4 * V::LANES).zip(codes.chunks_mut(4 * V::LANES)) {
            let mut steps = [V::zero(); 4];
            for (steps, lanes) in steps.iter_mut().zip(values.chunks_exact(V::LANES)) {
                *steps = (V::load(lanes) * inverse).round();
                sum = sum - *steps;
            }
            let bytes = (V::to_bytes(steps, 128) ^ V::splat_bits(0x8080_8080)).to_array();
            codes.copy_from_slice(&bytemuck::cast_slice(&bytes)[..codes.len()]);
        }
        (target[0], target[1]) = (scale, sum.sum());
        let ordered: [u8; BLOCK] = std::array::from_fn(|at| codes[at / 8 * 8 + at % 4 * 2 + at / 4 % 2]);
        bytemuck::cast_slice_mut(&mut target[2..]).copy_from_slice(&ordered);
    }
}

#[derive(Clone, Copy)]
struct Product<'a> {
    weights: &'a PackedNBits,
    /// A, as [`quantize`] writes it.
    codes: &'a [f32],
    row_len: usize,
    block: usize,
    epilogue: Epilogue<'a>,
    output: &'a Disjoint<'a, f32>,
}

impl Product<'_> {
    /// # Safety
    /// No other thread may use these rows and strips of the output. `DOT` needs the byte dot product enabled.
    #[inline(always)]
    unsafe fn run<V: Vector, const DOT: bool>(&self, rows: Range<usize>, mut strips: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe {
            // Memory bounds one row, and gives more to two far-apart streams.
            if rows.len() == 1 {
                let half = strips.len() / 2;
                for strip in strips.start..strips.start + half {
                    self.tile::<V, 1, 2, DOT>(rows.start, [strip, strip + half]);
                }
                strips.start += 2 * half;
            }
            for strip in strips {
                for row in rows.clone().step_by(TILE_ROWS) {
                    match rows.end - row {
                        1 => self.tile::<V, 1, 1, DOT>(row, [strip]),
                        2 => self.tile::<V, 2, 1, DOT>(row, [strip]),
                        3 => self.tile::<V, 3, 1, DOT>(row, [strip]),
                        _ => self.tile::<V, TILE_ROWS, 1, DOT>(row, [strip]),
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn tile<V: Vector, const ROWS: usize, const STRIPS: usize, const DOT: bool>(
        &self,
        first_row: usize,
        strips: [usize; STRIPS],
    ) {
        macro_rules! for_vectors {
            (|$strip:ident, $vector:ident| $body:expr) => {
                unrolled!($strip < STRIPS => unrolled!($vector < STRIP => $body; 0 1); 0 1)
            };
        }
        let (Self { weights, row_len, block, .. }, width) = (*self, STRIP * V::LANES);
        let (words, nibbles) = (block / 8, V::splat_bits(0x0f0f_0f0f));
        let shift = weights.block_words.map_or(0, |own| (own / words).ilog2());
        let mut left = self.codes[first_row * row_len..][..ROWS * row_len].as_ptr();
        let (mut right, mut totals) = ([left; STRIPS], [[[V::zero(); STRIP]; STRIPS]; ROWS]);
        unrolled!(strip < STRIPS => right[strip] = weights.words::<V>(strips[strip], 0)[..weights.rows() / 8 * width].as_ptr(); 0 1);
        // SAFETY: A and B have these blocks, and the caller promises the rest.
        unsafe {
            for index in 0..weights.rows() / block {
                let mut sums = [[[V::zero(); STRIP]; STRIPS]; ROWS];
                for word in 0..words {
                    unrolled!(strip < STRIPS => V::prefetch(right[strip].wrapping_byte_add(AHEAD)); 0 1);
                    unrolled!(half < 2 => {
                        let mut codes = [[V::zero(); STRIP]; STRIPS];
                        for_vectors!(|strip, vector| {
                            codes[strip][vector] = V::read(right[strip].add(vector * V::LANES)).shift_right(4 * half as u32) & nibbles;
                        });
                        unrolled!(row < ROWS => {
                            let factors = V::splat(*left.add(row * row_len + 2 + 2 * word + half));
                            for_vectors!(|strip, vector| {
                                let (sum, codes) = (&mut sums[row][strip][vector], codes[strip][vector]);
                                *sum = if DOT { sum.dot_bytes(codes, factors) } else { sum.add_pair_products(codes, factors) };
                            });
                        }; 0 1 2 3);
                    }; 0 1);
                    unrolled!(strip < STRIPS => right[strip] = right[strip].add(width); 0 1);
                }
                for_vectors!(|strip, vector| {
                    let (scales, zero_points) =
                        weights.parameters::<V>(strips[strip], index >> shift, vector);
                    unrolled!(row < ROWS => {
                        let (sum, total) = (sums[row][strip][vector], &mut totals[row][strip][vector]);
                        let sum = if DOT { sum } else { V::zero().dot_s16s16(sum, V::splat_bits(ONES)) };
                        let centered = zero_points.mul_add(V::splat(*left.add(row * row_len + 1)), sum.i32_to_f32());
                        *total = (centered * V::splat(*left.add(row * row_len))).mul_add(scales, *total);
                    }; 0 1 2 3);
                });
                left = left.add(2 + 2 * words);
            }
            for_vectors!(|strip, vector| {
                let column = strips[strip] * width + vector * V::LANES;
                if column < weights.columns {
                    let finish = EpilogueRegisters::<V>::new(
                        &self.epilogue,
                        self.output.as_ptr(),
                        column,
                        weights.columns,
                    );
                    unrolled!(row < ROWS => finish.write(totals[row][strip][vector], (first_row + row) * weights.columns); 0 1 2 3);
                }
            });
        }
    }
}

//! The GEMM micro-kernel: accumulates a tile of C, up to six rows by a few vectors, in registers.

use super::Epilogue;
use crate::Isa;
use crate::pointwise::UnaryFn;
use crate::simd::{Lanes, MAX_LANES, Vector, once, unrolled};

/// The most rows in a tile.
pub const MR: usize = 6;

/// The rows of a panel of C that go through an activation in one call.
const ACTIVATED_ROWS: usize = 64;

/// The steps of K in one turn of the inner loop.
const UNROLL: usize = 4;

/// The element types in the 32-bit words of A and B, and how the micro-kernel multiplies them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Float,
    /// Like `Float`, for tiles of at most six vectors. Consecutive steps of K go to different accumulators, so that no
    /// FMA waits for the one before it.
    Interleaved,
    /// One `f64` in two words. K and the runs' length count those, and all else counts words.
    Double,
    /// Two bfloat16 in a word, which the processor [must have a product for](Isa::has_bf16_dot).
    BFloat16,
    /// Each column reads its own element of A, as depthwise convolution needs.
    Columnwise,
}

impl Arithmetic {
    const ALL: [Self; 5] = [Self::Float, Self::Interleaved, Self::Double, Self::BFloat16, Self::Columnwise];

    /// The words in one element of A.
    pub const fn element_words(self) -> usize {
        if matches!(self, Self::Double) { 2 } else { 1 }
    }
}

/// How the micro-kernel stores its accumulators.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoreMode {
    /// Unchanged, as partial sums or as `f64`.
    Raw,
    /// Through the epilogue.
    Epilogue,
}

/// The micro-kernel's arguments for one K block of one panel of B. All the tiles of rows share them.
#[derive(Clone, Copy)]
pub struct KBlock<'a> {
    pub isa: Isa,
    /// A.
    pub left: *const f32,
    /// The offset of each contiguous run within a row of A.
    pub runs: &'a [usize],
    pub run_len: usize,
    /// The packed B: one row of whole vectors for each element of the runs.
    pub right: *const f32,
    /// C, offset to the panel's first column, as the epilogue's slices are.
    pub output: *mut f32,
    pub columns: usize,
    /// Whether C holds the partial sums of an earlier K block.
    pub accumulates: bool,
    pub store_mode: StoreMode,
    pub epilogue: Epilogue<'a>,
    /// Whether a tile asks for its part of C and of the residual before it begins.
    pub prefetches_output: bool,
    /// How many elements the prefetch address advances in each step of K.
    pub prefetch_step: usize,
}

/// A micro-kernel. `rows` holds the offset in A and in C of each row of some tiles of one height.
type Microkernel = unsafe fn(&KBlock, rows: &[[isize; 2]], prefetch: *const f32);

impl KBlock<'_> {
    /// Runs the micro-kernel over `rows` in tiles of nearly equal height, and prefetches from `upcoming` on.
    ///
    /// # Safety
    /// Every run of every row of A must be readable. Every row of C and of the residual must have `columns` valid
    /// elements, and no other thread may use those of C. `Columnwise` reads whole vectors of A.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(&self, arithmetic: Arithmetic, rows: &[[isize; 2]], upcoming: *const f32) {
        let vectors = self.columns.div_ceil(V::LANES);
        let count = rows.len().div_ceil(MR);
        let (height, taller) = (rows.len() / count, rows.len() % count);
        let (first, rest) = rows.split_at(taller * (height + 1));
        let later = upcoming.wrapping_add(taller * self.prefetch_step * self.runs.len() * self.run_len);
        // SAFETY: the caller's promise.
        unsafe {
            if taller > 0 {
                select_kernel::<V>(arithmetic, height + 1, vectors)(self, first, upcoming);
            }
            select_kernel::<V>(arithmetic, height, vectors)(self, rest, later);
            if let Some(activation) =
                self.epilogue.late_activation().filter(|_| self.store_mode == StoreMode::Epilogue)
            {
                for rows in rows.chunks(ACTIVATED_ROWS) {
                    let mut outputs = [(self.output.cast_const(), self.output); ACTIVATED_ROWS];
                    for ((source, target), row) in outputs.iter_mut().zip(rows) {
                        *target = self.output.offset(row[1]);
                        *source = *target;
                    }
                    activation.map_rows(self.isa, &outputs[..rows.len()], self.columns);
                }
            }
        }
    }
}

#[inline(always)]
fn select_kernel<V: Vector>(arithmetic: Arithmetic, height: usize, vectors: usize) -> Microkernel {
    macro_rules! select_kernel {
        ($($height:literal),*) => {
            match (height, vectors) {
                $(($height, 1) => kernel_for_tile::<V, $height, 1>(arithmetic),
                ($height, 2) => kernel_for_tile::<V, $height, 2>(arithmetic),
                ($height, 3) if const { V::TILE_VECTORS > 2 } => kernel_for_tile::<V, $height, 3>(arithmetic),
                ($height, 4) if const { V::TILE_VECTORS > 2 } => kernel_for_tile::<V, $height, 4>(arithmetic),)*
                _ => unreachable!("no tile is {height} by {vectors}"),
            }
        };
    }
    select_kernel!(1, 2, 3, 4, 5, 6)
}

#[inline(always)]
fn kernel_for_tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    arithmetic: Arithmetic,
) -> Microkernel {
    match arithmetic {
        Arithmetic::Float => entry_point::<V, ROWS, VECTORS, { Arithmetic::Float as u8 }>,
        Arithmetic::Interleaved if const { ROWS * VECTORS <= 6 } => {
            entry_point::<V, ROWS, VECTORS, { Arithmetic::Interleaved as u8 }>
        }
        Arithmetic::Interleaved => unreachable!("the tile is too large to interleave"),
        Arithmetic::Double => entry_point::<V, ROWS, VECTORS, { Arithmetic::Double as u8 }>,
        Arithmetic::BFloat16 if const { V::HAS_BF16_DOT } => {
            entry_point::<V, ROWS, VECTORS, { Arithmetic::BFloat16 as u8 }>
        }
        Arithmetic::BFloat16 => unreachable!("this instruction set has no bfloat16 product"),
        Arithmetic::Columnwise => entry_point::<V, ROWS, VECTORS, { Arithmetic::Columnwise as u8 }>,
    }
}

/// # Safety
/// As for [`KBlock::run`].
unsafe fn entry_point<V: Vector, const ROWS: usize, const VECTORS: usize, const ARITHMETIC: u8>(
    block: &KBlock,
    rows: &[[isize; 2]],
    prefetch: *const f32,
) {
    let body = once(
        #[inline(always)]
        // SAFETY: the caller's promise.
        move || unsafe { tiles::<V, ROWS, VECTORS, ARITHMETIC>(block, rows, prefetch) },
    );
    if const { ARITHMETIC == Arithmetic::BFloat16 as u8 } {
        // SAFETY: weights are packed for this arithmetic only where the processor has it.
        unsafe { V::outlined_with_bf16_dot(body) }
    } else {
        V::outlined(body);
    }
}

/// # Safety
/// As for [`KBlock::run`].
#[inline(always)]
unsafe fn tiles<V: Vector, const ROWS: usize, const VECTORS: usize, const ARITHMETIC: u8>(
    block: &KBlock,
    rows: &[[isize; 2]],
    prefetch: *const f32,
) {
    let step = block.prefetch_step * block.runs.len() * block.run_len;
    for (tile, rows) in rows.as_chunks().0.iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            microkernel::<V, ROWS, VECTORS, ARITHMETIC>(block, rows, prefetch.wrapping_add(tile * step))
        };
    }
}

/// # Safety
/// As for [`KBlock::run`].
#[inline(always)]
unsafe fn microkernel<V: Vector, const ROWS: usize, const VECTORS: usize, const ARITHMETIC: u8>(
    block: &KBlock,
    rows: &[[isize; 2]; ROWS],
    mut prefetch: *const f32,
) {
    let arithmetic = const { Arithmetic::ALL[ARITHMETIC as usize] };
    let last_lanes = block.columns - (VECTORS - 1) * V::LANES;
    let mut sums = [[V::zero(); VECTORS]; ROWS];
    macro_rules! update {
        (|$sum:ident, $row:ident, $vector:ident| $new:expr) => {
            unrolled!($row < ROWS => unrolled!($vector < VECTORS => {
                let $sum = sums[$row][$vector];
                sums[$row][$vector] = $new;
            }))
        };
    }
    macro_rules! read {
        ($start:expr, $vector:ident) => {{
            let from: *const f32 = $start.add($vector * V::LANES);
            if $vector + 1 < VECTORS || last_lanes == V::LANES {
                V::read(from)
            } else {
                V::read_first(from, last_lanes)
            }
        }};
    }

    // SAFETY: the caller meets the conditions of `KBlock::run`.
    unsafe {
        if block.prefetches_output {
            for start in
                [block.output.cast_const()].into_iter().chain(block.epilogue.residual.map(<[f32]>::as_ptr))
            {
                unrolled!(row < ROWS => unrolled!(vector < VECTORS => if (vector * V::LANES).is_multiple_of(MAX_LANES) {
                    V::prefetch(start.wrapping_offset(rows[row][1]).wrapping_add(vector * V::LANES));
                }));
            }
        }
        let chains =
            if arithmetic == Arithmetic::Interleaved { (12 / (ROWS * VECTORS)).min(4) / 2 * 2 } else { 1 };
        let (mut right, mut chained) = (block.right, [sums; UNROLL]);
        let KBlock { run_len, prefetch_step, .. } = *block;
        for &run in block.runs {
            let mut left = [block.left; ROWS];
            unrolled!(row < ROWS => left[row] = block.left.wrapping_add(run).wrapping_offset(rows[row][0]));
            let mut at = 0;
            if const { ARITHMETIC != Arithmetic::Columnwise as u8 } {
                while at + UNROLL <= run_len {
                    unrolled!(step < UNROLL => {
                        if VECTORS * V::LANES > MAX_LANES || step.is_multiple_of(2) {
                            V::prefetch(prefetch.wrapping_add(step * prefetch_step));
                        }
                        let right = right.add(step * VECTORS * V::LANES);
                        accumulate::<V, ROWS, VECTORS, ARITHMETIC>(&mut chained[step % chains], &left, at + step, right);
                    });
                    prefetch = prefetch.wrapping_add(UNROLL * prefetch_step);
                    (at, right) = (at + UNROLL, right.add(UNROLL * VECTORS * V::LANES));
                }
            }
            while at < run_len {
                accumulate::<V, ROWS, VECTORS, ARITHMETIC>(&mut chained[0], &left, at, right);
                (at, right) = (at + 1, right.add(VECTORS * V::LANES));
            }
        }
        update!(|_sum, row, vector| match chains {
            1 => chained[0][row][vector],
            2 => chained[0][row][vector] + chained[1][row][vector],
            _ =>
                (chained[0][row][vector] + chained[1][row][vector])
                    + (chained[2][row][vector] + chained[3][row][vector]),
        });

        // Each K block is summed from zero and then added, so rounding error grows slowly with K.
        if block.accumulates {
            update!(|sum, row, vector| {
                let earlier = read!(block.output.offset(rows[row][1]), vector);
                if arithmetic == Arithmetic::Double {
                    V::from_doubles(sum.as_doubles() + earlier.as_doubles())
                } else {
                    sum + earlier
                }
            });
        }

        if block.store_mode == StoreMode::Epilogue {
            if arithmetic == Arithmetic::Float {
                // A product that underflows can leave -0, which a later term of zero would clear. Now none need be added.
                update!(|sum, row, vector| sum + V::zero());
            }
            let mut each = [V::zero(); VECTORS];
            if let Some(scale) = block.epilogue.scale {
                unrolled!(vector < VECTORS => each[vector] = read!(scale.as_ptr(), vector));
                update!(|sum, row, vector| sum * each[vector]);
            }
            if let Some(bias) = block.epilogue.bias {
                unrolled!(vector < VECTORS => each[vector] = read!(bias.as_ptr(), vector));
                update!(|sum, row, vector| sum + each[vector]);
            }
            if let Some(residual) = block.epilogue.residual {
                update!(|sum, row, vector| sum + read!(residual.as_ptr().offset(rows[row][1]), vector));
            }
            if let Some(UnaryFn::Clamp { low, high }) = block.epilogue.activation {
                update!(|sum, row, vector| V::splat(high).min(V::splat(low).max(sum)));
            }
        }

        unrolled!(row < ROWS => {
            let start = block.output.offset(rows[row][1]);
            unrolled!(vector < VECTORS => match vector + 1 < VECTORS || last_lanes == V::LANES {
                true => sums[row][vector].write(start.add(vector * V::LANES)),
                false => sums[row][vector].write_first(start.add(vector * V::LANES), last_lanes),
            });
        });
    }
}

/// One step of K: adds the products of element `at` of each row of A with one row of B.
///
/// # Safety
/// As for [`KBlock::run`].
#[inline(always)]
unsafe fn accumulate<V: Vector, const ROWS: usize, const VECTORS: usize, const ARITHMETIC: u8>(
    sums: &mut [[V; VECTORS]; ROWS],
    left: &[*const f32; ROWS],
    at: usize,
    right: *const f32,
) {
    let mut weights = [V::zero(); VECTORS];
    // SAFETY: the caller's promise.
    unsafe {
        unrolled!(vector < VECTORS => weights[vector] = V::read(right.add(vector * V::LANES)));
        unrolled!(row < ROWS => {
            let word = match const { Arithmetic::ALL[ARITHMETIC as usize] } {
                Arithmetic::Double => V::from_doubles(V::Doubles::splat(*left[row].cast::<f64>().add(at))),
                _ => V::splat(*left[row].add(at)),
            };
            unrolled!(vector < VECTORS => {
                let (sum, weights) = (sums[row][vector], weights[vector]);
                sums[row][vector] = match const { Arithmetic::ALL[ARITHMETIC as usize] } {
                    Arithmetic::Float | Arithmetic::Interleaved => sum.add_product(word, weights),
                    Arithmetic::Double => V::from_doubles(sum.as_doubles().add_product(word.as_doubles(), weights.as_doubles())),
                    Arithmetic::BFloat16 => sum.dot_bf16(word, weights),
                    Arithmetic::Columnwise => V::read(left[row].add(vector * V::LANES)).mul_add(weights, sum),
                };
            });
        });
    }
}

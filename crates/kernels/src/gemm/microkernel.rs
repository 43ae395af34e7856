//! The GEMM micro-kernel: accumulates a tile of C, up to six rows by a few vectors, in registers.

use super::Epilogue;
use crate::pointwise::UnaryFn;
use crate::simd::{MAX_LANES, Vector, unrolled};

/// The most rows in a tile.
pub const MR: usize = 6;

/// The element types in the 32-bit words of A and B, and how the micro-kernel multiplies them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Float,
    /// Pairs of `i16`, summed exactly in `i32`.
    S16S16,
    /// Four `u8` of A by four `i8` of B. The sum of each pair of products must fit an `i16`.
    U8S8,
    /// Four `u8` by four `i8` of any values, on a processor that [has VNNI](crate::Isa::has_vnni).
    Vnni,
    /// Each column reads its own element of A, as depthwise convolution needs.
    Columnwise,
}

impl Arithmetic {
    const ALL: [Self; 5] = [Self::Float, Self::S16S16, Self::U8S8, Self::Vnni, Self::Columnwise];

    const fn is_integer(self) -> bool {
        matches!(self, Self::S16S16 | Self::U8S8 | Self::Vnni)
    }
}

/// How the micro-kernel stores its accumulators.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoreMode {
    /// Unchanged, as partial sums or an exact `i32` result.
    Raw,
    /// Converted to `f32` and put through the epilogue.
    Epilogue,
}

/// The micro-kernel's arguments for one K block of one panel of B. All the tiles of rows share them.
pub struct KBlock<'a> {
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
    /// The initial integer accumulators for the first K block, in whole vectors.
    pub initial_accumulators: Option<&'a [f32]>,
    pub store_mode: StoreMode,
    pub epilogue: Epilogue<'a>,
    /// How many elements the prefetch address advances in each step of K.
    pub prefetch_step: usize,
}

/// A micro-kernel. `rows` holds the offset of each row of its tile in A and in C.
type Microkernel = unsafe fn(&KBlock, rows: &[[isize; 2]], prefetch: *const f32);

impl KBlock<'_> {
    /// Runs the micro-kernel over `rows` in tiles of nearly equal height, and prefetches from `upcoming` on.
    ///
    /// # Safety
    /// Every run of every row of A must be readable. Every row of C and of the residual must have `columns` valid
    /// elements, and no other thread may use those of C. `Columnwise` reads whole vectors of A.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(
        &self,
        arithmetic: Arithmetic,
        mut rows: &[[isize; 2]],
        mut upcoming: *const f32,
    ) {
        let vectors = self.columns.div_ceil(V::LANES);
        let count = rows.len().div_ceil(MR);
        let (height, taller) = (rows.len() / count, rows.len() % count);
        let tiles =
            [height, (height + 1).min(MR)].map(|height| select_kernel::<V>(arithmetic, height, vectors));
        for index in 0..count {
            let extra = usize::from(index < taller);
            let (own, rest) = rows.split_at(height + extra);
            // SAFETY: the caller meets the conditions of `KBlock::run`.
            unsafe { tiles[extra](self, own, upcoming) };
            (rows, upcoming) =
                (rest, upcoming.wrapping_add(self.prefetch_step * self.runs.len() * self.run_len));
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
        Arithmetic::S16S16 => entry_point::<V, ROWS, VECTORS, { Arithmetic::S16S16 as u8 }>,
        Arithmetic::Columnwise => entry_point::<V, ROWS, VECTORS, { Arithmetic::Columnwise as u8 }>,
        Arithmetic::U8S8 if const { V::HAS_U8S8 } => {
            entry_point::<V, ROWS, VECTORS, { Arithmetic::U8S8 as u8 }>
        }
        Arithmetic::Vnni if const { V::HAS_U8S8 } => {
            entry_point::<V, ROWS, VECTORS, { Arithmetic::Vnni as u8 }>
        }
        Arithmetic::U8S8 | Arithmetic::Vnni => unreachable!("this instruction set has no U8S8 dot product"),
    }
}

/// # Safety
/// As for [`KBlock::run`].
unsafe fn entry_point<V: Vector, const ROWS: usize, const VECTORS: usize, const ARITHMETIC: u8>(
    block: &KBlock,
    rows: &[[isize; 2]],
    prefetch: *const f32,
) {
    // SAFETY: the caller meets the conditions of `KBlock::run`, and B is packed for `Vnni` only on a processor that has it.
    unsafe {
        let rows: &[[isize; 2]; ROWS] = &*rows.as_ptr().cast();
        if const { ARITHMETIC == Arithmetic::Vnni as u8 } {
            V::outlined_with_vnni(
                #[inline(always)]
                move || microkernel::<V, ROWS, VECTORS, ARITHMETIC>(block, rows, prefetch),
            );
        } else {
            V::outlined(
                #[inline(always)]
                move || microkernel::<V, ROWS, VECTORS, ARITHMETIC>(block, rows, prefetch),
            );
        }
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
        if arithmetic.is_integer() && block.accumulates {
            update!(|_sum, row, vector| read!(block.output.offset(rows[row][1]), vector));
        } else if let Some(first) = block.initial_accumulators.filter(|_| arithmetic.is_integer()) {
            update!(|_sum, row, vector| V::read(first.as_ptr().add(vector * V::LANES)));
        }
        if block.store_mode == StoreMode::Epilogue {
            for start in
                [block.output.cast_const()].into_iter().chain(block.epilogue.residual.map(<[f32]>::as_ptr))
            {
                unrolled!(row < ROWS => unrolled!(vector < VECTORS => if (vector * V::LANES).is_multiple_of(MAX_LANES) {
                    V::prefetch(start.wrapping_offset(rows[row][1]).wrapping_add(vector * V::LANES));
                }));
            }
        }
        let mut right = block.right;
        for &run in block.runs {
            let mut left = [block.left; ROWS];
            unrolled!(row < ROWS => left[row] = block.left.wrapping_add(run).wrapping_offset(rows[row][0]));
            for at in 0..block.run_len {
                let mut weights = [V::zero(); VECTORS];
                unrolled!(vector < VECTORS => weights[vector] = V::read(right.add(vector * V::LANES)));
                right = right.add(VECTORS * V::LANES);
                if arithmetic == Arithmetic::Columnwise {
                    update!(|sum, row, vector| V::read(left[row].add(vector * V::LANES))
                        .mul_add(weights[vector], sum));
                    continue;
                }
                V::prefetch(prefetch);
                prefetch = prefetch.wrapping_add(block.prefetch_step);
                unrolled!(row < ROWS => {
                    let word = V::splat(*left[row].add(at));
                    unrolled!(vector < VECTORS => {
                        let (sum, weights) = (sums[row][vector], weights[vector]);
                        sums[row][vector] = match const { Arithmetic::ALL[ARITHMETIC as usize] } {
                            Arithmetic::S16S16 => sum.dot_s16s16(word, weights),
                            Arithmetic::U8S8 => sum.dot_u8s8(word, weights),
                            Arithmetic::Vnni => sum.dot_vnni(word, weights),
                            Arithmetic::Float | Arithmetic::Columnwise => word.mul_add(weights, sum),
                        };
                    });
                });
            }
        }

        // Each K block of floats is summed from zero and then added, so rounding error grows slowly with K.
        if block.accumulates && !arithmetic.is_integer() {
            update!(|sum, row, vector| sum + read!(block.output.offset(rows[row][1]), vector));
        }

        let mut activation = None;
        if block.store_mode == StoreMode::Epilogue {
            if arithmetic.is_integer() {
                update!(|sum, row, vector| sum.i32_to_f32());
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
            match block.epilogue.activation {
                Some(UnaryFn::Clamp { low, high }) => {
                    update!(|sum, row, vector| V::splat(high).min(V::splat(low).max(sum)))
                }
                other => activation = other,
            }
        }

        let mut outputs = [(block.output.cast_const(), block.output); ROWS];
        unrolled!(row < ROWS => {
            let start = block.output.offset(rows[row][1]);
            outputs[row] = (start, start);
            unrolled!(vector < VECTORS => match vector + 1 < VECTORS || last_lanes == V::LANES {
                true => sums[row][vector].write(start.add(vector * V::LANES)),
                false => sums[row][vector].write_first(start.add(vector * V::LANES), last_lanes),
            });
        });
        if let Some(activation) = activation {
            activation.map_rows::<V>(&outputs, block.columns);
        }
    }
}
